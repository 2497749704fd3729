"""Policies against the outcomes that torchvision's tables allow, and the combinators."""

import itertools

import anabranch as ab
import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, v2
from vision import (
    assert_frequencies,
    assert_outcomes,
    assert_same_distribution,
    copies,
    on_host,
    run_ops,
    with_torchvision,
)

from harness import assert_identical, noise

BILINEAR = InterpolationMode.BILINEAR
PICTURE = noise(16, 35) // 3 * 2 + 30


def moves(policy, name, bins, chosen, image):
    """The (probability, image) outcomes of one of torchvision's ops at one of the chosen bins."""
    magnitudes, signed = policy._AUGMENTATION_SPACE[name]
    table = magnitudes(bins, *image.shape[:2])
    amounts = [0.0] if table is None else [float(table[i]) for i in chosen]
    amounts += [-amount for amount in amounts if signed]

    def apply(amount):
        options = (policy.interpolation, policy._fill)
        return with_torchvision(
            lambda x: policy._apply_image_or_video_transform(x, name, amount, *options), image
        )

    return [(1 / len(amounts), apply(amount)) for amount in amounts]


def any_move(policy, bins, chosen, image=PICTURE):
    return [
        outcome
        for name in policy._AUGMENTATION_SPACE
        for outcome in moves(policy, name, bins, chosen, image)
    ]


def test_rand_augment_once_and_twice():
    @ab.pipeline
    def augment(image, ops, magnitude):
        return {
            "x": ab.rand_augment(image, ops, magnitude, interpolation="bilinear", fill=[9, 99, 199])
        }

    def run(ops, magnitude, count):
        fields = {
            "image": copies(PICTURE, count),
            "ops": np.full(count, ops),
            "magnitude": np.full(count, magnitude),
        }
        return np.asarray(augment.run(fields, seed=magnitude, device="cpu")["x"])

    policy = v2.RandAugment(interpolation=BILINEAR, fill=[9, 99, 199])
    for magnitude in (2, 9, 15, 16, 23, 30):
        assert_outcomes(run(1, magnitude, 700), any_move(policy, 31, [magnitude]), 0.25)
    once = any_move(policy, 31, [9])
    twice = [(p * q, second) for p, first in once for q, second in any_move(policy, 31, [9], first)]
    assert_outcomes(run(2, 9, 4000), twice, 0.5)
    assert (run(0, 9, 4) == PICTURE).all()


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_trivial_augment(dtype):
    image = PICTURE if dtype == "uint8" else (PICTURE / 256 + 0.001).astype(dtype)
    results = run_ops(
        {"x": lambda x: ab.trivial_augment_wide(x, 8, "bilinear")}, copies(image, 6000)
    )["x"]
    outcomes = any_move(v2.TrivialAugmentWide(interpolation=BILINEAR), 8, range(8), image)
    assert_outcomes(results, outcomes, 0.25 if dtype == "uint8" else 1e-5)


def test_auto_augment():
    ops = {
        policy.value: lambda x, name=policy.value: ab.auto_augment(x, name, "bilinear")
        for policy in v2.AutoAugmentPolicy
    }
    for name, results in run_ops(ops, copies(PICTURE, 3000)).items():
        policy, outcomes = v2.AutoAugment(v2.AutoAugmentPolicy(name), BILINEAR), []
        for steps in policy._policies:
            so_far = [(1, PICTURE)]
            for move, p, bin_ in steps:
                moved = [
                    (q * p * r, after)
                    for q, image in so_far
                    for r, after in moves(policy, move, 10, [bin_], image)
                ]
                so_far = moved + [(q * (1 - p), image) for q, image in so_far]
            outcomes += so_far
        assert_outcomes(results, outcomes, 0.5)


def test_augmix():
    others = {"severity": 9, "mixture_width": 2, "chain_depth": 1, "alpha": 0.4, "all_ops": False}
    results = run_ops(
        {"a": ab.augmix, "b": lambda x: ab.augmix(x, **others)}, copies(PICTURE, 3000)
    )
    torch.manual_seed(0)
    for ours, transform in zip(results.values(), [v2.AugMix(), v2.AugMix(**others)], strict=True):
        theirs = np.stack([with_torchvision(transform, PICTURE) for _ in range(500)])
        for statistic in (np.mean, np.std, lambda x, axis: abs(x - 1.0 * PICTURE).mean(axis)):
            assert_same_distribution(
                statistic(ours, axis=(1, 2, 3)), statistic(theirs, axis=(1, 2, 3))
            )


def test_devices_agree(target):
    ops = {"rand": ab.rand_augment, "mix": lambda x: ab.augmix(x, mixture_width=2)}
    images = np.stack([noise(9, 11, seed) for seed in range(24)])
    assert_identical(run_ops(ops, images, target), run_ops(ops, images, "reference"))


def test_a_label_passes_through_a_policy():
    def augment(image, paired):
        if not paired:
            return ab.rand_augment(image, interpolation=BILINEAR, fill=9)
        changed, label = ab.rand_augment((image, 7), interpolation="bilinear", fill={"image": 9})
        assert label == 7
        return changed

    images = copies(noise(5, 6), 8)
    first = run_ops({"x": lambda x: augment(x, True)}, images, "reference")["x"]
    second = run_ops({"x": lambda x: augment(x, False)}, images, "reference")["x"]
    np.testing.assert_array_equal(first, second)
    assert (first != images).any()


def test_combinators(target):
    functions = [lambda x, digit=digit: x * 10 + digit for digit in (1, 2, 3)]

    @ab.pipeline
    def combine(x):
        return {
            "even": ab.one_of(x, functions),
            "weighted": ab.one_of(x, functions, weights=[1, 0, 3]),
            "all": ab.random_apply(x, functions, p=0.3),
            "pair": ab.random_apply((x, x + 1), lambda pair: pair[::-1])[0],
            "order": ab.random_order(x, functions),
        }

    out = on_host(combine.run({"x": np.zeros(3000, "int64")}, seed=0, device=target))
    assert_frequencies(out["even"], [0, 1, 1, 1])
    assert_frequencies(out["weighted"], [0, 1, 0, 3])
    assert_frequencies(out["all"], np.bincount([0, 123], [0.7, 0.3]))
    assert_frequencies(out["pair"], [1, 1])
    assert_frequencies(
        out["order"], np.bincount([int("".join(p)) for p in itertools.permutations("123")])
    )


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: ab.rand_augment(x, magnitude=31), "below num_magnitude_bins"),
        (lambda x: ab.rand_augment((x, ab.Mask(x[:, :, 0]))), "cannot move masks"),
        (lambda x: ab.augmix(x, fill=(1, 2)), "'fill' of augmix has 2 numbers"),
        (lambda x: ab.augmix(x, interpolation="lanczos"), "'interpolation' of augmix"),
        (lambda x: ab.auto_augment(x, "mnist"), "'imagenet' or 'cifar10' or 'svhn'"),
        (lambda x: ab.augmix(x, severity=0), "from 1 to 10"),
        (lambda x: ab.one_of(x, [ab.invert], weights=[1, 2]), "1 functions, but 2 weights"),
        (lambda x: ab.one_of(x, [ab.invert(x)]), "a function or a list of functions"),
        (lambda x: ab.random_order(x, []), "at least one function"),
    ],
)
def test_bad_arguments(op, message):
    with pytest.raises(ab.CompileError, match=message):
        run_ops({"x": op}, noise(4, 4)[None], "reference")
