"""What Python may ask about a per-sample value: its length, its class and its attributes."""

import collections.abc
import functools
import numbers
import operator

import anabranch as ab
import numpy as np
import pytest

from programs import Shape
from tracing import FIELDS, assert_matches_python, assert_refused, collect_into

IMAGES = {"n": np.arange(3), "image": np.random.default_rng(0).integers(0, 99, (3, 6, 6, 3), "u1")}
RAGGED = {"x": [np.arange(2), np.arange(3)]}
NAMES = ("a", "b", "c", "d", "e")
ITERATIONS = []
iteration = collect_into(ITERATIONS)


def make_crops(image):
    return ab.five_crop(image, 2)


# fmt: off
ITERATIONS += [
    lambda image: np.stack([crop + 1 for crop in ab.ten_crop(image, 2)]),
    lambda image: np.stack([*make_crops(image), image[:2, :2]]),
    lambda image: np.stack(list(map(ab.horizontal_flip, make_crops(image)))),
    lambda image: np.stack([a + b for a, b in zip(make_crops(image), image[:5, :2], strict=True)]),
    lambda image: np.stack([crop + i for i, crop in enumerate(make_crops(image))]),
    lambda image: np.stack([crop for crop in reversed(make_crops(image))]),  # noqa: C416
    lambda image: np.stack([make_crops(image)[i] for i in range(len(make_crops(image)))]),
    lambda image: np.stack([c for i, c in enumerate(make_crops(image)) if i < image.ndim]),
    lambda image: dict(zip(NAMES, make_crops(image), strict=True))["d"],
    lambda image: {k: crop for k, crop in zip(iter(NAMES), make_crops(image))}["b"],  # noqa: B905, C416
    lambda image: sum(make_crops(image)),
    lambda image: np.stack((image[:2, :2],) + make_crops(image)),  # noqa: RUF005
    lambda image: np.maximum(*make_crops(image)[:2]),
    lambda image: np.array([extent // 2 for extent in image.shape]),
    lambda image: np.array(ab.shape(image) + (1,)),  # noqa: RUF005
    lambda image: sum(row[0, 0] * 1.0 for row in image),
    lambda n, image: np.stack([c for c in make_crops(image)])[0] if n else image[:2, :2],  # noqa: C416
]
# fmt: on


@iteration
def appended_in_a_for(image):
    flipped, named = [], {}
    for crop in make_crops(image):
        flipped.append(ab.horizontal_flip(crop))
    for name, crop in zip(NAMES, flipped, strict=True):
        named[name] = crop
    for i, crop in enumerate(make_crops(image)):
        named[f"crop{i}"] = crop
    return named["b"] + named["crop3"]


@iteration
def starred_name_and_list_methods(image):
    first, *rest = make_crops(image)
    crops = list(make_crops(image))
    crops.append(first)
    return np.stack(rest + crops)


@iteration
def inside_loops(n, image):
    total, count = np.zeros((2, 2, 3), np.uint8), 0
    while count < n:
        for _ in range(n):
            if count > 0:
                total = functools.reduce(operator.add, make_crops(image + total[0, 0]))
        count += 1
    else:
        total = functools.reduce(operator.add, make_crops(image + total[0, 0]))
    return total


@iteration
def inside_a_function_that_an_op_calls(image):
    return ab.random_apply(image, lambda x: x + max(*(c[0, 0, 0] for c in make_crops(x))), p=1.0)


@pytest.mark.parametrize("function", ITERATIONS)
def test_a_value_of_fixed_length_can_be_iterated(function):
    assert_matches_python(function, IMAGES)


def test_the_collate_stage_can_iterate_a_fixed_axis():
    pipeline = ab.pipeline(lambda x: {"x": x}, collate=lambda x: sum(c * 2 for c in x.T))
    np.testing.assert_array_equal(pipeline.run(FIELDS, device="reference"), FIELDS["x"].sum(1) * 2)


def test_the_length_follows_the_types_of_the_fields():
    pipeline = ab.pipeline(lambda x: sum(v for v in x))
    for width in 2, 5:
        assert pipeline.run({"x": np.ones((1, width), int)}, device="reference") == [width]
    with pytest.raises(ab.Error, match="made for fields of other types"):
        ab.Pipeline.from_json(pipeline.to_json()).run(FIELDS, device="reference")


def test_a_length_that_varies_is_refused():
    def shrinking(n, x):
        total = 0
        for _ in range(n % 3):
            total += sum(v for v in x)  # refused
            x = x[1:]
        return total

    assert_refused(lambda x: sum(v for v in x), "differs by sample", RAGGED)
    assert_refused(shrinking, "differs between the trips of a loop")


def test_a_for_that_compiles_as_a_loop_keeps_its_draws():
    def add_draws(x):
        total = 0.0
        for _ in x:
            total += ab.uniform()
        return total

    fixed = ab.pipeline(add_draws).run({"x": np.zeros((2, 3))}, device="reference", seed=0)
    ragged = ab.pipeline(add_draws).run({"x": [np.zeros(3)] * 2}, device="reference", seed=0)
    np.testing.assert_array_equal(fixed, ragged)


@functools.singledispatch
def get_kind(value):
    return 0


@get_kind.register
def _(value: np.ndarray):
    return 1


def generate_kinds(*values):
    for value in values:
        yield isinstance(value, np.ndarray) + 2 * hasattr(value, "__len__")


VALUES = {
    "array": lambda n, x: x,
    "scalar": lambda n, x: n,
    "element": lambda n, x: x.astype(np.uint8)[0],
    "no_axes": lambda n, x: np.asarray(n),
    "shape": lambda n, x: x.shape,
    "list": lambda n, x: list(x),
    "dtype": lambda n, x: x.dtype,
}
# fmt: off
TESTS = [
    *(lambda v, name=name: hasattr(v, name) for name in (
        "shape", "__len__", "__iter__", "get", "tolist", "nbytes", "detach", "__array__",
    )),
    *(lambda v, kind=kind: isinstance(v, kind) for kind in (
        np.ndarray, collections.abc.Iterable, collections.abc.Sized, collections.abc.Sequence,
        collections.abc.Hashable, numbers.Integral, np.floating, np.uint8, int | np.integer,
        (list, str), tuple, np.dtype, bytes, object,
    )),
    lambda v: getattr(v, "size", -1),
    lambda v: getattr(v, "set", None) is None,
]
# fmt: on


@pytest.mark.parametrize("name", VALUES)
def test_hasattr_and_isinstance_match_numpy(name):
    make = VALUES[name]
    assert_matches_python(lambda n, x: np.array([test(make(n, x)) * 1 for test in TESTS]))


def test_code_that_is_not_rewritten_sees_the_class():
    assert_matches_python(lambda n, x: 2 * get_kind(x) + get_kind(n))
    assert_matches_python(lambda x: np.asarray(x) is x)
    assert_matches_python(lambda n, x: np.array(list(generate_kinds(n, x))))


def test_isinstance_knows_bytes_lists_and_tags():
    def test_classes(data):
        return 2 * isinstance(data, bytes) + isinstance(data, np.ndarray) + hasattr(data, "shape")

    assert_matches_python(test_classes, {"data": [b"ab", b"c"]})
    assert_matches_python(test_classes, {"data": [np.zeros(2, np.uint8), np.zeros(1, np.uint8)]})
    assert_matches_python(lambda image: isinstance(make_crops(image), tuple), IMAGES)
    assert_matches_python(lambda n: isinstance(Shape.dot() if n % 2 else Shape.line(n), Shape.dot))


def test_an_absent_field_is_none():
    @ab.pipeline
    def function(n, x=None):
        return n + 10 * isinstance(x, np.ndarray) + 100 * operator.is_(x, None)

    items = [{"n": 1, "x": np.zeros(2)}, {"n": 2}]
    assert next(iter(ab.Loader(function, items, device="reference"))).tolist() == [11, 102]


def test_a_spec_made_without_fields_tests_the_rank():
    spec = ab.pipeline(lambda x: isinstance(x, np.ndarray) + 2 * hasattr(x, "__len__")).to_json()
    for x, expected in ([1], 0), ([[1]], 3):
        assert ab.Pipeline.from_json(spec).run({"x": x}, device="reference") == [expected]


def test_an_ambiguous_or_unsupported_use_is_refused():
    def caught_attribute(x):
        try:
            return x.nbytes  # refused
        except AttributeError:
            return 0

    def caught_operation(n):
        try:
            return n.clip(0, 1, casting="unsafe")  # refused
        except TypeError:
            return 0

    assert_refused(lambda n: isinstance(n, int), "cannot tell")
    assert_refused(lambda n, x: hasattr(n if n else 1, "shape"), "cannot tell")
    assert_refused(lambda x: getattr(x, "nbytes", 0), "does not support 'nbytes'")
    assert_refused(caught_attribute, "does not support 'nbytes'")
    assert_refused(caught_operation, "does not support this")


@pytest.mark.parametrize("field", ["wieght", "weights", "Weight", "weigt", "weiight", "waight"])
def test_a_misspelt_field_does_not_take_its_default(field):
    pipeline = ab.pipeline(lambda n, weight=1.0: n * weight)
    message = f"no field 'weight'.* unused field '{field}'"
    with pytest.raises(ab.Error, match=message):
        pipeline.run({"n": [1], field: [2.0]}, device="reference")
    for source in {"n": np.ones(1), field: np.ones(1)}, [{"n": 1, field: 2.0}]:
        with pytest.raises(ab.Error, match=message):
            ab.Loader(pipeline, source, device="reference")


def test_a_field_with_another_name_is_no_misspelling():
    @ab.pipeline
    def function(label, labels=1, weight=2, size=3, x1=4, scale=5):
        return label + labels + weight + size + x1 + scale

    fields = {name: [0] for name in ("label", "height", "side", "x2", "scaled")}
    assert function.run(fields, device="reference") == [15]
