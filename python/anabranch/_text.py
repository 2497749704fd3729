"""Strings into which a per-sample value has been formatted.

Such a string holds a placeholder where Python would have the digits. It may be printed, logged or
be the message of an error, and every use that would depend on its characters is refused.
"""

import dis
import functools
import os
import re
import types
from collections.abc import Callable, Iterable, Mapping
from string import digits
from typing import Any

from anabranch import _recorder
from anabranch._errors import CompileError, refusal
from anabranch._syntax import HOOKS

PLACEHOLDER = re.compile("<per-sample value from [^>]*>")

# fmt: off
# The names of functions and methods that only show a message.
OUTPUT_FUNCTIONS = frozenset({
    "print", "pprint", "pp", "warn", "debug", "info", "warning", "error", "exception", "critical",
    "log", "success", "trace", "echo", "set_description", "set_postfix", "write", "writelines",
})
# Those that move a string without looking at it.
_STORING_FUNCTIONS = frozenset({"append", "appendleft", "extend", "insert", "isinstance", "type"})
# Those whose result holds the whole placeholder, if it holds any of it.
_COMPOSING_FUNCTIONS = frozenset({
    "str", "repr", "format", "join", "strip", "lstrip", "rstrip", "ljust", "rjust",
    "center", "zfill", "indent", "dedent", "dumps", "pformat",
})
# Those that do not look at the strings inside a container.
_CONTAINER_FUNCTIONS = frozenset({
    "len", "list", "tuple", "enumerate", "zip", "reversed", "iter", "bool", "items", "keys",
    "values", "get", "pop", "copy", "deepcopy", "clear", "SimpleNamespace",
})
# fmt: on


def make_refusal() -> CompileError:
    return refusal(
        "a per-sample value cannot be turned into text, other than for a message\n"
        "  help: index a list or a dict with the value itself, or use ab.host_callback"
    )


def is_formatted(x: Any) -> bool:
    return isinstance(x, str) and "<per-sample value from " in x


def holds_formatted(x: Any, depth: int = 8) -> bool:
    if not isinstance(x, list | tuple | dict | set | frozenset | type({}.values())):
        return is_formatted(x)
    items: Iterable[Any] = x.values() if isinstance(x, dict) else x
    return depth > 0 and any(holds_formatted(item, depth - 1) for item in items)


def _count_placeholders() -> int:
    recorder = _recorder.current_or_none()
    return recorder.placeholder_count if recorder else 0


def may_exist() -> bool:
    return _count_placeholders() > 0


def compose(make_text: Callable[[], Any], operands: Any) -> Any:
    """Returns `make_text()`, unless a precision has cut a placeholder short."""
    count = _count_placeholders()
    text = make_text()
    has_placeholder = _count_placeholders() > count or (count and holds_formatted(operands))
    if has_placeholder and not is_formatted(text):
        raise make_refusal()
    return text


def require_plain(x: Any) -> Any:
    """Returns `x`, unless it is or holds a formatted string."""
    if may_exist() and holds_formatted(x):
        raise make_refusal()
    return x


def call(
    function: Any, name: str, operands: list[Any], args: Any, kwargs: Mapping[str, Any]
) -> Any:
    """Calls a function that is not rewritten. `operands` has its receiver and its arguments."""
    if name in ("format", "format_map") and isinstance(operands[0] if operands else None, str):
        return compose(lambda: function(*args, **kwargs), operands)
    if not may_exist():
        result = function(*args, **kwargs)
        # `sorted(values, key=str)` formats the values and compares the strings by itself.
        if may_exist() and name in ("sorted", "sort", "min", "max"):
            raise make_refusal()
        return result
    if name in ("sorted", "sort", "min", "max") and callable(key := kwargs.get("key")):
        kwargs = {**kwargs, "key": lambda item: require_plain(key(item))}
    is_exception = isinstance(function, type) and issubclass(function, BaseException)
    if is_exception or name in OUTPUT_FUNCTIONS | _STORING_FUNCTIONS:
        return function(*args, **kwargs)
    if not holds_formatted(operands):
        return function(*args, **kwargs)
    if name in _CONTAINER_FUNCTIONS and not any(map(is_formatted, operands)):
        return function(*args, **kwargs)
    strips_digits = (
        name.endswith("strip") and len(operands) > 1 and set(operands[1] or "") & set(digits)
    )
    if (
        name in _COMPOSING_FUNCTIONS
        and not strips_digits
        and is_formatted(result := function(*args, **kwargs))
    ):
        return result
    raise make_refusal()


def is_user_code(code: types.CodeType) -> bool:
    """False for this package, the standard library and installed packages."""
    return _is_user_file(code.co_filename)


@functools.cache
def _is_user_file(filename: str) -> bool:
    libraries = (os.path.dirname(__file__), os.path.dirname(os.__file__), "<frozen")
    return not filename.startswith(libraries) and "-packages" not in filename


def make_placeholder(at: str, caller: types.FrameType) -> str:
    """For the value made at `at`. Code that is not rewritten could use the string unchecked."""
    if recorder := _recorder.current_or_none():
        recorder.placeholder_count += 1
        frame: types.FrameType | None = caller
        codes = []
        while frame and is_user_code(frame.f_code) and HOOKS not in frame.f_code.co_freevars:
            codes.append(frame.f_code)
            frame = frame.f_back
        is_unchecked = any(not code.co_name.startswith(("<", "__ab")) for code in codes)
        if is_unchecked and not any(map(_makes_messages, codes)):
            raise make_refusal()
    return f"<per-sample value from {at}>"


@functools.lru_cache(maxsize=256)
def _makes_messages(code: types.CodeType) -> bool:
    """For code that is not rewritten: whether what it formats can be taken for a message."""
    return (
        code.co_name in ("__repr__", "__str__", "__format__", "<module>")
        or not (OUTPUT_FUNCTIONS | {"check"}).isdisjoint(code.co_names)
        or any(step.opname == "RAISE_VARARGS" for step in dis.get_instructions(code))
    )
