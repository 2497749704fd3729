"""Operators against NumPy 2, which evaluates the same expression."""

import itertools
import re

import numpy as np
import pytest

from harness import decode_all, noise, write_pictures

DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32"]
FUNCTIONS = ["abs", "clip", "floor", "maximum", "minimum", "round", "sqrt", "where"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("operands"), [noise(9, 21), noise(16, 16)])


def numpy_value(expression, x):
    names = {name: getattr(np, name) for name in FUNCTIONS}
    names |= {"x": x, "astype": np.ndarray.astype, "vertical_flip": np.flipud}
    with np.errstate(all="ignore"):
        value = eval(expression, names)
    # Only 32- and 64-bit integers give float64.
    is_wide = re.search(r"'u?int(32|64)'\)( |$)(?!- 128)", expression)
    return value.astype("float32") if value.dtype == "float64" and not is_wide else value


@pytest.fixture
def assert_as_numpy(evaluate, data):
    def assert_as_numpy(device, expressions):
        images = decode_all(data)
        for expression, result in zip(
            expressions, evaluate(device, data, expressions), strict=True
        ):
            for image, ours in zip(images, result, strict=True):
                expected = numpy_value(expression, image)
                np.testing.assert_array_equal(ours, expected, err_msg=expression, strict=True)

    return assert_as_numpy


def left(dtype):
    """Values of both signs, which wrap in the narrow types."""
    return f"astype((astype(x, 'int32') - 128) * 301, '{dtype}')"


def right(dtype):
    """Odd values of both signs, so that none wraps to a zero divisor."""
    return f"astype((astype(vertical_flip(x), 'int32') - 128) | 1, '{dtype}')"


def test_every_pair_of_dtypes_promotes(assert_as_numpy, device):
    pairs = itertools.combinations(DTYPES, 2)
    assert_as_numpy(device, [f"{left(a)} + {right(b)}" for a, b in pairs])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int64", "float32"])
def test_arithmetic_wraps_and_divides(assert_as_numpy, device, dtype):
    operators = ["-", "*", "/", "//", "%", "<", ">=", "=="]
    expressions = [f"{left(dtype)} {operator} {right(dtype)}" for operator in operators]
    assert_as_numpy(device, [*expressions, f"-{left(dtype)}", f"abs({left(dtype)})"])


def test_plain_numbers_take_the_dtype_of_the_tensor(assert_as_numpy, device):
    expressions = [
        "x + 200",
        "3 - x",
        "x * 2",
        "x * 0.5",
        "x / 7",
        "x // 7",
        "x % 7",
        "(x > 9) + 1",
    ]
    assert_as_numpy(device, [*expressions, "x < 300", "x > -1", f"{left('int8')} // -3"])


def test_bitwise_operators(assert_as_numpy, device):
    a, b = left("int16"), right("uint8")
    expressions = [f"{a} & {b}", f"{a} | {b}", f"{a} ^ {b}", f"~{a}", "~(x > 99)"]
    assert_as_numpy(device, [*expressions, "x << 3", f"{a} >> 4", f"{a} << {b}", f"{a} >> {b}"])


def test_functions(assert_as_numpy, device):
    a, b = left("float32"), right("int8")
    expressions = [
        f"minimum(x, {b})",
        f"maximum({a}, x)",
        "clip(x, 50, 180)",
        f"where(x > 99, x, {b})",
    ]
    assert_as_numpy(device, [*expressions, f"floor({a} / 8)", f"round({a} / 2)", f"sqrt({a})"])
