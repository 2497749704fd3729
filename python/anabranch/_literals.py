"""Writes numbers, strings and arrays as expressions. A large array goes in the spec's constants."""

import hashlib
import math
from typing import Any

import numpy as np
from anabranch import _text
from anabranch._errors import refusal
from anabranch._recorder import current

# A smaller array is written as a list, whose elements become immediates in the kernels.
MAX_INLINE_ELEMENTS = 64


def format_number(x: float) -> str:
    if isinstance(x, bool):
        return repr(x)
    if isinstance(x, int):
        if not -(2**63) <= x < 2**63:
            raise refusal(f"{x} is out of range for int64")
        return f"({x + 1} - 1)" if x == -(2**63) else repr(int(x))
    if math.isfinite(x):
        return repr(float(x))
    return f"({0 if math.isnan(x) else 1 if x > 0 else -1} / 0)"


def format_string(text: str) -> str:
    if _text.is_formatted(text):
        raise _text.make_refusal()
    quote = '"' if "'" in text else "'"
    if quote in text or "\0" in text:
        raise refusal(f"a string in a pipeline cannot hold NUL or both kinds of quote: {text!r}")
    return quote + text + quote


def format_array(array: Any) -> str:
    if array.size > MAX_INLINE_ELEMENTS:
        return add_constant(array)
    if array.size == 0:
        return f"zeros({list(array.shape)}, '{array.dtype}')"
    # A literal is at most int64, and the conversion to uint64 wraps it back.
    signed = array.view(np.int64) if array.dtype == np.uint64 else array
    numbers = ", ".join(map(format_number, signed.ravel().tolist()))
    flat = f"astype({f'[{numbers}]' if array.ndim else numbers}, '{array.dtype}')"
    return flat if array.ndim < 2 else f"reshape({flat}, {list(array.shape)})"


def add_constant(array: Any) -> str:
    """Returns the name of the constant that holds `array`. Equal arrays share one."""
    data = np.ascontiguousarray(array).tobytes()
    type_name = f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
    name = "constant_" + hashlib.sha256(type_name.encode() + data).hexdigest()[:24]
    constants = current().sections["constants"]
    if name not in constants:
        constants[name] = {"type": type_name, "hex": data.hex()}
    return name


def pack_numbers(items: Any) -> Any:
    """Returns a long sequence of plain numbers as an array, and None for anything else."""
    if len(items) <= MAX_INLINE_ELEMENTS or not set(map(type, items)) <= {bool, int, float}:
        return None
    array = np.array(items)
    return array if array.dtype.kind in "bif" else None
