"""`isinstance`, `hasattr` and `getattr` on per-sample values.

A value has the Python classes that it could have if the function ran as plain Python. A test is
answered if all of them agree, and refused otherwise.
"""

import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from anabranch import _flow, _probe
from anabranch._errors import refusal
from anabranch._language import Tag
from anabranch._value import OptionalField, Value, apply, compute, write

# A field may have been a Python number.
_SCALAR_CLASSES: dict[str, tuple[type, ...]] = {
    "bool": (np.bool_, bool),
    "int64": (np.int64, int),
    "float64": (np.float64, float),
    "bfloat16": (np.float32,),
}
_ALL_SCALAR_CLASSES = tuple(dict.fromkeys((*sum(_SCALAR_CLASSES.values(), ()), np.uint8)))
_PYTHON_NUMBERS = (bool, int, float)


def _get_typed_classes(x: Value, is_strict: bool) -> tuple[type, ...]:
    """Without `is_strict`, a scalar that is not weak is NumPy's, as it is in eager mode."""
    text = write(x)
    found = _probe.get_type(text)
    if isinstance(found, str):
        return (np.dtype,)
    if isinstance(found, _probe.CompoundType):
        return (tuple,) if found.is_list else (np.ndarray,) if found.is_tensor else (object,)
    if found is None:
        return (type(None),)
    if found.rank > 0:
        _probe.require_assumption(f"ndim({text}) > 0")
        return (np.ndarray,)
    _probe.require_assumption(f"ndim({text}) == 0 and dtype({text}) == '{found.dtype}'")
    classes = _SCALAR_CLASSES.get(found.dtype) or (np.dtype(found.dtype).type,)
    if found.is_weak:
        return classes[::-1]
    return classes if is_strict else tuple(c for c in classes if c not in _PYTHON_NUMBERS)


def get_classes(x: Value, is_strict: bool = True) -> tuple[type, ...]:
    """The most likely class is first. Raises `_probe.UnknownType`."""
    known = tuple(kind for kind in x._classes if kind is not Value)
    return known + _get_typed_classes(x, is_strict) if Value in x._classes else known


def _get_common_answer(classes: tuple[type, ...], test: Callable[[type], bool], name: str) -> bool:
    answers = {test(kind): kind for kind in reversed(classes)}
    if len(answers) > 1:
        raise refusal(
            f"{name} cannot tell whether this per-sample value is "
            f"{answers[True].__name__} or {answers[False].__name__}\n  help: test ndim or dtype"
        )
    return next(iter(answers))


def _test_class(x: Value, test: Callable[[type], bool], name: str, is_strict: bool) -> Any:
    if isinstance(x, OptionalField):
        return _flow.current().branch(
            x.absent,
            lambda: test(type(None)),
            lambda: _test_class(x.copy_as(Value), test, name, is_strict),
        )
    is_scalar_uniform = len(set(map(test, _ALL_SCALAR_CLASSES))) == 1
    others = {test(kind) for kind in (np.ndarray, tuple, np.dtype, object, np.uint8)}
    if x._classes == (Value,) and is_scalar_uniform and len(others) == 1:
        return others.pop()
    try:
        return _get_common_answer(get_classes(x, is_strict), test, name)
    except _probe.UnknownType:
        pass
    # The frontend decides by the rank, once it has the types.
    scalars = [c for c in _ALL_SCALAR_CLASSES if is_strict or c not in _PYTHON_NUMBERS]
    known = [kind for kind in x._classes if kind is not Value]
    for_scalar = _get_common_answer((*known, *scalars), test, name)
    for_array = _get_common_answer((*known, np.ndarray), test, name)
    if for_scalar == for_array:
        return for_array
    return compute(f"item(ndim({write(x)}) {'>' if for_array else '=='} 0)")


def _flatten_classes(classes: Any) -> list[Any]:
    if isinstance(classes, types.UnionType) or typing.get_origin(classes) is typing.Union:
        classes = typing.get_args(classes)
    if not isinstance(classes, tuple):
        return [classes]
    return [kind for part in classes for kind in _flatten_classes(part)]


def is_instance(x: Any, classes: Any) -> Any:
    if not isinstance(x, Value):
        return isinstance(x, classes)
    kinds = _flatten_classes(classes)
    if any(kind in type(x).__mro__ for kind in kinds):
        return True
    plain = tuple(kind for kind in kinds if not isinstance(kind, Tag))
    result = _test_class(x, lambda kind: issubclass(kind, plain), "isinstance", is_strict=True)
    for tag in kinds:
        if isinstance(tag, Tag):
            result = apply("holds", x, tag.__name__) | result
    return result


def has_attribute(x: Any, name: str) -> Any:
    if not isinstance(x, Value):
        return hasattr(x, name)

    def test(kind: type) -> bool:
        if kind is object:  # a record or a union
            return name in ("get", "set", "has", "__getitem__") or hasattr(object, name)
        return any(name in vars(base) for base in kind.__mro__)

    return _test_class(x, test, "hasattr", is_strict=False)


def get_attribute(x: Any, name: str, *default: Any) -> Any:
    if not isinstance(x, Value) or not default:
        return getattr(x, name, *default)
    present = has_attribute(x, name)
    if isinstance(present, Value):
        return _flow.current().branch(present, lambda: getattr(x, name), lambda: default[0])
    return getattr(x, name) if present else default[0]


def dispatch(function: Any, x: Value) -> Any:
    """The implementation that a `functools.singledispatch` function has for the value."""
    try:
        classes = get_classes(x)
    except _probe.UnknownType:
        classes = (np.ndarray, *_ALL_SCALAR_CLASSES)
    chosen = function.dispatch(classes[0])
    _get_common_answer(classes, lambda kind: function.dispatch(kind) is chosen, "singledispatch")
    return chosen
