"""Random geometric ops draw as torchvision's do. Keypoints and boxes show what was drawn."""

import anabranch as ab
import numpy as np
import pytest
import torch
from peer import samples
from test_random import assert_same_distribution
from torchvision import tv_tensors
from torchvision.transforms import v2

COUNT = 1000
# Right distributions exceed this in one of the 220 comparisons about once in a thousand seeds.
BOUND = 2.55
SIZE = (30, 44)
POINTS = np.float32([[0, 0], [43, 0], [43, 29], [20, 12]])
BOXES = np.float32([[4, 3, 30, 25], [25, 10, 40, 28], [1, 1, 6, 5]])
TRANSFORMS = {
    "random_vertical_flip": (v2.RandomVerticalFlip, {"p": 0.3}),
    "random_crop": (v2.RandomCrop, {"size": (40, 20), "padding": [1, 2], "pad_if_needed": True}),
    "random_zoom_out": (v2.RandomZoomOut, {"p": 0.8}),
    "random_rotation": (v2.RandomRotation, {"degrees": (-10, 50), "expand": True}),
    "random_affine": (
        v2.RandomAffine,
        {"degrees": 9, "translate": (0.1, 0.3), "scale": (0.7, 1.1), "shear": (-5, 20, 0, 9)},
    ),
    "random_perspective": (v2.RandomPerspective, {"distortion_scale": 0.6, "p": 0.8}),
    "elastic_transform": (v2.ElasticTransform, {"alpha": (50.0, 20.0), "sigma": (1.5, 2.5)}),
    "random_iou_crop": (v2.RandomIoUCrop, {}),
    "scale_jitter": (v2.ScaleJitter, {"target_size": (50, 20)}),
    "random_shortest_size": (v2.RandomShortestSize, {"min_size": [15, 45, 60], "max_size": 77}),
    "random_resize": (v2.RandomResize, {"min_size": 10, "max_size": 40}),
}


@pytest.fixture(scope="module")
def drawn():
    @ab.pipeline
    def each(points, boxes):
        inputs = ab.Keypoints(points, SIZE, flip_pairs=[]), ab.Boxes(boxes, canvas_size=SIZE)
        out = {}
        for op, (_, how) in TRANSFORMS.items():
            out[f"{op}_points"], out[f"{op}_boxes"] = getattr(ab, op)(inputs, **how)
        return out

    fields = {"points": np.stack([POINTS] * COUNT), "boxes": np.stack([BOXES] * COUNT)}
    return each.run(fields, seed=0, device="cpu")


@pytest.mark.parametrize("op", TRANSFORMS)
def test_draws_as_torchvision(drawn, op):
    kind, how = TRANSFORMS[op]
    transform = kind(**how)
    image = torch.zeros(1, *SIZE, dtype=torch.uint8)
    inputs = (
        tv_tensors.KeyPoints(POINTS, canvas_size=SIZE),
        tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=SIZE),
        *([image] if op == "random_iou_crop" else []),
    )
    torch.manual_seed(0)
    results = [transform(*inputs) for _ in range(COUNT)]
    for position, name in enumerate(("points", "boxes")):
        ours = np.reshape(samples(drawn[f"{op}_{name}"]), (COUNT, -1))
        theirs = np.reshape([result[position].numpy() for result in results], (COUNT, -1))
        for column in range(ours.shape[1]):
            # Rounding makes one value of those that differ only by float32's last places.
            a, b = ((each[:, column] + 0.00123).round(2) for each in (ours, theirs))
            assert_same_distribution(a, b, f"column {column} of {name}", BOUND)
