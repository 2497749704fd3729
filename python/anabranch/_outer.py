"""The objects that exist before the pipeline runs, and so outlive each sample."""

import itertools
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from anabranch import _heap, _source, _versions
from anabranch._heap import Contents

# The items of a longer container are watched only once the traced code reaches them.
MAX_EAGER_ITEMS = 1000

WHOLE = object()  # in place of a subscript


@dataclass
class Watched:
    name: str
    target: Any
    initial: Contents
    latest: Contents


class OuterState:
    def __init__(self, versions: _versions.Versions, on_generator: Callable[[Any], None]) -> None:
        self._versions, self._on_generator = versions, on_generator
        self.watched: dict[int, Watched] = {}
        # Outer objects that are not compared at each branch, with the names that lead to them.
        self.deferred: dict[int, tuple[str, Any]] = {}
        self.roots: list[tuple[str, Any]] = []
        self.functions: dict[types.CodeType, types.FunctionType] = {}
        self.written: set[int] = set()  # the watched objects that the traced code may write to
        self.opaque_reads: list[tuple[Any, Any]] = []
        self.reached_items: list[Any] = []  # inside long containers
        self._names: set[str] = set()  # the globals and attributes that the functions name
        self._installed_modules: list[types.ModuleType] = []
        self._library_modules: list[types.ModuleType] = []
        self._long_containers: set[int] = set()
        self._seen_versions: dict[int, int] = {}

    def __contains__(self, x: Any) -> bool:
        return id(x) in self.watched or id(x) in self.deferred

    def add_function(self, function: types.FunctionType, with_closure: bool) -> None:
        code = function.__code__
        roots: list[tuple[str, Any]] = [(code.co_name, function)] if with_closure else []
        if code not in self.functions:
            self.functions[code] = function
            used = get_globals(function)
            roots.append(("a global", used))
            self._names.update(used.names)
        if with_closure:
            roots.append(("a default", (function.__defaults__, function.__kwdefaults__)))
        self.add_roots(roots)

    def add_roots(self, roots: Iterable[tuple[str, Any]]) -> None:
        roots = list(roots)
        self.roots += roots
        self._watch(roots)

    def _watch(self, roots: list[tuple[str, Any]]) -> None:
        def should_descend(x: Any, held: Contents) -> bool:
            if isinstance(x, types.ModuleType) and _heap.is_installed(x):
                self._installed_modules.append(x)
                return False
            if len(held) > MAX_EAGER_ITEMS:
                self._long_containers.add(id(x))
            return len(held) <= MAX_EAGER_ITEMS

        more: list[tuple[str, Any]] = []
        for name, x, held in _heap.walk(roots, lambda x: id(x) in self.watched, should_descend):
            if _versions.is_random_generator(x):
                self._on_generator(x)
            if held is None:
                if isinstance(x, types.ModuleType) and x not in self:
                    self._library_modules.append(x)
                self.deferred.setdefault(id(x), (name, x))
                continue
            self.watched[id(x)] = Watched(name, x, held, held)
            bases = x.__bases__ if isinstance(x, type) else (type(x),)
            more += [(name, base) for base in bases if base not in self and _is_own_class(base)]
        # All that an installed package holds would be too much to compare at each branch.
        for module in self._installed_modules:
            named = ((name, vars(module)[name]) for name in self._names & vars(module).keys())
            more += [(name, x) for name, x in named if not _heap.is_atom(x) and x not in self]
        for module in self._library_modules:
            named = ((name, vars(module)[name]) for name in self._names & vars(module).keys())
            more += [
                (name, x) for name, x in named if x not in self and _versions.has_hidden_state(x)
            ]
        if more:
            self._watch(more)

    def add_item(self, container: Any, item: Any) -> None:
        """Call this with what the traced code takes from a container."""
        if id(container) in self._long_containers:
            count = len(self.watched)
            self._watch([(self.watched[id(container)].name, item)])
            new_entries = itertools.islice(self.watched.values(), count, None)
            self.reached_items += [entry.target for entry in new_entries]

    def add_all_items(self, container: Any) -> None:
        """Call this when the traced code may take any items from a container."""
        if id(container) in self._long_containers:
            self._long_containers.remove(id(container))
            entry = self.watched[id(container)]
            if _heap.holds_only_atoms(entry.latest):
                return
            items = ((entry.name, item) for item in entry.latest.values())
            for name, x, _ in _heap.walk(items, self.__contains__):
                self.deferred[id(x)] = (name, x)
                self.reached_items.append(x)

    def note_read(self, x: Any, key: Any = WHOLE) -> None:
        """Call this with what the traced code reads, or with a container and a subscript."""
        if id(x) in self.deferred and _versions.has_hidden_state(x):
            self.opaque_reads.append((x, key))

    def note_write(self, x: Any) -> None:
        """Call this before code runs that may change `x`."""
        if id(x) in self.deferred:
            self._watch([self.deferred[id(x)]])
        if id(x) in self.watched:
            self.written.add(id(x))

    def owns_memory_of(self, array: Any) -> bool:
        return array in self or _heap.get_memory_owner(array) in self

    def find_change(self) -> str | None:
        """The name of something that has changed since the last call, if any has."""
        changed = None
        for entry in self.watched.values():
            x = entry.target
            if type(x) is tuple or _heap.is_unchanged(x, entry.latest):
                continue
            now = _heap.contents(x) or {}
            keys = [key for key in now if now[key] is not entry.latest.get(key)]
            changed = keys[0] if keys and isinstance(x, _heap.Globals) else entry.name
            entry.latest = now
        versions = self._versions.refresh()
        for key, number in versions.items():
            if number != self._seen_versions.get(key):
                changed = self.get_name(self._versions.objects[key]) or changed
        self._seen_versions = versions
        return changed

    def get_name(self, x: Any) -> str | None:
        """The name that leads to an object with hidden state, or to a view of it."""
        if id(x) in self.deferred:
            return self.deferred[id(x)][0]
        if id(x) in self.watched:
            return self.watched[id(x)].name
        views = self.deferred.values() if isinstance(x, np.ndarray) else ()
        return next((name for name, view in views if _heap.get_memory_owner(view) is x), None)

    def get_changed(self) -> list[Watched]:
        """The watched objects that differ from when they were first seen."""
        self.find_change()
        return [
            entry
            for entry in self.watched.values()
            if not _heap.same(entry.initial, entry.latest, isinstance(entry.target, dict))
        ]

    def get_changed_opaque(self) -> list[tuple[str, Any]]:
        """The iterators, large arrays and objects of libraries that have changed, with names."""
        objects = (self._versions.objects[key] for key in self._versions.refresh())
        return [(name, x) for x in objects if (name := self.get_name(x))]


def get_globals(function: types.FunctionType) -> _heap.Globals:
    names = (name for code in _source.codes(function.__code__) for name in code.co_names)
    return _heap.Globals(function.__globals__, tuple(dict.fromkeys(names)))


def _is_own_class(kind: type) -> bool:
    return _heap.is_users(kind.__module__) and not _heap.is_installed(kind)
