"""What rewritten code calls. On plain values, each does what the syntax that it replaces does."""

import contextlib
import functools
import operator
import types
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import CO_VARKEYWORDS
from typing import Any, NoReturn

import numpy as np
from anabranch import _heap, _key_order, _literals, _probe, _recorder, _text
from anabranch._arrays import dtype_name
from anabranch._errors import CompileError, Signal, refusal
from anabranch._flow import Body, current, current_or_none
from anabranch._language import Tag, check
from anabranch._value import (
    NeedsPlainValue,
    OptionalField,
    Value,
    apply,
    compute,
    holds_values,
    is_numeric,
    write,
)
from anabranch._writes import delete_item, prepare_attribute_write, set_item, update

__all__ = ["delete_item", "prepare_attribute_write", "set_item", "update"]

require_plain = _text.require_plain

index = np.s_

# What the handlers of a `try` must let pass.
NOT_CAUGHT = (Signal, CompileError)


def enter(variables: types.FunctionType) -> None:
    """`variables` closes over those of the function that starts."""
    current().state.cells.extend(
        zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True)
    )


def callee(function: Any) -> Any:
    from anabranch import _calls  # which rewrites functions to call this module

    return _calls.callee(function)


def branch(condition: Any, then: Body, otherwise: Body) -> Any:
    if isinstance(condition, Value):
        return current().branch(condition, then, otherwise)
    return then() if condition else otherwise()


def while_(test: Body, body: Body, otherwise: Body) -> None:
    current().while_(test, body, otherwise)


def for_(get_items: Any, body: Callable[[Any], Any], otherwise: Body, has_exits: bool) -> None:
    def run_loop(items: Any) -> None:
        _require_not_formatted(items)
        _key_order.run_for_each_order(
            [items], lambda: current().for_(items, body, otherwise, has_exits)
        )

    _key_order.evaluate_for_each_order(get_items, run_loop)


def evaluate(expression: Any) -> Any:
    """For an expression that passes on the keys, values or items of a dict."""
    return _key_order.evaluate_for_each_order(expression, lambda result: result)


def _require_not_formatted(x: Any) -> None:
    """Unlike `require_plain`, this allows a container of formatted strings."""
    if _text.is_formatted(x):
        raise _text.make_refusal()


def comprehend(items: Any, comprehension: Callable[[Any], Any]) -> Any:
    """`comprehension` takes what its first `for` goes over."""
    _require_not_formatted(items)
    flow = current_or_none()
    if flow is None:
        return comprehension(items)
    flow.state.prepare_iteration(items)
    result = _key_order.run_for_each_order([items], lambda: comprehension(items), is_deep=True)
    flow.state.require_fresh_iterators(items)
    return result


def iterate(items: Any) -> Any:
    """For what is about to be iterated by `*`, by unpacking or by a comprehension's later `for`."""
    return comprehend(items, lambda x: iter(x) if isinstance(_heap.get_viewed(x), dict) else x)


def modulo(a: Any, b: Any) -> Any:
    return _text.compose(lambda: a % b, [a, b]) if isinstance(a, str | bytes) else a % b


def format_field(value: Any, conversion: str, spec: str) -> Any:
    """`{value!conversion:spec}` in an f-string."""
    convert: Any = {"s": str, "r": repr, "a": ascii}.get(conversion, lambda x: x)
    return _text.compose(lambda: format(convert(value), spec), value)


def merge_dicts(*parts: Any) -> Any:
    """`{**a, **b}`"""
    return _key_order.copy_for_each_order(
        list(parts), lambda: functools.reduce(lambda merged, x: {**merged, **x}, parts, {})
    )


def bitwise_or(a: Any, b: Any) -> Any:
    return _key_order.copy_for_each_order([a, b], lambda: a | b)


def call_with_keywords(function: Any, args: tuple[Any, ...], *parts: Any) -> Any:
    """`function(*args, **a, **b)`. Only a function that takes `**kwargs` sees their order."""
    rewritten = callee(function)

    def call() -> Any:
        merged: dict[str, Any] = {}
        for part in parts:
            merged = dict(**merged, **part)  # which refuses a repeated keyword
        return rewritten(*args, **merged)

    code = getattr(function, "__code__", None)
    sees_order = not hasattr(function, "_op") and (not code or code.co_flags & CO_VARKEYWORDS)
    return _key_order.run_for_each_order(list(parts), call) if sees_order else call()


def leave(kind: str, result: Any = None) -> NoReturn:
    current().leave(kind, result)


def raising(error: Any) -> Any:
    return current().raising(error)


def inside(marker: str) -> contextlib.AbstractContextManager[None]:
    return current().inside(marker)


class Managed:
    """The manager of a `with`, for which `return`, `break` and `continue` are no exceptions."""

    def __init__(self, manager: Any) -> None:
        self._manager, self._markers = manager, contextlib.ExitStack()

    def __enter__(self) -> Any:
        result = self._manager.__enter__()
        self._markers.enter_context(inside("finally"))
        if isinstance(self._manager, contextlib.suppress):
            self._markers.enter_context(inside("try"))
        return result

    def __exit__(self, *raised: Any) -> Any:
        self._markers.__exit__(*raised)
        if not isinstance(raised[1], NOT_CAUGHT):
            return self._manager.__exit__(*raised)
        self._manager.__exit__(None, None, None)
        return False


def assert_(condition: Any, message: Body) -> None:
    if isinstance(condition, Value):
        before = current().state.capture()
        with current().recorder.block():  # what the message computes or changes is left out
            text = _text.PLACEHOLDER.sub("?", str(message()))
        current().state.install(before)
        current().refuse_if_caught()
        check(condition, text)
    elif not condition:
        raise raising(AssertionError(message()))


def truth(x: Any) -> Any:
    return compute(f"item(not not {write(x)})") if isinstance(x, Value) else bool(x)


def not_(x: Any) -> Any:
    return compute(f"item(not {write(x)})") if isinstance(x, Value) else not x


def logical(is_and: bool, operands: Sequence[Body]) -> Any:
    first = operands[0]()
    if len(operands) == 1:
        return first
    arms = (lambda: logical(is_and, operands[1:]), lambda: first)
    return branch(first, *(arms if is_and else arms[::-1]))


def is_(a: Any, b: Any) -> Any:
    if isinstance(a, OptionalField) and b is None:
        return a.absent
    if a is b or a is None or b is None:
        return a is b
    numeric = holds_values([a, b]) and all(is_numeric(x) or dtype_name(x) for x in (a, b))
    if numeric or any(map(current().state.is_tied, (a, b))):
        raise refusal("'is' does not test a per-sample value\n  help: use ==")
    return False


def _contains(item: Any, container: Any) -> Any:
    if isinstance(container, Value):
        return container.has(item) if isinstance(item, str) else truth((container == item).any())
    if not holds_values(item) and (isinstance(container, Mapping) or not holds_values(container)):
        return item in container
    if isinstance(container, range) and container.step > 0:
        within = (item >= container.start) & (item < container.stop)
        return truth(within & (item % container.step == container.start % container.step))
    members = sorted(container) if isinstance(container, set | frozenset) else container
    if isinstance(members, Sequence | Mapping) and (found := _search(item, members)) is not None:
        return truth(found >= 0)
    return functools.reduce(operator.or_, (truth(_equal(item, x)) for x in members), False)


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, OrderedDict) and isinstance(b, OrderedDict):
        return _key_order.run_for_each_order([a, b], lambda: a == b)
    if not (type(a) is type(b) and isinstance(a, tuple | list) and holds_values([a, b])):
        return a == b
    pairs = (truth(_equal(x, y)) for x, y in zip(a, b, strict=True))
    return len(a) == len(b) and functools.reduce(operator.and_, pairs, True)


def _unequal(a: Any, b: Any) -> Any:
    return (
        not_(_equal(a, b))
        if isinstance(a, tuple | list | OrderedDict) and type(a) is type(b)
        else a != b
    )


# fmt: off
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": _equal, "NotEq": _unequal, "Lt": operator.lt, "LtE": operator.le,
    "Gt": operator.gt, "GtE": operator.ge, "Is": is_, "IsNot": lambda a, b: not_(is_(a, b)),
    "In": _contains, "NotIn": lambda a, b: not_(_contains(a, b)),
}
# fmt: on


def compare(left: Any, rest: Sequence[tuple[str, Body]]) -> Any:
    name, right = rest[0][0], rest[0][1]()
    if name not in ("Is", "IsNot"):
        is_lookup = name in ("In", "NotIn") and isinstance(right, Mapping)
        require_plain([left] if is_lookup else [left, right])
    if name in ("In", "NotIn") and isinstance(right, Iterator) and (flow := current_or_none()):
        flow.state.prepare_iteration(right)
    holds = _COMPARISONS[name](left, right)
    return (
        holds
        if len(rest) == 1
        else logical(True, (lambda: holds, lambda: compare(right, rest[1:])))
    )


def unpack(value: Any, form: Any) -> Any:
    """Takes a per-sample value apart for a target whose leaves are None, a name, "*" or "*_"."""
    if not isinstance(form, tuple):
        if isinstance(value, Value) and form and form.isidentifier():
            value._recorder.rename(value._variable, form)
        return value
    if isinstance(value, Value) and any(own in ("*", "*_") for own in form):
        if "*_" not in form:
            return value  # Python iterates it, if its length is fixed
        star = form.index("*_")
        check(apply("len", value) >= len(form) - 1, "there are too few items to take apart")
        return [value[i] for i in (*range(star), *range(star + 1 - len(form), 0))]
    if isinstance(value, Value):
        recorder = _recorder.current()
        names = tuple(recorder.variable("item") for _ in form)
        recorder.emit({"set": names, "to": write(value)})
        return [Value(name, value) for name in names]
    return iterate(value)


def rebind(variable: Any, value: Any) -> Any:
    """Sets the variable that a lambda gives."""
    if not variable.__closure__:
        raise refusal(
            "only a variable of the pipeline can be written to with per-sample values\n"
            "  help: copy the array into one, with ab.asarray"
        )
    variable.__closure__[0].cell_contents = value
    return value


def get_item(container: Any, key: Any) -> Any:
    item = get_target_item(container, key)
    if isinstance(container, np.ndarray) and isinstance(item, Value):
        current().array_views.add(item, container, key)
    return item


def get_target_item(container: Any, key: Any) -> Any:
    """As `get_item`, for a part of an assignment's target, which is written back afterwards."""
    _require_not_formatted(container)
    require_plain(key)
    flow = current_or_none()
    if isinstance(container, Value) or flow is None:
        return container[key]
    flow.state.require_fresh(container)
    is_table = isinstance(container, range) or is_numeric(container)
    if not holds_values(key) or not (is_table or isinstance(container, Sequence | Mapping)):
        item = container[key]
        flow.state.outer.note_read(container, key)
        for own in item if isinstance(key, slice) and isinstance(item, list | tuple) else [item]:
            flow.state.outer.add_item(container, own)
        return item
    is_overridden = isinstance(type(container).__getitem__, types.FunctionType)
    if is_overridden and isinstance(container, list | tuple):
        return callee(container.__getitem__)(key)
    flow.state.prepare_iteration(container)
    if isinstance(container, Mapping):
        return _look_up(container, key)
    if not is_numeric(container) and (table := _literals.pack_numbers(container)) is not None:
        found = write(compute(_literals.add_constant(table))[key])
        return compute(f"item({found}) if ndim({found}) == 0 else {found}")
    if is_table or isinstance(key, slice) or all(map(is_numeric, container)):
        return compute(write(container))[key]
    position = branch(key < 0, lambda: key + len(container), lambda: key)
    return _pick(position, list(container))


def _search(key: Any, keys: Any) -> Any:
    """Returns the index of `key` among many plain integers, or -1. None for any other `keys`."""
    table = _literals.pack_numbers(list(keys)) if isinstance(key, Value) else None
    if table is None or table.dtype.kind != "i":
        return None
    return apply("lookup", key, np.arange(len(table)), table, -1)


def _look_up(container: Mapping[Any, Any], key: Any) -> Any:
    keys = list(container)
    items = [container[own] for own in keys]
    position = _search(key, keys)
    if position is None:
        position = -1
        for i, own in enumerate(keys):
            position = apply("where", _equal(key, own), i, position)
    if isinstance(container, Counter):
        return get_item([*items, 0], position)
    current().refuse_if_caught()
    check(position >= 0, "KeyError: the dict has no such key")
    return get_item(items, position)


def _pick(position: Any, items: list[Any]) -> Any:
    if not all(map(callable, items)):
        try:
            return current().switch(position, [lambda x=x: x for x in items])
        except CompileError as error:
            raise NeedsPlainValue(error) from None
    return lambda *args, **kwargs: current().switch(
        position, [lambda f=f: callee(f)(*args, **kwargs) for f in items]
    )


def _first_true(tests: Sequence[Body | None], position: int = 0) -> Any:
    test = tests[position] if position < len(tests) else None
    if test is None:
        return position
    return branch(test(), lambda: position, lambda: _first_true(tests, position + 1))


def match(
    subject: Any, tests: Sequence[Body | None], bodies: Sequence[Body], classes: Sequence[Any]
) -> None:
    """A test is None for a case that takes anything. Some case takes each of `classes` whole."""
    tags = [cls for cls in classes if isinstance(cls, Tag)]
    if tags and isinstance(subject, Value) and tests[-1] is not None:
        if missing := [tag for tag in tags[0].union if tag not in tags]:
            raise refusal(
                f"the match has no case for {missing[0].__qualname__}\n  help: add one, or 'case _'"
            )
        tests = [*tests[:-1], None]
    current().switch(_first_true(tests), bodies if tests[-1] is None else [*bodies, lambda: None])


def is_singleton(subject: Any, constant: Any) -> Any:
    return (
        subject == constant
        if isinstance(subject, Value) and constant is not None
        else is_(subject, constant)
    )


def is_sequence(subject: Any, count: int, or_more: bool) -> Any:
    if not isinstance(subject, Value | Sequence) or isinstance(subject, str | bytes | bytearray):
        return False
    length = apply("len", subject) if isinstance(subject, Value) else len(subject)
    return length >= count if or_more else length == count


def rest(subject: Any, before: int, after: int) -> Any:
    part = subject[before : -after or None]
    return part if isinstance(part, Value) else list(part)


def has_keys(subject: Any, keys: Sequence[Any]) -> Any:
    if isinstance(subject, Value) and _probe.find_tensor_type(write(subject)):
        return False
    tests = [lambda key=key: _contains(key, subject) for key in keys]
    return logical(True, [lambda: isinstance(subject, Mapping | Value), *tests])


def without(subject: Mapping[Any, Any], keys: Sequence[Any]) -> dict[Any, Any]:
    rest: dict[Any, Any] = comprehend(subject, lambda x: {k: x[k] for k in x if k not in keys})
    return rest


def is_instance(subject: Any, cls: Any) -> Any:
    if isinstance(subject, Value) and isinstance(cls, Tag):
        return apply("holds", subject, cls.__name__)
    if isinstance(subject, Value) and not issubclass(cls, Value):
        raise refusal("a class pattern tests a per-sample value only for the tag of an ab.Union")
    return isinstance(subject, cls)


def member(subject: Any, cls: Any, name: int | str) -> Any:
    if isinstance(subject, Value):
        return apply("unwrap", subject, cls.__name__)
    if isinstance(name, str):
        return getattr(subject, name)
    return getattr(subject, cls.__match_args__[name]) if hasattr(cls, "__match_args__") else subject
