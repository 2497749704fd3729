"""A spec and checkpoints of version 1 still open, and give the draws that they gave when written.

Revision 490c68b recorded version_1/epochs.json. Never record it again: a later version of either
format gets a directory of its own.
"""

import json
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest
from PIL import Image

FIXTURES = Path(__file__).parent / "version_1"
EPOCHS = json.loads((FIXTURES / "epochs.json").read_text())
SAMPLE_COUNT = 12


def write_images(root):
    """Gradients, so that the corners of a crop identify its position, size and flip."""
    y, x = np.mgrid[:48, :64]
    for index in range(SAMPLE_COUNT):
        path = root / f"class_{index % 2}" / f"{index:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.dstack([5 * y, 4 * x, 0 * x + 20 * index]).astype(np.uint8)).save(path)
    return root


def read_epoch(loader):
    """Returns a list for each output, with two opposite corners for each image."""
    columns = {name: [] for name in ("id", "label", "number", "factor", "corners")}
    for batch in loader:
        corners = np.asarray(batch["image"])[:, [0, -1], [0, -1]].reshape(-1, 6)
        for name, values in {**batch, "id": loader.ids, "corners": corners}.items():
            if name in columns:
                columns[name] += np.asarray(values).tolist()
    return columns


def assert_same_draws(actual, expected):
    for name in ("id", "label", "number", "factor"):
        assert actual[name] == expected[name], name
    # Resizing may round differently by one level, which the jitter multiplies by up to 1.4 ** 2.
    np.testing.assert_allclose(actual["corners"], expected["corners"], atol=2, rtol=0)


@pytest.mark.parametrize("order", EPOCHS)
def test_a_checkpoint_resumes_with_the_recorded_draws(target, tmp_path, order):
    recorded = EPOCHS[order]
    pipeline = ab.Pipeline.from_json(FIXTURES / "spec.json")
    source = ab.ImageFolder(write_images(tmp_path))
    loader = ab.Loader(pipeline, source, 5, device=target, **recorded["options"])
    loader.load_state_dict(recorded["checkpoint"])
    assert_same_draws(read_epoch(loader), recorded["rest_of_epoch"])
    assert_same_draws(read_epoch(loader), recorded["next_epoch"])


@pytest.mark.parametrize(
    ("layout", "fingerprint"), [("columns", "f67ccdbeeecaa526"), ("rows", "279514bb573479bb")]
)
def test_a_checkpoint_of_fields_that_were_narrowed_resumes(layout, fingerprint):
    """Revision 490c68b read these fields as float32 and int64, and wrote this state."""
    index = np.arange(SAMPLE_COUNT, dtype=np.uint64)
    source = {"a": index / 7, "b": index.astype(np.uint32) * 300_000_000, "c": index}
    if layout == "rows":
        source = [dict(zip(source, row, strict=True)) for row in zip(*source.values(), strict=True)]
    pipeline = ab.pipeline(lambda a, b, c: c)
    loader = ab.Loader(pipeline, source, 5, shuffle=True, seed=3, device="reference")
    position = {"version": 1, "epoch": 0, "position": 5, "seed": "3", "samples": SAMPLE_COUNT}
    loader.load_state_dict({**position, "data": fingerprint, "order": "3a20f67fd6abb44e"})
    assert np.concatenate(list(loader)).tolist() == [5, 4, 11, 8, 9, 10, 6]
