"""Snapshots of Python's own state, and how they are joined where the paths of samples meet.

Every number or array on which the snapshots differ becomes a variable of the spec, which each path
sets.
"""

import collections
import dataclasses
import functools
import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anabranch import _heap, _versions
from anabranch._errors import CompileError, here
from anabranch._heap import Contents
from anabranch._recorder import Steps, Store, current
from anabranch._value import Shape, Value, is_numeric, new_memory, write

_UNSET = object()
_FUNCTION_TYPES = (
    types.FunctionType,
    *_heap.METHOD_TYPES,
    functools.partial,
    types.ModuleType,
    type,
)

# A dict with more possible orders of its keys cannot be iterated.
_MAX_KEY_ORDERS = 16

# Objects that are one object for some samples and two for others, with where and what they hold. A
# write to either would have to reach the other for just those samples, so there can be none.
Ties = dict[int, tuple[str, Any, Contents | None]]


@dataclass
class Fault:
    """Why a variable cannot be read. It is reported only if the variable is."""

    name: str
    cause: str


@dataclass(frozen=True, eq=False)
class KeyOrders:
    """The orders that a dict's keys may have. `selector` is the index of the sample's, if known."""

    target: dict[Any, Any]
    selector: Value | None
    orders: tuple[list[Any], ...]
    at: str

    def get_keys(self, index: int, stored_keys: list[Any]) -> list[Any]:
        """Keys that have been added since the paths met come last."""
        keys = dict.fromkeys([*self.orders[index], *stored_keys])
        present = set(stored_keys)
        return [key for key in keys if key in present]


@dataclass
class _Offset:
    """A selector plus a constant, as an expression."""

    selector: Value
    offset: int

    def _expression(self) -> str:
        return f"{write(self.selector)} + {self.offset}"


@dataclass
class Snapshot:
    roots: list[tuple[str, Any]]
    containers: dict[int, tuple[Any, Contents]]
    faults: dict[int, Fault]  # by the id of their cell
    overwritten: frozenset[int]
    at: str
    result: Any = None
    # Where the path sets the variables of the spec.
    slot: Steps = field(default_factory=list)
    tied: Ties = field(default_factory=dict)
    key_orders: dict[int, KeyOrders] = field(default_factory=dict)  # by the id of the dict
    versions: dict[int, int] = field(default_factory=dict)  # from `_versions`
    # The ids of the objects that another path has changed, and that could not be restored.
    stale: frozenset[int] = frozenset()

    def find_stale(self, versions: dict[int, int]) -> frozenset[int]:
        """The same, now that the objects have these versions."""
        return self.stale.union(k for k, n in versions.items() if n != self.versions.get(k))


class _Conflict(Exception):
    def __init__(self, objects: list[Any], how: str, remedy: str | None = None) -> None:
        self.objects, self.how, self.remedy = objects, how, remedy


def explain_stale(x: Any) -> tuple[str, str]:
    """The cause and the remedy, for an object that cannot be restored."""
    if _versions.is_iterator(x):
        return "has advanced, but an iterator cannot advance for some samples only", "index a list"
    return (
        "is changed for some samples only, and tracing cannot undo that for the others",
        "change a copy that the branch makes, or use a NumPy array of up to 16 MiB",
    )


def _equal(a: Any, b: Any) -> bool:
    # repr tells 0.0 from -0.0.
    plain = isinstance(a, int | float | str | bytes | range | np.generic)
    return a is b or (plain and type(a) is type(b) and repr(a) == repr(b))


def _is_same_array(a: Contents | None, b: Contents | None) -> bool:
    return a is b if a is None or b is None else _heap.same(a, b)


def _get_key_types(held: Contents) -> dict[Any, type]:
    """Keys such as 1, 1.0 and True are equal."""
    return {key: type(key) for key in held if isinstance(key, int | float)}


def _is_same_choice(a: KeyOrders | None, b: KeyOrders | None) -> bool:
    return a is b or (a is not None and b is not None and a.selector is b.selector)


def get_memory_number(array: Any) -> int:
    """Views of one NumPy array share its number, which is negative."""
    return -id(_heap.get_memory_owner(array))


def _get_classes(x: Any) -> tuple[type, ...]:
    return x._classes if isinstance(x, Value) else (type(x),)


class Join:
    """The snapshot that stands for several.

    `carried` has the ids of values in the first snapshot that the others may set again, as the
    trips of a loop do. It is None unless the join is that of a loop. `versions` has the current
    version numbers.
    """

    def __init__(
        self, paths: list[Snapshot], versions: dict[int, int], carried: Iterable[int] | None = None
    ) -> None:
        self._paths, self._carried = paths, set(carried or ())
        self._is_loop = carried is not None
        self._stale = [path.find_stale(versions) for path in paths]
        self._key_orders = {k: orders for path in paths for k, orders in path.key_orders.items()}
        self._joined: dict[tuple[int, ...], Any] = {}
        self._containers: dict[int, tuple[Any, Contents]] = {}
        self._faults: dict[int, Fault] = {}
        self._overwritten = frozenset[int]().union(*(path.overwritten for path in paths))
        self._holes: list[tuple[Value, list[Any]]] = []
        self._copies: list[tuple[Any, list[Any]]] = []  # each with its originals
        self.widened = False  # whether the first snapshot does not already stand for all
        first = paths[0]
        for name, cell in first.roots:
            self._join(name, [cell] * len(paths))
        try:
            result = self._join("the result", [path.result for path in paths])
        except _Conflict as conflict:
            raise CompileError(f"{here()}: {self._explain('the result', conflict)}") from None
        self.snapshot = Snapshot(
            first.roots,
            self._containers,
            self._faults,
            self._overwritten,
            here(),
            result,
            tied=self._ties(),
            key_orders=self._key_orders,
            versions=versions,
            stale=frozenset[int]().union(*self._stale),
        )

    @property
    def holes(self) -> list[Value]:
        return [hole for hole, _ in self._holes]

    def get_initial_values(self) -> list[tuple[Value, Any]]:
        """Each new variable, with what it is in the first snapshot."""
        firsts = ((hole, sources[0]) for hole, sources in self._holes)
        return [(hole, x) for hole, x in firsts if x is not _UNSET and x is not hole]

    def store(self) -> None:
        """Has each path set the variables."""
        recorder = current()
        targets = {id(hole) for hole in self.holes}
        for i, path in enumerate(self._paths):
            recorder.overwritten = path.overwritten
            stores = []
            for hole, sources in self._holes:
                if (source := sources[i]) is _UNSET or source is hole:
                    continue
                text, at = write(source), source._at if isinstance(source, Value) else path.at
                if id(source) in targets:  # another store may be about to change it
                    path.slot.append(Store(old := recorder.variable("old"), text, at))
                    text = old
                stores.append(Store(hole._variable, text, at))
            path.slot.extend(stores)

    def _ties(self) -> Ties:
        tied = {
            key: tie
            for path in self._paths
            for key, tie in path.tied.items()
            if key in self._containers or isinstance(tie[1], Value)
        }
        for made, originals in self._copies:
            for x in originals:
                is_outer = not any(id(x) in path.containers for path in self._paths)
                if id(x) in self._containers or is_outer:
                    for y in made, x:
                        tied[id(y)] = (here(), y, self._containers.get(id(y), (y, None))[1])
        return tied

    def _explain(self, subject: str, conflict: _Conflict) -> str:
        lines = [f"{subject} {conflict.how}"]
        if conflict.remedy:
            return f"{lines[0]}\n  {here()}: the paths part or meet here\n  help: {conflict.remedy}"
        for path, x in zip(self._paths, conflict.objects, strict=True):
            held = path.containers.get(id(x))
            what = "not set" if x is _UNSET else f"{x!r:.60}"
            if held and isinstance(x, list | tuple | set | dict | collections.deque):
                form = list(held[1]) if isinstance(x, dict) else len(held[1])
                what = f"a {type(x).__name__} of {form}"
            lines.append(f"  {path.at}: {what} here")
        help_ = "give it one form on every path; ab.record and ab.Union may differ by sample"
        return "\n".join([*dict.fromkeys(lines), f"  help: {help_}"])

    def _join(self, name: str, objects: list[Any]) -> Any:
        key = tuple(map(id, objects))
        if key not in self._joined:
            self._joined[key] = objects[0]  # for what leads back to itself
            try:
                self._joined[key] = self._join_new(name, objects)
            except _Conflict as conflict:
                self._joined[key] = conflict
        if isinstance(self._joined[key], _Conflict):
            raise self._joined[key]
        return self._joined[key]

    def _join_new(self, name: str, objects: list[Any]) -> Any:
        present = [x for x in objects if x is not _UNSET]
        first = present[0]
        held = [
            path.containers.get(id(x), (x, None))[1]
            for path, x in zip(self._paths, objects, strict=True)
        ]
        alike = all(_equal(first, x) for x in objects)
        for x, h, stale in zip(objects, held, self._stale, strict=True):
            is_reshaped = h and not _heap.has_layout(x, h)
            if is_reshaped or (stale and id(_heap.get_memory_owner(x)) in stale):
                raise _Conflict(objects, *explain_stale(x))
        if isinstance(first, types.CellType) and alike and None not in held:
            return self._join_cell(name, first, [h or {} for h in held])
        if all(map(is_numeric, present)):
            if alike and all(_is_same_array(h, held[0]) for h in held):
                if held[0] is not None:
                    self._containers[id(first)] = (first, held[0])
                return first
            if any(len(h) > len(_heap.get_item_keys(h)) for h in held if h):
                raise _Conflict(objects, "is an array with attributes, and differs by sample")
            sources = [
                _heap.array_from(x, h) if h and isinstance(x, np.ndarray) else x
                for x, h in zip(objects, held, strict=True)
            ]
            if any(
                isinstance(x, np.ndarray) and x.nbytes > _heap.MAX_COPIED_BYTES for x in sources
            ):
                raise _Conflict(objects, "is one of several arrays above 16 MiB")
            arrays = [x for x in objects if isinstance(x, np.ndarray)]
            hole = self._hole(name, sources, arrays)
            self._copies.append((hole, arrays))
            return hole
        if alike and None in held:
            return first
        held = [
            _heap.contents(x) if x is not _UNSET and h is None else h
            for x, h in zip(objects, held, strict=True)
        ]  # of outer objects
        if len(present) < len(objects) and type(first) not in (list, tuple, dict):
            raise _Conflict(objects, "is not set on every path")
        given = [h for x, h in zip(objects, held, strict=True) if x is not _UNSET]
        model = given[0]
        if model is None or any(type(x) is not type(first) for x in present):
            raise _Conflict(objects, "is a different kind of object on different paths")
        if any(h is None or h.keys() != model.keys() for h in given):
            raise _Conflict(objects, "has a length or keys that differ by sample")
        if not alike and isinstance(first, _FUNCTION_TYPES):
            raise _Conflict(objects, "is a different function on different paths")
        if isinstance(first, dict | set) and any(
            _get_key_types(h or {}) != _get_key_types(model) for h in given
        ):
            raise _Conflict(objects, "has keys whose types differ by sample")
        is_view = _heap.get_viewed(first) is not first
        if not alike and (is_view or len({_heap.get_settings(x) for x in present}) > 1):
            raise _Conflict(objects, "is a different kind of object on different paths")
        is_closure = isinstance(first, types.FunctionType)
        items = {
            k: self._join(
                k if is_closure and isinstance(k, str) else name,
                [_UNSET if h is None else h[k] for h in held],
            )
            for k in model
        }
        if isinstance(first, tuple):
            is_kept = _heap.same(items, model) and (alike or type(first) is tuple)
            made = first if is_kept else _heap.copy_with(first, items)
        else:
            made = first if alike else _heap.copy_with(first, items)
            if not alike:
                self._copies.append((made, present))
        if (target := _heap.get_ordered_dict(made)) is not None:
            self._join_key_orders(target, list(map(_heap.get_ordered_dict, objects)), held)
        self._containers[id(made)] = (made, items)
        return made

    def _join_key_orders(self, made: Any, objects: list[Any], held: list[Contents | None]) -> None:
        paths = [
            None if h is None else (_heap.get_item_keys(h), path.key_orders.get(id(x)))
            for path, x, h in zip(self._paths, objects, held, strict=True)
        ]
        present = list(filter(None, paths))
        first_keys, first = present[0]
        self._key_orders.pop(id(made), None)
        if all(keys == first_keys and _is_same_choice(own, first) for keys, own in present):
            if first:
                self._key_orders[id(made)] = dataclasses.replace(first, target=made)
            return
        orders: list[list[Any]] = []
        sources: list[Any] = []
        is_known = not self._is_loop
        for path in paths:
            keys, own = path or ([], None)
            if own and own.selector is not None:
                sources.append(_Offset(own.selector, len(orders)))
                orders += [own.get_keys(i, keys) for i in range(len(own.orders))]
            else:
                is_known &= own is None
                sources.append(len(orders) if path else _UNSET)
                orders += [keys] if path else []
        if is_known and len(orders) <= _MAX_KEY_ORDERS:
            selector = self._hole("key_order", sources, [])
            self._key_orders[id(made)] = KeyOrders(made, selector, tuple(orders), here())
        else:
            self._key_orders[id(made)] = KeyOrders(made, None, (), here())
            self.widened |= first is None or first.selector is not None

    def _join_cell(self, name: str, cell: types.CellType, held: list[Contents]) -> types.CellType:
        faults = (
            path.faults.get(id(cell)) for path, h in zip(self._paths, held, strict=True) if not h
        )
        fault = next(filter(None, faults), None)
        self._containers[id(cell)] = (cell, {})
        if not fault and any(held):
            try:
                joined = self._join(name, [h.get(0, _UNSET) for h in held])
                self._containers[id(cell)] = (cell, {0: joined})
            except _Conflict as conflict:
                fault = Fault(name, self._explain(f"'{name}'", conflict))
        if fault:
            self._faults[id(cell)] = fault
            self.widened |= bool(held[0]) or id(cell) not in self._paths[0].faults
        return cell

    def _hole(self, name: str, sources: list[Any], arrays: list[Any]) -> Value:
        hole: Value = sources[0]
        if id(hole) in self._carried:
            self._carried.remove(id(hole))
        else:
            self.widened = True
            kind = Shape if all(isinstance(x, Shape) for x in sources) else Value
            hole = kind(current().variable(name))
            current().rename(hole._variable, name if name.isidentifier() else "result")
        bases = frozenset(map(get_memory_number, arrays))
        values = [hole, *(x for x in sources if isinstance(x, Value))]
        memory = bases.union(*(x._memory for x in values))
        # Writes so far do not make the hole stale, but a later write to the same memory does.
        successor = new_memory()
        for overwritten in memory & self._overwritten:
            current().successors.setdefault(overwritten, []).append(successor)
        is_overwritten = not memory or not memory.isdisjoint(self._overwritten)
        hole._memory = (memory - self._overwritten) | ({successor} if is_overwritten else set())
        hole._reach = hole._memory.union(bases, *(x._reach for x in values))
        classes = (_get_classes(x) for x in sources if x is not _UNSET)
        hole._classes = tuple(dict.fromkeys(kind for own in classes for kind in own))
        self._holes.append((hole, sources))
        return hole
