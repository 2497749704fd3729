"""Geometric ops on images, against torchvision's."""

import json

import anabranch as ab
import numpy as np
import pytest
import torch
import torchvision
from peer import call_torchvision, samples, to_torch, transform_image
from PIL import Image
from torchvision.transforms.v2 import functional

from harness import decode, jpeg_files, noise

SIZES = [(1, 1), (1, 37), (41, 1), (2, 2), (3, 3), (17, 23), (64, 64), (101, 66), (75, 166)]
CORNERS = [[0, 0], [60, 0], [60, 50], [0, 50]]
MOVED = [[3, 2], [59, 1], [61, 51], [1, 49]]
AFFINE = {"angle": 23.0, "translate": [3.3, -2.1], "scale": 1.2, "shear": [8.0, -5.0]}

# Each call has the most levels by which a uint8 pixel may differ.
RESIZES = [
    (0, "resize", {"size": [13, 70], "interpolation": "nearest"}),
    (0, "resize", {"size": [131, 9], "interpolation": "nearest-exact"}),
    (1, "resize", {"size": None, "max_size": 200}),
    (2, "resize", {"size": [33, 97], "interpolation": "bicubic"}),
    (2, "resize", {"size": [97, 33], "interpolation": "bicubic", "antialias": False}),
    (1, "resized_crop", {"top": -2, "left": 1, "height": 30, "width": 40, "size": [17, 50]}),
]
PADS = [
    (0, "pad", {"padding": [1, 2, 19, 0], "fill": 1}),
    (0, "pad", {"padding": [20, 3], "padding_mode": "edge"}),
]
WARPS = [
    (1, "affine", {**AFFINE, "interpolation": "bilinear"}),
    (1, "affine", {**AFFINE, "shear": 9, "interpolation": "bilinear", "center": [5, 9], "fill": 1}),
    (1, "perspective", {"startpoints": CORNERS, "endpoints": MOVED}),
]
if torchvision.__version__ >= "0.29":
    RESIZES.append((2, "resize", {"size": [40, 50], "interpolation": "lanczos"}))


def pipeline_of(calls):
    @ab.pipeline
    def each(image):
        return {f"r{i}": getattr(ab, op)(image, **how) for i, (_, op, how) in enumerate(calls)}

    return each


def assert_as_torchvision(calls, images):
    out = pipeline_of(calls).run({"image": images}, device="cpu")
    for i, (levels, op, how) in enumerate(calls):
        for image, ours in zip(images, samples(out[f"r{i}"]), strict=True):
            theirs = transform_image(op, image, **how)
            what = f"{op}({how}) of {image.shape}"
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), what
            share = 0 if levels == 0 else 1e-3 if op in ("affine", "perspective") else 1e-4
            bound = {"uint8": levels, "uint16": share * 65535, "float32": share}[image.dtype.name]
            assert np.abs(ours.astype("float32") - theirs).max() <= bound, what


def test_uint8_at_awkward_sizes_and_on_photographs(photos):
    images = [noise(*size) for size in SIZES] + [decode(path) for path in jpeg_files(photos)[:6]]
    assert_as_torchvision(RESIZES + PADS + WARPS, images)


def test_4k():
    blocks = noise(54, 96).repeat(40, axis=0).repeat(40, axis=1)
    assert_as_torchvision(
        [RESIZES[1], RESIZES[3], PADS[1], WARPS[0]],
        [blocks // 2 + noise(2160, 3840) // 2, noise(5, 5)],
    )


@pytest.mark.parametrize(("dtype", "channels"), [("float32", 3), ("uint16", 1), ("uint8", 5)])
def test_other_dtypes_and_channel_counts(dtype, channels):
    scale = {"float32": 1, "uint16": 65535, "uint8": 255}[dtype]
    rng = np.random.default_rng(0)
    images = [(rng.random((*size, channels)) * scale).astype(dtype) for size in SIZES]
    assert_as_torchvision(RESIZES[1:5] + PADS[:1] + WARPS[1:], images)


def test_a_bicubic_warp_is_that_of_pillow_away_from_the_border():
    image, how = noise(40, 50), {**AFFINE, "interpolation": "bicubic", "fill": [200, 9, 70]}
    (ours,) = pipeline_of([(1, "affine", how)]).run({"image": [image]}, device="reference")["r0"]
    theirs = np.asarray(call_torchvision("affine", functional.to_pil_image(image), **how))
    middle = np.pad(np.ones((36, 46, 1), "uint8"), [(2, 2), (2, 2), (0, 0)])
    inside = transform_image("affine", middle, **AFFINE)[..., 0] == 1
    assert inside.mean() > 0.5
    assert np.isin(ours[inside].astype(int) - theirs[inside], [0, 1]).all()  # Pillow rounds down
    assert ours[0, 0].tolist() == theirs[0, 0].tolist() == how["fill"]


def test_mirrored_padding_equals_numpy_however_wide():
    @ab.pipeline
    def padded(image):
        modes = ("reflect", "symmetric")
        return {mode: ab.pad(image, [2, 7, 45, 0], padding_mode=mode) for mode in modes}

    images = [noise(*size) for size in SIZES]
    out = padded.run({"image": images}, device="cpu")
    for mode in ("reflect", "symmetric"):
        for image, ours in zip(images, samples(out[mode]), strict=True):
            np.testing.assert_array_equal(ours, np.pad(image, [(7, 0), (2, 45), (0, 0)], mode))


def test_ten_crop_negative_padding_and_letterbox():
    @ab.pipeline
    def crops(image):
        ten = ab.ten_crop(image, [5, 8], True)
        tens = {f"c{i}": ten[i] for i in range(10)}
        trimmed = ab.pad(image, [-2, 1, 3, -4], fill=[9, 8, 7])
        return {**tens, "trimmed": trimmed, "boxed": ab.letterbox(image, [32, 48], fill=114)}

    images = [noise(17, 23), noise(5, 8), noise(10, 61)]
    out = crops.run({"image": images}, device="cpu")
    for row, (image, inner) in enumerate(zip(images, [(32, 43), (30, 48), (8, 48)], strict=True)):
        for i, theirs in enumerate(functional.ten_crop(to_torch(image), [5, 8], True)):
            np.testing.assert_array_equal(np.asarray(out[f"c{i}"][row]), theirs.permute(1, 2, 0))
        trimmed = transform_image("pad", image, padding=[-2, 1, 3, -4], fill=[9, 8, 7])
        np.testing.assert_array_equal(np.asarray(out["trimmed"][row]), trimmed)
        spare = [(room - used) / 2 for room, used in zip((32, 48), inner, strict=True)]
        margins = [(int(half), int(half + 0.5)) for half in spare] + [(0, 0)]
        boxed = np.pad(transform_image("resize", image, size=inner), margins, constant_values=114)
        np.testing.assert_allclose(np.asarray(out["boxed"][row]).astype(int), boxed, atol=1, rtol=0)


def test_elastic():
    @ab.pipeline
    def warped(image, displacement):
        return {"image": ab.elastic(image, displacement, fill=[200, 9, 70])}

    images = [noise(*size) for size in SIZES]
    rng = np.random.default_rng(0)
    fields = [rng.normal(0, 0.1, (1, *size, 2)).astype("float32") for size in SIZES]
    out = warped.run({"image": images, "displacement": fields}, device="cpu")
    for image, field, ours in zip(images, fields, samples(out["image"]), strict=True):
        theirs = transform_image(
            "elastic", image, displacement=torch.tensor(field), fill=[200, 9, 70]
        )
        np.testing.assert_allclose(ours.astype(int), theirs, atol=1, rtol=0)


def test_the_shorter_side_is_exact_and_no_side_vanishes():
    @ab.pipeline
    def resized(image):
        return {"shortest": ab.random_shortest_size(image, 256, max_size=400)}

    out = resized.run({"image": [noise(166, 250), noise(1, 500)]}, device="cpu")
    assert [image.shape[:2] for image in samples(out["shortest"])] == [(256, 385), (1, 400)]


@pytest.mark.parametrize(
    ("op", "how", "message"),
    [
        ("pad", {"padding": [1, 2, 3]}, "takes one, two or four numbers"),
        ("pad", {"padding": -9}, "must leave from 1"),
        ("pad", {"padding": 1, "fill": [1, 2]}, "has 2 numbers, but the image has 3 channels"),
        ("random_crop", {"size": 20}, "larger than the image; pad_if_needed"),
        ("five_crop", {"size": 20}, "larger than the image"),
        ("rotate", {"angle": 1, "interpolation": "lanczos"}, "'bilinear' or 'bicubic'"),
        ("affine", {**AFFINE, "scale": 0}, "'scale' of affine must be positive"),
        ("affine", {**AFFINE, "shear": 90}, "must be finite"),
        ("perspective", {"startpoints": CORNERS, "endpoints": [[1, 1]] * 4}, "on one line"),
        ("random_zoom_out", {"side_range": [0.5, 2]}, "not below 1"),
        ("random_rotation", {"degrees": -5}, "not negative"),
    ],
)
def test_bad_arguments(op, how, message):
    @ab.pipeline
    def bad(image):
        getattr(ab, op)(image, **how)
        return {"image": image}

    with pytest.raises(ab.Error, match=message):
        bad.run({"image": [noise(8, 8), noise(9, 9)]}, device="reference")


@pytest.mark.parametrize("code", [1, 2, 3, 4])
def test_an_ambiguous_interpolation_number_is_refused(code):
    for op in ab.resize, ab.rotate:
        with pytest.raises(ab.CompileError, match=r"(?s)must be a name.*'bicubic' .*OpenCV's 2"):
            op(noise(5, 6), 4, interpolation=code)


@pytest.mark.parametrize(("version", "code"), [(2, 0), (1, 0), (1, 1), (1, 2), (1, 3)])
def test_an_accepted_interpolation_number_is_pillows(version, code):
    outputs = {
        "by_number": f"resize(image, 9, {code})",
        "by_name": f"resize(image, 9, '{Image.Resampling(code).name}')",
    }
    pipeline = ab.Pipeline.from_json(json.dumps({"version": version, "outputs": outputs}))
    out = pipeline.run({"image": [noise(5, 6)]}, device="reference")
    np.testing.assert_array_equal(out["by_number"][0], out["by_name"][0])


def test_arrays_and_pillows_constants_as_arguments():
    mean = np.array([0.4, 0.5, 0.6])

    @ab.pipeline
    def prepare(image, size):
        out = {"normalized": ab.normalize(image, mean, torch.tensor([0.5, 0.25, 2]), layout="hwc")}
        for name in ("nearest", "bilinear", "bicubic", "lanczos"):
            out[name] = ab.resize(image, size, Image.Resampling[name.upper()])
            out[f"{name}_by_name"] = ab.resize(image, (size[0], size[1]), name)
        return out

    image = noise(5, 6)
    out = prepare.run({"image": [image], "size": np.array([[7, 4]])}, device="reference")
    out = {name: np.asarray(column[0]) for name, column in out.items()}
    np.testing.assert_allclose(out["normalized"], (image / 255 - mean) / [0.5, 0.25, 2], atol=1e-6)
    for name in ("nearest", "bilinear", "bicubic", "lanczos"):
        assert out[name].shape == (7, 4, 3)
        np.testing.assert_array_equal(out[name], out[f"{name}_by_name"])
