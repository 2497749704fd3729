"""Flips swap left and right keypoints, and COCO supplies the pairs."""

import json

import anabranch as ab
import numpy as np
import pytest
from peer import samples
from torchvision import tv_tensors
from torchvision.transforms import v2

from harness import jpeg, noise

SIZE = (20, 30)
PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
NAMES = ["nose", *(f"{side}_{part}" for part in PARTS for side in ("left", "right"))]
PAIRS = [[i, i + 1] for i in range(1, 17, 2)]
# The order of the joints after a flip, as in torchvision's detection references.
ORDER = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
POINTS = [
    np.random.default_rng(count).integers(0, [30, 20, 3], (count, 17, 3)).astype(np.float32)
    for count in (3, 1, 0)
]


def flip_with_torchvision(points, direction="horizontal", order=ORDER):
    if points.size == 0:
        return points
    flip = getattr(v2.functional, f"{direction}_flip")
    moved = flip(tv_tensors.KeyPoints(points[..., :2].copy(), canvas_size=SIZE)).numpy()
    return np.concatenate([moved, points[..., 2:]], -1)[..., order, :]


def test_each_flip_swaps_the_pairs(target):
    @ab.pipeline
    def flip_each(points, pairs):
        marked = ab.Keypoints(points, SIZE)
        paired = ab.Keypoints(points, SIZE, flip_pairs=PAIRS)
        boxes = ab.Boxes(ab.zeros((len(points), 4)), canvas_size=SIZE, keypoints=points)
        return {
            "list": ab.horizontal_flip(marked, flip_pairs=PAIRS),
            "field": ab.random_horizontal_flip(marked, p=1, flip_pairs=pairs),
            "own": ab.horizontal_flip(paired, flip_pairs=[[0, 1]]),
            "boxes": ab.horizontal_flip(boxes, flip_pairs=np.array(PAIRS))["keypoints"],
            "ten_crop": ab.ten_crop(marked, SIZE, flip_pairs=PAIRS)[5],
            "vertical": ab.vertical_flip(marked, flip_pairs=PAIRS),
            "random_vertical": ab.random_vertical_flip(marked, p=1, flip_pairs=PAIRS),
            "unpaired": ab.horizontal_flip(marked, flip_pairs=[]),
        }

    outputs = flip_each.run({"points": POINTS, "pairs": [np.array(PAIRS)] * 3}, device=target)
    for name, column in outputs.items():
        direction = "vertical" if "vertical" in name else "horizontal"
        order = slice(None) if name == "unpaired" else ORDER
        for points, actual in zip(POINTS, samples(column), strict=True):
            np.testing.assert_array_equal(
                actual, flip_with_torchvision(points, direction, order), name
            )


def test_pairs_last_through_loops_and_filtering(target):
    @ab.pipeline
    def flip_repeatedly(points, boxes, count):
        points = ab.Keypoints(points, SIZE, flip_pairs=PAIRS)
        boxes = ab.sanitize_bounding_boxes(ab.Boxes(boxes, canvas_size=SIZE, keypoints=points))
        for _ in range(count):
            boxes = ab.horizontal_flip(boxes)
        return boxes["keypoints"]

    boxes = np.float32([[1, 1, 9, 9], [4, 4, 4, 4], [2, 2, 8, 8]])
    fields = {"points": [POINTS[0]] * 4, "boxes": [boxes] * 4, "count": np.arange(4)}
    kept = POINTS[0][[0, 2]]
    actual = samples(flip_repeatedly.run(fields, device=target))
    np.testing.assert_array_equal(actual, [kept, flip_with_torchvision(kept)] * 2)


@pytest.mark.parametrize("eager", [False, True])
def test_a_converted_transform_swaps_the_pairs_of_keypoints(eager):
    converted = ab.from_torchvision(v2.RandomHorizontalFlip(1))

    @ab.pipeline
    def flip(image, points):
        return converted(image, ab.Keypoints(points, flip_pairs=PAIRS))[1]

    fields = {"image": [noise(*SIZE)], "points": [POINTS[0][0]]}
    actual = flip.run(fields, device="reference", eager=eager)
    np.testing.assert_array_equal(actual[0], flip_with_torchvision(POINTS[0][0]))


def run_flip(points, op=ab.horizontal_flip, **options):
    pipeline = ab.pipeline(lambda points: op(ab.Keypoints(points, SIZE), **options))
    return np.asarray(pipeline.run({"points": points[None]}, device="reference")[0])


@pytest.mark.parametrize(
    "op", ["horizontal_flip", "vertical_flip", "random_horizontal_flip", "random_vertical_flip"]
)
def test_a_flip_without_pairs_is_refused(op):
    with pytest.raises(ab.CompileError, match=rf"(?s){op} needs 'flip_pairs'.*flip_pairs=\[\]"):
        run_flip(POINTS[0], getattr(ab, op))


def test_one_point_for_each_instance_needs_no_pairs():
    points = POINTS[0][:, :1]
    expected = flip_with_torchvision(points, order=[0])
    np.testing.assert_array_equal(run_flip(points), expected)

    @ab.pipeline
    def flip_centres(centres):
        boxes = ab.Boxes(ab.zeros((3, 4)), canvas_size=SIZE, keypoints=centres)
        return ab.horizontal_flip(boxes, flip_pairs=[[0, 1]])["keypoints"]

    actual = flip_centres.run({"centres": [points[:, 0]]}, device="reference")
    np.testing.assert_array_equal(actual[0], expected[:, 0])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([[1, 17]], "must hold indices"),
        ([[-1, 2]], "must hold indices"),
        ([[0, 1], [0, 2], [1, 3]], "at most one pair"),
        (np.array([[1, 2, 3]]), "two columns"),
        ([[1, 2, 3], [4]], "pairs of joint indices"),
        (ORDER, "pairs of joint indices"),
        ([[1.0, 2.0]], "pairs of joint indices"),
    ],
)
def test_invalid_pairs_are_errors(pairs, message):
    with pytest.raises(ab.Error, match=message):
        run_flip(POINTS[0], flip_pairs=pairs)


def test_a_spec_of_version_1_swaps_nothing():
    outputs = {"points": "horizontal_flip(Keypoints(points, [20, 30]))"}
    pipeline = ab.Pipeline.from_json(json.dumps({"version": 1, "outputs": outputs}))
    actual = pipeline.run({"points": POINTS[:1]}, device="reference")["points"][0]
    np.testing.assert_array_equal(actual, flip_with_torchvision(POINTS[0], order=slice(None)))


def write_coco(directory, *joint_names):
    """Writes one image with POINTS[0], and a category for each list in `joint_names`."""
    (directory / "a.jpg").write_bytes(jpeg(noise(*SIZE)))
    instance = {"image_id": 1, "category_id": 0, "bbox": [1, 1, 5, 5]}
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": SIZE[0], "width": SIZE[1]}],
        "categories": [{"id": i, "keypoints": names} for i, names in enumerate(joint_names)],
        "annotations": [{**instance, "keypoints": x.ravel().tolist()} for x in POINTS[0]],
    }
    (directory / "a.json").write_text(json.dumps(document))
    return ab.COCO(directory, directory / "a.json")


@ab.pipeline
def flip_pose(image, keypoints, flip_pairs):
    sample = ab.decode_image(image), ab.Keypoints(keypoints)
    return {"points": ab.horizontal_flip(sample, flip_pairs=flip_pairs)[1], "pairs": flip_pairs}


def test_coco_supplies_the_pairs(target, tmp_path):
    (batch,) = ab.Loader(flip_pose, write_coco(tmp_path, NAMES, None, [], NAMES), device=target)
    np.testing.assert_array_equal(samples(batch["points"])[0], flip_with_torchvision(POINTS[0]))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("L_Eye", "R_Eye"),
        ("LEye", "REye"),
        ("leftEye", "rightEye"),
        ("LEFT EYE", "RIGHT EYE"),
        ("eye.l", "eye.r"),
        ("front_left_paw", "front_right_paw"),
        ("left1", "right1"),
    ],
)
def test_coco_pairs_each_style_of_name(tmp_path, left, right):
    source = write_coco(tmp_path, [right, "lip", "rip", left])
    assert source.read([0], ["flip_pairs"])["flip_pairs"][0].tolist() == [[0, 3]]


@pytest.mark.parametrize(
    "joint_names",
    [
        [None],
        [list(range(17))],
        [["lankle", "rankle"]],
        [NAMES[:-1]],
        [["left", "right", "left"]],
        [NAMES, NAMES[::-1]],
    ],
    ids=["unnamed", "numbered", "no_side", "no_counterpart", "duplicate", "categories_differ"],
)
def test_coco_does_not_guess_the_pairs(tmp_path, joint_names):
    with pytest.raises(ab.Error, match="no field 'flip_pairs'"):
        ab.Loader(flip_pose, write_coco(tmp_path, *joint_names), device="reference")
