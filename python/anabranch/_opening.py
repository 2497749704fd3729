"""Makes a source for C++ of whatever the user gives as one, and traces a pipeline for it."""

import inspect
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from anabranch import _core, _fields
from anabranch._datasets import Source
from anabranch._errors import CompileError, Error
from anabranch._feeder import Dataset, Feeder
from anabranch._missing import split_missing

if TYPE_CHECKING:
    from anabranch._pipeline import Pipeline

_SAMPLE_ID = _core.field_type("sample_id", "int64")


class Opened:
    """A source, and the pipeline's program for its fields. Only a Python one has an `exchange`."""

    def __init__(self, source: Any, pipeline: "Pipeline") -> None:
        opened = _open(source, pipeline)
        self._feeder: Feeder | None = None
        self.exchange: _core.Exchange | None = None
        self.handle: _core.Source
        classes = _fields.find_batch_classes(source) if isinstance(source, dict) else {}
        if isinstance(opened, Feeder):
            self._feeder, classes = opened, _fields.find_classes(opened._probes)
            self.handle = self.exchange = opened.exchange(_fields_for(opened, pipeline, classes))
        else:
            self.handle = opened
        self.is_stream = isinstance(opened, Feeder) and opened.is_stream
        self.program, self.spec = pipeline._trace([*self.handle.fields, _SAMPLE_ID], classes)

    def serve(self, under_way: int) -> None:
        """Lets C++ read a Python source, until the exchange is closed."""
        if self._feeder is not None and self.exchange is not None:
            self._feeder.start(self.exchange, under_way)

    def restart_stream(self) -> None:
        """Reads an iterable from its start again, since its items may depend on the rank."""
        if self._feeder is not None:
            self._feeder.restart_stream()

    def get_item_digests(self) -> dict[str, str]:
        """Returns what identifies a Python source that has no fingerprint of its own."""
        return self._feeder.digests.values if self._feeder and self._feeder.digests else {}

    def describe_item_difference(self, digests: Mapping[str, str]) -> str | None:
        """Returns how the source with these digests differs from this one, if it does."""
        if self._feeder and self._feeder.digests:
            return self._feeder.digests.describe_difference(digests)
        return None


def _open(source: Any, pipeline: "Pipeline") -> _core.Source | Feeder:
    if isinstance(source, Source):
        return source._handle
    signature = inspect.signature(pipeline._function).parameters if pipeline._function else {}
    names = [name for name in signature if name not in ("sample_id", "optional")]
    if hasattr(source, "__dlpack__") and names:
        source = {names[0]: source}
    if hasattr(source, "iloc"):  # a data frame, whose indices are its columns
        source = dict(source.items())
    if isinstance(source, Mapping) and all(isinstance(name, str) for name in source):
        if hasattr(source, "column_names"):
            raise Error(f"this data set has the splits {list(source)}; choose one as the source")
        usable = {
            name: x
            for name, x in source.items()
            if pipeline._wanted is None or name in pipeline._wanted
        }
        return _core.array_source(
            split_missing(usable if usable.keys() >= set(names) and usable else source)
        )
    dataset = source if isinstance(source, Dataset) else Dataset(source)
    if isinstance(dataset.data, str | bytes | os.PathLike) or not (
        isinstance(dataset.data, Iterable) or hasattr(dataset.data, "__getitem__")
    ):
        raise Error(f"{dataset.data!r:.80} is not a source\n  help: ab.ImageFolder reads a folder")
    return Feeder(
        dataset,
        names,
        [name for name in names if signature[name].default is not inspect.Parameter.empty],
    )


def _fields_for(
    feeder: Feeder, pipeline: "Pipeline", classes: _fields.FieldClasses
) -> list[_core.FieldType]:
    """Takes images of any size, unless an output is dense only because they all have one."""
    exact, loose = feeder.fields(any_size=False), feeder.fields(any_size=True)
    if repr(exact) == repr(loose):
        return exact
    try:
        counts = [
            _core.count_static_outputs(pipeline._trace([*fields, _SAMPLE_ID], classes)[0])
            for fields in (exact, loose)
        ]
    except CompileError:
        return exact
    return loose if counts[0] == counts[1] else exact
