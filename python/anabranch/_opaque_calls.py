"""Calls of code that is not rewritten: built-in functions, libraries and generator functions.

Such code may change its arguments, advance them, or observe the order of a dict's keys.
"""

import functools
import types
from typing import Any

import numpy as np
from anabranch import _flow, _heap, _key_order, _text

# fmt: off
# These look at their caller's frame, or only show their arguments, so they are called directly.
_DIRECT = frozenset({
    "breakpoint", "set_trace", "dir", "_getframe", "currentframe", "stack", "print_stack",
    "warn", "namedtuple",
})
# Built-in functions and methods that neither change nor iterate their arguments.
_INERT = frozenset({
    "isinstance", "issubclass", "hasattr", "getattr", "callable", "type", "id", "len", "bool",
    "get", "keys", "values", "items", "__getitem__", "__contains__",
})
# Those whose result is a copy of a dict, or does not depend on the order of its keys.
_ORDER_FREE = frozenset({
    "dict", "copy", "sorted", "set", "frozenset", "sum", "min", "max", "any", "all",
})
# NumPy's functions and methods that write into their first argument.
_NUMPY_WRITERS = frozenset({
    "fill", "sort", "partition", "put", "resize", "setfield", "byteswap", "copyto", "place",
    "putmask", "put_along_axis", "fill_diagonal", "at", "shuffle", "nan_to_num", "nditer",
    "memoryview", "__setitem__", "__iadd__", "__isub__", "__imul__",
})
# Modules whose functions give the same result for the same arguments.
_DETERMINISTIC_MODULES = frozenset({
    "abc", "anabranch", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses",
    "enum", "functools", "itertools", "json", "logging", "math", "numpy", "operator", "re",
    "string", "textwrap", "types", "typing",
})
# fmt: on


def _get_receiver(function: Any) -> Any:
    """The object of a built-in method, or a callable object itself. Otherwise None."""
    if isinstance(function, types.FunctionType | type):
        return None
    receiver = getattr(function, "__self__", function)
    return None if isinstance(receiver, types.ModuleType) else receiver


def _get_package(function: Any, receiver: Any) -> str:
    if isinstance(receiver, dict | list | tuple | set | str) and isinstance(
        function, _heap.METHOD_TYPES
    ):
        return "builtins"  # even if the receiver is of a subclass
    owner = function if receiver is None else receiver
    module = (
        owner.__module__ if receiver is None or isinstance(owner, type) else type(owner).__module__
    )
    return str(module).partition(".")[0].lstrip("_")


def _get_name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    return name if isinstance(name, str) else ""


def _is_constructor(function: Any, package: str) -> bool:
    """Whether it makes an instance of one of the user's classes, such as a named tuple."""
    makes_instance = isinstance(function, type) or _get_name(function) == "__init__"
    return makes_instance and _heap.is_users(package) and not _heap.is_installed(function)


def wrap(function: Any, replacement: Any) -> Any:
    """What to call for `function`. `replacement` is the function itself, or what stands in."""
    if not callable(function):
        return function
    package = _get_package(function, _get_receiver(function))
    is_direct = _get_name(function) in _DIRECT and package not in ("numpy", "torch")
    if is_direct or package in ("anabranch", "logging"):
        return replacement
    return functools.partial(call, function, replacement)


def call(function: Any, replacement: Any, /, *args: Any, **kwargs: Any) -> Any:
    flow, name, receiver = _flow.current(), _get_name(function), _get_receiver(function)
    package = _get_package(function, receiver)
    operands = [*([] if receiver is None else [receiver]), *args, *kwargs.values()]
    is_builtin = package in ("builtins", "collections")
    is_inert = is_builtin and name in _INERT
    if package not in _DETERMINISTIC_MODULES and not _is_constructor(function, package):
        flow.has_called_library = True
    only_reads = package in ("numpy", "math", "builtins") and name not in _NUMPY_WRITERS
    for i, operand in enumerate(operands):
        flow.state.require_fresh(operand)
        if is_inert or (function is print and operand is not kwargs.get("file")):
            continue
        if i == 0 and only_reads and isinstance(operand, np.ndarray):
            flow.state.outer.note_read(operand)
        else:
            flow.state.expose(operand)

    def run() -> Any:
        return _text.call(replacement, name, operands, args, kwargs)

    if is_builtin and name in ("pop", "move_to_end", "clear"):
        return _key_order.edit_for_each_order(receiver, run)
    if is_inert or function is print:
        result = run()
        if name in ("get", "__getitem__"):
            flow.state.outer.add_item(receiver, result)
        return result
    if is_builtin and name in _ORDER_FREE and len(operands) == 1:
        return _key_order.copy_for_each_order(operands, run)
    # A dict's other methods take no notice of the order of its own keys.
    observed = operands[1:] if is_builtin and name in ("setdefault", "update") else operands
    is_deep = not is_builtin or name in ("str", "repr", "format")
    return _key_order.run_for_each_order(observed, run, is_deep)
