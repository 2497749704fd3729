"""Copies a host callback with the pipeline's variables as they are where it is called.

The callback runs after tracing has ended, when those variables have their last values.
"""

import copy
import types
from typing import Any

import numpy as np
from anabranch import _heap
from anabranch._outer import OuterState


def copy_local_state(x: Any, outer: OuterState, copies: dict[int, Any]) -> Any:
    """Shares what outlives the sample, the objects of libraries, and large arrays."""

    def copy_item(item: Any) -> Any:
        return copy_local_state(item, outer, copies)

    if id(x) in copies:
        return copies[id(x)]
    if _heap.is_atom(x) or x in outer or isinstance(x, type | types.ModuleType):
        return x
    held = _heap.contents(x)
    if held is None or _heap.get_viewed(x) is not x:
        return x
    if isinstance(x, np.ndarray):
        return x if outer.owns_memory_of(x) else copies.setdefault(id(x), x.copy())
    if isinstance(x, types.MethodType):
        return types.MethodType(x.__func__, copy_item(x.__self__))
    if isinstance(x, _heap.METHOD_TYPES):
        return getattr(copy_item(x.__self__), x.__name__)
    if not isinstance(x, dict | list | tuple) and _heap.is_installed(type(x)):
        return x
    if isinstance(x, tuple):
        return _heap.copy_with(x, {key: copy_item(item) for key, item in held.items()})
    if isinstance(x, types.FunctionType):
        return _copy_function(x, outer, copies)
    made = types.CellType() if isinstance(x, types.CellType) else _heap.copy_with(x, held)
    copies[id(x)] = made
    _heap.restore(made, {key: copy_item(item) for key, item in held.items()})
    return made


def _copy_function(function: types.FunctionType, outer: OuterState, copies: dict[int, Any]) -> Any:
    if not function.__closure__:
        return function
    closure = tuple(copy_local_state(cell, outer, copies) for cell in function.__closure__ or ())
    made = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, closure
    )
    made.__kwdefaults__ = copy.copy(function.__kwdefaults__)
    vars(made).update(vars(function))
    copies[id(function)] = made
    return made
