"""Record ops and element functions against NumPy, PyTorch and the xxhash library."""

import json

import anabranch as ab
import numpy as np
import pytest
import torch
import xxhash
from vision import assert_same_distribution, on_host

from harness import anabranch, write_spec

RNG = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 1e-40, 3e38, np.inf, -np.inf, np.nan]


def run(function, device, **fields):
    return on_host(ab.pipeline(function).run(fields, seed=0, device=device))


def xxh64(number, seed=0):
    return xxhash.xxh64_intdigest(int(number).to_bytes(8, "little", signed=True), seed)


def test_hash(target):
    x = np.concatenate([[0, 1, -1, 2**63 - 1, -(2**63)], RNG.integers(-(2**63), 2**63, 300)])
    sizes = RNG.integers(1, 2 ** RNG.integers(1, 60, len(x)), endpoint=True)

    def hashes(x, sizes):
        return {
            "plain": ab.hash(x),
            "narrow": ab.hash(ab.astype(x, "int8"), seed=7),
            "masked": ab.hash(x, 1024),
            "sized": ab.hash(x, buckets=sizes),
        }

    out = run(hashes, target, x=x, sizes=sizes)
    assert out["plain"].view("uint64").tolist() == [xxh64(n) for n in x]
    assert out["narrow"].view("uint64").tolist() == [xxh64(n, 7) for n in x.astype("int8")]
    assert out["masked"].tolist() == [xxh64(n) % 1024 for n in x]
    assert out["sized"].tolist() == [xxh64(n) % int(m) for n, m in zip(x, sizes, strict=True)]


def test_hash_bytes(target):
    texts = [RNG.bytes(length) for length in (*range(101), 4099)]
    seeds = RNG.integers(-(2**63), 2**63, len(texts))

    def hashes(text, seed):
        return {
            "plain": ab.hash_bytes(text),
            "seeded": ab.hash_bytes(text, seed=seed),
            "masked": ab.hash_bytes(text, 1024),
            "sized": ab.hash_bytes(text[1:], buckets=1_000_003),
        }

    out = run(hashes, target, text=texts, seed=seeds)
    digest = xxhash.xxh64_intdigest
    assert out["plain"].view("uint64").tolist() == [digest(x) for x in texts]
    assert out["seeded"].view("uint64").tolist() == [
        digest(x, int(seed) % 2**64) for x, seed in zip(texts, seeds, strict=True)
    ]
    assert out["masked"].tolist() == [digest(x) % 1024 for x in texts]
    assert out["sized"].tolist() == [digest(x[1:]) % 1_000_003 for x in texts]


@pytest.mark.parametrize("text", ["", "cat", "Z\u00fcrich"])
def test_hash_bytes_of_a_string_uses_utf_8(text):
    def hashes(text_field):
        return {"field": ab.hash_bytes(text_field), "literal": ab.hash_bytes(text)}

    out = run(hashes, "reference", text_field=[text.encode()])
    expected = xxhash.xxh64_intdigest(text.encode())
    assert [int(out[name][0]) % 2**64 for name in ("field", "literal")] == [expected] * 2


@pytest.mark.parametrize("texts", [[b"cat", b"dog"], [b"cat", b"mouse"]])
@pytest.mark.parametrize("function", [lambda text: ab.hash(text), lambda text: ab.hash(text[:2])])
def test_hash_refuses_a_text(function, texts):
    with pytest.raises(ab.CompileError, match=r"(?s)each byte.*hash_bytes\(x\)"):
        run(function, "reference", text=texts)


def test_a_text_column_is_hashed_whole(tmp_path):
    (tmp_path / "table.csv").write_text("city\nOslo\nRome\n")
    source = ab.CSV(tmp_path / "table.csv", {"city": "text"})
    pipeline = ab.pipeline(lambda city: ab.hash_bytes(city, 1000))
    (batch,) = ab.Loader(pipeline, source, batch_size=2, device="reference")
    assert batch.tolist() == [xxhash.xxh64_intdigest(x) % 1000 for x in (b"Oslo", b"Rome")]
    with pytest.raises(ab.CompileError, match="hash_bytes"):
        ab.Loader(ab.pipeline(lambda city: ab.hash(city)), source, device="reference")


def test_hash_of_uint8_elements_is_unchanged():
    def hashes(text, row):
        return {"text": ab.hash(text.astype("int64")), "row": ab.hash(row)}

    fields = {"text": [b"cat"], "row": np.uint8([list(b"cat")])}
    spec = json.dumps({"version": 1, "outputs": {"version_1": "hash(text)"}})
    out = run(hashes, "reference", **fields)
    out |= on_host(ab.Pipeline.from_json(spec).run(fields, device="reference"))
    for name in ("text", "row", "version_1"):
        assert out[name][0].view("uint64").tolist() == [xxh64(n) for n in b"cat"]


@pytest.mark.parametrize("shape", [(70,), (2, 5, 7)], ids=["scalars", "tensors"])
def test_searches(target, shape):
    x = np.resize([*SPECIAL, *RNG.integers(-4, 9, 58) / 2], shape).astype("float32")
    n = RNG.integers(-2, 7, shape)
    edges, table, keys = [-1.0, 0.0, 0.5, 0.5, 3.0], [5, 8, 13, 21], [6, -1, 3, 99]

    def search(x, n):
        return {
            "filled": ab.fill_missing(x, 7),
            "left": ab.bucketize(x, edges),
            "right": ab.bucketize(x, edges, right=True),
            "indexed": ab.lookup(n, table, default=-1),
            "keyed": ab.lookup(n, table, keys=keys, default=0.5),
        }

    out = run(search, target, x=x, n=n)
    assert np.array_equal(out["filled"], np.where(np.isnan(x), 7, x))
    for side in ("left", "right"):
        np.testing.assert_array_equal(out[side], np.searchsorted(edges, x, side), strict=True)
    assert out["indexed"].ravel().tolist() == [dict(enumerate(table)).get(i, -1) for i in n.flat]
    assert out["keyed"].ravel().tolist() == [
        dict(zip(keys, table, strict=True)).get(i, 0.5) for i in n.flat
    ]


def test_bincount(target):
    samples = [RNG.integers(0, top, size) for top, size in [(3, 40), (300, 700), (1, 0)]]

    def count(x):
        return {
            "least": ab.bincount(x, 5),
            "fixed": ab.bincount(x, length=300),
            "bytes": ab.bincount(ab.astype(x, "uint8")),
        }

    out = run(count, target, x=samples)
    for i, x in enumerate(samples):
        np.testing.assert_array_equal(out["least"][i], np.bincount(x, minlength=5), strict=True)
        assert np.array_equal(out["fixed"][i], np.bincount(x, minlength=300))
        assert np.array_equal(out["bytes"][i], np.bincount(x.astype("uint8")))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: ab.bincount(x - 2), "values from 0 to 8191"),
        (lambda x: ab.bincount(x, length=3), "values from 0 to 2"),
        (lambda x: ab.lookup(x, [1, 2]), "no entry, and has no 'default'"),
        (lambda x: ab.bucketize(x, [2, 1]), "must rise"),
        (lambda x: ab.hash(x / 2), "must be integers"),
        (lambda x: ab.hash(x, 0), "from 1 to 2\\^59"),
        (lambda x: ab.power(x, x - 2), "negative power"),
    ],
)
def test_bad_arguments(op, message):
    with pytest.raises(ab.Error, match=message):
        run(lambda x: {"y": op(x)}, "reference", x=np.array([[1, 2, 3]]))


def test_record_ops_keep_a_sample_in_each_lane(tmp_path):
    calls = [
        "hash(label, 1000)",
        "lookup(label, [4, 5], default=0)",
        "bucketize(label, [1, 9])",
        "log1p(fill_missing(label / 2, 0))",
    ]
    (tmp_path / "t.csv").write_text("label\n1\n")
    source = {"kind": "csv", "path": "t.csv", "columns": {"label": "int64"}}
    spec = write_spec(tmp_path / "spec.json", {"x": calls[:3], "y": calls[3]}, source=source)
    assert "lane" in anabranch("explain", spec, "--device", "cpu", "--only", "plan").stdout


def test_element_functions(target):
    names = [
        "tan",
        "tanh",
        "arctan",
        "expm1",
        "log1p",
        "log2",
        "log10",
        "ceil",
        "trunc",
        "sign",
        "isnan",
        "isinf",
        "isfinite",
    ]
    pairs = np.array([(a, b) for a in SPECIAL for b in SPECIAL])
    wide = RNG.uniform(-1, 1, 900) * 2 ** RNG.uniform(-20, 12, 900)
    x = np.concatenate([pairs[:, 0], wide]).astype("float32")
    y = np.concatenate([pairs[:, 1], RNG.integers(-24, 24, 900) / 3]).astype("float32")
    n = RNG.integers(0, 70, len(x))

    def functions(m, x, y, n):
        results = {
            name: getattr(m, name)(m.clip(x, -1e4, 1e4) if name == "tan" else x) for name in names
        }
        powers = {"power": m.power(x, y), "cube": m.power(x, 3), "whole": m.power(n - 30, n)}
        return results | powers | {"arctan2": m.arctan2(x, y)}

    out = run(lambda x, y, n: functions(ab, x, y, n), target, x=x, y=y, n=n)
    with np.errstate(all="ignore"):
        for name, exact in functions(np, x.astype("float64"), y.astype("float64"), n).items():
            if exact.dtype == "float64":
                np.testing.assert_allclose(
                    out[name], exact.astype("float32"), 4 * 2**-23, 1e-44, err_msg=name, strict=True
                )
            else:
                np.testing.assert_array_equal(out[name], exact, name, strict=True)


@pytest.mark.parametrize("shape", [(-1,), (1, -1)], ids=["scalars", "tensors"])
def test_16_bit_floats(target, shape):
    halves = np.arange(0, 65536, 37, dtype="uint16").view("float16").astype("float32")
    halves = halves[~np.isnan(halves)]
    ties = [
        (halves.view("uint32") & ~np.uint32(2 * bit - 1) | bit).view("float32")
        for bit in (0x1000, 0x8000)
    ]
    x = np.concatenate(
        [SPECIAL, [65519.9, 65520, 2**-25, 3 * 2**-25], halves * np.float32(1.1), *ties],
        dtype="float32",
    ).reshape(shape)

    def convert(x):
        half = ab.astype(x, "float16")
        return {
            "half": half,
            "sum": half * 3 + 0.1,
            "brain": ab.astype(ab.astype(x, "bfloat16"), "float32"),
        }

    out = run(convert, target, x=x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out["half"], x.astype("float16"), strict=True)
        np.testing.assert_array_equal(out["sum"], x.astype("float16") * 3 + 0.1, strict=True)
    np.testing.assert_array_equal(out["brain"], torch.from_numpy(x).bfloat16().float().numpy())


def test_tensors_of_draws_and_beta():
    shapes = [(0.2, 0.2), (1.0, 1.0), (0.5, 7.0), (300.0, 20.0)]

    def draw(a, b):
        return {"beta": ab.beta(a, b, size=(100, 200)), "normal": ab.normal(a, b, size=20_000)}

    a, b = np.array(shapes, "float32").T.copy()
    out = run(draw, "cpu", a=a, b=b)
    rng = np.random.default_rng(1)
    for i, shape in enumerate(shapes):
        assert_same_distribution(
            out["beta"][i].ravel().round(5), rng.beta(*shape, 20_000).astype("float32").round(5)
        )
        assert_same_distribution(out["normal"][i], rng.normal(*shape, 20_000))
