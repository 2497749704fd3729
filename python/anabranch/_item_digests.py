"""Identifies a Python data set by digests of the items that its types were inferred from."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from anabranch._errors import Error
from anabranch._items import Form

Items = Sequence[Mapping[str, Any]]

# A field that a random transform changes only rarely can look reproducible in one more reading.
_CONFIRMATION_COUNT = 6
_INDICES_KEY = "(indices)"


def _hash(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _hash_values(items: Items, name: str, form: Form) -> list[str] | None:
    try:
        values = [b"" if item.get(name) is None else form.convert(item[name]) for item in items]
        return [_hash(x if isinstance(x, bytes) else x.tobytes()) for x in values]
    except (Error, OSError, ValueError, TypeError, AttributeError):
        return None  # The sample fails when it is loaded, with its own message.


def _hash_fields(items: Items, forms: Mapping[str, Form]) -> dict[str, str]:
    hashes = {name: _hash_values(items, name, form) for name, form in forms.items()}
    return {name: _hash("".join(values).encode()) for name, values in hashes.items() if values}


class SequenceDigests:
    """A digest for each field whose values are the same whenever they are read.

    `read_items` reads `items` again. It gives no items if any of them fails.
    """

    def __init__(
        self, data: Any, items: Items, forms: Mapping[str, Form], read_items: Callable[[], Items]
    ) -> None:
        self._forms = forms
        self._read_items = read_items
        self.values = dict(_hash_fields(items, forms).items() & self._read_digests().items())
        if type(data).__name__ == "Subset" and hasattr(data, "indices"):  # PyTorch's
            self.values[_INDICES_KEY] = _hash(np.asarray(data.indices, np.int64).tobytes())

    def _read_digests(self) -> dict[str, str]:
        return _hash_fields(self._read_items(), self._forms)

    def describe_difference(self, other: Mapping[str, str]) -> str | None:
        names = {name for name, digest in self.values.items() if other.get(name, digest) != digest}
        if _INDICES_KEY in names:
            return "the subsets have different indices"
        for _ in range(_CONFIRMATION_COUNT):
            if names:
                digests = self._read_digests()
                names = {name for name in names if digests.get(name) == self.values[name]}
        return f"the values of the field '{min(names)}' differ" if names else None


class StreamDigests:
    """A digest of each field of the first items of an iterable, which cannot be read again."""

    def __init__(self, items: Items, forms: Mapping[str, Form]) -> None:
        # A constant field would match between any two parts of the data.
        varying = {
            name: form
            for name, form in forms.items()
            if len(set(_hash_values(items, name, form) or ())) > 1
        }
        self.values = _hash_fields(items, varying or forms)

    def describe_difference(self, other: Mapping[str, str]) -> str | None:
        """One equal field is enough, since the others may be randomly augmented."""
        if not self.values or not other or self.values.items() & other.items():
            return None
        return (
            "their iterables start with different items, of which each rank would keep only a part"
            "\n  help: pass shard=False if the iterable shards itself; otherwise make it give the "
            "same items in the same order on every rank"
        )
