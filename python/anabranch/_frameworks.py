"""Hands outputs to a framework, without copying them where that is safe."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from anabranch._core import Array
from anabranch._errors import Error

Convert = Callable[[Any], Any]


def _check_jax_keeps_values(jax: Any, array: Any) -> None:
    """Without `jax_enable_x64`, JAX narrows a 64-bit dtype to 32 bits with no warning."""
    if not str(array.dtype).endswith("64") or jax.config.jax_enable_x64:
        return
    values = np.asarray(array)
    with np.errstate(over="ignore"):
        narrowed = values.astype(jax.dtypes.canonicalize_dtype(values.dtype))
    changed = values[(narrowed != values) & ~np.isnan(values)]
    if changed.size > 0:
        raise Error(
            f"JAX would change the {values.dtype} value {changed[0]} by converting it to "
            f"{narrowed.dtype}\n  help: cast the output in the pipeline, or call "
            'jax.config.update("jax_enable_x64", True)'
        )


def _numpy_to_jax(jax: Any, array: Any) -> Any:
    _check_jax_keeps_values(jax, array)
    return jax.device_put(array)


def _to_jax(jax: Any, array: Array) -> Any:
    _check_jax_keeps_values(jax, array)
    shared = jax.numpy.from_dlpack(array)
    # JAX lets go of GPU memory once its readers are queued, on a stream that DLPack is not told of.
    return shared if array.device == "cpu" else shared.copy().block_until_ready()


def converter(framework: str) -> Convert:
    """A ragged output becomes a list, with an array for each sample."""
    from_numpy: Convert
    from_array: Convert
    if framework == "numpy":
        from_numpy, from_array = np.asarray, Array.numpy
    elif framework == "torch":
        torch = importlib.import_module("torch")
        from_numpy, from_array = torch.from_numpy, torch.from_dlpack
    elif framework == "jax":
        jax = importlib.import_module("jax")
        from_numpy = functools.partial(_numpy_to_jax, jax)
        from_array = functools.partial(_to_jax, jax)
    else:
        raise Error(f"framework must be 'torch', 'jax', 'numpy' or None, not {framework!r}")

    def convert(output: Any) -> Any:
        if type(output) is not Array:
            return from_numpy(output)
        return (
            [convert(output[i]) for i in range(len(output))]
            if output.is_ragged
            else from_array(output)
        )

    return convert
