"""Dict order, subclasses of containers, and writes in place."""

import collections
import copy
import functools
import operator
import types

import anabranch as ab
import numpy as np
import pytest

from tracing import FIELDS, assert_matches_python, assert_refused, collect_into

PROGRAMS = []
program = collect_into(PROGRAMS)
ORDERED_KEYS = collections.OrderedDict(a=None, b=None)
TABLE = np.arange(28).reshape(7, 4)


def make_dict(n):
    return {"a": 1, "b": n} if n % 2 else {"b": 2, "a": n}


def get_first_keyword(**keywords):
    return next(iter(keywords.values()))


def combine(values):
    return functools.reduce(lambda total, v: total * 10 + v, values)


# fmt: off
PROGRAMS += [
    lambda n: make_dict(n)["a"] + make_dict(n).get("b") + len(make_dict(n)),
    lambda n: list(make_dict(n).values())[0],  # noqa: RUF015
    lambda n: next(iter(make_dict(n).values())),
    lambda n: next(reversed(make_dict(n).values())),
    lambda n: sum(make_dict(n).values()),
    lambda n: combine([*make_dict(n).values()]),
    lambda n: combine(v for _, v in make_dict(n).items()),
    lambda n: combine({k: v + 1 for k, v in make_dict(n).items()}.values()),
    lambda n: combine({"c": 3, **make_dict(n)}.values()),
    lambda n: combine((make_dict(n) | {"c": 3}).values()),
    lambda n: combine(dict(make_dict(n)).values()),
    lambda n: combine(make_dict(n).copy().values()),
    lambda n: combine(copy.deepcopy([make_dict(n)])[0].values()),
    lambda n: combine([v * w for v in make_dict(n).values() for w in make_dict(n // 2).values()]),
    lambda n: get_first_keyword(**make_dict(n)),
    lambda n: len(sorted(make_dict(n))[0]) + n,
    lambda n: collections.OrderedDict.fromkeys(make_dict(n)) == ORDERED_KEYS,
]
# fmt: on


@program
def keys_inserted_in_different_orders(n):
    entries, total = {}, 0
    if n % 3 == 0:
        entries["a"], entries["b"], entries["c"] = 1, 2, 3
    elif n % 3 == 1:
        entries["b"], entries["c"], entries["a"] = 4, 5, 6
    else:
        entries["c"], entries["a"], entries["b"] = 7, 8, 9
    entries["d"] = n
    del entries["b"]
    entries["b"] = 0
    for key, value in entries.items():
        total = total * 10 + value + len(key)
    first, *_ = entries.values()
    return total * 10 + first


@program
def keys_copied_for_a_loop(n):
    entries = make_dict(n)
    for key in list(entries):
        entries[key] *= 2
    return combine(dict(zip(entries.keys(), entries.values(), strict=True)).values())


@program
def order_of_attributes_and_user_dicts(n):
    named = types.SimpleNamespace(**make_dict(n))
    wrapped = collections.UserDict(make_dict(n // 2))
    first = [a for a, _ in [make_dict(n).values()]]
    return combine(
        [*vars(named).values(), *wrapped.values(), *(wrapped[k] for k in wrapped), *first]
    )


@program
def a_key_moved_in_a_branch(n):
    entries = collections.OrderedDict(a=1, b=2)
    values = entries.values()
    if n % 2:
        entries.move_to_end("a")
    merged = {"c": 3}
    merged.update(entries)
    merged |= make_dict(n // 2)
    return combine(values) * 1000 + combine(merged.values())


@program
def a_key_moved_in_a_loop_is_read_by_key(n):
    entries = {"a": 1, "b": 2}
    for _ in range(n):
        entries["a"] = entries.pop("a") + 1
    return {**entries}["a"] * dict(entries)["b"] + sum(entries.values())


@program
def a_dict_is_iterated_in_a_loop(n):
    entries, total = make_dict(n), 0
    for _ in range(n):
        total += combine(entries.values())
    return total


class AttributeDict(dict):
    def __init__(self, **entries):
        super().__init__(**entries)
        self.__dict__ = self


class ForwardingDict(dict):
    __getattr__, __setattr__ = dict.get, dict.__setitem__


class TaggedDict(dict):
    pass


class TaggedList(list):
    pass


class TaggedTuple(tuple):
    pass


class TaggedSet(set):
    pass


class SlottedDict(dict):
    __slots__ = ("tag",)


def make_attribute_program(kind):
    def set_attribute(n):
        changed, first, second = kind(), kind(), kind()
        changed.tag, first.tag, second.tag = 0, 10, 20
        if n % 2:
            changed.tag = n
        return changed.tag + (first if n % 3 else second).tag

    set_attribute.__name__ += f"_of_{kind.__name__}"
    return set_attribute


KINDS = AttributeDict, ForwardingDict, TaggedDict, TaggedList, TaggedTuple, TaggedSet, SlottedDict
PROGRAMS += map(make_attribute_program, (*KINDS, collections.OrderedDict))


@program
def attribute_of_a_function(n):
    def helper():
        return helper.offset

    helper.offset = 1
    if n % 2:
        helper.offset = n
    return helper()


@program
def containers_behind_defaults_and_methods(n):
    def get_default(items=[0]):  # noqa: B006
        return items

    set_item = [0].__setitem__
    if n % 2:
        get_default()[0] = 10
        set_item(0, n)
    return get_default()[0] + set_item.__self__[0]


@program
def a_list_of_extents_is_a_list(x):
    extents = list(x.shape)
    alias = extents
    extents += [1]
    return len(alias)


@program
def zip_goes_over_the_keys_of_a_dict(x):
    total = 0
    for value, key in zip(x, {3: 0, 2: 0, 1: 0, 0: 0}, strict=True):
        total += value * key
    return total


class DoublingDict(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


class DoublingList(list):
    def __getitem__(self, index):
        return 2 * index


@program
def overridden_subscripts(n):
    counts = collections.Counter([1, 1, 3])
    return DoublingDict({0: 5, 1: 6})[n % 2] + DoublingList([1, 1])[n % 2] + counts[n]


@program
def in_place_operator_functions(n, x):
    total = functools.reduce(operator.iadd, [x.copy(), x, x])
    return operator.imul(total, operator.iadd(n, 1)) + x + n


@program
def copies_are_independent(x):
    shallow, deep = copy.copy(x), copy.deepcopy({"x": x})["x"]
    converted = np.asarray(x, np.int32)
    shallow += 1
    deep[0] = 50
    converted += 2
    return x + shallow + deep + converted


@program
def a_list_is_repeated(x):
    items = [1, 2]
    alias = items
    items *= x.ndim + 1
    return len([0] * len(x)) + len(x.shape[0] * (1, 2)) + len(alias) + ([1, 2, 3, 4] * x)


@program
def a_shape_is_a_tuple(x):
    return 1 * (x.shape == [4]) + 2 * (x.shape == (4,)) + 4 * (list(x.shape) == [4])


@program
def rows_of_a_plain_array(n, x):
    table = TABLE.copy()
    element, picked, row = table[n][0], table[x % 7], table[n].copy()
    element += 1
    picked += 1
    row += 1
    table[0, 0] = 9
    table[n] += 1
    table[n][1] = 50
    return table[n] + element + picked[0] + row


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_program_matches_python(function):
    assert_matches_python(function)


def test_outputs_may_be_in_either_order():
    actual = ab.pipeline(make_dict).run(FIELDS, device="reference")
    for key in "ab":
        assert actual[key].tolist() == [make_dict(n)[key] for n in FIELDS["n"]]


def test_an_order_that_cannot_be_followed_is_refused():
    def first_key(n):
        return next(iter(make_dict(n))) == "a"

    def moved_in_a_loop(n):
        entries = {"a": 1, "b": 2}
        for _ in range(n):
            entries["a"] = entries.pop("a")
        return combine([*dict(entries).values()])  # refused

    assert_refused(first_key, "different kind of object")
    assert_refused(moved_in_a_loop, "the order of this dict's keys differs by sample")


def test_equal_containers_that_behave_differently_are_refused():
    def key_types(n):
        return isinstance(next(iter({1: 0} if n % 2 else {1.0: 0})), int)

    def factories(n):
        return (collections.defaultdict(list) if n % 2 else collections.defaultdict(int))[0] == 0

    assert_refused(key_types, "keys whose types differ")
    assert_refused(factories, "different kind of object")


def test_a_zip_that_is_used_twice_is_refused():
    def function(x):
        pairs, total = zip(x, x, strict=True), 0
        for _ in range(2):
            for a, b in pairs:  # refused
                total += a * b
        return total

    assert_refused(function, "can be used only once")


def add_through_operator(x):
    operator.iadd(x, 1)
    return x  # refused


def add_through_method(x):
    y = x
    y.__isub__(1)
    return x  # refused


def add_through_asarray(x):
    y = np.asarray(x, np.int64)
    y += 1
    return x  # refused


def add_through_ascontiguousarray(x):
    y = np.ascontiguousarray(x)
    y += 1
    return x  # refused


def read_row_after_plain_write(n):
    table = TABLE.copy()
    row = table[n]
    table[1, 0] = 50
    return row


def read_row_after_per_sample_write(n):
    table = TABLE.copy()
    row = table[n]
    table[1] = n
    return row


@pytest.mark.parametrize(
    "function",
    [
        add_through_operator,
        add_through_method,
        add_through_asarray,
        add_through_ascontiguousarray,
        read_row_after_plain_write,
        read_row_after_per_sample_write,
    ],
)
def test_reading_an_overwritten_alias_is_refused(function):
    with pytest.raises(ab.CompileError, match="written to in place through another name"):
        ab.pipeline(function).run(FIELDS, device="reference")


def test_a_write_into_a_row_of_a_plain_array_is_refused():
    def local(n):
        table = TABLE.copy()
        row = table[n]
        row[0] = 50
        return table[1] + row  # refused

    def outer(n):
        row = TABLE[n]
        row += 1  # refused
        return row

    assert_refused(local, "'table' is changed for some samples only")
    assert_refused(outer, "view of an array that outlives the sample")


def test_a_list_repeated_by_a_per_sample_count_is_refused():
    assert_refused(lambda n: np.array([1, 2] * n).sum(), "a plain Python value is needed")


def test_a_view_is_followed_past_a_write_on_another_path():
    def function(n, x):
        table = x.copy()
        if n % 2:
            row = table[1:]
        else:
            table += 1
            row = x[1:].copy()
        table += 1
        return row.sum()  # refused

    assert_refused(function, "written")


def test_a_view_is_followed_into_the_next_trip():
    def function(n, x):
        table, row = np.arange(8).reshape(2, 4), x.copy()
        for _ in range(n):
            row += 1
            row = table[n % 2]
        return table[0].sum()  # refused

    with pytest.raises(ab.Error, match=r"test_tracing_containers\.py"):
        ab.pipeline(function).run(FIELDS, device="reference")
