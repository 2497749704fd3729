"""The published schema agrees with the launcher, and the specs that we show work."""

import json

import pytest

from harness import CPU, ROOT, SAMPLES, anabranch, assert_identical, noise, write_pictures

FILES = sorted([*SAMPLES.rglob("*.json"), *(ROOT / "bench").rglob("*.json")])
BASE = {
    "version": 1,
    "source": {"kind": "image_folder", "root": "photos"},
    "unions": {"U": ["a", "b"]},
    "outputs": {"label": "label"},
}
UNION = "U.a(1) if label else U.b()"


def in_loop(step):
    return {"for": "i", "in": "range(label)", "do": [step]}


GOOD_STEPS = [
    {"set": "x", "to": 1.5, "comment": "A number."},
    {"set": ["x", ["y", "größe"]], "to": [True, ["label", None]]},
    {"if": "label", "then": []},
    {"if": True, "then": [], "else": []},
    {"switch": "label", "cases": [[], []]},
    {"switch": "label", "cases": [], "default": []},
    {"match": UNION, "as": "x", "cases": {"a": [], "b": []}},
    {"match": UNION, "cases": {"a": []}, "default": []},
    {"while": "coin()", "do": [], "else": [], "max_trips": 5},
    {"for": ["x", "y"], "in": [[1, 2], [3, 4]], "do": [], "else": [], "max_trips": 2**31 - 2},
    in_loop({"break": True}),
    in_loop({"continue": "i > 1"}),
    {"return": None},
    {"check": "label < 5", "message": "too many classes"},
    {"def": "f#1", "params": ["x#2"], "do": [{"return": "x#2 + label"}], "at": "train.py:3"},
    {"while": "go", "test": [{"set": "go", "to": "coin()"}], "do": []},
    {"if": "label > 9", "then": [{"fail": "too many classes"}]},
    {"drop": "label == 1"},
]
BAD_STEPS = [
    {"set": "x#", "to": 1},
    {"fail": True},
    {"def": ["f"], "do": []},
    "x = 1",
    {},
    {"comment": "Nothing else."},
    {"set": "x"},
    {"set": "1x", "to": 1},
    {"set": "x", "to": {"key": 1}},
    {"set": "x", "to": 1, "drop": True},
    {"if": "label"},
    {"if": "label", "then": {"drop": True}},
    {"if": "label", "then": [], "elif": []},
    {"switch": "label", "cases": [{"drop": True}]},
    {"switch": "label", "cases": {"0": []}},
    {"match": UNION, "cases": [[], []]},
    {"match": UNION, "as": 1, "cases": {"a": [], "b": []}},
    {"while": "coin()"},
    {"while": "coin()", "do": [], "max_trips": 0},
    {"while": "coin()", "do": [], "max_trips": 2**31 - 1},
    {"for": "i", "do": []},
    {"for": "i", "in": "range(3)", "do": [], "max_trips": "3"},
    in_loop({"break": True, "continue": True}),
    in_loop({"continue": {}}),
    {"return": None, "if": "label"},
    {"check": "label", "message": 1},
    {"drop": True, "message": "why"},
]
GOOD_KEYS = [
    {"$schema": "spec.schema.json", "comment": "All of it.", "batch_size": 1},
    {"parameters": {"size": 224, "magnitude": 9.0, "train": True}},
    {"functions": {"f": {}, "g": {"params": ["x", "y=1"], "steps": [], "return": "x"}}},
]
BAD_KEYS = [
    {"version": 3},
    {"step": []},
    {"source": {"kind": "image_folder"}},
    {"source": {"kind": "video", "root": "photos"}},
    {"batch_size": 0},
    {"parameters": {"size": [224, 224]}},
    {"parameters": {"size": None}},
    {"imports": {"library": 1}},
    {"unions": {"U": []}},
    {"unions": {"U": ["a", "a"]}},
    {"functions": {"f": {"params": "x"}}},
    {"functions": {"f": {"body": []}}},
    {"functions": {"f-1": {}}},
    {"outputs": {}},
    {"outputs": {"a/b": "label"}},
]


def cases(steps, keys, good):
    changes = [{"steps": [step]} for step in steps] + keys
    return [pytest.param(change, good, id=json.dumps(change)) for change in changes]


@pytest.fixture(scope="module")
def validator():
    # Not at import: the bundle of scripts/gpu-check collects this file without either.
    from jsonschema import Draft202012Validator

    return Draft202012Validator(json.loads((ROOT / "docs/spec.schema.json").read_text()))


def test_the_schema_is_a_schema(validator):
    validator.check_schema(validator.schema)


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_schema_accepts_our_files(validator, path):
    validator.validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("change", "good"), cases(GOOD_STEPS, GOOD_KEYS, True) + cases(BAD_STEPS, BAD_KEYS, False)
)
def test_the_schema_and_check_agree(validator, tmp_path, change, good):
    spec = BASE | change
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    result = anabranch("check", tmp_path / "spec.json")
    assert result.returncode == (0 if good else 1), result.stderr
    assert "internal error" not in result.stderr
    assert validator.is_valid(spec) == good


def test_the_language_sample_on_cuda_equals_cpu(run, cuda_device, tmp_path):
    busy = [noise(70 + i, 90 - i) // 128 * 255 for i in range(4)]
    flat = [noise(64, 80, seed) // 16 for seed in range(3)]
    data = write_pictures(tmp_path / "data", [*busy, noise(20, 80), *flat])
    (data / "corrupt.jpg").write_bytes(b"")
    arguments = SAMPLES / "language.json", data, "--set", "size=48"
    expected = run(CPU, *arguments)
    assert len(expected["ids"]) == len(busy) + len(flat)
    assert len(set(expected["turns"])) > 1
    assert_identical(run(cuda_device, *arguments), expected)
