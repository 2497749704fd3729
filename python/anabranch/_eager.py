"""Ops on real values, one sample at a time, on the reference device."""

import contextlib
import functools
import json
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anabranch import _core, _flow
from anabranch._errors import SampleError, Signal, here
from anabranch._recorder import Recorder
from anabranch._value import Value, apply, write

_local = threading.local()


class Dropped(Signal):
    """The sample that a pipeline is running eagerly has called `drop`."""


@dataclass
class Sample:
    """What a pipeline that runs eagerly knows of the sample under way."""

    draws: Iterator[int]  # as the compiled pipeline makes them, in order
    parameters: dict[str, float] = field(default_factory=dict)


@contextlib.contextmanager
def running(sample: Sample) -> Iterator[None]:
    outer, _local.sample = current_or_none(), sample
    try:
        yield
    finally:
        _local.sample = outer


def current_or_none() -> Sample | None:
    return getattr(_local, "sample", None)


@dataclass(eq=False)
class Compound(np.lib.mixins.NDArrayOperatorsMixin):
    """A real record, union, mask or set of boxes, as an op gives it outside a trace."""

    _kind: int | None
    _labels: list[str]
    _items: list[Any]

    def _expression(self) -> str:
        return f"_compound({self._kind}, {write(self._labels)}, {write(self._items)})"

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(call("asarray", (self,), {}), dtype)

    def __getitem__(self, key: Any) -> Any:
        return evaluate(lambda x, key: Value(write(x))[key], self, key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_tag_"):  # which a tag's class pattern asks for
            return call("unwrap", (self, name.removeprefix("_tag_")), {})
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return len(np.asarray(self))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        arrays = (np.asarray(x) if isinstance(x, Compound) else x for x in args)
        return getattr(ufunc, method)(*arrays, **{k: x for k, x in kwargs.items() if k != "out"})

    def get(self, *args: Any) -> Any:
        return call("get", (self, *args), {})

    def set(self, key: str, value: Any) -> Any:
        return call("set", (self, key, value), {})

    def has(self, key: str) -> Any:
        return call("has", (self, key), {})


def _with_fields(x: Any, fields: dict[str, Any]) -> Any:
    """Puts a stand-in for each array, and the array into `fields`."""
    if isinstance(x, Compound):
        return Compound(x._kind, x._labels, _with_fields(x._items, fields))
    if isinstance(x, list | tuple):
        return [_with_fields(item, fields) for item in x]
    if isinstance(x, dict):
        return {key: _with_fields(item, fields) for key, item in x.items()}
    has_axes = isinstance(x, bytes) or (hasattr(x, "__array__") and np.ndim(x) > 0)
    if isinstance(x, type) or not has_axes:
        return x
    fields[name := f"field{len(fields)}"] = [x] if isinstance(x, bytes) else np.asarray(x)[None]
    return Value(name)


def real(tree: Any, outputs: dict[str, Any]) -> Any:
    if isinstance(tree, list):
        name, is_weak = tree
        value = outputs[name][0]
        value = value if isinstance(value, np.ndarray | np.generic) else np.asarray(value)[()]
        return value.item() if is_weak else value
    if not isinstance(tree, tuple):
        return tree
    kind, labels, items = tree
    parts = [real(item, outputs) for item in items]
    return tuple(parts) if kind == _core.LIST else Compound(kind, labels, parts)


def evaluate(function: Callable[..., Any], *args: Any) -> Any:
    """What `function` gives, if it is given stand-ins for these real values."""
    from anabranch._language import define  # which calls this module

    recorder, fields = Recorder(), dict[str, Any]()
    recorder.define = define
    with recorder.active():
        arguments = _with_fields(args, fields)
        inputs = _core.Inputs(fields, [0])
        recorder.field_types = inputs.types
        result = _flow.Flow(recorder, None, quiet=False).run(lambda: function(*arguments))
        recorder.emit({"set": "captured", "to": f"_capture({write(result)})"})
    spec = json.dumps(
        {"version": 2, **recorder.sections, **recorder.finish({"captured": "captured"})}
    )
    program, tree = _core.trace_object(spec, here(), inputs.types)
    sample = current_or_none()
    replay = functools.partial(next, sample.draws) if sample else None
    outputs, _, failures = _core.Runner(program, "reference", on_draw=replay).run(
        inputs, secrets.randbits(64), 0, {}
    )
    for _, cause, place in failures:
        raise SampleError(f"{cause}\n  at {place}")
    return real(tree, outputs)


def call(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return evaluate(lambda args, kwargs: apply(op, *args, **kwargs), args, kwargs)
