"""Turns the items of a Python data set into typed fields."""

import pathlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anabranch._arrays import conform
from anabranch._errors import Error
from anabranch._missing import is_missing

_ONE_CHANNEL_MODES = ("1", "L", "P", "I", "I;16", "I;16L", "I;16B", "F")
# An axis of an image that is no longer than this holds its channels.
_MAX_CHANNELS = 4
_AMBIGUOUS_PALETTE = (
    "a palette image may stand for its colours or for its indices\n  help: declare the type with "
    'ab.Dataset(data, types=...): "uint8[?,?,3]" gives colours, and "uint8[?,?,1]" indices'
)


def by_name(item: Any, positional: Sequence[str]) -> Mapping[str, Any]:
    """A tuple fills the pipeline's parameters in order, and a lone value the first of them."""
    if isinstance(item, Mapping):
        return {name: None if is_missing(value) else value for name, value in item.items()}
    if not positional:
        raise Error("a pipeline from JSON has no order of fields, so each item must be a dict")
    several = isinstance(item, tuple) or (isinstance(item, list) and len(positional) > 1)
    return by_name(dict(zip(positional, item if several else [item], strict=False)), positional)


def _is_picture(value: Any) -> bool:
    return hasattr(value, "getbands")


def _has_color_palette(value: Any) -> bool:
    """Returns whether this is a palette image whose indices differ from its grey levels."""
    if not _is_picture(value) or value.mode != "P":
        return False
    return bool((np.atleast_3d(value) != np.asarray(value.convert("RGB"))).any())


def _plain(value: Any, rgb: bool) -> Any:
    """Bytes, or a dense array in host memory."""
    if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:  # Hugging Face's files
        value = value["bytes"] or pathlib.Path(value["path"]).read_bytes()
    if isinstance(value, bytes | bytearray | str):
        return value.encode() if isinstance(value, str) else bytes(value)
    if _is_picture(value):
        if rgb and value.mode.startswith(("I", "F")):
            raise Error(f"an image of mode {value.mode} cannot become 8-bit RGB without clipping")
        value = np.atleast_3d(
            value.convert("RGB" if rgb else "L") if rgb or value.mode == "1" else value
        )
    elif hasattr(value, "detach"):
        value = value.detach().cpu()
        is_half = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_half else value).numpy()
    return conform(np.asanyarray(value))


@dataclass(frozen=True)
class Form:
    """The type of one field. None stands for an extent that varies."""

    dtype: str
    shape: tuple[int | None, ...]
    rgb: bool = False
    is_declared: bool = False

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Form":
        """The narrowest that holds these values. One whose file is bad fails later, as a sample."""
        rgb = any(_is_picture(value) and value.mode not in _ONE_CHANNEL_MODES for value in values)
        arrays, errors = [], []
        for value in values:
            try:
                if not rgb and _has_color_palette(value):
                    raise ValueError(_AMBIGUOUS_PALETTE)
                arrays.append(_plain(value, rgb))
            except (OSError, Error) as error:
                errors.append(error)
        if not arrays:
            raise errors[0]
        if any(isinstance(array, bytes) for array in arrays):
            return cls("uint8", (None,))
        # An empty list does not show its dtype or its other axes.
        telling = [array for array in arrays if array.shape != (0,)] or arrays
        if len({array.ndim for array in telling}) > 1:
            raise ValueError("its values differ in their number of axes")
        axes = zip(*(array.shape for array in telling), strict=True)
        shape = [extents[0] if len(set(extents)) == 1 else None for extents in axes]
        if shape and (len(telling) < len(arrays) or shape[0] == 0):
            shape[0] = None
        dtype = np.result_type(*{array.dtype for array in telling}).name
        return cls(dtype, tuple(shape), rgb)

    @classmethod
    def parse(cls, text: str) -> "Form":
        """From a valid type, such as "float32[?,4]"."""
        dtype, _, axes = text.replace(" ", "").rstrip("]").partition("[")
        shape = tuple(None if axis == "?" else int(axis) for axis in axes.split(",") if axis)
        return cls(np.dtype(dtype).name, shape, rgb=shape[2:] == (3,), is_declared=True)

    def __str__(self) -> str:
        axes = ",".join("?" if extent is None else str(extent) for extent in self.shape)
        return f"{self.dtype}[{axes}]" if axes else self.dtype

    def of_any_size(self) -> "Form":
        """For an image, the same with any height and width."""
        if self.dtype != "uint8" or len(self.shape) < 2:
            return self
        shape = tuple(None if (extent or 0) > _MAX_CHANNELS else extent for extent in self.shape)
        return replace(self, shape=shape)

    def nothing(self) -> Any:
        """Takes the place of an absent value. No pipeline reads it."""
        return np.zeros([extent or 0 for extent in self.shape], self.dtype)

    def convert(self, value: Any) -> Any:
        """Changes the dtype where that keeps the values. C++ refuses what still does not fit."""
        if not self.rgb and not self.is_declared and _has_color_palette(value):
            raise Error(_AMBIGUOUS_PALETTE)
        array = _plain(value, self.rgb)
        if isinstance(array, bytes):
            return array
        if array.shape == (0,) and self.shape[:1] == (None,):
            return self.nothing()
        if array.dtype == self.dtype:
            return array
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(self.dtype)
        if cast.dtype.kind == "f" and (overflowed := np.isinf(cast) & np.isfinite(array)).any():
            raise Error(f"{array[overflowed][0]} is out of range for {self.dtype}")
        if cast.dtype.kind == "f" and self.is_declared:
            return cast
        with np.errstate(invalid="ignore"):
            restored = cast.astype(array.dtype)
        is_exact = all(np.array_equal(x, array, equal_nan=True) for x in (cast, restored))
        return cast if is_exact else array
