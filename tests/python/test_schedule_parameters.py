"""ANABRANCH_SCHEDULE changes the CUDA kernels, and never their results."""

import anabranch as ab
import numpy as np
import pytest

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 150, 170, 3), np.uint8)


def transform(image):
    image = ab.random_resized_crop(image, size=(130, 140))
    return ab.normalize(ab.adjust_contrast(image, 1.5), mean=0.45, std=0.225)


def run_with_schedule(schedule, target, monkeypatch):
    monkeypatch.setenv("ANABRANCH_SCHEDULE", schedule)
    return np.asarray(ab.pipeline(transform).run({"image": IMAGES}, seed=0, device=target))


@pytest.mark.parametrize(
    "schedule",
    [
        "tile_threads=128,image_threads=1024,tap_unroll=4,row_unroll=2,grid_threads=1024",
        "tile_threads=512,image_threads=96,filter_points=7,tile_points=3,run_unroll=2",
    ],
)
def test_results_are_independent_of_the_schedule(schedule, target, monkeypatch):
    expected = run_with_schedule("", "reference", monkeypatch)
    np.testing.assert_array_equal(run_with_schedule(schedule, target, monkeypatch), expected)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("threads=128", "unknown parameter 'threads'"),
        ("tile_threads=100", "multiple of 32 up to 512, not '100'"),
        ("row_unroll", "'row_unroll' in ANABRANCH_SCHEDULE must be"),
    ],
)
@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_invalid_schedule_is_refused(schedule, message, target, monkeypatch):
    with pytest.raises(ab.Error, match=message):
        run_with_schedule(schedule, target, monkeypatch)
