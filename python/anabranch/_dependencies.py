"""Tells whether the Python objects that a trace may have read have changed since."""

import functools
import types
from collections.abc import Iterator
from typing import Any

from anabranch import _heap, _outer, _source, _versions
from anabranch._heap import Contents


def _get_names(function: types.FunctionType) -> set[str]:
    """The names and strings in the code, any of which may name an attribute."""
    codes = list(_source.codes(function.__code__))
    strings = {x for code in codes for x in code.co_consts if isinstance(x, str)}
    return strings.union(*(code.co_names for code in codes))


def _get_implicit_methods(kind: type) -> Iterator[types.FunctionType]:
    """The properties and special methods, which run without being rewritten."""
    for name, member in vars(kind).items():
        if isinstance(member, property | functools.cached_property):
            member = member.fget if isinstance(member, property) else member.func
        elif not name.startswith("__") or name == "__init__":
            continue
        if isinstance(member, types.FunctionType):
            yield member


def _compute_digest(x: Any, key: Any) -> bytes | None:
    try:
        return _versions.compute_digest(x if key is _outer.WHOLE else x[key])
    except LookupError:
        return None


class Dependencies:
    """Follows only the attributes that the traced code names, since `run` checks at every call."""

    def __init__(self, states: list[_outer.OuterState], constants: list[Any]) -> None:
        """`constants` has the arrays and tensors whose elements are in the spec."""
        functions = [function for state in states for function in state.functions.values()]
        roots = [x for state in states for _, x in state.roots]
        self._names: set[str] = set().union(*map(_get_names, functions))
        self._contents: list[tuple[Any, Contents]] = []
        self._attributes: list[tuple[Any, Contents]] = []
        while True:
            name_count = len(self._names)
            self._collect(roots)
            if len(self._names) == name_count:
                break
        reached = (x for state in states for x in state.reached_items if type(x) is not tuple)
        self._contents += [(x, held) for x in reached if (held := _heap.contents(x)) is not None]
        for state in states:
            for x in constants:
                state.note_read(x)
        reads = {(id(x), id(key)): (x, key) for state in states for x, key in state.opaque_reads}
        self._digests = [(x, key, _compute_digest(x, key)) for x, key in reads.values()]

    def _collect(self, roots: list[Any]) -> None:
        self._contents, self._attributes = [], []
        pending, seen = list(roots), dict[int, Any]()
        while pending:
            x = pending.pop()
            if _heap.is_atom(x) or id(x) in seen:
                continue
            seen[id(x)] = x
            held = _heap.contents(x)
            if held is None or (isinstance(x, type | types.ModuleType) and _heap.is_installed(x)):
                continue
            if isinstance(x, type):
                for method in _get_implicit_methods(x):
                    self._names |= _get_names(method)
                    pending.append(_outer.get_globals(method))
            pending += x.__bases__ if isinstance(x, type) else [type(x)]
            if self._has_only_attributes(x):
                held = self._select_named(held)
                self._attributes.append((x, held))
            elif type(x) is not tuple:
                self._contents.append((x, held))
            if len(held) <= _outer.MAX_EAGER_ITEMS:
                pending += held.values()

    def _has_only_attributes(self, x: Any) -> bool:
        if not self._names.isdisjoint(("getattr", "vars", "__dict__", "asdict", "astuple")):
            return isinstance(x, types.ModuleType)
        kind = type(x)
        is_own = _heap.is_users(kind.__module__) and not _heap.is_installed(kind)
        is_container = isinstance(x, dict | list | tuple | set) or hasattr(kind, "__iter__")
        return isinstance(x, type | types.ModuleType) or (is_own and not is_container)

    def _select_named(self, held: Contents) -> Contents:
        return {name: item for name, item in held.items() if name in self._names}

    def have_changed(self) -> bool:
        return not (
            all(_heap.is_unchanged(x, held) for x, held in self._contents)
            and all(
                _heap.same(self._select_named(_heap.contents(x) or {}), held)
                for x, held in self._attributes
            )
            and all(_compute_digest(x, key) == old for x, key, old in self._digests)
        )
