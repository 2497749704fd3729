"""Dtypes, promotion, elementary functions and sums, against NumPy and Python."""

import itertools
import math

import anabranch as ab
import numpy as np
import pytest

from harness import noise

WIDE = ["float64", "uint32", "uint64"]
DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", *WIDE]
COUNT = 45  # neither a whole number of vectors nor of warps


def make_values(dtype, seed=0, count=COUNT):
    """Values of all magnitudes, in a random order, with the dtype's extremes among them."""
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    if kind == "b":
        return random.random(count) < 0.5
    if kind == "f":
        largest = math.log10(np.finfo(dtype).max) - 1
        values = random.standard_normal(count) * 10 ** random.uniform(-3, min(largest, 21), count)
        values[:5] = 0, 1, np.inf, -np.inf, np.nan
        return random.permutation(values.astype(dtype))
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, count, dtype, endpoint=True)
    values >>= random.integers(0, limits.bits, count).astype(dtype) * (random.random(count) < 0.7)
    values[:4] = 0, 1, limits.min, limits.max
    return random.permutation(values)


def run_function(function, device, **fields):
    outputs = ab.pipeline(function).run(fields, device=device, seed=0)
    if isinstance(outputs, dict):
        return {name: np.asarray(x) for name, x in outputs.items()}
    return np.asarray(outputs)


def assert_matches_numpy(function, device, **fields):
    """`function` returns a dict. It runs on scalars, and on one tensor of all those samples."""
    with np.errstate(all="ignore"):
        expected = function(**fields)
    as_tensors = {name: np.tile(x, (1, 2, 1)) for name, x in fields.items()}
    scalars, tensors = (run_function(function, device, **x) for x in (fields, as_tensors))
    for name, values in expected.items():
        np.testing.assert_array_equal(scalars[name], values, name, strict=True)
        np.testing.assert_array_equal(tensors[name][0, 1], values, name, strict=True)


def apply_operators(a, b):
    return {
        "add": a + b, "sub": a - b, "mul": a * b, "div": a / b, "floor_div": a // b, "mod": a % b,
        "min": np.minimum(a, b), "max": np.maximum(a, b), "abs": abs(a), "neg": -a, "lt": a < b,
        "le": a <= b, "eq": a == b, "ne": a != b, "where": np.where(a > b, a, b),
    }  # fmt: skip


@pytest.mark.parametrize(
    "dtypes", [*((x, x) for x in WIDE), ("uint64", "int64"), ("int32", "float32")], ids="-".join
)
def test_wide_arithmetic_matches_numpy(dtypes, target):
    assert_matches_numpy(
        apply_operators, target, a=make_values(dtypes[0]), b=make_values(dtypes[1], 1)
    )


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_unsigned_bit_operations_match_numpy(dtype, target):
    def shift(a, count):
        return {"shl": a << count, "shr": a >> count, "inverse": ~a, "xor": a ^ (a >> 3)}

    counts = np.arange(0, 2 * COUNT, 2, dtype=dtype)
    assert_matches_numpy(shift, target, a=make_values(dtype), count=counts)


def test_promotion_matches_numpy_for_every_pair_of_dtypes():
    for first, second in itertools.product(DTYPES, repeat=2):
        a, b = make_values(first), make_values(second, 1)
        actual = run_function(lambda a, b: {"sum": a + b, "lt": a < b}, "reference", a=a, b=b)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(actual["sum"], a + b, strict=True)
        np.testing.assert_array_equal(actual["lt"], a < b, strict=True)


def test_casts_to_and_from_wide_dtypes_match_numpy(target):
    def convert(float64, uint32, uint64, int32, int64, float32, uint8, float16):
        fields = [float64, uint32, uint64, int32, int64, float32, uint8, float16]
        outputs = {}
        for (index, x), dtype in itertools.product(enumerate(fields), DTYPES):
            if index >= 3 and dtype not in WIDE:
                continue
            # NumPy leaves a float outside an integer's range undefined.
            if index in (0, 5, 7) and np.dtype(dtype).kind in "iu":
                limits = np.iinfo(dtype)
                wide = x.astype(np.float64)
                x = np.where((wide > limits.min) & (wide < float(limits.max)), x, 0)
            outputs[f"x{index}_{dtype}"] = x.astype(dtype)
        return outputs

    names = [*WIDE, "int32", "int64", "float32", "uint8", "float16"]
    fields = {name: make_values(name) for name in names}
    fields["float64"][:2] = 1 + 2.0**-11 + 2.0**-40, 2.0**63 + 2048  # float32 would make a tie
    assert_matches_numpy(convert, target, **fields)


def test_out_of_range_floats_saturate_in_wide_integers(target):
    x = np.array([-1e30, 1e30, np.nan, 4e9])
    actual = run_function(lambda x: {n: x.astype(n) for n in ("uint32", "uint64")}, target, x=x)
    assert actual["uint32"].tolist() == [0, 2**32 - 1, 0, 4_000_000_000]
    assert actual["uint64"].tolist() == [0, 2**64 - 1, 0, 4_000_000_000]


def test_narrow_integers_give_float32_and_wide_ones_float64():
    def divide(x):
        return {
            "div": x / 255,
            "mul": x * 0.5,
            "mean": x.mean(),
            "sqrt": np.sqrt(x),
            "std": x.std(),
        }

    for dtype in DTYPES[:7]:
        expected = "float32" if np.dtype(dtype).itemsize < 4 else "float64"
        outputs = run_function(divide, "reference", x=np.ones((1, 4), dtype))
        assert {x.dtype.name for x in outputs.values()} == {expected}, dtype


def test_plain_numbers_compute_as_in_python(target):
    def scale(size):
        n = int(size)
        return {
            "scaled": int(n * (256 / n)),
            "root": int((n * n) ** 0.5),
            "power": int(10.0 ** (n % 19)),
            "log": int(math.log10(10 ** (n % 19))),
            "ratio": n / 3,
        }

    sizes = np.arange(32, 600)
    actual, rows = run_function(scale, target, size=sizes), [scale(n) for n in sizes]
    assert actual.pop("ratio").tolist() == (sizes / 3).astype(np.float32).tolist()
    for name, values in actual.items():
        assert values.tolist() == [row[name] for row in rows], name


def test_bytes_compare_exactly_with_a_plain_float():
    x = np.arange(48, 54, dtype=np.uint8)
    threshold = (1 - 0.8) * 255  # just below 51, to which float32 rounds it
    assert_matches_numpy(lambda x: {"le": x <= threshold, "eq": x == threshold}, "reference", x=x)


def test_large_literal_needs_uint64():
    multiplier = 0x9E3779B97F4A7C15
    assert_matches_numpy(lambda x: {"y": x * multiplier}, "reference", x=make_values("uint64"))
    with pytest.raises(ab.CompileError, match=f"{multiplier} is out of range for int64"):
        run_function(lambda x: x * multiplier, "reference", x=np.arange(2))


@pytest.mark.parametrize("x", [np.nan, 1e19, np.uint64(2**63)])
def test_int_fails_a_sample_that_int64_cannot_hold(x):
    with pytest.raises(ab.SampleError, match="int64"):
        run_function(lambda x: int(x), "reference", x=np.array([x]))


def test_float_parameter_keeps_double_precision(target):
    pipeline = ab.pipeline(lambda x: x - ab.parameter("origin", 0.0))
    fields = {"x": np.array([1.7e9 + 5])}
    actual = pipeline.run(fields, parameters={"origin": 1.7e9 + 0.25}, device=target)
    assert np.asarray(actual).tolist() == [4.75]


def test_branches_join_float32_and_float64_exactly():
    def choose(a, b):
        return a if a > 1 else b

    a, b = np.array([0.1, 2.1], np.float32), np.array([0.1, 0.2])
    assert run_function(choose, "reference", a=a, b=b).tolist() == [0.1, float(a[1])]


def test_float64_functions_are_within_a_few_ulp(target):
    def evaluate(x, y):
        size = abs(x)
        return {
            "exp": np.exp(y * 70), "expm1": np.expm1(x), "log": np.log(size), "log2": np.log2(size),
            "log10": np.log10(size), "log1p": np.log1p(size), "sin": np.sin(x), "cos": np.cos(x),
            "tan": np.tan(x), "tanh": np.tanh(x), "arctan2": np.arctan2(x, y), "power": size**y,
        }  # fmt: skip

    random = np.random.default_rng(0)
    x = random.standard_normal(600) * 10 ** random.uniform(-12, 9, 600)
    x[:4] = 0, np.inf, np.nan, 1e-310
    y = random.uniform(-10, 10, 600)
    with np.errstate(all="ignore"):
        expected = evaluate(x, y)
    for name, actual in run_function(evaluate, target, x=x, y=y).items():
        np.testing.assert_allclose(actual, expected[name], 4 * 2.0**-52, 1e-322, err_msg=name)


@pytest.mark.parametrize("dtype", [*WIDE, "uint8", "int64", "float16"])
def test_reductions_have_numpys_dtypes_and_values(dtype, target):
    def reduce(x):
        return {
            "sum": x[:, :3].sum(1), "prod": x[:, :2].prod(1), "min": x.min(), "max": x.max(),
            "argmax": x.argmax(), "row_max": x.max(1),
        }  # fmt: skip

    x = np.nan_to_num(make_values(dtype, count=120)).reshape(2, 6, 10)
    actual = run_function(reduce, target, x=x)
    with np.errstate(over="ignore"):
        for name, expected in reduce(x[1]).items():
            np.testing.assert_array_equal(actual[name][1], expected, name, strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 3e-15)])
def test_sine_and_cosine_of_large_angles(dtype, tolerance, target):
    exponents = np.linspace(0, np.finfo(dtype).maxexp - 1, 1000).reshape(2, -1)
    x = (np.random.default_rng(0).uniform(-1, 1, exponents.shape) * 2**exponents).astype(dtype)
    x[0, 0] = np.inf
    actual = run_function(lambda x: np.stack([np.sin(x), np.cos(x)]), target, x=x)
    with np.errstate(invalid="ignore"):
        expected = np.stack([np.sin(np.float64(x)), np.cos(np.float64(x))], 1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_mean_of_int64_does_not_wrap():
    x = np.full((1, 4), 2**62)
    assert run_function(lambda x: x.mean(), "reference", x=x).tolist() == [2.0**62]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_sums_are_accurate_and_independent_of_the_batch(dtype, target):
    def add_up(x):
        return {
            "all": x.sum(),
            "flat": x.reshape(-1).sum(),
            "rows": x.sum(1)[1],
            "columns": x.sum(0)[1],
        }

    random = np.random.default_rng(0)
    rows = [random.random(shape).astype(dtype) for shape in ((1500, 131), (17, 2), (2, 3000))]
    ragged = run_function(add_up, target, x=rows)
    for index, x in enumerate(rows):
        exact = {"all": x.ravel(), "flat": x.ravel(), "rows": x[1], "columns": x[:, 1]}
        dense = run_function(add_up, "reference", x=x[None])
        for name, terms in exact.items():
            assert ragged[name][index] == dense[name][0], name
            assert math.isclose(dense[name][0], math.fsum(terms), rel_tol=2 * np.finfo(dtype).eps)


def test_float_sum_keeps_infinity_and_nan():
    x = np.ones((3, 2000), np.float32)
    x[0, 5], x[1, 7], x[2, :2] = np.inf, np.nan, (np.inf, -np.inf)
    actual = run_function(lambda x: x.sum(), "reference", x=x)
    np.testing.assert_array_equal(actual, [np.inf, np.nan, np.nan])


def augment(image, factor):
    image = ab.rotate(ab.resize(image, (12, 14)), factor * 20, interpolation="bilinear")
    image = ab.color_jitter(ab.adjust_gamma(image, factor), factor / 4, 0.2, 0.2, factor / 8)
    image = ab.gaussian_blur(ab.rand_augment(ab.random_erasing(image, factor / 2)), 3, factor)
    return ab.normalize(image, np.array([0.4, 0.5, 0.6]), factor)


def test_image_ops_take_float64_parameters_and_stay_float32():
    images, factors = (
        np.stack([noise(16, 16, seed) for seed in range(8)]),
        np.linspace(0.5, 1.375, 8),
    )
    expected = run_function(augment, "reference", image=images, factor=factors.astype(np.float32))
    actual = run_function(augment, "reference", image=images, factor=factors)
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_image_ops_take_float64_images(target):
    def transform(image):
        changed = ab.adjust_contrast(ab.resize(image, (12, 40)), 1.5)
        return {"flipped": ab.horizontal_flip(image), "changed": changed}

    images = noise(16, 20)[None] / 255
    actual = run_function(transform, target, image=images)
    expected = run_function(transform, "reference", image=images.astype(np.float32))["changed"]
    np.testing.assert_array_equal(actual["flipped"], images[:, :, ::-1], strict=True)
    np.testing.assert_allclose(actual["changed"], expected.astype(float), atol=1e-6, strict=True)


@pytest.mark.parametrize("dtype", WIDE)
def test_sources_keep_wide_dtypes(dtype, tmp_path):
    x = np.nan_to_num(make_values(dtype))
    np.save(tmp_path / "x.npy", x.astype(x.dtype.newbyteorder(">")))
    (tmp_path / "x.csv").write_text("\n".join(["x", *map(repr, x.tolist())]))
    sources = [
        {"x": x},
        [{"x": value} for value in x],
        ab.NpyColumns({"x": tmp_path / "x.npy"}),
        ab.CSV(tmp_path / "x.csv", {"x": dtype}),
    ]
    for source in sources:
        loader = ab.Loader(ab.pipeline(lambda x: x), source, COUNT, device="reference")
        np.testing.assert_array_equal(next(iter(loader)), x, strict=True)


@ab.pipeline
def read_key(key=-1):
    return key


def test_masked_samples_are_absent():
    keys = np.ma.array([123456789, 7, 123456790], mask=[False, True, False])
    expected = [123456789, -1, 123456790]
    assert read_key.run({"key": keys}, device="reference").tolist() == expected
    for source in {"key": keys}, [{"key": key} for key in keys]:
        assert next(iter(ab.Loader(read_key, source, 3, device="reference"))).tolist() == expected


def test_nullable_columns_are_absent_and_keep_their_dtype():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"key": pandas.array([2**60 + 1, None], "Int64")})
    for source in frame, frame.to_dict("records"):
        batch = next(iter(ab.Loader(read_key, source, 2, device="reference")))
        assert batch.tolist() == [2**60 + 1, -1]


def test_partly_masked_sample_is_refused():
    keys = np.ma.masked_equal(np.arange(4).reshape(2, 2), 3)
    for field in keys, list(keys):
        with pytest.raises(ab.Error, match="field 'key': only some elements"):
            read_key.run({"key": field}, device="reference")


def test_uint64_passes_from_json_lines_to_pytorch(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "keys.jsonl").write_text(f'{{"key": {2**64 - 1}}}\n')
    source = ab.JSONLines(tmp_path / "keys.jsonl", {"key": "uint64"})
    loader = ab.Loader(read_key, source, 1, device="reference", framework="torch")
    assert next(iter(loader)).tolist() == [2**64 - 1]
