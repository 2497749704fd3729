"""Decides what a call in a rewritten function runs."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from anabranch import (
    _builtins,
    _flow,
    _heap,
    _hooks,
    _introspection,
    _opaque_calls,
    _outer,
    _random,
    _rewrite,
    _source,
)
from anabranch._value import NeedsPlainValue, Value, holds_values

_NOT_TRACED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_HOOKS_CELL = types.CellType(_hooks)

# By the identity of the original, which the entry keeps alive: equal code may be from another file.
_rewritten: dict[int, tuple[types.CodeType, types.CodeType]] = {}
# The ids of the code of the functions that rewritten code defines.
_inner: set[int] = set()


def traced(function: types.FunctionType) -> Callable[..., Any]:
    """The function with its control flow rewritten, as far as there is source for that."""
    code, flow = function.__code__, _flow.current()
    # One that is defined inside the pipeline shares the pipeline's variables.
    flow.state.outer.add_function(function, with_closure=id(code) not in _inner)
    try:
        if code.co_flags & _NOT_TRACED:
            raise _source.NoSource("it is a generator or a coroutine")
        if id(code) not in _rewritten:
            _rewritten[id(code)] = code, _rewrite.rewrite(code, *_source.find(function))
            _inner.update(map(id, _source.codes(_rewritten[id(code)][1])))
    except _source.NoSource as missing:
        return functools.partial(_without_source, function, str(missing))
    new = _rewritten[id(code)][1]
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells.get(name, _HOOKS_CELL) for name in new.co_freevars)
    made = types.FunctionType(
        new, function.__globals__, function.__name__, function.__defaults__, closure
    )
    made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
    return made


def _without_source(function: types.FunctionType, why: str, /, *args: Any, **kwargs: Any) -> Any:
    state = _flow.current().state
    named = (_heap.contents(_outer.get_globals(function)) or {}).values()
    enclosed = (
        x for cell in function.__closure__ or () for x in (_heap.contents(cell) or {}).values()
    )
    for x in (*named, *enclosed):
        state.prepare_write(x)
    try:
        return _opaque_calls.call(function, function, *args, **kwargs)
    except NeedsPlainValue as error:
        place = str(error).partition(": ")[0]
        raise NeedsPlainValue(
            f"{place}: the source of {function.__name__} is not available for tracing its "
            f"branches and loops: {why}\n"
            "  help: define it as a plain function in a file or a notebook cell"
        ) from None


def _call_helper(function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    installed = "-packages" in function.__code__.co_filename
    if installed and not holds_values([args, kwargs]) and id(function.__code__) not in _inner:
        return _opaque_calls.call(function, function, *args, **kwargs)
    body = traced(function)
    return _flow.current().call(function.__name__, lambda: body(*args, **kwargs))


def _print_to_other_files(*args: Any, **kwargs: Any) -> None:
    if kwargs.get("file") not in (None, sys.stdout, sys.stderr):
        _opaque_calls.call(print, print, *args, **kwargs)


def callee(function: Any) -> Any:
    flow = _flow.current_or_none()
    if flow is None:  # a generator or lambda has outlived the trace
        return function
    if flow.quiet and function is print:
        return _print_to_other_files
    if flow.quiet and getattr(function, "__name__", "") in ("pprint", "breakpoint", "set_trace"):
        return lambda *args, **kwargs: None
    original = function
    function = _random.screened(function, flow.state.outer.__contains__)
    if function is not original:
        return function
    if (
        isinstance(function, types.FunctionType)
        and {"dispatch", "registry"} <= vars(function).keys()
    ):
        return functools.partial(_call_single_dispatch, function)
    if isinstance(function, types.FunctionType) and _heap.is_users(
        function.__module__, function.__code__.co_filename
    ):
        return functools.partial(_call_helper, function)
    if isinstance(function, types.MethodType) and isinstance(function.__func__, types.FunctionType):
        return functools.partial(callee(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if hasattr(type(function), "_as_helper"):
        return callee(function._as_helper())
    if not isinstance(function, type) and _heap.is_users(type(function).__module__):
        return (
            callee(function.__call__)
            if isinstance(type(function).__call__, types.FunctionType)
            else _opaque_calls.wrap(function, function)
        )
    if (
        type(function) is type
        and inspect.getattr_static(function, "__new__") is vars(object)["__new__"]
        and _heap.is_users(function.__module__)
    ):
        return functools.partial(_construct, function)
    if function is map or function is functools.reduce:
        return _opaque_calls.wrap(function, lambda first, *rest: function(callee(first), *rest))
    return _opaque_calls.wrap(function, _builtins.stand_in(function))


def _call_single_dispatch(function: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_value = isinstance(first, Value)
    chosen = (
        _introspection.dispatch(function, first) if is_value else function.dispatch(first.__class__)
    )
    return _flow.current().call(function.__name__, lambda: callee(chosen)(first, *args, **kwargs))


def _construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(cls.__init__, types.FunctionType) or inspect.isabstract(cls):
        return _opaque_calls.call(cls, cls, *args, **kwargs)
    made = object.__new__(cls)
    callee(cls.__init__)(made, *args, **kwargs)
    return made
