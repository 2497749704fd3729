"""Masks, boxes and keypoints follow the image, as torchvision's do."""

import anabranch as ab
import numpy as np
import pytest
import torch
from peer import assert_same_batch, call_torchvision, samples
from torchvision import tv_tensors
from torchvision.transforms import v2

from harness import noise

SIZES = [(37, 50), (48, 31), (20, 20)]
COUNTS = [5, 0, 19]
CORNERS, MOVED = [[0, 0], [60, 0], [60, 50], [0, 50]], [[3.1, 2], [55, 1.3], [61, 51], [1, 44.7]]
CALLS = [
    ("horizontal_flip", {}),
    ("vertical_flip", {}),
    ("crop", {"top": 3, "left": 5, "height": 12, "width": 14}),
    ("center_crop", {"output_size": [11, 16]}),
    ("pad", {"padding": [1, 2, 3, 4], "fill": 0}),
    ("resize", {"size": 45}),
    ("resized_crop", {"top": 3, "left": 5, "height": 12, "width": 14, "size": [30, 9]}),
    ("rotate", {"angle": 17.3, "expand": True, "fill": 0}),
    ("affine", {"angle": 23, "translate": [3.3, -2], "scale": 1.2, "shear": [8, -5], "fill": 0}),
    ("perspective", {"startpoints": CORNERS, "endpoints": MOVED, "fill": 0}),
]


def annotated(sizes=SIZES, counts=COUNTS):
    """Fields in which each instance's mask is its box, and its label is its row."""
    rng = np.random.default_rng(0)
    fields = {name: [] for name in ("image", "mask", "boxes", "labels", "masks", "points")}
    for (height, width), count in zip(sizes, counts, strict=True):
        low = rng.integers(0, [width - 4, height - 4], (count, 2))
        boxes = np.hstack([low, rng.integers(low + 3, [width, height])])
        masks = np.zeros((count, height, width), "uint8")
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            mask[top:bottom, left:right] = 1
        fields["image"].append(noise(height, width))
        fields["mask"].append(rng.integers(0, 21, (height, width), "uint8"))
        fields["boxes"].append(boxes.astype("float32"))
        fields["labels"].append(np.arange(count))
        fields["masks"].append(masks)
        fields["points"].append((rng.random((count, 2, 3)) * [width, height, 2]).astype("float32"))
    return fields


def as_torchvision(fields, row):
    size = fields["mask"][row].shape
    return {
        "mask": tv_tensors.Mask(fields["mask"][row]),
        "boxes": tv_tensors.BoundingBoxes(fields["boxes"][row], format="XYXY", canvas_size=size),
        "masks": tv_tensors.Mask(fields["masks"][row]),
        "points": tv_tensors.KeyPoints(fields["points"][row][..., :2], canvas_size=size),
    }


def assert_moved_alike(ours, theirs, what):
    ours = ours[..., :2] if isinstance(theirs, tv_tensors.KeyPoints) else ours
    np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-3, rtol=0, err_msg=what)


def test_each_op_moves_them_as_torchvision_does():
    @ab.pipeline
    def each(mask, boxes, masks, points):
        points = ab.Keypoints(points, flip_pairs=[])
        inputs = {"mask": ab.Mask(mask), "boxes": ab.Boxes(boxes, masks=masks, keypoints=points)}
        out = {}
        for op, how in CALLS:
            moved = getattr(ab, op)(inputs, **how)
            out[f"{op}_mask"] = moved["mask"]
            out[f"{op}_boxes"] = moved["boxes"]
            out[f"{op}_masks"] = moved["boxes"]["masks"]
            out[f"{op}_points"] = moved["boxes"]["keypoints"]
        return out

    fields = annotated()
    out = each.run(
        {name: fields[name] for name in ("mask", "boxes", "masks", "points")}, device="reference"
    )
    for row, count in enumerate(COUNTS):
        for op, how in CALLS:
            for name, value in as_torchvision(fields, row).items():
                ours = np.asarray(out[f"{op}_{name}"][row])
                if count == 0 and name != "mask":
                    assert len(ours) == 0
                else:
                    assert_moved_alike(ours, call_torchvision(op, value, **how), f"{op} of {name}")
            visibility = np.asarray(out[f"{op}_points"][row])[..., 2]
            np.testing.assert_array_equal(visibility, fields["points"][row][..., 2])


def test_elastic_and_formats():
    @ab.pipeline
    def warped(image, mask, boxes, points, displacement):
        boxes = ab.convert_bounding_box_format(boxes, "xyxy", "xywh")
        inputs = image, ab.Mask(mask), ab.Boxes(boxes, "XYWH"), ab.Keypoints(points)
        _, mask, boxes, points = ab.elastic(inputs, displacement, fill={"mask": 255})
        boxes = ab.convert_bounding_box_format(boxes, new_format="cxcywh")
        return {
            "mask": mask,
            "boxes": ab.horizontal_flip(boxes),
            "points": ab.clamp_keypoints(points),
        }

    fields = annotated(counts=[5, 1, 19])
    del fields["labels"]
    masks = fields.pop("masks")
    shifts = [np.random.default_rng(0).normal(0, 0.1, (1, *s, 2)).astype("float32") for s in SIZES]
    out = warped.run({**fields, "displacement": shifts}, device="reference")
    for row, shift in enumerate(shifts):
        theirs = {
            name: v2.functional.elastic(value, torch.tensor(shift), fill=255)
            for name, value in as_torchvision({**fields, "masks": masks}, row).items()
        }
        boxes = v2.functional.convert_bounding_box_format(theirs["boxes"], new_format="CXCYWH")
        theirs["boxes"] = v2.functional.horizontal_flip(boxes)
        theirs["points"] = v2.functional.clamp_keypoints(theirs["points"])
        for name in ("mask", "boxes", "points"):
            assert_moved_alike(np.asarray(out[name][row]), theirs[name], name)


@ab.pipeline
def augment(image, mask, boxes, labels, masks, points):
    fill = {"image": [9, 8, 7], "mask": 255}
    points = ab.Keypoints(points, flip_pairs=[])
    mask, boxes = ab.Mask(mask), ab.Boxes(boxes, labels=labels, masks=masks, keypoints=points)
    for _ in range(ab.randint(0, 3)):
        image, mask, boxes = ab.random_vertical_flip((image, mask, boxes))
    if ab.coin(0.7):
        image, mask, boxes = ab.random_zoom_out((image, mask, boxes), fill, (1, 1.5))
    image, mask, boxes = ab.random_iou_crop((image, mask, boxes))
    image, mask, boxes = ab.random_crop((image, mask, boxes), 14, pad_if_needed=True, fill=fill)
    boxes, beside = ab.sanitize_bounding_boxes((boxes, labels))
    return {
        "image": image,
        "mask": mask,
        "boxes": boxes,
        "labels": boxes["labels"],
        "beside": beside,
        "masks": boxes["masks"],
        "points": boxes["keypoints"],
    }


def test_one_draw_moves_everything_and_filtering_keeps_rows_aligned(target):
    fields = annotated(SIZES * 4, COUNTS * 4)
    fields["mask"] = [image[..., 0] // 2 for image in fields["image"]]
    out = augment.run(fields, seed=1, device=target)
    kept = 0
    for row, (image, mask) in enumerate(
        zip(samples(out["image"]), samples(out["mask"]), strict=True)
    ):
        np.testing.assert_array_equal(image[mask != 255, 0] // 2, mask[mask != 255])
        assert (image[mask == 255] == [9, 8, 7]).all()
        boxes, labels, beside, masks, points = (
            np.asarray(out[name][row]) for name in ("boxes", "labels", "beside", "masks", "points")
        )
        np.testing.assert_array_equal(labels, beside)
        np.testing.assert_array_equal(points[..., 2], fields["points"][row][labels][..., 2])
        for box, instance in zip(boxes, masks, strict=True):
            ys, xs = np.nonzero(instance)
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        kept += len(boxes)
    assert 0 < kept < sum(COUNTS * 4)


def test_roles_in_eager_mode():
    runs = (
        augment.run(annotated(), seed=1, device="reference", eager=each) for each in (False, True)
    )
    assert_same_batch(*runs)


def test_devices_agree(target):
    @ab.pipeline
    def warped(image, mask, boxes):
        both = image, ab.Mask(mask), ab.Boxes(boxes)
        both = ab.random_affine(both, 20, (0.1, 0.1), (0.8, 1.2), 10, "bilinear", fill=3)
        both = ab.random_perspective(both, p=0.7, fill=3)
        both = ab.elastic_transform(both, 9.0, 1.0, fill=3)
        both = ab.scale_jitter(both, (24, 24), (0.5, 1.5), "bicubic")
        image, mask, boxes = ab.letterbox(both, 20, fill=3, interpolation="nearest-exact")
        return {"image": ab.pad(image, 3, padding_mode="reflect"), "mask": mask, "boxes": boxes}

    fields = {name: annotated()[name] for name in ("image", "mask", "boxes")}
    assert_same_batch(*(warped.run(fields, seed=2, device=each) for each in (target, "reference")))


def test_sanitize_and_clamp_as_torchvision_and_with_every_box_cropped_away():
    @ab.pipeline
    def cleaned(boxes, labels):
        boxes = ab.Boxes(boxes, canvas_size=(20, 30), labels=labels)
        clamped = ab.sanitize_bounding_boxes(ab.clamp_bounding_boxes(boxes), 2, min_area=9)
        gone = ab.sanitize_bounding_boxes(ab.crop(boxes, 100, 100, 5, 5))
        kept = ab.sanitize_bounding_boxes(boxes)
        return {"kept": kept["labels"], "clamped": clamped, "gone": gone, "none": gone["labels"]}

    boxes = np.random.default_rng(0).integers(-2, [25, 15, 33, 23], (200, 4)).astype("float32")
    boxes[0] = [1, 1, np.nextafter(np.float32(30), 31), 9]
    out = cleaned.run({"boxes": [boxes], "labels": [np.arange(200)]}, device="cpu")
    theirs = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(20, 30))
    _, valid = v2.functional.sanitize_bounding_boxes(theirs)
    np.testing.assert_array_equal(np.asarray(out["kept"][0]), np.flatnonzero(valid))
    theirs = v2.functional.clamp_bounding_boxes(theirs)
    clamped, _ = v2.functional.sanitize_bounding_boxes(theirs, min_size=2, min_area=9)
    np.testing.assert_array_equal(np.asarray(out["clamped"][0]), clamped)
    assert (np.asarray(out["gone"][0]).shape, np.asarray(out["none"][0]).shape) == ((0, 4), (0,))


def test_semantic_masks_with_an_axis_of_one():
    @ab.pipeline
    def padded(image, first, last):
        fill = {"mask": 255}
        _, alone = ab.pad((image, ab.Mask(first)), 1, fill)
        _, last, beside = ab.pad((image, ab.Mask(last), ab.Mask(first)), 1, fill)
        return {
            "first": ab.to_dtype(alone, torch.int64, scale=True),
            "last": last,
            "beside": beside,
        }

    image = noise(5, 6)
    mask = image[..., 0] // 2
    fields = {"image": [image], "first": [mask[None]], "last": [mask[..., None]]}
    out = {name: samples(x)[0] for name, x in padded.run(fields, device="reference").items()}
    theirs = v2.functional.pad(tv_tensors.Mask(mask[None]), [1], fill=255)
    np.testing.assert_array_equal(out["first"], theirs.long().numpy(), strict=True)
    np.testing.assert_array_equal(out["last"][..., 0], theirs[0])
    np.testing.assert_array_equal(out["beside"][0], np.pad(mask, 1))


def test_compress(target):
    @ab.pipeline
    def rows(keep, x):
        return {"x": ab.compress(keep, x)}

    rng = np.random.default_rng(0)
    keep = [rng.random(n) < p for n, p in [(0, 1), (1, 1), (9, 0), (17, 1), (33, 0.5), (700, 0.1)]]
    xs = [rng.integers(0, 99, (len(each), 5)) for each in keep]
    out = rows.run({"keep": keep, "x": xs}, device=target)
    for condition, x, ours in zip(keep, xs, samples(out["x"]), strict=True):
        np.testing.assert_array_equal(ours, np.compress(condition, x, axis=0), strict=True)


MISUSES = {
    "needs the class to pad with": lambda image, mask, boxes: ab.pad((image, ab.Mask(mask)), 2),
    "pads a semantic mask": lambda image, mask, boxes: ab.center_crop(ab.Mask(mask), 30),
    "a mask of another size": lambda image, mask, boxes: ab.random_horizontal_flip(
        (ab.resize(image, 9), ab.Mask(mask)), p=0
    ),
    "a canvas of another size": lambda image, mask, boxes: ab.vertical_flip(
        (image, ab.Boxes(boxes, canvas_size=(9, 9)))
    ),
    "mark it as Mask, Boxes": lambda image, mask, boxes: ab.vertical_flip((image, boxes)),
    "how to move 'outlines' of Boxes": lambda image, mask, boxes: ab.vertical_flip(
        (image, ab.Boxes(boxes, outlines=boxes[:, None]))
    ),
    "pass the image too": lambda image, mask, boxes: ab.vertical_flip(ab.Boxes(boxes)),
    "a row for each box": lambda image, mask, boxes: ab.Boxes(boxes, labels=mask),
    "did you mean 'labels'": lambda image, mask, boxes: ab.Boxes(boxes, labels=boxes)["label"],
    "only with constant padding": lambda image, mask, boxes: ab.pad(
        (image, ab.Boxes(boxes)), 1, padding_mode="reflect"
    ),
    "exactly one set of Boxes": lambda image, mask, boxes: ab.random_iou_crop(image),
    "an element for each row": lambda image, mask, boxes: ab.compress([True, False], boxes),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse(message):
    @ab.pipeline
    def bad(image, mask, boxes):
        MISUSES[message](image, mask, boxes)
        return {"image": image}

    with pytest.raises(ab.Error, match=message):
        bad.run(
            {name: annotated()[name] for name in ("image", "mask", "boxes")}, device="reference"
        )
