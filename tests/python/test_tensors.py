"""Tensor expressions against NumPy."""

import anabranch as ab
import numpy as np
import pytest

GENERATOR = np.random.default_rng(1)
SIZES = [(4, 5), (7, 4), (5, 19)]
IMAGES = [GENERATOR.integers(0, 256, (*size, 3), np.uint8) for size in SIZES]
K = np.array([0, 3, -2])
TABLE = (np.arange(256) * 7 % 256).astype(np.uint8)
MIXER = GENERATOR.random((3, 3), np.float32)


def written(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def added(x, k):
    x = x.astype(np.int16)
    x[1:, ::2] -= x[0, ::2] * 2
    x *= k
    return x


# fmt: off
EXPRESSIONS = {
    "wraps": lambda x, k: x + 200 - x * 3,
    "promotes": lambda x, k: (x * k + x.astype(np.int8)) // 7 % 5,
    "divides": lambda x, k: x / 255 * [1, 2, 3] - 2.0**k,
    "powers": lambda x, k: x**2 + (-2) ** abs(k),
    "bits": lambda x, k: ~x >> 2 & 15 | (x < 9),
    "broadcasts": lambda x, k: x[:, :1, 0] * 1.5 + x[0, :, 1],
    "rows": lambda x, k: x[k],
    "element": lambda x, k: x[k, -1, 1],
    "slices": lambda x, k: x[1:-1, ::-2, :2],
    "per_sample_slices": lambda x, k: x[k:, : k - 1 : k - 1],
    "slice_past_the_end": lambda x, k: x[50:, -50:2],
    "ellipsis_and_new_axes": lambda x, k: x[None, ..., None, 0],
    "channels": lambda x, k: x[..., [2, 0, -2]],
    "table": lambda x, k: TABLE[x],
    "pairs": lambda x, k: x[[0, 1, k], [3, 2, 1]],
    "indices_apart": lambda x, k: x[np.array([[0], [1]]), :, [0, 2, 1]],
    "mask": lambda x, k: x[x[:, 0, 0] > 100],
    "whole_mask": lambda x, k: x[x > 200],
    "where": lambda x, k: np.where(x > 128, 255 - x, x).clip(10, 100),
    "sums": lambda x, k: x.sum(axis=(0, 1)).astype(np.int64),
    "mean": lambda x, k: x - x.mean(axis=-1, keepdims=True),
    "extrema": lambda x, k: x.max(axis=1) - np.min(x, axis=(0, 1)) + x.max(),
    "spread": lambda x, k: x.std() + np.var(x, 0),
    "positions": lambda x, k: (x // 64).argmax(axis=1) + x.argmin() * 100,
    "truth": lambda x, k: (x > 250).any(axis=0) ^ np.all(x > 20, axis=(0, 2))[:, None],
    "product": lambda x, k: (x[0] % 4).prod(axis=1).astype(np.int64),
    "matmul": lambda x, k: x.astype(np.float32) @ MIXER + MIXER[0] @ MIXER,
    "reshape": lambda x, k: x.reshape(-1, 3)[::5].ravel(),
    "transpose": lambda x, k: x.transpose(1, 2, 0)[1].T,
    "flip_and_roll": lambda x, k: np.roll(np.flip(x, 1), (k, 1), axis=(0, 1)) + np.roll(x, k),
    "concatenate": lambda x, k: np.concatenate([x[:k], x[::-1] // 2, x[9:]], axis=0),
    "stack": lambda x, k: np.stack([x[..., 0], x[..., 2] * 0.5], axis=-1),
    "axes": lambda x, k: np.squeeze(np.expand_dims(x[0, :1], 1), (0, 1)),
    "makers": lambda x, k: np.zeros(x.shape[:2], np.int32) + np.arange(x.shape[1]),
    "ones": lambda x, k: np.ones_like(x),
    "arange": lambda x, k: np.arange(k, 3, 0.75),
    "shape": lambda x, k: np.array([x.ndim, x.size, len(x), x.shape == x[::-1].shape]),
    "dtype": lambda x, k: k if x.dtype == np.uint8 else 9,
    "longer_shape": lambda x, k: np.full(x.shape[:1] + (2,), k),  # noqa: RUF005
    "functions": lambda x, k: np.sqrt(np.float32(x)) + np.exp(x / -99) * np.maximum(k, 0.5),
    "written": lambda x, k: written(x, np.s_[k:2, 1::2], 7),
    "written_with_a_tensor": lambda x, k: written(x, np.s_[::-2, k], x[::2, 0] // 2),
    "written_through_a_mask": lambda x, k: written(x, x[..., 0] > 99, [1, 2, 3]),
    "added": added,
}
# fmt: on
# These compute floats from the int64 `k`. Floats from the uint8 `x` alone are float32.
FLOAT64_EXPRESSIONS = ("divides", "arange", "functions")


@ab.pipeline
def everything(x, k):
    return {name: f(x, k) for name, f in EXPRESSIONS.items()}


def test_expressions_equal_numpy(target):
    out = everything.run({"x": IMAGES, "k": K}, device=target)
    for name, f in EXPRESSIONS.items():
        for row, (x, k) in enumerate(zip(IMAGES, K, strict=True)):
            actual, expected = np.asarray(out[name][row]), np.asarray(f(x, k))
            assert actual.shape == expected.shape, name
            is_narrowed = expected.dtype == float and name not in FLOAT64_EXPRESSIONS
            assert actual.dtype == (np.float32 if is_narrowed else expected.dtype), name
            np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x[0, x[0, :, 0]], "an index is out of range"),
        (lambda x: x + x[1:], "do not match"),
        (lambda x: x.reshape(7, -1), "reshape must keep the number of elements"),
        (lambda x: x[4:].max(axis=0), "an extremum of an empty tensor"),
    ],
)
def test_what_numpy_refuses_fails_the_sample(function, cause):
    with pytest.raises((IndexError, ValueError)):
        function(IMAGES[0])
    with pytest.raises(ab.SampleError, match=f"sample 0: .*{cause}"):
        ab.pipeline(function).run({"x": IMAGES}, device="reference")


def test_a_float_is_not_added_into_integers_in_place():
    def f(x):
        x += 0.5
        return x

    with pytest.raises(ab.CompileError, match="cannot take float32 in place"):
        ab.pipeline(f).run({"x": IMAGES}, device="reference")
