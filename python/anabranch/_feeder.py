"""Serves a Python sequence or iterable to the C++ loader, from a thread of its own."""

import collections
import contextlib
import hashlib
import itertools
import threading
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anabranch import _core
from anabranch._errors import Error
from anabranch._item_digests import SequenceDigests, StreamDigests
from anabranch._items import Form, by_name

# How many items the types come from. Those of a list cost nothing to fetch.
_PROBES, _PROBES_OF_A_LIST = 32, 4096
_HASHED_ITEMS = 64


@dataclass(frozen=True)
class Dataset:
    """A sequence or iterable with declared types, such as `{"points": "float32[?,2]"}`.

    A loader takes any sequence or iterable as it is. This is for when the first few items mislead.
    """

    data: Any
    types: Mapping[str, str] = field(default_factory=dict)


def _spread(size: int, most: int) -> list[int]:
    count = min(size, most)
    return [i * size // count for i in range(count)]


def _to_version_1_dtype(value: Any) -> Any:
    """Version 1 checkpoints hash float64 elements as float32, and uint32 elements as int64."""
    dtype = {"float64": "float32", "uint32": "int64"}.get(str(getattr(value, "dtype", "")))
    with np.errstate(over="ignore"):
        return value.astype(dtype) if dtype else value


def _explain(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = isinstance(error, Error)
    text = (
        str(error)
        if ours
        else f"{type(error).__name__}: {error}\n  at {frame.filename}:{frame.lineno}"
    )
    return text.encode(errors="backslashreplace").decode()


class _Indexed:
    def __init__(self, data: Any) -> None:
        self._data = data
        self.size: int | None = len(data)
        self.is_list = isinstance(data, list | tuple)

    def probe(self) -> list[Any]:
        items = self.fetch(_spread(self.size or 0, _PROBES_OF_A_LIST if self.is_list else _PROBES))
        good = [item for item in items if not isinstance(item, Exception)]
        if items and not good:
            raise items[0]
        return good

    def fetch(self, ids: list[int]) -> list[Any]:
        """An exception stands for the item that raised it."""
        if together := getattr(self._data, "__getitems__", None):
            with contextlib.suppress(Exception):
                # Some give a batch that is already collated.
                if isinstance(items := together(ids), list) and len(items) == len(ids):
                    return items
        return [self._fetch_one(i) for i in ids]

    def _fetch_one(self, index: int) -> Any:
        try:
            return self._data[index]
        except Exception as error:
            return error


class _Stream:
    """Keeps the last items of an iterable, for the steps that are under way."""

    size = None
    is_list = False

    def __init__(self, data: Any) -> None:
        self._data, self._once = data, isinstance(data, Iterator)
        self._has_epochs = hasattr(data, "set_epoch")
        self._iterator: Iterator[Any] | None = None
        self._epoch: int | None = None
        self._taken = 0
        self.recent: collections.deque[Any] = collections.deque()

    def probe(self) -> list[Any]:
        """The first epoch goes on from here, since starting again may not bring these back."""
        self.reach(0, 0, _PROBES)
        if self._once or not self._has_epochs:
            self._epoch = None
        return list(self.recent)

    def restart(self) -> list[Any] | None:
        """Probes again, unless the iterable can be read only once."""
        if self._once:
            return None
        self._iterator = None
        return self.probe()

    def reach(self, epoch: int, begin: int, end: int) -> int:
        if self._epoch is None and self._iterator is not None:
            self._epoch = epoch
        if self._iterator is None or epoch != self._epoch or begin < self._taken - len(self.recent):
            if self._once and self._epoch is not None:
                raise Error(
                    "the source is an iterator, which can be read only once\n"
                    "  help: pass something that can be iterated again"
                )
            if self._has_epochs:
                self._data.set_epoch(epoch)
            self._iterator, self._epoch, self._taken = iter(self._data), epoch, 0
            self.recent.clear()
        # An iterator that has raised would look finished, so it is not kept.
        iterator, self._iterator = self._iterator, None
        for item in itertools.islice(iterator, max(end - self._taken, 0)):
            self.recent.append(item)
            self._taken += 1
        self._iterator = iterator
        return min(end, self._taken)

    def fetch(self, ids: list[int]) -> list[Any]:
        items, first = list(self.recent), self._taken - len(self.recent)
        if min(ids) < first:
            raise Error("the iterable has moved on")
        return [items[i - first] for i in ids]


def _can_index(data: Any) -> bool:
    """PyTorch's and Hugging Face's iterable data sets have a `__getitem__` that takes no index."""
    iterable_only = any(base.__name__ == "IterableDataset" for base in type(data).__mro__)
    return hasattr(data, "__len__") and hasattr(data, "__getitem__") and not iterable_only


class Feeder:
    """`names` are the pipeline's parameters, if it has any, and `optional` those with a default."""

    def __init__(self, dataset: Dataset, names: Sequence[str], optional: Collection[str]) -> None:
        self._data, self._names, self._declared = dataset.data, names, dataset.types
        self._items = _Indexed(self._data) if _can_index(self._data) else _Stream(self._data)
        self.is_stream = self._items.size is None
        self.digests: SequenceDigests | StreamDigests | None = None
        self._is_serving = False
        self._lock = threading.Lock()  # Only one thread at a time reads the data set.
        self._probes = [by_name(item, names) for item in self._items.probe()]
        if not self._probes:
            raise Error("the source has no samples")
        self._forms: dict[str, Form] = {}
        for name, text in dataset.types.items():
            _core.field_type(name, text)
            self._forms[name] = Form.parse(text)
        for name in dict.fromkeys(name for item in self._probes for name in item):
            values = [item[name] for item in self._probes if item.get(name) is not None]
            if (
                not values
                or name in self._forms
                or name == "sample_id"
                or not isinstance(name, str)
            ):
                continue
            try:
                self._forms[name] = Form.of(values)
            except (ValueError, OSError) as error:
                if name in names:
                    raise Error(f"field '{name}': {error}") from None
        self._optional = [
            name
            for name in self._forms
            if name in optional or any(item.get(name) is None for item in self._probes)
        ]

    def fields(self, any_size: bool) -> list[_core.FieldType]:
        """With `any_size`, images need not have the size that all those seen so far had."""
        types = {
            name: str(form.of_any_size() if any_size and name not in self._declared else form)
            for name, form in self._forms.items()
        }
        types |= {f"{name}?": "bool" for name in self._optional}
        return [_core.field_type(name, text) for name, text in types.items()]

    def exchange(self, fields: list[_core.FieldType]) -> _core.Exchange:
        digest = hashlib.sha256(str(getattr(self._data, "_fingerprint", "")).encode())
        for index in _spread(len(self._probes), _HASHED_ITEMS if self._items.is_list else 0):
            for name in sorted(self._forms):
                if (value := self._probes[index].get(name)) is not None:
                    with contextlib.suppress(OSError, Error):
                        digest.update(_to_version_1_dtype(self._forms[name].convert(value)))
        if self.is_stream:
            self.digests = StreamDigests(self._probes, self._forms)
        elif not self._items.is_list and not hasattr(self._data, "_fingerprint"):
            used_forms = {
                name: form
                for name, form in self._forms.items()
                if name in self._names or not self._names
            }
            self.digests = SequenceDigests(self._data, self._probes, used_forms, self._read_probes)
        self._probes = []
        return _core.Exchange(fields, self._items.size, int.from_bytes(digest.digest()[:8], "big"))

    def _read_probes(self) -> list[Mapping[str, Any]]:
        """Reads the items that gave the types again. Returns none if any of them fails."""
        with self._lock:
            items = self._items.fetch(_spread(self._items.size or 0, _PROBES))
        if any(isinstance(item, Exception) for item in items):
            return []
        return [by_name(item, self._names) for item in items]

    def restart_stream(self) -> None:
        with self._lock:
            if isinstance(self._items, _Stream) and (items := self._items.restart()):
                probes = [by_name(item, self._names) for item in items]
                self.digests = StreamDigests(probes, self._forms)

    def start(self, exchange: _core.Exchange, under_way: int) -> None:
        """Serves until the exchange is closed. The last `under_way` items may be needed again."""
        if isinstance(self._items, _Stream):
            with self._lock:
                self._items.recent = collections.deque(self._items.recent, max(under_way, _PROBES))
        if self._is_serving:
            return
        self._is_serving = True
        threading.Thread(target=self._serve, args=[exchange], name="anabranch", daemon=True).start()

    def _serve(self, exchange: _core.Exchange) -> None:
        request: Any
        while request := exchange.next_request():
            try:
                with self._lock:
                    if request[0] == "reach" and isinstance(self._items, _Stream):
                        exchange.give_reached(self._items.reach(*request[1:]))
                    else:
                        _, ids, names = request
                        rows = [self._row(item, names) for item in self._items.fetch(ids)]
                        exchange.give_samples(rows)
            except BaseException as error:
                exchange.give_error(f"the source cannot be read: {_explain(error)}")

    def _row(self, item: Any, names: list[str]) -> list[Any] | str:
        if isinstance(item, Exception):
            return _explain(item)
        try:
            values = by_name(item, self._names)
            for name in self._names:
                if name not in self._forms and values.get(name) is not None:
                    raise Error(
                        f"it has '{name}', which none of the items that gave the types had\n"
                        "  help: ab.Dataset(data, types=...) declares types"
                    )
            return [self._value(values, name) for name in names]
        except Exception as error:
            return _explain(error)

    def _value(self, values: Mapping[str, Any], name: str) -> Any:
        if name not in self._forms:
            return values.get(name.removesuffix("?")) is not None
        if (value := values.get(name)) is not None:
            return self._forms[name].convert(value)
        if name in self._optional:
            return self._forms[name].nothing()
        raise Error(f"this sample has no '{name}'")
