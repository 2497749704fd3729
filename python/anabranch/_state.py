"""Python's own state while a function is traced. Each arm runs from a snapshot of it."""

import gc
import itertools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from anabranch import _heap, _versions
from anabranch._errors import CompileError, here, refusal
from anabranch._join import Fault, Join, KeyOrders, Snapshot, Ties, explain_stale
from anabranch._outer import OuterState
from anabranch._recorder import current

# A function that gets a list or dict of up to this many items may also change those items.
_MAX_EXPOSED_ITEMS = 64


class State:
    """The variables of the functions being traced, and all that they lead to."""

    def __init__(self, on_generator: Callable[[Any], None]) -> None:
        """`on_generator` is called with each random generator that outlives the sample."""
        self.cells: list[tuple[str, types.CellType]] = []
        self.faults: dict[int, Fault] = {}
        self.key_orders: dict[int, KeyOrders] = {}
        self.versions = _versions.Versions()
        self.outer = OuterState(self.versions, on_generator)
        self.iterator_locations: dict[int, str] = {}  # where each last advanced, by id
        self._on_generator = on_generator
        self._tied: Ties = {}
        self._stale: frozenset[int] = frozenset()

    def is_alone(self, array: Any) -> bool:
        """Whether only one variable or container of the pipeline holds a NumPy array's memory."""
        held = (x for _, items in self.capture().containers.values() for x in items.values())
        sharing = sum(isinstance(x, np.ndarray) and np.may_share_memory(x, array) for x in held)
        return sharing <= 1 and not self.outer.owns_memory_of(array)

    def count_holders(self, x: Any) -> int:
        """How many variables and items of the pipeline's own containers are `x`."""
        own = (item for _, held in self.capture().containers.values() for item in held.values())
        return sum(x is item for item in own)

    def holds(self, x: Any) -> bool:
        return x in self.outer or self.count_holders(x) > 0

    def is_tied(self, x: Any) -> bool:
        return id(x) in self._tied

    def check_ties(self) -> None:
        for at, x, held in self._tied.values():
            if held is not None and not _heap.same(_heap.contents(x) or {}, held):
                raise CompileError(
                    f"{at}: samples choose between objects here, and one is changed afterwards\n"
                    "  help: make the change inside each branch"
                )

    def require_fresh(self, x: Any) -> None:
        if self._stale and id(_heap.get_memory_owner(x)) in self._stale:
            cause, remedy = explain_stale(x)
            raise refusal(f"this {type(x).__name__} {cause}\n  help: {remedy}")

    def require_fresh_iterators(self, x: Any) -> None:
        """For what is being iterated by code that only runs the traced code between its items."""
        for iterator in (
            _versions.find_iterators(x) if self._stale and _versions.is_iterator(x) else ()
        ):
            self.require_fresh(iterator)

    def prepare_write(self, x: Any) -> None:
        """Call this before code runs that may change `x` itself."""
        if _heap.is_atom(x):
            return
        self.require_fresh(x)
        self.outer.note_write(x)
        owner = _heap.get_memory_owner(x)
        if isinstance(x, np.ndarray):  # it may share a tensor's memory
            self.versions.invalidate_digests()
        if not _versions.is_iterator(owner) and _versions.has_hidden_state(owner):
            is_outer = owner in self.outer
            self.versions.track(owner, self._on_generator if is_outer else lambda generator: None)
            # It may be an accessor of another object, as pandas' `loc` is.
            for other in gc.get_referents(owner) if hasattr(type(owner), "__setitem__") else ():
                if hasattr(type(other), "__setitem__") and _versions.has_hidden_state(other):
                    self.versions.track(other, lambda generator: None)

    def prepare_iteration(self, x: Any) -> None:
        """Call this before code runs that may take the items of `x`."""
        if _heap.is_atom(x):
            return
        self.require_fresh(x)
        self.outer.note_read(x)
        self.outer.add_all_items(_heap.get_viewed(x))
        for iterator in _versions.find_iterators(x) if _versions.is_iterator(x) else ():
            if _heap.contents(iterator) is None:
                self.require_fresh(iterator)
                self.versions.increment(iterator)
                if iterator in self.outer:
                    self.iterator_locations[id(iterator)] = here()

    def expose(self, x: Any) -> None:
        """Call this before `x` is passed to code that is not rewritten."""
        self.prepare_write(x)
        self.prepare_iteration(x)
        if isinstance(x, list | tuple | dict) and len(x) <= _MAX_EXPOSED_ITEMS:
            for item in (_heap.contents(x) or {}).values():
                if _versions.has_hidden_state(item):
                    self.prepare_write(item)

    def invalidate(self, x: Any) -> None:
        """Makes every variable unreadable that leads to an array or an iterator."""
        before = self.capture()
        is_array = isinstance(x, np.ndarray)
        for changed in [_heap.get_memory_owner(x)] if is_array else _versions.find_iterators(x):
            self.versions.increment(changed)
        self.install(before)

    def capture(self, result: Any = None, cells: int | None = None) -> Snapshot:
        """`cells` leaves out the variables of the functions that are being left."""
        self.check_ties()
        roots = [(name, cell) for name, cell in self.cells[:cells] if cell not in self.outer]
        found = _heap.walk([*roots, ("", result)], self.outer.__contains__)
        return Snapshot(
            roots,
            {id(x): (x, held) for _, x, held in found if held is not None},
            dict(self.faults),
            current().overwritten,
            here(),
            result,
            tied=dict(self._tied),
            key_orders=dict(self.key_orders),
            versions=self.versions.refresh(),
            stale=self._stale,
        )

    def join(self, paths: list[Snapshot], carried: Iterable[int] | None = None) -> Join:
        return Join(paths, self.versions.refresh(), carried)

    def install(self, snapshot: Snapshot) -> None:
        is_reshaped = not all(itertools.starmap(_heap.has_layout, snapshot.containers.values()))
        if is_reshaped or snapshot.versions != self.versions.refresh():
            snapshot = self.join([snapshot]).snapshot
        for x, held in snapshot.containers.values():
            _heap.restore(x, held)
        self.faults, self._tied = dict(snapshot.faults), dict(snapshot.tied)
        self.key_orders, self._stale = dict(snapshot.key_orders), snapshot.stale
        current().overwritten = snapshot.overwritten
