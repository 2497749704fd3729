"""Detects changes to the objects that `_heap` cannot copy and restore.

These are large arrays, iterators and the objects of libraries. Each is tracked from when the
traced code first writes to it or passes it to code that is not rewritten, and has a version number
that grows with every change.
"""

import contextlib
import gc
import hashlib
import io
import logging
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from anabranch import _heap

_STATELESS = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
    np.ufunc,
    logging.Logger,
    logging.LoggerAdapter,
    slice,
)
_MAX_ITERATOR_NESTING = 6


def is_random_generator(x: Any) -> bool:
    torch_generator = getattr(sys.modules.get("torch"), "Generator", random.Random)
    return isinstance(
        x,
        (
            random.Random,
            np.random.RandomState,
            np.random.Generator,
            np.random.BitGenerator,
            torch_generator,
        ),
    )


def is_iterator(x: Any) -> bool:
    return isinstance(x, Iterator) and not isinstance(x, io.IOBase | np.flatiter)


def has_hidden_state(x: Any) -> bool:
    """Whether the object can change in a way that `_heap.contents` does not show."""
    kind = type(x)
    if isinstance(x, np.ndarray):
        return not _heap.is_copied_array(x) and x.flags.writeable
    if _heap.is_atom(x) or isinstance(x, _STATELESS) or x is sys.stdout or x is sys.stderr:
        return False
    if isinstance(x, dict | list | tuple | set) or kind.__module__.startswith("anabranch"):
        return False
    if _heap.is_users(kind.__module__):
        is_extension_type = not hasattr(x, "__dict__") and not hasattr(kind, "__slots__")
        return is_extension_type or any(map(_is_stateful_library_class, kind.__mro__))
    hash_owner = next(base for base in kind.__mro__ if "__hash__" in vars(base))
    is_hashed_by_value = hash_owner is not object and vars(hash_owner)["__hash__"] is not None
    is_value_type = is_hashed_by_value and not hasattr(kind, "__setitem__")
    return not is_value_type and _heap.contents(x) is None


def _is_stateful_library_class(kind: type) -> bool:
    """Whether a class that the user's class derives from keeps state outside its attributes."""
    module = kind.__module__.partition(".")[0]
    return module in ("_io", "_random", "array") or hasattr(kind, "__dlpack__")


class _Hasher(pickle.Pickler):
    """Hashes what an object pickles, which leaves out its caches, or else its attributes."""

    def __init__(self, on_generator: Callable[[Any], None]) -> None:
        self.hash = hashlib.sha1(usedforsecurity=False)
        super().__init__(types.SimpleNamespace(write=self.hash.update), protocol=5)
        self._on_generator = on_generator

    def reducer_override(self, x: Any) -> Any:
        if x is tuple:
            return NotImplemented
        state = self._get_state(x)
        return NotImplemented if state is NotImplemented else (tuple, (), (state,))

    def _get_state(self, x: Any) -> Any:
        if isinstance(x, pickle.PickleBuffer):
            return NotImplemented
        if isinstance(x, type):
            return x.__qualname__
        if is_random_generator(x):
            self._on_generator(x)
            if is_global_generator(x):  # other threads may draw from it
                return None
        if callable(x) and isinstance(x, _STATELESS):
            return getattr(x, "__qualname__", None)
        if _heap.is_atom(x) or isinstance(x, _STATELESS) or is_iterator(x):
            return id(x)
        for read in _STATE_READERS:
            with contextlib.suppress(Exception):
                return read(x)
        return None


def _read_reduction(x: Any) -> Any:
    reduction = x.__reduce_ex__(5)
    return [list(part) if isinstance(part, Iterator) else part for part in reduction]


def _read_tensor(x: Any) -> Any:
    if not isinstance(x, sys.modules["torch"].Tensor):
        raise TypeError("not a tensor")
    try:
        return x.detach().numpy()
    except (TypeError, RuntimeError):  # it is on a GPU, or NumPy lacks its dtype
        return x._version


# The first that does not raise gives the state. Methods are looked up in the class, so that a proxy
# does not forward the call.
_STATE_READERS: tuple[Callable[[Any], Any], ...] = (
    _read_tensor,
    _read_reduction,
    lambda file: type(file).readable(file) and file.tell(),
    lambda hasher: type(hasher).hexdigest(hasher),
    lambda buffer: memoryview(buffer).tobytes(),
    lambda x: dict(vars(x)),
    lambda queue: type(queue).qsize(queue),
)


def is_global_generator(x: Any) -> bool:
    functions: tuple[Any, ...] = (random.random, np.random.random)
    torch_generator = getattr(sys.modules.get("torch"), "default_generator", None)
    return x is torch_generator or any(x is getattr(f, "__self__", None) for f in functions)


def compute_digest(x: Any, on_generator: Callable[[Any], None] = lambda generator: None) -> bytes:
    """`on_generator` is called with each random generator inside `x`."""
    hasher = _Hasher(on_generator)
    with contextlib.suppress(RecursionError):
        hasher.dump(x)
    return hasher.hash.digest()


def find_iterators(x: Any, depth: int = 0) -> Iterator[Any]:
    """The iterator, and those that it takes its items from."""
    if is_iterator(x):
        yield x
    is_link = is_iterator(x) or isinstance(x, tuple | types.FrameType | types.CellType)
    if is_link and depth < _MAX_ITERATOR_NESTING and not (isinstance(x, tuple) and len(x) > 16):
        for referent in gc.get_referents(x):
            yield from find_iterators(referent, depth + 1)


class Versions:
    def __init__(self) -> None:
        # By id. An object that has never changed has no entry.
        self.numbers: dict[int, int] = {}
        self.objects: dict[int, Any] = {}
        self._digests: dict[int, bytes] = {}
        self._may_have_changed = False

    def track(self, x: Any, on_generator: Callable[[Any], None]) -> None:
        """Call this before code runs that may change `x`."""
        self._may_have_changed = True
        if id(x) not in self._digests:
            self.objects[id(x)], self._digests[id(x)] = x, compute_digest(x, on_generator)

    def invalidate_digests(self) -> None:
        """Call this before code runs that may change any tracked object."""
        self._may_have_changed = True

    def increment(self, x: Any) -> None:
        self.objects[id(x)] = x
        self.numbers[id(x)] = self.numbers.get(id(x), 0) + 1

    def refresh(self) -> dict[int, int]:
        """Returns a copy of the current version numbers."""
        for key, old in self._digests.items() if self._may_have_changed else ():
            if (new := compute_digest(self.objects[key])) != old:
                self._digests[key] = new
                self.increment(self.objects[key])
        self._may_have_changed = False
        return dict(self.numbers)
