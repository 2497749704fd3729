"""`Pipeline`, and the decorator that makes one."""

import functools
import json
import os
import pathlib
import secrets
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from anabranch import _core, _debug, _fields, _preview, _source, _trace
from anabranch._arguments import choose, parameter_values, whole
from anabranch._dependencies import Dependencies
from anabranch._errors import Error, SampleError
from anabranch._missing import split_missing

Function = Callable[..., Any]

# How many compiled forms a pipeline keeps, for different types of fields and devices.
_MAX_RUNNERS = 16


class Batch(dict[str, Any]):
    """The outputs by name. `ids` has the id of each sample in them."""

    ids: Any = None
    failures: Sequence[tuple[int, str]] = ()


@dataclass(frozen=True)
class _Spec:
    text: str
    file: str  # names it in messages, and anchors its imports
    callbacks: dict[str, Function]

    @functools.cached_property
    def outputs(self) -> list[str]:
        """In the order in which they were written, which is not kept in C++. Empty if not known."""
        try:
            root = json.loads(self.text)
        except ValueError:  # it has comments
            return []
        names = list(root.get("collate", root)["outputs"])
        return [] if "_" in names else names


@dataclass
class _Compiled:
    """What `run` keeps for one combination of field types and options."""

    runner: _core.Runner
    spec: _Spec
    dependencies: Dependencies | None  # None for a pipeline from JSON


class Pipeline:
    """A function of one sample, which runs on batches. `@ab.pipeline` makes one."""

    # The fields of a spec that is made before any are given. None: the parameters with no default.
    _default_fields: Collection[str] | None = None

    def __init__(
        self,
        function: Function | None,
        *,
        collate: Function | None = None,
        max_trips: int | None = None,
    ) -> None:
        self._function, self._collate, self._max_trips = function, collate, max_trips
        self._last: _Spec | None = None
        self._last_request: _trace.Request | None = None
        self._last_dependencies: Dependencies | None = None
        self._runners: dict[Any, _Compiled] = {}
        self._lock = threading.RLock()
        if function is not None:
            _fields.bind(function, None)
            _source.remember(function)
            functools.update_wrapper(self, function, updated=())

    @classmethod
    def from_json(
        cls, spec: str | os.PathLike[str], callbacks: Mapping[str, Function] | None = None
    ) -> "Pipeline":
        """From the text of a spec, or the path of a file that holds one."""
        if isinstance(spec, str) and spec.lstrip("\ufeff \t\r\n").startswith("{"):
            return cls._of(_Spec(spec.lstrip("\ufeff"), "the spec", dict(callbacks or {})))
        return cls._of(
            _Spec(
                pathlib.Path(spec).read_text("utf-8-sig"),
                os.path.abspath(spec),
                dict(callbacks or {}),
            )
        )

    @classmethod
    def _of(cls, spec: _Spec) -> "Pipeline":
        _core.check_spec(spec.text, spec.file)
        made = cls(None)
        made._last = spec
        return made

    def to_json(
        self, source: Mapping[str, Any] | None = None, batch_size: int | None = None
    ) -> str:
        """The spec, which gives the same results. With a `source`, the launcher can run it."""
        text = self._get_spec().text
        more = {
            key: x for key, x in (("source", source), ("batch_size", batch_size)) if x is not None
        }
        return _trace.format_spec({**json.loads(text), **more}) if more else text

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the plain function, on one sample's real values. In a pipeline it is a helper."""
        return self._as_helper()(*args, **kwargs)

    def _as_helper(self) -> Function:
        return self._of_fields()

    def _of_fields(self) -> Function:
        if self._function is None:
            raise Error("a pipeline from JSON has no Python function to call; use run()")
        return self._function

    def __reduce__(self) -> Any:
        """By name if it can be imported, like a function. Otherwise as its spec."""
        module, name = self.__dict__.get("__module__"), self.__dict__.get("__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module or ""), name, None) is self:
            return name
        return Pipeline._of, (self._get_spec(),)

    def _make_request(
        self, fields: Sequence[_core.FieldType] | None, classes: _fields.FieldClasses | None = None
    ) -> _trace.Request:
        names = self._default_fields if fields is None else [field.name for field in fields]
        return _trace.Request(
            self._of_fields(), self._collate, self._max_trips, names, fields, classes
        )

    def _trace_function(self, request: _trace.Request) -> tuple[_core.Program | None, _Spec]:
        with self._lock:
            trace = _trace.trace(request)
            self._last = _Spec(trace.text, _fields.where(request.function), trace.callbacks)
            self._last_request, self._last_dependencies = request, trace.dependencies
            return trace.program, self._last

    def _get_spec(self) -> _Spec:
        """The spec for the fields that were last used, with the globals as they are now."""
        with self._lock:
            is_stale = self._last_dependencies and self._last_dependencies.have_changed()
            if self._last is None or is_stale:
                return self._trace_function(self._last_request or self._make_request(None))[1]
            return self._last

    def _trace(
        self, fields: Sequence[_core.FieldType], classes: _fields.FieldClasses | None = None
    ) -> tuple[_core.Program, _Spec]:
        """Traces the function anew, so that the program has the globals as they are now."""
        if self._function is None:
            spec = self._get_spec()
            return _trace.compile_spec(spec.text, spec.file, fields, spec.callbacks), spec
        program, spec = self._trace_function(self._make_request(fields, classes))
        assert program is not None
        return program, spec

    @functools.cached_property
    def _wanted(self) -> frozenset[str] | None:
        """The names of the fields that it can use, or None for any."""
        return _fields.wanted_fields(self._function) if self._function else None

    def run(
        self,
        fields: Mapping[str, Any],
        *,
        seed: int | None = None,
        epoch: int = 0,
        ids: Any = None,
        device: str = "auto",
        parameters: Mapping[str, float] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        eager: bool = False,
        threads: int | None = None,
        branches: Literal["auto", "split", "inline"] = "auto",
    ) -> Any:
        """Runs one batch. A field is a list of samples, or an array whose first axis is the batch.

        Without `seed`, each call draws afresh. `ids` is 0 to n-1 by default. With `eager`, the
        function runs as plain Python on each sample, so `print` and `pdb` see real values.
        """
        choose("on_error", on_error, "raise", "skip")
        seed = secrets.randbits(64) if seed is None else whole("seed", seed, 0, 64)
        epoch = whole("epoch", epoch, 0, 32)
        wanted = self._wanted
        usable = {name: x for name, x in fields.items() if wanted is None or name in wanted}
        if self._function and len(usable) < len(fields) and 2 * len(usable) < len(wanted or ()):
            _fields.bind(self._function, [*fields, "sample_id"])
        if ids is None and not usable and fields:
            ids = range(len(next(iter(fields.values()))))
        usable = split_missing(usable)
        inputs = _core.Inputs(usable, None if ids is None else _as_ids(ids))
        values = parameter_values(parameters)
        if eager:
            outputs, kept, failures = _debug.run(
                self, usable, inputs, seed, epoch, values, on_error == "raise"
            )
            order: Sequence[str] = ()
        else:
            classes = _fields.find_batch_classes(usable)
            compiled = self._compile(inputs, classes, device, threads or 0, branches)
            outputs, kept, failures = compiled.runner.run(inputs, seed, epoch, values)
            order = compiled.spec.outputs
        if failures and on_error == "raise":
            raise SampleError("sample {}: {}\n  at {}".format(*failures[0]))
        batch = Batch({name: outputs[name] for name in order or outputs})
        batch.ids = kept
        if failures:
            batch.failures = [(id_, f"{cause}\n  at {at}") for id_, cause, at in failures]
        return _trace.shape_outputs(batch)

    def preview(
        self,
        source: Any,
        count: int = 8,
        *,
        ids: Iterable[int] | None = None,
        replay: int | None = None,
        seed: int = 0,
        epoch: int = 0,
        occurrence: int = 0,
        parameters: Mapping[str, float] | None = None,
        device: str = "cpu",
    ) -> _preview.Preview:
        """Shows samples before and after, with the path that each took and the values that it drew.

        `source` is as for a loader, and the draws are those of a loader with this seed and epoch.
        It shows `count` samples spread over the source, or those of `ids`, or the one of the id
        `replay` with a picture after each step.
        """
        return _preview.make(
            self, source, count, ids, replay, seed, epoch, occurrence, parameters, device
        )

    def _compile(
        self,
        inputs: _core.Inputs,
        classes: _fields.FieldClasses,
        device: str,
        threads: int,
        branches: str,
    ) -> _Compiled:
        key = (inputs.signature, *classes.items(), str(device), threads, branches, os.getpid())
        with self._lock:
            old = self._runners.get(key)
            if old and not (old.dependencies and old.dependencies.have_changed()):
                return old
            program, spec = self._trace(inputs.types, classes)
            if old and old.spec.text == spec.text:
                old.spec.callbacks.update(spec.callbacks)
                old.dependencies = self._last_dependencies
                return old
            if not old and len(self._runners) == _MAX_RUNNERS:
                del self._runners[next(iter(self._runners))]
            runner = _core.Runner(program, str(device), threads, branches)
            self._runners[key] = _Compiled(runner, spec, self._last_dependencies)
            return self._runners[key]


def _as_ids(ids: Any) -> Any:
    array = np.asarray(ids)
    return array.astype(np.int64) if array.dtype.kind in "iu" or array.size == 0 else array


@overload
def pipeline(
    function: Function, /, *, collate: Function | None = None, max_trips: int | None = None
) -> Pipeline: ...
@overload
def pipeline(
    *, collate: Function | None = None, max_trips: int | None = None
) -> Callable[[Function], Pipeline]: ...
def pipeline(
    function: Function | None = None,
    /,
    *,
    collate: Function | None = None,
    max_trips: int | None = None,
) -> Any:
    """Makes a pipeline of a function of one sample, whose parameters name the source's fields.

    `collate` is a last stage on the whole batch. `max_trips` limits each per-sample loop.
    """
    make = functools.partial(Pipeline, collate=collate, max_trips=max_trips)
    return make if function is None else make(function)
