"""Plain numbers give Python's values, and fail a sample where Python raises or exceeds 64 bits."""

import json
import math

import anabranch as ab
import numpy as np
import pytest

KEYS = np.array([0, 1, -1, 3, 200, 2**31, 2**32 - 1, 2**40 + 7, 2**63 - 1, -(2**63) + 1])


def run_each(function, target="reference", **fields):
    """Returns each sample's result, or None if it fails."""
    pipeline = ab.pipeline(function)
    out = pipeline.run(fields, device=target, on_error="skip")
    results = dict(zip(np.asarray(out.ids).tolist(), np.asarray(out["y"]).tolist(), strict=True))
    return [results.get(index) for index in range(len(next(iter(fields.values()))))]


def call_each(function, **fields):
    """Returns Python's result for each sample, or None if it raises."""

    def call(*row):
        try:
            return function(*row)["y"]
        except (ArithmeticError, ValueError):
            return None

    with np.errstate(over="ignore"):
        return list(map(call, *fields.values()))


def mix_bits(key):
    state = int(key) & 0xFFFFFFFF
    for _ in range(int(key) % 3 + 1):
        state = ((state ^ (state >> 16)) * 0x85EBCA6B + 1) & 0xFFFFFFFF
    return {"y": state}


def mask_after_loop(key):
    state = 5381
    for index in range(int(key) % 7 + 14):
        state = (state << 5) + state + index
    return {"y": state % 2**32}


def divide(key):
    return {"y": 100 // int(key) + 100 % int(key) + int(1e6 / float(key))}


def divide_if_nonzero(key):
    return {"y": 100 // int(key) if key else 0}


def take_logarithm(key):
    return {"y": int(math.log2(key % 5) + math.sqrt(key % 7 - 1))}


@pytest.mark.parametrize(
    "function", [mix_bits, mask_after_loop, divide, divide_if_nonzero, take_logarithm]
)
def test_results_and_errors_match_python(function, target):
    assert run_each(function, target, key=KEYS) == call_each(function, key=KEYS)


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x * x,
        lambda x: x + 1,
        lambda x: x - 2,
        lambda x: x + x,
        lambda x: x << 31,
        lambda x: x**3,
        lambda x: -(x - 1),
        lambda x: abs(x - 1),
        lambda x: (x - 1) // -1,
        lambda x: 3 ** (x % 50),
    ],
)
def test_only_an_overflow_fails_the_sample(compute):
    def function(key):
        return {"y": compute(int(key)) % 1000}

    exact = [compute(key) for key in KEYS.tolist()]
    expected = [x % 1000 if -(2**63) <= x < 2**63 else None for x in exact]
    assert None in expected
    assert run_each(function, key=KEYS) == expected


def test_overflow_is_carried_out_of_a_loop():
    def function(count):
        state = 1
        for _ in range(count):
            state = state * 31 + 7
        return {"y": state % 1000}

    counts = np.array([0, 12, 13, 40])
    assert run_each(function, count=counts) == [*call_each(function, count=counts)[:2], None, None]


def test_plain_path_of_a_narrow_integer_does_not_wrap(target):
    def function(is_plain, value, offset):
        return {"y": (200 if is_plain else value) + int(offset)}

    fields = {
        "is_plain": np.array([False, True, True]),
        "value": np.array([200, 0, 0], np.uint8),
        "offset": np.array([100, 55, 100]),
    }
    assert call_each(function, **fields) == [44, 255, 300]
    assert run_each(function, target, **fields) == [44, 255, None]


def test_overflow_error_names_the_cause():
    with pytest.raises(ab.SampleError, match="a plain integer has overflowed int64"):
        ab.pipeline(lambda key: int(key) * int(key)).run({"key": KEYS}, device="reference")


def test_spec_of_version_1_is_not_checked():
    spec = json.loads(ab.pipeline(lambda key: {"y": 7 // int(key)}).to_json())
    spec["version"] = 1
    out = ab.Pipeline.from_json(json.dumps(spec)).run({"key": KEYS[:2]}, device="reference")
    assert out["y"].tolist() == [0, 7]


def widen_in_a_loop(x, n):
    total = np.zeros(3)
    for _ in range(n):
        total = x * 2
    return {"y": total}


def widen_beside_a_return(x, n):
    total = np.ones(3)
    if n > 0:
        if n == 2:
            return {"y": total}
        total = x * 2
    return {"y": total + 1}


def find_largest_sum(x, n):
    best = -1
    for index in range(n):
        best = max(best, x[index:].astype(np.uint8).sum())
    return {"y": best}


def keep_plain_float(x, n):
    return {"y": np.float64(float(n) + 1700000000.125 if n else x[0])}


@pytest.mark.parametrize(
    "function",
    [
        widen_in_a_loop,
        widen_beside_a_return,
        find_largest_sum,
        keep_plain_float,
        lambda x, n: {"y": x.astype(np.uint8).sum() if n else -1},
        lambda x, n: {"y": np.clip(x.astype(np.uint32), -1, 5)},
        lambda x, n: {"y": np.floor_divide(7, int(n)) + np.divide(1, int(n))},
        lambda x, n: {"y": np.stack([x.astype(np.uint8)[0] + 128, 100]) * 2},
        lambda x, n: {"y": np.fabs(np.int16(-32768) + x.astype(np.int16))},
        lambda x, n: {"y": np.hypot(x * 2.0**100, np.float32(0)) + np.hypot(3 * x, 4 * x)},
        lambda x, n: {"y": x[: np.uint64(2**64 - 4) + n.astype(np.uint64)]},
    ],
)
def test_numbers_of_mixed_kinds_match_python(function, target):
    fields = {"x": np.arange(12, dtype=np.float32).reshape(4, 3), "n": np.arange(4)}
    with np.errstate(divide="ignore"):
        expected = [np.asarray(y).tolist() for y in call_each(function, **fields)]
    assert run_each(function, target, **fields) == expected


def subtract_from_sum(key):
    total = 0
    for _ in range(key):
        total += np.uint64(20)
    return {"y": total - 10}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (subtract_from_sum, [None, 10]),
        (lambda key: {"y": min(key.astype(np.uint8) * 128, 100) + 200}, [200, None]),
        (lambda key: {"y": abs(100 if key else key.astype(np.uint8)) + 200}, [200, None]),
        (lambda key: {"y": 10 // (key if key else 0)}, [None, 10]),
        (lambda key: {"y": int(key) ** -1}, [None, 1]),
        (lambda key: {"y": (float(key) * 10) ** 400}, [0, None]),
        (lambda key: {"y": 8 >> int(key) - 1}, [None, 8]),
    ],
)
def test_sample_fails_instead_of_differing_from_python(function, expected):
    assert run_each(function, key=np.arange(2)) == expected


@pytest.mark.parametrize("digits", [-3, -1, 0, 2, 5])
def test_round_to_digits_matches_python_and_numpy(digits):
    def function(x, n):
        floats = [round(float(x), digits), round(x, digits), np.round(float(x), digits)]
        return {"floats": np.array(floats), "integers": [round(int(n), digits), round(n, digits)]}

    x = np.array([0.005, 0.525, 2.675, -0.125, 25.0, 1500.0, 1e17, -1234.567895])
    n = np.array([1700000013, 15, 25, -15, -25, 1500, 2500, 2**53 + 5])
    actual = ab.pipeline(function).run({"x": x, "n": n}, device="reference")
    for name in "floats", "integers":
        expected = np.array([function(*row)[name] for row in zip(x, n, strict=True)])
        np.testing.assert_array_equal(actual[name], expected, strict=True)


def test_fields_of_python_numbers_do_not_widen_an_array():
    def function(x, weight, count):
        return {"scaled": x * (1 - weight) / count, "weight": weight}

    items = [{"x": np.float32([1, 2]), "weight": 1700000000.1, "count": 3}]
    batch = next(iter(ab.Loader(ab.pipeline(function), items, 1, device="reference")))
    for name, expected in function(**items[0]).items():
        np.testing.assert_array_equal(batch[name], np.array([expected]), strict=True)


def test_draw_between_float64_bounds_keeps_their_precision():
    start = np.full(50, 1700000030.0)
    pipeline = ab.pipeline(lambda start: ab.uniform(start, start + 10) - start)
    offsets = pipeline.run({"start": start}, seed=0, device="reference")
    assert 0 <= offsets.min() < 2
    assert 8 < offsets.max() < 10


def test_large_integers_divide_and_compare_exactly(target):
    def function(a, b):
        is_above = [int(a) > float(a), float(a) == int(a), int(a) <= float(b)]
        return {"y": np.array([int(a) / int(b), int(a) / 100, *is_above])}

    generator = np.random.default_rng(0)
    a, b = generator.integers(-(2**63), 2**63, (2, 200)) >> generator.integers(0, 30, (2, 200))
    assert run_each(function, target, a=a, b=b) == [
        y.tolist() for y in call_each(function, a=a, b=b)
    ]
