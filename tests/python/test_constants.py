"""Large constants are data: they reach kernels through memory, and never through source text."""

import json

import anabranch as ab
import numpy as np
import pytest

from harness import anabranch

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.random(1_000_000)
MATRIX = RANDOM.integers(-9, 9, (80, 201)).astype(np.float32)
WEIGHTS = RANDOM.random(150_000).tolist()
KEYS = RANDOM.permutation(np.arange(-50_000, 50_000) * 7919).tolist()
VOCABULARY = {key: index for index, key in enumerate(KEYS)}
KNOWN_KEYS = set(KEYS[:1000])


def test_array_constants_match_numpy(target):
    def look_up(index, x):
        return {"entry": TABLE[index] + TABLE[-1 - index], "product": MATRIX @ x, "whole": MATRIX}

    indices, x = np.array([0, 999_999, -3]), RANDOM.integers(-9, 9, (3, 201, 5)).astype(np.float32)
    pipeline = ab.pipeline(look_up)
    actual = pipeline.run({"index": indices, "x": x}, device=target)
    for row, (index, own) in enumerate(zip(indices[:2], x, strict=False)):
        for name, expected in look_up(index, own).items():
            np.testing.assert_array_equal(np.asarray(actual[name])[row], expected, strict=True)
    assert len(json.loads(pipeline.to_json())["constants"]) == 2, "each array is stored once"


def test_long_lists_dicts_and_sets_match_python(target):
    def look_up(key):
        index = VOCABULARY[key]
        return {"index": index, "micro": int(WEIGHTS[index] * 1e12), "known": key in KNOWN_KEYS}

    keys = np.array([KEYS[0], KEYS[999], KEYS[-1], min(KEYS), max(KEYS)])
    actual = ab.pipeline(look_up).run({"key": keys}, device=target)
    for name, values in actual.items():
        assert np.asarray(values).tolist() == [look_up(key)[name] for key in keys], name


def test_get_gives_the_default_for_a_missing_key(target):
    def look_up(key):
        return VOCABULARY.get(key, -1) + {1: 0.5, 2: 0.25}.get(key, 0)

    keys = np.array([KEYS[999], 1, max(KEYS) + 1])
    actual = ab.pipeline(look_up).run({"key": keys}, device=target)
    assert np.asarray(actual).tolist() == [look_up(key) for key in keys]


@pytest.mark.parametrize("key", [1, min(KEYS) - 1, max(KEYS) + 1])
def test_missing_key_of_a_long_dict_fails_the_sample(key):
    with pytest.raises(ab.SampleError, match="KeyError"):
        ab.pipeline(lambda key: VOCABULARY[key]).run({"key": [key]}, device="reference")


def test_lookup_takes_the_last_of_equal_keys():
    keys = np.arange(100) % 50
    pipeline = ab.pipeline(lambda x: ab.lookup(x, np.arange(100), keys, -1))
    assert pipeline.run({"x": [[0, 49, 50]]}, device="reference")[0].tolist() == [50, 99, -1]


@pytest.mark.parametrize("target_name", ["cpu", "cuda"])
def test_emitted_source_is_independent_of_a_constants_elements(target_name, tmp_path):
    np.save(tmp_path / "index.npy", np.arange(3))
    source = {"kind": "npy", "columns": {"index": "index.npy"}}

    def emit_source(expression, **sections):
        spec = {"version": 1, "source": source, **sections, "outputs": {"y": expression}}
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        result = anabranch("explain", tmp_path / "spec.json", "--emit", target_name)
        assert result.returncode == 0, result.stderr
        return result.stdout

    tables = [RANDOM.integers(0, 9999, 5000) for _ in range(2)]
    constants = [{"t": {"type": "int64[5000]", "hex": x.tobytes().hex()}} for x in tables]
    assert len({emit_source("t[index]", constants=x) for x in constants}) == 1
    assert len({emit_source(f"{x.tolist()}[index]") for x in tables}) == 1


@pytest.mark.parametrize(
    ("constant", "message"),
    [
        ({"type": "int16[3]", "hex": "00" * 5}, r"int16\[3\] takes 6 bytes, not 5"),
        ({"type": "uint8[1]", "hex": "0g"}, r"constants\.t\.hex: expected two hexadecimal digits"),
        ({"type": "uint8[?]", "hex": "00"}, "axes of fixed extent"),
        ({"type": "uint8", "hex": "00"}, "axes of fixed extent"),
        ({"type": "table", "hex": "00"}, r"constants\.t\.type: expected a type"),
    ],
)
def test_malformed_constant_is_refused(constant, message):
    spec = json.dumps({"version": 1, "constants": {"t": constant}, "outputs": {"y": "t"}})
    with pytest.raises(ab.CompileError, match=message):
        ab.Pipeline.from_json(spec).run({}, ids=[0], device="reference")
