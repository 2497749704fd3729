"""Matches the parameters of a pipeline's function with the fields of its source."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
from anabranch import _core
from anabranch._errors import CompileError, Error, place
from anabranch._value import OptionalField, Value, compute, write

# The Python classes that a field may have in its source, by name.
FieldClasses = Mapping[str, tuple[type, ...]]

_MIN_MISSPELT_LENGTH = 4


def where(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return place(code.co_filename, code.co_firstlineno) if code else type(function).__name__


def is_misspelling(a: str, b: str) -> bool:
    """Whether two names differ only in letter case and separators, or by one typing error.

    Names such as `x1` and `x2`, `height` and `weight`, or `size` and `side` are different words.
    """
    a, b = sorted((re.sub(r"[\W_]", "", name.lower()) for name in (a, b)), key=len)
    if a == b:
        return True
    if len(b) < _MIN_MISSPELT_LENGTH or re.findall(r"\d+", a) != re.findall(r"\d+", b):
        return False
    start = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))
    if len(a) < len(b):
        is_prefix_or_suffix = start == 0 or (start == len(a) and b[-1] not in ("s", a[-1]))
        is_plural = b == a + "es"
        return is_plural or (a[start:] == b[start + 1 :] and not is_prefix_or_suffix)
    is_swap = (
        a[start : start + 2] == b[start : start + 2][::-1] and a[start + 2 :] == b[start + 2 :]
    )
    is_inner_letter = 0 < start < len(a) - 1 and len(a) > _MIN_MISSPELT_LENGTH
    return is_swap or (is_inner_letter and a[start + 1 :] == b[start + 1 :])


def bind(function: Callable[..., Any], fields: Collection[str] | None) -> list[inspect.Parameter]:
    """The parameters that get a field. Without `fields`, those that have no default."""
    parameters = inspect.signature(function).parameters
    given = [name for name in fields or () if name != "sample_id" and "?" not in str(name)]
    bound = []
    for p in parameters.values():
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD, p.POSITIONAL_ONLY):
            raise CompileError(
                f"{where(function)}: each parameter names a field, so '{p}' cannot be one"
            )
        if p.default is p.empty if fields is None else p.name in fields or p.name == "optional":
            bound.append(p)
        elif p.default is p.empty:
            raise Error(
                f"{where(function)}: there is no field '{p.name}'; "
                f"the fields are {', '.join(map(repr, given)) or 'none'}"
            )
        elif p.name not in getattr(function, "keywords", ()):  # of a functools.partial
            for name in given:
                if name not in parameters and is_misspelling(p.name, str(name)):
                    raise Error(
                        f"{where(function)}: there is no field '{p.name}', so every sample would "
                        f"get its default, but there is an unused field '{name}'\n"
                        f"  help: rename the parameter, or add a parameter '{name}' if they differ"
                    )
    return bound


def wanted_fields(function: Callable[..., Any]) -> frozenset[str] | None:
    """The names of the fields that the function can use, or None for any."""
    names = inspect.signature(function).parameters
    return None if "optional" in names else frozenset({*names, *(f"{name}?" for name in names)})


def _get_class(x: Any) -> type:
    if isinstance(x, Mapping):  # Hugging Face's form of a file
        return bytes
    if type(x) in (int, float):
        return type(x)
    kinds = (str, bytes, bytearray, memoryview)
    return next((kind for kind in kinds if isinstance(x, kind)), np.ndarray)


def find_classes(samples: Iterable[Mapping[str, Any]]) -> FieldClasses:
    classes: dict[str, dict[type, None]] = {}
    for sample in samples:
        for name, x in sample.items():
            if x is not None:
                classes.setdefault(name, {})[_get_class(x)] = None
    return {name: tuple(kinds) for name, kinds in classes.items()}


def find_batch_classes(fields: Mapping[str, Any]) -> FieldClasses:
    """From the first sample of each field that is a list."""
    lists = {name: x for name, x in fields.items() if isinstance(x, list | tuple) and x}
    return find_classes([{name: samples[0] for name, samples in lists.items()}])


def make_argument(
    p: inspect.Parameter,
    fields: Collection[str] | None,
    field_type: _core.FieldType | None,
    classes: FieldClasses,
) -> Value:
    value: Value
    if f"{p.name}?" not in (fields or ()):
        value = Value(p.name)
    elif p.default is p.empty or p.default is None:
        value = OptionalField(p.name)
    else:
        value = compute(f"optional.get({write(p.name)}, {write(p.default)})", p.name)
    if repr(field_type) == f"{p.name}: uint8[?]":
        value._classes = classes.get(p.name, (bytes, np.ndarray))
    value._is_python_field = set(classes.get(p.name, [None])) <= {int, float}
    return value
