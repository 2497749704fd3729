"""What NumPy's functions do when they are given per-sample values."""

import inspect
import math
from typing import Any

import numpy as np
from anabranch import _probe
from anabranch._arrays import dtype_name
from anabranch._errors import refusal
from anabranch._value import OP_NAMES, Shape, Value, apply, binary, write


def _round(x: Any, decimals: int = 0) -> Any:
    return round(apply("asarray", x), decimals) if decimals else x.round()


def _compute_hypot(x: Any, y: Any) -> Any:
    x, y = abs(x * 1.0), abs(y * 1.0)
    smaller, larger = apply("minimum", x, y), apply("maximum", x, y)
    squares = apply("asarray", x * x + y * y)
    # The quotient is less accurate, so it is used only where the squares overflow or underflow.
    ratio = apply("asarray", smaller) / larger
    is_out_of_range = ((squares < 1e-30) | np.isinf(squares)) & ~np.isnan(ratio)
    return np.where(is_out_of_range, larger * np.sqrt(1 + ratio * ratio), np.sqrt(squares))


# fmt: off
_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "power": "**", "matmul": "@", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>", "equal": "==", "not_equal": "!=",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
}
_NUMPY: dict[str, Any] = {
    "absolute": "abs", "fabs": lambda x: abs(x * 1.0), "rint": "round", "max": "amax",
    "min": "amin", "array": "asarray", "copy": "asarray",
    "asarray": lambda x, dtype=None: _as_array(x, dtype),
    "ascontiguousarray": lambda x, dtype=None: _as_array(x, dtype, is_contiguous=True),
    "round": _round, "around": _round, "hypot": _compute_hypot,
    "negative": lambda x: -x, "positive": lambda x: x, "invert": lambda x: ~x,
    "square": lambda x: x * x, "ravel": lambda x: x.ravel(),
    "fliplr": lambda x: x[:, ::-1], "flipud": lambda x: x[::-1], "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0), "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
    "deg2rad": lambda x: x * (math.pi / 180), "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi), "degrees": lambda x: x * (180 / math.pi),
    "zeros": lambda shape, dtype=float: apply("zeros", shape, dtype),
    "ones": lambda shape, dtype=float: apply("ones", shape, dtype),
    "full_like": lambda x, fill_value, dtype=None: (
        apply("full", x.shape, fill_value, x.dtype if dtype is None else dtype)
    ),
}
# Ops that NumPy has under the same name with another meaning.
_NOT_NUMPYS = frozenset({
    "pad", "resize", "split", "normal", "uniform", "randint", "histogram", "slice", "bincount",
})
# NumPy's functions that give an array with no axes where others give a scalar.
_MAKE_ARRAYS = frozenset({
    "array", "asarray", "copy", "where", "zeros", "ones", "full", "zeros_like", "ones_like",
    "full_like",
})
# fmt: on


def call_numpy(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What NumPy's function of this name gives for per-sample values."""
    result = _call_numpy_op(name, args, kwargs)
    # NumPy gives a scalar of its own, which is not weak, also for plain numbers.
    if isinstance(getattr(np, name, None), np.ufunc) or name in ("where", "round", "around"):
        result = apply("asarray", result)
    if name in _MAKE_ARRAYS and not any(result is x for x in args):
        result._classes = (np.ndarray,)
    return result


def _call_numpy_op(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in _OPERATORS and not kwargs:
        if not any(type(x) in (bool, int, float) for x in args):
            return binary(_OPERATORS[name], *args)
        # NumPy's rules hold even if the other operand is a plain number too.
        arrays = (apply("asarray", x) if isinstance(x, Value) else x for x in args)
        return binary(_OPERATORS[name], *arrays)
    if name in ("array", "asarray", "stack") and len(args) == 1 and "dtype" not in kwargs:
        args = (_give_items_dtypes(args[0]),)
    if name == "clip":
        bounds = {key.removeprefix("a_"): bound for key, bound in kwargs.items()}
        return apply("asarray", args[0]).clip(*args[1:], **bounds)
    if name == "shape":
        return args[0].shape
    op = _NUMPY.get(name, name)
    if callable(op):
        try:
            inspect.signature(op).bind(*args, **kwargs)
        except TypeError as error:
            raise refusal(f"numpy.{name} on per-sample values {error}") from None
        return op(*args, **kwargs)
    if op not in OP_NAMES or op in _NOT_NUMPYS:
        raise refusal(
            f"numpy.{name} does not take per-sample values\n"
            "  help: write it with other ops, or call it through ab.host_callback"
        )
    return apply(op, *args, **kwargs)


def _as_array(x: Any, dtype: Any, is_contiguous: bool = False) -> Value:
    """NumPy gives the array itself unless it has to convert it."""
    if not isinstance(x, Value):
        return apply("asarray", x, dtype)
    found = _probe.find_tensor_type(write(x))
    if dtype is None and not is_contiguous and not isinstance(x, Shape):
        if found is not None and found.rank == 0:
            return apply("asarray", x)  # An array is not weak, even if made of a plain number.
        return x.copy_as(Value) if x.may_be_string() else x
    result = apply("asarray", x, dtype)
    # A contiguous copy is made of a view, and of an array that has another dtype.
    is_same_dtype = found and (dtype is None or (dtype_name(dtype) or dtype) == found.dtype)
    if is_same_dtype and not (is_contiguous and x._is_view):
        result._memory, result._reach = x._memory, x._reach
    return result


def _give_items_dtypes(items: Any) -> Any:
    """NumPy makes each plain number in a list an int64 or a float64 before it promotes them."""
    if not isinstance(items, list | tuple):
        return items
    return list(map(_give_item_dtype, items))


def _give_item_dtype(x: Any) -> Any:
    if isinstance(x, Value):
        return apply("asarray", x)
    return np.asarray(x) if type(x) in (int, float) else _give_items_dtypes(x)
