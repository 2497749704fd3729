"""Turns the masks of nullable and masked arrays into the fields that mark absent values."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from anabranch._errors import Error

_PARTLY_MASKED = (
    "only some elements of a sample are masked\n"
    "  help: pass its filled() values and its mask as two fields"
)


def is_missing(value: Any) -> bool:
    """Returns whether one sample's value is None, `pandas.NA`, or masked as a whole."""
    if isinstance(value, np.ma.MaskedArray):
        return value.size > 0 and bool(np.ma.getmaskarray(value).all())
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def require_unmasked(value: Any) -> None:
    """Raises ValueError for an array with masked elements, whose hidden values are not data."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(_PARTLY_MASKED)


def _split_column(samples: Any) -> tuple[Any, Any]:
    """Returns the values, and a bool array of the samples that are present or None for all."""
    if isinstance(samples, np.ma.MaskedArray) and samples.ndim > 0:
        masks = np.ma.getmaskarray(samples)
        element_axes = tuple(range(1, samples.ndim))
        is_absent = masks.any(element_axes)
        if (is_absent != masks.all(element_axes)).any() and masks.size > 0:
            raise ValueError(_PARTLY_MASKED)
        return samples.filled(0), ~is_absent if is_absent.any() else None
    # The nullable and Arrow dtypes of pandas would become float64 or object, with NaN for NA.
    dtype = getattr(getattr(samples, "dtype", None), "numpy_dtype", None)
    if dtype is not None and dtype.kind in "biuf" and hasattr(samples, "isna"):
        is_absent = np.asarray(samples.isna())
        values = samples.to_numpy(dtype, na_value=dtype.type(0))
        return values, ~is_absent if is_absent.any() else None
    return samples.to_numpy() if hasattr(samples, "iloc") else samples, None


def split_missing(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `fields` as plain arrays, with a field "name?" for each that has absent samples."""
    plain: dict[str, Any] = {}
    for name, samples in fields.items():
        try:
            plain[name], is_present = _split_column(samples)
        except ValueError as error:
            raise Error(f"field '{name}': {error}") from None
        if is_present is not None:
            plain[f"{name}?"] = is_present & np.asarray(fields.get(f"{name}?", True))
    return {**fields, **plain}
