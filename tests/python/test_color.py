"""Colour ops and filters against torchvision."""

import itertools

import anabranch as ab
import numpy as np
import pytest
import torch
from peer import to_torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F
from vision import (
    assert_outcomes,
    assert_same_distribution,
    copies,
    on_host,
    run_ops,
    with_torchvision,
)

from harness import assert_identical, decode, jpeg_files, noise

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
WHITE = {"uint8": 255, "uint16": 65535, "float32": 1.0}


def each_channel(white):
    """Ops that treat channels alike, as (name, arguments, levels of difference allowed)."""
    return [
        ("adjust_brightness", (1.4,), 0),
        ("adjust_gamma", (0.45, 1.1), 1),
        ("invert", (), 0),
        ("solarize", (white * 0.6,), 0),
        ("posterize", (3,), 0),
        ("autocontrast", (), 0),
        ("equalize", (), 0),
        ("adjust_sharpness", (1.7,), 1),
        ("erase", (0, 1, 9, 5, white), 0),
    ]


MIXING = [
    ("adjust_contrast", (1.6,), 1),
    ("adjust_saturation", (1.3,), 1),
    ("adjust_hue", (-0.37,), 1),
    ("rgb_to_grayscale", (3,), 0),
    ("grayscale_to_rgb", (), 0),
]
BLUR = ("gaussian_blur", ([5, 23], [0.9, 2.0]), 1)


def as_dtype(image, dtype):
    if dtype == "uint16":
        return image.astype(dtype) * 256 + image[::-1, ::-1]
    return image if dtype == "uint8" else (image / 255).astype(dtype)


def reference(name, arguments, image):
    """torchvision's result. It has little for uint16, where the definition in floats serves."""
    if image.dtype != "uint16":
        return with_torchvision(lambda x: getattr(F, name)(x, *arguments), image)
    if name in ("invert", "solarize", "posterize", "erase"):
        wide = image.astype("int32") << 15 | 0x7FFF
        scaled = {"solarize": (int(arguments[0] * 2**15),) if arguments else ()}.get(
            name, arguments
        )
        scaled = (*arguments[:4], arguments[4] << 15) if name == "erase" else scaled
        return (reference(name, scaled, wide) >> 15).astype("uint16")
    if name == "equalize":
        return reference(name, (), (image >> 8).astype("uint8")).astype("uint16") << 8
    exact = reference(name, arguments, image / 65535) * 65535
    return (exact if name == "rgb_to_grayscale" else exact.round()).astype("uint16")


def assert_as_torchvision(cases, images, reference=reference):
    ops = {name: lambda x, name=name, a=a: getattr(ab, name)(x, *a) for name, a, _ in cases}
    results = run_ops(ops, images)
    for (name, arguments, levels), (i, image) in itertools.product(cases, enumerate(images)):
        if name == "gaussian_blur" and min(image.shape[:2]) < 12:
            continue  # torchvision refuses
        ours, theirs = results[name][i], reference(name, arguments, image)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        limit = {"uint8": levels, "uint16": 2, "float32": 1e-5}[image.dtype.name]
        assert abs(ours.astype("float32") - theirs).max() <= limit, (name, image.shape)


def awkward():
    flat = np.full((5, 4, 3), 77, "uint8")
    return [noise(1, 1), noise(1, 37), noise(19, 1), noise(2, 2), noise(33, 47) // 2 + 9, flat]


@pytest.mark.parametrize("dtype", WHITE)
def test_rgb_images(dtype, sample_photos):
    photos = [decode(path)[:301, :401] for path in jpeg_files(sample_photos)[:2]]
    cases = [*each_channel(WHITE[dtype]), *MIXING, BLUR, ("permute_channels", ([2, 0, 1],), 0)]
    assert_as_torchvision(cases, [as_dtype(x, dtype) for x in photos + awkward()])


def test_a_4k_image(sample_photos):
    photo = decode(jpeg_files(sample_photos)[0])
    large = np.pad(photo, [(0, 2160), (0, 3840), (0, 0)], "wrap")[:2160, :3840]
    cases = [MIXING[0], ("equalize", (), 0), ("gaussian_blur", (3,), 1)]
    assert_as_torchvision(cases, [large // 2])


def test_grey_images():
    assert_as_torchvision([*each_channel(255), *MIXING, BLUR], [x[..., :1] for x in awkward()])


def test_many_channels_are_treated_as_grey_images():
    def by_channel(name, arguments, image):
        return np.dstack(
            [reference(name, arguments, plane[..., None]) for plane in image.transpose(2, 0, 1)]
        )

    image = np.dstack([noise(23, 29, seed) // (seed + 1) for seed in range(12)])[None, ..., :35]
    assert_as_torchvision([*each_channel(255), BLUR], image, by_channel)


def test_a_flat_image_survives_a_blur_larger_than_itself():
    images = [np.full((*size, 3), 200, "uint8") for size in [(1, 1), (1, 9), (3, 2), (40, 5)]]
    blurred = run_ops({"x": lambda x: ab.gaussian_blur(x, 23, 5.0)}, images)["x"]
    assert_identical({"x": blurred}, {"x": images})


def test_conversions(target):
    images = noise(5, 19)[None]
    floats = F.to_dtype(to_torch(images[0]), scale=True)
    normal = F.normalize(floats, MEAN, STD)

    @ab.pipeline
    def convert(image):
        unit = ab.to_dtype(image, "float32", scale=True)
        brain = ab.normalize(image, MEAN, STD, dtype="bfloat16", layout="hwc")
        return {
            "unit": unit,
            "bytes": ab.to_dtype(unit * 0.9, "uint8", scale=True),
            "deep": ab.to_dtype(image, "uint16", scale=True),
            "single": ab.normalize(image, MEAN, STD),
            "half": ab.normalize(image, MEAN, STD, dtype="float16"),
            "brain": ab.astype(brain, "float32"),
        }

    out = {
        name: np.asarray(x)[0]
        for name, x in on_host(convert.run({"image": images}, device=target)).items()
    }
    single = torch.from_numpy(out["single"].copy())
    assert torch.allclose(single, normal, atol=1e-6)
    assert np.array_equal(out["half"], single.half().numpy())
    assert torch.equal(to_torch(out["brain"].copy()), single.bfloat16().float())
    assert torch.equal(to_torch(out["unit"]), floats)
    assert torch.equal(to_torch(out["bytes"]), F.to_dtype(floats * 0.9, torch.uint8, scale=True))
    assert np.array_equal(
        out["deep"], with_torchvision(lambda x: F.to_dtype(x, torch.uint16, scale=True), images[0])
    )


def test_a_mask_and_a_label_pass_through_and_two_images_draw_alike():
    @ab.pipeline
    def jitter(image, label):
        a, b, mask, label = ab.color_jitter(
            (image, image, ab.Mask(image[:, :, 0]), label), 0.5, hue=0.2
        )
        return {"a": a, "b": b, "mask": mask, "label": label}

    images = copies(noise(3, 4), 4)
    out = {
        k: np.asarray(x)
        for k, x in jitter.run(
            {"image": images, "label": np.arange(4)}, seed=0, device="reference"
        ).items()
    }
    assert np.array_equal(out["a"], out["b"])
    assert not np.array_equal(out["a"], images)
    assert np.array_equal(out["mask"], images[..., 0])
    assert list(out["label"]) == [0, 1, 2, 3]


PICTURE = noise(4, 6) // 4 * 3 + 20
FACTORS = {"brightness": 1.5, "contrast": 1.7, "saturation": 1.9, "hue": 0.2}
FIXED = {name: (factor, factor) for name, factor in FACTORS.items()}


def adjusted(names, image=PICTURE):
    for name in names:
        image = reference(f"adjust_{name}", (FACTORS[name],), image)
    return image


def test_color_jitter_takes_each_order_equally_often():
    results = run_ops({"x": lambda x: ab.color_jitter(x, **FIXED)}, copies(PICTURE, 12_000))["x"]
    assert_outcomes(
        results, [(1, adjusted(order)) for order in itertools.permutations(FACTORS)], 0.2
    )


def test_photometric_distortion_makes_its_choices():
    p, outcomes = 0.6, []
    for order in (list(FACTORS), ["brightness", "saturation", "hue", "contrast"]):
        for taken in itertools.product([False, True], repeat=4):
            image = adjusted(itertools.compress(order, taken))
            chance = np.prod([p if x else 1 - p for x in taken])
            outcomes.append((chance * (1 - p), image))
            outcomes += [(chance * p / 6, image[..., c]) for c in itertools.permutations(range(3))]
    ops = {"x": lambda x: ab.random_photometric_distort(x, **FIXED, p=p)}
    assert_outcomes(run_ops(ops, copies(PICTURE, 20_000))["x"], outcomes, 0.2)


def test_transforms_that_apply_by_chance():
    image = noise(20, 30) // 2
    cases = {
        "random_grayscale": ({}, 0.1, v2.RandomGrayscale(1)),
        "random_invert": ({}, 0.5, v2.RandomInvert(1)),
        "random_solarize": ({"threshold": 99, "p": 0.2}, 0.2, v2.RandomSolarize(99, 1)),
        "random_posterize": ({"bits": 2}, 0.5, v2.RandomPosterize(2, 1)),
        "random_autocontrast": ({"p": 0.9}, 0.9, v2.RandomAutocontrast(1)),
        "random_equalize": ({}, 0.5, v2.RandomEqualize(1)),
        "random_adjust_sharpness": ({"sharpness_factor": 2}, 0.5, v2.RandomAdjustSharpness(2, 1)),
    }
    ops = {name: lambda x, name=name: getattr(ab, name)(x, **cases[name][0]) for name in cases}
    results = run_ops(ops | {"shuffled": ab.random_channel_permutation}, copies(image, 2000))
    for name, (_, p, transform) in cases.items():
        assert_outcomes(results[name], [(1 - p, image), (p, with_torchvision(transform, image))], 0)
    assert_outcomes(
        results["shuffled"], [(1, image[..., c]) for c in itertools.permutations(range(3))], 0
    )


def test_drawn_parameters_follow_torchvision():
    """Statistics of the results stand for the parameters."""

    def first(x):
        return x[:, 0, 0, 0]

    def erased(axis):
        return [
            lambda x: (x == 9).any(axis=(axis, 3)).sum(1),
            lambda x: (x == 9).any(axis=(axis, 3)).argmax(1),
        ]

    image = np.full((12, 17, 3), (0.6, 0.4, 0.3), "float32")
    image[6, 8] = 1
    cases = [
        ("color_jitter", v2.ColorJitter, {"brightness": 1.5}, [first]),
        ("color_jitter", v2.ColorJitter, {"contrast": 0.4, "saturation": (0.1, 1.2)}, [first]),
        ("color_jitter", v2.ColorJitter, {"hue": 0.3}, [lambda x: x[:, 0, 0] @ [1, 2, 4]]),
        ("random_photometric_distort", v2.RandomPhotometricDistort, {}, [first]),
        ("random_gaussian_blur", v2.GaussianBlur, {"kernel_size": 7}, [lambda x: x[:, 6, 8, 0]]),
        (
            "gaussian_noise",
            v2.GaussianNoise,
            {"mean": 0.1, "sigma": 0.3},
            [first, lambda x: x.mean((1, 2, 3))],
        ),
        ("random_erasing", v2.RandomErasing, {"p": 0.8, "value": 9}, erased(1) + erased(2)),
        ("random_erasing", v2.RandomErasing, {"value": "random"}, [lambda x: x.min((1, 2, 3))]),
    ]
    ops = {
        f"x{i}": lambda x, case=case: getattr(ab, case[0])(x, **case[2])
        for i, case in enumerate(cases)
    }
    results = run_ops(ops, copies(image, 5000))
    torch.manual_seed(0)
    for ours, (_, kind, options, statistics) in zip(results.values(), cases, strict=True):
        transform = kind(**options)
        theirs = np.stack([with_torchvision(transform, image) for _ in range(1000)])
        for statistic in statistics:
            assert_same_distribution(statistic(ours).round(4), statistic(theirs).round(4))


def test_noise_on_bytes_is_truncated_and_then_clipped_or_wrapped():
    image = np.full((90, 90, 3), 250, "uint8")
    ops = {
        f"x{int(clip)}": lambda x, clip=clip: ab.gaussian_noise(x, sigma=0.02, clip=clip)
        for clip in (False, True)
    }
    torch.manual_seed(0)
    for clip, ours in enumerate(run_ops(ops, image[None]).values()):
        theirs = with_torchvision(v2.GaussianNoise(sigma=0.02, clip=bool(clip)), image)
        assert_same_distribution(ours.ravel(), theirs.ravel())


def test_erasing_takes_either_layout():
    def erased(layout):
        ops = {
            "x": lambda x: ab.random_erasing(
                ab.normalize(x, MEAN, STD, layout=layout), 1, value=[7, 8, 9]
            )
        }
        return run_ops(ops, noise(9, 14)[None], "reference")["x"]

    assert np.array_equal(erased("chw").transpose(0, 2, 3, 1), erased("hwc"))
    assert (erased("hwc") == [7, 8, 9]).all(axis=-1).any()


def test_devices_agree(target):
    ops = {
        name: lambda x, name=name, a=a: getattr(ab, name)(x, *a)
        for name, a, _ in [*each_channel(255), *MIXING]
    }
    ops |= {
        "jitter": lambda x: ab.color_jitter(x, 0.4, 0.4, 0.4, 0.1),
        "distort": ab.random_photometric_distort,
        "blur": lambda x: ab.random_gaussian_blur(x, 5),
        "noise": ab.gaussian_noise,
        "erasing": lambda x: ab.random_erasing(x, value="random"),
    }
    images = np.stack([noise(17, 18, seed) // 2 for seed in range(4)])
    assert_identical(run_ops(ops, images, target), run_ops(ops, images, "reference"))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: ab.adjust_hue(x, 0.6), "'hue_factor' of adjust_hue must be from -0.5 to 0.5"),
        (lambda x: ab.adjust_hue(x[:, :, :2], 0.1), "1 or 3 channels, not 2"),
        (
            lambda x: ab.color_jitter(x, contrast=(2, 1)),
            "'contrast' of color_jitter must not be negative",
        ),
        (lambda x: ab.solarize(x / 255, 128), "must not be above white"),
        (lambda x: ab.posterize(x, 9), "must be from 0 to 8"),
        (lambda x: ab.gaussian_blur(x, 4), "must be odd and positive"),
        (lambda x: ab.permute_channels(x, [0, 1, 3]), "must be 3 integers from 0 to 2"),
        (lambda x: ab.erase(x, 0, 0, 2, 2, [1, 2]), "must broadcast"),
        (lambda x: ab.normalize(x, 0, 1, dtype="uint8"), "must be float32, float16 or bfloat16"),
    ],
)
def test_bad_arguments(op, message):
    with pytest.raises(ab.Error, match=message):
        run_ops({"x": op}, noise(4, 4)[None], "reference")


def test_normalize_refuses_a_mean_on_the_scale_of_uint8():
    image, mean, std = noise(5, 6), [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
    with pytest.raises(ab.CompileError, match=r"(?s)'mean' must be at most 1.*by 255"):
        ab.normalize(image, mean, std)
    actual = ab.normalize(image.astype("float32"), mean, std, layout="hwc")
    np.testing.assert_allclose(actual, (image - np.array(mean)) / std, atol=1e-6)
