"""Writes in place. A per-sample array never changes, so each write gives a new one."""

import functools
import operator
import types
from typing import Any

import numpy as np
from anabranch import _heap, _key_order, _text
from anabranch._errors import refusal
from anabranch._flow import current
from anabranch._value import Shape, Value, apply, holds_values

# fmt: off
_IN_PLACE = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv",
    "Mod": "mod", "Pow": "pow", "MatMult": "matmul", "BitAnd": "and", "BitOr": "or",
    "BitXor": "xor", "LShift": "lshift", "RShift": "rshift",
}
# fmt: on


def _overwrite(array: Any) -> None:
    """Makes sure that no other name reads the array's old elements as if they were new."""
    state = current().state
    if not (state.is_tied(array) or (not isinstance(array, Value) and not state.is_alone(array))):
        if isinstance(array, Value):
            return array._overwrite()
        return current().array_views.mark_overwritten(array)
    raise refusal(
        "this NumPy array has other names, so it cannot take per-sample values in place\n"
        "  help: take a copy() first"
    )


def _prepare_write(target: Any, runs_python: bool) -> None:
    """With `runs_python`, a method that is not rewritten may write to what the attributes hold."""
    state = current().state
    state.prepare_write(target)
    for item in (_heap.contents(target) or {}).values() if runs_python else ():
        state.prepare_write(item)


def prepare_attribute_write(target: Any) -> Any:
    """Returns the object, of which an attribute is about to be set, deleted or written into."""
    state = current().state
    if isinstance(target, type | types.ModuleType):
        if not state.holds(target):
            state.outer.add_roots([(target.__name__, target)])
        if _heap.contents(target) is None:  # a library's
            state.versions.increment(target)
    members = (x for base in type(target).__mro__ for x in vars(base).values())
    _prepare_write(target, any(isinstance(x, property) and x.fset for x in members))
    return target


def _prepare_item_write(container: Any) -> None:
    method = getattr(type(container), "__setitem__", None)
    _prepare_write(container, isinstance(method, types.FunctionType))


def delete_item(container: Any, key: Any) -> None:
    _prepare_item_write(container)
    _text.require_plain(key)
    _key_order.edit_for_each_order(container, lambda: operator.delitem(container, key))


def _as_items(container: Any, value: Any) -> Any:
    return list(value) if isinstance(container, list) else value


def set_item(container: Any, key: Any, value: Any, was_read: bool) -> Any:
    """Gives the container, or what replaces it."""
    _text.require_plain(key)
    if isinstance(container, Value) and isinstance(key, str):
        return container.set(key, value)
    if isinstance(container, Value) or (
        isinstance(container, np.ndarray) and holds_values([key, value])
    ):
        # Changing the item that was read has marked the container as overwritten.
        source = (
            Value(container._variable) if was_read and isinstance(container, Value) else container
        )
        result = apply("assign", source, list(key) if isinstance(key, tuple) else [key], value)
        _overwrite(container)
        return result
    _prepare_item_write(container)
    if isinstance(key, slice):
        current().state.prepare_iteration(value)
        value = _key_order.run_for_each_order([value], lambda: _as_items(container, value))
    if isinstance(container, np.ndarray):
        _text.require_plain(value)
    if isinstance(container, list) and isinstance(key, Value):
        stores = [functools.partial(container.__setitem__, i, value) for i in range(len(container))]
        current().switch(apply("where", key < 0, key + len(container), key), stores)
    else:
        container[key] = value
    return container


def update(name: str, old: Any, operand: Any) -> Any:
    """`old += operand` and the like."""
    is_array = isinstance(old, Value) or (isinstance(old, np.ndarray) and holds_values(operand))
    if isinstance(old, Shape) or not is_array:
        _prepare_write(old, runs_python=not isinstance(old, list | dict | set))
        if (
            isinstance(old, Shape)
            and list in old._classes
            and current().state.count_holders(old) > 1
        ):
            raise refusal("this list has other names, so it cannot be changed in place")
        if isinstance(old, list | dict | set):
            current().state.prepare_iteration(operand)
        if isinstance(old, list) and name == "Mult" and isinstance(operand, Value):
            repeated = old * operand
            operand = operator.index(operand) if isinstance(repeated, list) else operand
        update_in_place = getattr(operator, f"i{_IN_PLACE[name]}")
        return _key_order.run_for_each_order([operand], lambda: update_in_place(old, operand))
    result = apply("_in_place", old, getattr(operator, f"__{_IN_PLACE[name]}__")(old, operand))
    _overwrite(old)
    return result
