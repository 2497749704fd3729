"""Brings what the C++ side cannot read as it is into a form that it can."""

import enum
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from anabranch._core import Array
from anabranch._missing import require_unmasked

_DLPACK_CUDA = (2, 13)
_LEGACY_STREAM = 1


def dtype_name(dtype: Any) -> str | None:
    """Our name for a dtype of Python, NumPy, PyTorch or JAX, or None if it is not one."""
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, np.dtype) or (
        isinstance(dtype, type)
        and not issubclass(dtype, enum.Enum)
        and (issubclass(dtype, np.generic | int | float) or hasattr(dtype, "dtype"))
    ):
        return np.dtype(dtype).name
    return None


def conform(value: Any) -> Any:
    """A dense array with the same values, in a dtype that pipelines have."""
    if hasattr(value, "detach"):
        value = value.detach().contiguous()
        if "bfloat16" in str(value.dtype) and value.device.type == "cpu":
            return value
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA:
        # PyTorch exports only from its current GPU.
        is_torch = hasattr(value, "is_cuda")
        with sys.modules["torch"].cuda.device(value.device) if is_torch else nullcontext():
            return value.__dlpack__(stream=_LEGACY_STREAM)
    require_unmasked(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"a sample must be bytes, a number or an array, not {value!r:.60}")
    if array.itemsize > 8:
        raise ValueError(f"{array.dtype} is not supported\n  help: convert it to float64")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def batch_or_list(samples: Any) -> Any:
    """One array for the whole batch, or a list with an array or bytes for each sample."""
    if isinstance(samples, str | bytes | Mapping) or not (
        isinstance(samples, Iterable) or hasattr(samples, "__dlpack__")
    ):
        raise ValueError(f"it must be an array or a list of samples, not {type(samples).__name__}")
    if isinstance(samples, Array) and samples.is_ragged:
        return [samples[i] for i in range(len(samples))]
    is_array = hasattr(samples, "__array__") or hasattr(samples, "__dlpack__")
    if is_array and str(getattr(samples, "dtype", "")) != "object":
        return samples
    rows = list(samples)
    for row in rows:
        require_unmasked(row)
    if not rows:
        raise ValueError("an empty list does not say what its samples are; pass an empty array")
    if isinstance(rows[0], bytes | bytearray | memoryview) or _has_axes(rows[0]):
        return rows
    if any(isinstance(row, bytes) or _has_axes(row) for row in rows):
        raise ValueError("some samples are numbers and others are not")
    if all(type(row) is int for row in rows) and max(rows) >= 2**63:
        if min(rows) < 0 or max(rows) >= 2**64:
            raise ValueError("its integers fit neither int64 nor uint64")
        return np.array(rows, np.uint64)
    return np.array([_to_scalar(row) if hasattr(row, "detach") else row for row in rows])


def _to_scalar(tensor: Any) -> Any:
    """Keeps the dtype of a PyTorch scalar, except that NumPy has no bfloat16."""
    return np.dtype(str(dtype_name(tensor.dtype)).replace("bfloat16", "float32")).type(
        tensor.item()
    )


def _has_axes(sample: Any) -> bool:
    return bool(sample.shape) if hasattr(sample, "shape") else np.ndim(sample) > 0


def to_numpy(array: Array, dtype: Any) -> Any:
    """A ragged array becomes one array if its samples happen to be of one size."""
    if not array.is_ragged:
        return np.asarray(array.numpy(), dtype)
    rows = [np.asarray(array[i], dtype) for i in range(len(array))]
    if len({row.shape for row in rows}) > 1:
        raise ValueError("the samples differ in size, so take them one at a time")
    return np.array(rows)
