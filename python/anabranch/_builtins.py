"""What the functions of Python, `math` and NumPy do when they are given per-sample values."""

import builtins
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from anabranch import _flow, _hooks, _introspection
from anabranch._errors import refusal
from anabranch._language import check
from anabranch._numpy_calls import call_numpy
from anabranch._range import Range
from anabranch._value import (
    Shape,
    Value,
    apply,
    get_unrolled_length,
    holds_values,
    is_numeric,
    new_memory,
    unroll_list,
)

_MATH_NAMES = {"atan": "arctan", "atan2": "arctan2", "pow": "power"}
# These raise an error where NumPy's give NaN or infinity for finite arguments.
_MATH_THAT_RAISES = ("sqrt", "log", "log2", "log10", "log1p", "exp", "expm1", "pow")
# These work through the value's own methods, or have another meaning in NumPy.
_MATH_AS_IT_IS = ("prod", "floor", "ceil", "trunc", "remainder")


def _items(x: Any) -> Any:
    return x if isinstance(x, Value) else list(x)


def _extremum(plain: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extremum(*args: Any, **kwargs: Any) -> Any:
        items = _items(args[0]) if len(args) == 1 else args
        if isinstance(items, Value) and kwargs:
            items = list(items)
        if isinstance(items, Value):
            return apply("a" + plain.__name__, items)
        if kwargs or not holds_values(items) or not all(map(is_numeric, items)):
            return plain(items, **kwargs)
        return functools.reduce(lambda best, x: apply("_select", beats(x, best), x, best), items)

    return extremum


def _quantifier(every: bool) -> Callable[[Any], Any]:
    def quantify(items: Any) -> Any:
        if isinstance(items, Value):
            return _hooks.truth(items.all() if every else items.any())
        rest = iter(items)

        def next_on() -> Any:
            _flow.current().state.prepare_iteration(rest)
            for item in rest:
                if isinstance(item, Value):
                    return _hooks.logical(every, (functools.partial(_hooks.truth, item), next_on))
                if bool(item) != every:
                    return not every
            return every

        return next_on()

    return quantify


def _require_not_text(x: Any, name: str) -> None:
    """Python would parse text, where a cast would give the codes of its characters."""
    if isinstance(x, Value) and x.may_be_string():
        raise refusal(
            f"{name}() cannot parse per-sample text or bytes\n"
            "  help: convert the field in the source, or use ab.host_callback; astype gives the "
            "values of the bytes"
        )


def _make_conversion(kind: type) -> Callable[..., Any]:
    def convert(x: Any, *base: Any, **named_base: Any) -> Any:
        _require_not_text(x, kind.__name__)
        if base or named_base:
            raise refusal("int() with a base does not take a per-sample value")
        return apply("_int", x) if kind is int else x.astype(kind).item()

    return convert


def _make_sequence(kind: type) -> Callable[[Value], Any]:
    def convert(x: Value) -> Any:
        length = get_unrolled_length(x)
        if length is not None:
            return kind(x[i] for i in range(length))
        sequence = Shape(x._variable, x)
        sequence._classes = (kind,)
        return sequence

    return convert


def _sum(x: Any, start: Any = 0) -> Any:
    if not isinstance(x, Value):
        return sum(x, start)
    items = unroll_list(x)
    if items is not None:
        return sum(items, start)
    # Python adds in the dtype of `start + item`, which wraps where NumPy's sum would widen.
    dtype = (start + apply("zeros", [], x.dtype)).dtype
    return x.astype(dtype).sum(0).astype(dtype) + start


def _no_answer(name: str) -> Callable[..., Any]:
    def refuse(*args: Any) -> Any:
        raise refusal(f"{name}() does not take a per-sample value\n  help: test its ndim or dtype")

    return refuse


def _zip(*sequences: Any, strict: bool = False) -> Any:
    if not all(isinstance(x, Value | Sequence | np.ndarray) for x in sequences):
        return zip(*sequences, strict=strict)
    lengths = [apply("len", x) if isinstance(x, Value) else len(x) for x in sequences]
    for length in lengths[1:] if strict else ():
        check(length == lengths[0], "the arguments of zip differ in length")
    shortest = functools.reduce(functools.partial(apply, "minimum"), lengths)
    return Range(
        (shortest,), lambda i: tuple(_hooks.get_item(x, i) for x in sequences), new_memory()
    )


def _reversed(x: Any) -> Any:
    if isinstance(x, Value):
        return x[::-1]
    start, stop, step = (0, *x.bounds, 1) if len(x.bounds) == 1 else (*x.bounds, 1)[:3]
    last = start + (-((start - stop) // step) - 1) * step
    return Range((last, start - step, -step), x.item, new_memory())


_ON_ANYTHING: dict[str, Callable[..., Any]] = {
    "min": _extremum(min, operator.lt),
    "max": _extremum(max, operator.gt),
    "all": _quantifier(True),
    "any": _quantifier(False),
    "isinstance": _introspection.is_instance,
    "hasattr": _introspection.has_attribute,
    "getattr": _introspection.get_attribute,
}
_ON_VALUES: dict[str, Callable[..., Any]] = {
    "bool": lambda x: _hooks.truth(x),
    "int": _make_conversion(int),
    "float": _make_conversion(float),
    "len": lambda x: apply("len", x),
    "range": lambda *bounds: Range(bounds),
    "enumerate": lambda x, start=0: Range(
        (apply("len", x),), lambda i: (i + start, x[i]), new_memory()
    ),
    "zip": _zip,
    "reversed": _reversed,
    "sum": _sum,
    "tuple": _make_sequence(tuple),
    "list": _make_sequence(list),
    "str": _no_answer("str"),
    "type": _no_answer("type"),
    "id": _no_answer("id"),
}


def _call_math(name: str, *args: Any) -> Any:
    floats = tuple(x.astype(float) if isinstance(x, Value) else x for x in args)
    result = call_numpy(_MATH_NAMES.get(name, name), floats, {}).item()
    if name in _MATH_THAT_RAISES:
        is_valid = functools.reduce(operator.or_, (~apply("isfinite", x) for x in floats))
        check(is_valid | apply("isfinite", result), f"math.{name}: domain or range error")
    elif name in ("sin", "cos", "tan"):
        check(~apply("isinf", *floats), f"math.{name}: domain error")
    return result


def _get_or_default(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if not isinstance(key, Value):
        return dict.get(table, key, default)
    is_present = _hooks.compare(key, [("In", lambda: table)])
    return _hooks.branch(is_present, lambda: _hooks.get_item(table, key), lambda: default)


def stand_in(function: Any) -> Any:
    """What to call instead. It is the function itself unless that needs help."""
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    is_builtin = vars(builtins).get(name, ...) is function
    if is_builtin and name in _ON_ANYTHING:
        return _ON_ANYTHING[name]
    if name == "get" and type(getattr(function, "__self__", None)) is dict:
        return functools.partial(_get_or_default, function.__self__)
    if function is operator.is_ or function is operator.is_not:
        return lambda a, b: _hooks.compare(a, [("Is" if name == "is_" else "IsNot", lambda: b)])

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_builtin:
            is_direct = any(
                isinstance(x, Value | Range if name == "reversed" else Value) for x in args
            )
            return (_ON_VALUES[name] if is_direct else function)(*args, **kwargs)
        if not holds_values([args, kwargs]):
            return function(*args, **kwargs)
        if isinstance(function, type):
            _require_not_text(args[0], name)
            return apply("asarray", *args, function)
        return _call_math(name, *args) if module == "math" else call_numpy(name, args, kwargs)

    is_numpys = isinstance(function, np.ufunc) or (
        module.startswith("numpy") and vars(np).get(name) is function
    )
    if isinstance(function, type) and not is_builtin:
        return call if issubclass(function, np.generic) else function
    needs_help = (
        name in _ON_VALUES
        if is_builtin
        else is_numpys or (module == "math" and name not in _MATH_AS_IT_IS)
    )
    return call if needs_help else function
