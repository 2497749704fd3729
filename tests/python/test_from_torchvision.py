"""Converted transforms against the transforms themselves."""

import collections
import inspect
import itertools
import pickle

import anabranch as ab
import numpy as np
import pytest
import torch
from peer import samples, to_torch
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional
from vision import assert_outcomes, assert_same_distribution, copies, on_host, with_torchvision

from harness import jpeg, noise

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BILINEAR = InterpolationMode.BILINEAR
PICTURE = noise(12, 16) // 2 + 20
BOXES = np.array([[1, 2, 9, 8], [0, 0, 2, 2], [6, 5, 15, 11]], np.float32)


def convert_and_run(transform, images, device="reference", **options):
    pipeline = ab.from_torchvision(transform, **options)
    return on_host(pipeline.run({"image": images}, seed=0, device=device))["image"]


def without_chance(t):
    """Transforms whose ranges leave nothing to draw, with arguments that are not the defaults."""
    return [
        t.Resize(8, InterpolationMode.BICUBIC, max_size=9),
        t.Resize((5, 7), antialias=False),
        t.Resize((5, 7), 2),
        t.Resize((5, 7), 3),
        t.CenterCrop((6, 20)),
        t.Pad((1, 2, 3, 4), fill=9),
        t.Pad(2, padding_mode="reflect"),
        t.RandomCrop((18, 20), padding=(1, 2, 3, 4), fill=50),
        t.RandomResizedCrop((6, 9), scale=(1, 1), ratio=(4 / 3, 4 / 3)),
        t.RandomHorizontalFlip(1),
        t.RandomVerticalFlip(1),
        t.RandomRotation((30, 30), BILINEAR, expand=True, fill=(1, 99, 200)),
        t.RandomAffine((20, 20), None, (1.2, 1.2), (5, 5, 9, 9), BILINEAR, 70, center=(3, 4)),
        t.ColorJitter(brightness=(1.3, 1.3)),
        t.ColorJitter(hue=(0.2, 0.2)),
        t.Grayscale(3),
        t.RandomGrayscale(1),
        t.GaussianBlur((3, 5), 1.5),
        t.RandomPosterize(3, 1),
        t.RandomSolarize(90, 1),
        t.RandomAdjustSharpness(2, 1),
        t.RandomAutocontrast(1),
        t.RandomEqualize(1),
        t.RandomInvert(1),
        t.RandomApply([t.RandomInvert(1), t.Pad(1)], 1),
        t.RandomChoice([t.RandomInvert(1), t.Pad(1)], [0, 1]),
        t.Compose([t.Compose([t.Pad(1)]), torch.nn.Sequential(t.RandomInvert(1))]),
    ]


@pytest.mark.parametrize(
    "transform",
    [
        *without_chance(v1),
        *without_chance(v2),
        v2.Pad(1, fill=(9, 8, 7)),
        v2.RandomShortestSize(9, 40),
        v2.RandomResize(6, 7),
        v2.ScaleJitter((8, 8), (1, 1)),
        v2.Compose([v2.Grayscale(), v2.RGB(), v2.Identity()]),
        v2.Pad(1, fill={tv_tensors.Mask: 255, "others": 40}),
        v2.Pad(1, fill=collections.defaultdict(lambda: 40, {tv_tensors.Mask: 0})),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_each_argument_arrives(transform):
    (ours,), theirs = convert_and_run(transform, [PICTURE]), with_torchvision(transform, PICTURE)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToImage()],
        [v2.ToImage(), v2.ToDtype(torch.float32)],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([100], [50])],
        [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)],
        [v1.PILToTensor(), v1.ConvertImageDtype(torch.float), v1.Normalize(MEAN, STD)],
        [v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Pad(1), v1.RandomHorizontalFlip(1)],
        [models.ResNet18_Weights.DEFAULT.transforms(crop_size=8, resize_size=12)],
        [models.detection.SSD300_VGG16_Weights.DEFAULT.transforms()],
    ],
)
def test_tensors_come_out_as_in_torchvision(steps):
    transform = v2.Compose(steps)
    theirs = transform(functional.to_pil_image(PICTURE)).numpy()
    (ours,) = convert_and_run(transform, [PICTURE])
    np.testing.assert_allclose(ours, theirs, atol=1e-6, strict=True)
    (interleaved,) = convert_and_run(transform, [PICTURE], layout="hwc")
    assert np.array_equal(interleaved, ours.transpose(1, 2, 0))


@pytest.mark.parametrize("t", [v1, v2])
def test_a_crop_of_any_size_converts(t):
    picture = noise(224, 224)
    crops = t.Compose([t.Pad(100, padding_mode="reflect"), t.RandomCrop(432, padding=4)])
    assert np.array_equal(convert_and_run(crops, [picture])[0], with_torchvision(crops, picture))
    with pytest.raises(ab.SampleError, match="larger than the image"):
        convert_and_run(t.RandomCrop(225), [picture])


def test_a_grey_array_gains_its_channel():
    transform, grey = v1.Compose([v1.ToTensor(), v1.Normalize([0.1], [0.3])]), PICTURE[..., 0]
    (ours,) = convert_and_run(transform, grey[None])
    np.testing.assert_allclose(ours, transform(grey).numpy(), atol=1e-6, strict=True)


def test_containers_draw_as_torchvision_does():
    parts = [v2.RandomInvert(1), v2.RandomPosterize(2, 1), v2.RandomSolarize(100, 1)]

    def after(*steps):
        return with_torchvision(v2.Compose(steps), PICTURE)

    for transform, outcomes in [
        (v2.RandomApply(parts[:2], 0.3), [(0.3, after(*parts[:2])), (0.7, PICTURE)]),
        (v2.RandomChoice(parts, [1, 2, 5]), [(p, after(x)) for p, x in zip([1, 2, 5], parts)]),  # noqa: B905
        (v2.RandomOrder(parts), [(1, after(*order)) for order in itertools.permutations(parts)]),
        (
            v2.Compose([v2.RandomApply(parts[:1])] * 2),
            [(1, PICTURE), (1, after(parts[0]))],
        ),
    ]:
        assert_outcomes(convert_and_run(transform, copies(PICTURE, 200)), outcomes, 0)


def test_a_training_recipe_has_the_distribution_of_torchvision(target):
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(8),
            v2.RandomApply([v2.ColorJitter(0.5)], 0.8),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
            v2.RandomErasing(0.7, value="random"),
        ]
    )
    torch.manual_seed(0)
    theirs = np.stack([transform(to_torch(PICTURE)) for _ in range(300)])
    ours = convert_and_run(transform, copies(PICTURE, 300), target)
    assert ours.shape == theirs.shape
    for measure in np.mean, np.std, np.max:
        assert_same_distribution(measure(ours, (1, 2, 3)), measure(theirs, (1, 2, 3)))


DETECTION = v2.Compose(
    [
        v2.ToImage(),
        v2.CenterCrop((8, 12)),
        v2.RandomHorizontalFlip(1),
        v2.Pad(1, fill={tv_tensors.Image: 7, tv_tensors.Mask: 0}),
        v2.ToDtype(
            {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, True
        ),
        v2.ConvertBoundingBoxFormat("CXCYWH"),
        v2.SanitizeBoundingBoxes(),
        v2.ToPureTensor(),
    ]
)


def test_crowd_boxes_of_coco_are_removed(shared):
    annotations = shared / "coco/instances.json"
    reference = pytest.importorskip("pycocotools.coco").COCO(annotations)
    assert reference.getAnnIds(iscrowd=True)
    source = ab.COCO(shared / "coco/images", annotations)
    loader = ab.Loader(ab.from_torchvision(v2.Identity()), source, batch_size=1, device="cpu")
    for batch, image_id in zip(loader, sorted(reference.imgs), strict=True):
        instances = reference.loadAnns(reference.getAnnIds(image_id, iscrowd=False))
        assert batch["labels"][0].tolist() == [x["category_id"] for x in instances]
        corners = np.reshape([x["bbox"][:2] for x in instances], (-1, 2)).astype(np.float32)
        np.testing.assert_array_equal(np.asarray(batch["boxes"][0])[:, :2], corners)


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("iscrowd", [[0, 1, 0], [True, True, True]])
def test_crowd_boxes_are_removed_without_labels(iscrowd, eager):
    fields = {"image": [PICTURE], "boxes": [BOXES], "iscrowd": [np.array(iscrowd)]}
    outputs = ab.from_torchvision(v2.Identity()).run(fields, device="reference", eager=eager)
    np.testing.assert_array_equal(outputs["boxes"][0], BOXES[np.logical_not(iscrowd)])


def test_boxes_labels_and_masks_go_through():
    masks, labels = (noise(12, 16).transpose(2, 0, 1) > 128).astype("uint8"), np.array([4, 5, 6])
    target = {
        "boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(12, 16)),
        "labels": torch.tensor(labels),
        "masks": tv_tensors.Mask(masks),
    }
    image, expected = DETECTION(functional.to_pil_image(PICTURE), target)
    assert expected["labels"].tolist() == [4, 6]
    converted = ab.from_torchvision(DETECTION)

    @ab.pipeline
    def with_a_target(image, boxes, labels, masks):
        target = {"boxes": ab.Boxes(boxes), "labels": labels, "masks": ab.Mask(masks)}
        image, target = converted(image, target)
        return {"image": image, **target}

    fields = {"image": [PICTURE], "boxes": [BOXES], "labels": [labels], "masks": masks[None]}
    for pipeline, names in (converted, ["boxes", "labels"]), (with_a_target, expected):
        for eager in False, True:
            outputs = pipeline.run(fields, device="reference", eager=eager)
            assert outputs.keys() == {"image", *names}
            for name, column in outputs.items():
                theirs = {"image": image, **expected}[name].numpy()
                np.testing.assert_allclose(samples(column)[0], theirs, atol=1e-6, strict=True)


def test_it_loads_files_and_can_be_stored():
    converted = ab.from_torchvision(
        v2.Compose([v2.RandomCrop(5), v2.RandomApply([v2.Grayscale(3)])])
    )
    data = [(jpeg(noise(9, 9, seed)), seed) for seed in range(6)]
    stored = pickle.loads(pickle.dumps(converted))
    (batch,) = ab.Loader(stored, data, 6, device="reference")
    assert batch["image"].shape == (6, 5, 5, 3)
    assert batch["label"].tolist() == list(range(6))
    fields = {"image": [file for file, _ in data], "label": range(6)}
    spec = ab.Pipeline.from_json(converted.to_json())
    assert np.array_equal(spec.run(fields, seed=0, device="reference")["image"], batch["image"])


def test_it_takes_a_collate_stage():
    def reverse(image, label):
        return {"image": image, "label": label[::-1]}

    converted = ab.from_torchvision(v2.RandomHorizontalFlip(1), collate=reverse)
    images = np.arange(54, dtype=np.uint8).reshape(3, 2, 3, 3)
    batch = converted.run({"image": images, "label": np.arange(3)}, device="cpu")
    assert np.array_equal(batch["image"], images[:, :, ::-1])
    assert np.asarray(batch["label"]).tolist() == [2, 1, 0]


def test_a_mask_is_not_taken_for_a_label():
    converted = ab.from_torchvision(v2.RandomHorizontalFlip())
    with pytest.raises(ab.Error, match="'label' would not move with the image"):
        list(ab.Loader(converted, [(PICTURE, PICTURE[..., 0])], 1, device="reference"))


class Darken(v2.Transform):
    pass


class Shifted(v2.Resize):
    def transform(self, inpt, params):
        return inpt


def test_it_names_all_that_it_cannot_convert():
    transform = v2.Compose(
        [
            v2.Resize(8),
            v2.JPEG(50),
            v2.RandomApply([v2.RandomInvert(), v2.Lambda(abs)]),
            Darken(),
            Shifted(8),
            v2.SanitizeBoundingBoxes(labels_getter=len),
            v2.ToDtype(torch.complex64),
            v2.MixUp(),
            v2.RandomRotation(9, InterpolationMode.LANCZOS),
        ]
    )
    with pytest.raises(ab.CompileError) as caught:
        ab.from_torchvision(transform)
    lines = [
        line.strip().removeprefix("transform.transforms") for line in str(caught.value).splitlines()
    ]
    assert lines[1:-2] == [
        "[1], JPEG: there is no such op",
        "[2].transforms[1], Lambda: its function is written for torch or Pillow",
        "[3], Darken: it is not torchvision's",
        "[4], Shifted: it overrides transform of Resize",
        "[5], SanitizeBoundingBoxes: sanitize_bounding_boxes has no parameter 'labels_getter'",
        "[6], ToDtype: pipelines have no complex64",
        "[7], MixUp: it takes a batch, so call its op in the collate stage",
    ]
    assert lines[-2].startswith("[8], RandomRotation: 'interpolation'")


@pytest.mark.parametrize(
    ("transform", "custom", "message"),
    [
        ([v2.Pad(1)], None, "put it in a Compose"),
        (v2.RandomInvert, None, "makes a RandomInvert, so call it first"),
        (models.ResNet18_Weights.DEFAULT.transforms, None, "call it first"),
        (v2.Pad(1), {"Pad": abs}, "custom must map"),
        (v2.Pad(1), {v2.Pad: 3}, "custom must map"),
        (v2.Pad(1), [abs], "custom must map"),
    ],
)
def test_near_misses_are_explained(transform, custom, message):
    with pytest.raises(ab.Error, match=message):
        ab.from_torchvision(transform, custom=custom)


def test_functions_stand_in_for_transforms():
    def darken(image):
        return image // 2 if image.mean() > 50 else image

    flip = v2.Lambda(functional.horizontal_flip)
    transform = v2.Compose([v2.RandomApply([Darken()], 1), flip])
    custom = {Darken: darken, flip: ab.horizontal_flip}
    bright, dark = convert_and_run(transform, [PICTURE, PICTURE // 4], custom=custom)
    assert np.array_equal(bright, PICTURE[:, ::-1] // 2)
    assert np.array_equal(dark, PICTURE[:, ::-1] // 4)


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_every_class_with_defaults_converts_or_is_named():
    refused = set()
    for name, cls in inspect.getmembers(v2, inspect.isclass):
        try:
            transform = cls()
        except (TypeError, ValueError):
            continue
        try:
            ab.from_torchvision(transform)
        except ab.CompileError:
            refused.add(name)
    assert refused == {"CutMix", "MixUp", "SanitizeKeyPoints", "Transform"}
