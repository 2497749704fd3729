"""Checks that one trace stands for every sample.

Python would run the function once for each sample. If a trace changes an object that outlives the
sample, advances a random generator or calls into a library, then the next run might go otherwise.
So the function is traced again, and refused if that shows a difference or a draw.
"""

import ast
import contextlib
import re
import threading
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from anabranch import _heap, _random, _source, _text, _versions
from anabranch._errors import CompileError, place
from anabranch._flow import Flow
from anabranch._outer import OuterState, Watched

# With other threads running, a line draws if a generator advances there in this many traces.
_DRAW_CONFIRMATIONS = 5
# If a library seeds a generator from the system, this many traces must agree.
_ENTROPY_TRACES = 12

_LOCATION = re.compile(r":[0-9]+$")

_HELP = (
    "  help: use sample_id, ab.parameter or a draw such as ab.uniform, "
    "or keep the state in ab.host_callback"
)


@dataclass
class Recording:
    """One run of a pipeline's function, and of its collate function."""

    spec: dict[str, Any]
    flows: list[Flow]
    draws: _random.DrawDetector

    @property
    def outer_states(self) -> list[OuterState]:
        return [flow.state.outer for flow in self.flows]

    def get_changed_names(self) -> list[str]:
        names: list[str] = []
        for outer in self.outer_states:
            for entry in outer.get_changed():
                is_globals = isinstance(entry.target, _heap.Globals)
                names += _get_changed_keys(entry) if is_globals else [entry.name]
            names += [name for name, _ in outer.get_changed_opaque()]
        return names


Record = Callable[[_random.DrawDetector], Recording]


def _get_changed_keys(entry: Watched) -> list[Any]:
    return [key for key, item in entry.latest.items() if item is not entry.initial.get(key)]


def _find_difference(a: Any, b: Any, at: str) -> str | None:
    """The location of the first step in which two specs differ, apart from messages."""
    if isinstance(a, dict) and isinstance(b, dict):
        at = a["at"] if _LOCATION.search(str(a.get("at"))) else at
        pairs = [(a[key], b.get(key)) for key in a if key not in ("message", "fail", "at")]
    elif isinstance(a, list) and isinstance(b, list):
        pairs = list(zip(a, b, strict=False))
    else:
        return None if a == b else at
    differences = (_find_difference(x, y, at) for x, y in pairs)
    return next(filter(None, differences), None if len(a) == len(b) else at)


def _get_nodes(outer: OuterState) -> Iterator[tuple[str, ast.AST]]:
    """The syntax nodes of the traced functions with their files, apart from those of messages."""
    for function in outer.functions.values():
        with contextlib.suppress(_source.NoSource):
            pending: list[ast.AST] = [_source.find(function)[0]]
            while pending:
                node = pending.pop()
                yield function.__code__.co_filename, node
                if not _only_shows_message(node):
                    pending += ast.iter_child_nodes(node)


def _only_shows_message(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return all(map(_only_shows_message, [*node.body, *node.orelse]))
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and _get_key(call.func) in _text.OUTPUT_FUNCTIONS


def _get_key(node: ast.AST) -> Any:
    """The name, attribute or constant subscript that the node ends in."""
    if isinstance(node, ast.Subscript):
        return node.slice.value if isinstance(node.slice, ast.Constant) else None
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _find_counters(outer: OuterState) -> tuple[set[Any], set[Any]]:
    """The keys of the numbers that the trace has changed, and of the containers that it grew."""
    changed = outer.get_changed()
    grown = {id(x.target) for x in changed if len(x.latest) > len(x.initial)} & outer.written
    numbers, containers = set(), set()
    for entry in outer.watched.values() if changed else ():
        for key, new in entry.latest.items():
            old = entry.initial.get(key)
            name = entry.name if isinstance(entry.target, types.CellType) else key
            if isinstance(old, int | float) and isinstance(new, int | float) and old != new:
                numbers.add(name.name if isinstance(name, _heap.Attribute) else name)
            elif id(new) in grown:
                containers.add(name)
    return numbers, containers


def _refuse_counters(outer: OuterState) -> None:
    """A counter may change the result only after many samples, which two traces do not show."""
    numbers, containers = _find_counters(outer)
    nodes = list(_get_nodes(outer)) if numbers or containers else []
    incremented, own_reads = set(), set[ast.AST]()
    for _, node in nodes:
        if isinstance(node, ast.AugAssign):
            incremented.add(_get_key(node.target))
        elif isinstance(node, ast.Assign):
            keys = {_get_key(target) for target in node.targets} & numbers
            reads = [x for x in ast.walk(node.value) if _get_key(x) in keys]
            own_reads.update(reads)
            incremented.update(map(_get_key, reads))
    for filename, node in nodes:
        if isinstance(node, ast.Call) and _get_key(node.func) == "len" and node.args:
            key, counters = _get_key(node.args[0]), containers
        elif isinstance(getattr(node, "ctx", None), ast.Load) and node not in own_reads:
            key, counters = _get_key(node), numbers & incremented
        else:
            continue
        if key is not None and key in counters:
            raise CompileError(
                f"{place(filename, getattr(node, 'lineno', None))}: {key!r} outlives the sample "
                f"and changes with each one, but the function runs only while it is traced\n{_HELP}"
            )


def _undo_writes(outer: OuterState) -> None:
    """Undoes what a repeated trace wrote, and nothing that only another thread can have."""
    changed = outer.get_changed()
    nodes = _get_nodes(outer) if changed else ()
    declared = {x for _, n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for x in n.names}
    for entry in reversed(changed):
        target, is_cell = entry.target, isinstance(entry.target, types.CellType)
        if isinstance(target, _heap.Globals):
            target.namespace.update({k: x for k, x in entry.initial.items() if k in declared})
        elif id(target) in outer.written or (is_cell and entry.name in declared):
            _heap.restore(target, entry.initial)


def _compare(first: Recording, again: Recording, at: str) -> None:
    for flow in again.flows:
        for name, x in flow.state.outer.get_changed_opaque():
            if _versions.is_iterator(x):
                advanced_at = flow.state.iterator_locations.get(id(x), at)
                raise CompileError(
                    f"{advanced_at}: the iterator '{name}' outlives the sample, "
                    f"but advances only while the function is traced\n{_HELP}"
                )
    if location := _find_difference(first.spec, again.spec, at):
        names = first.get_changed_names()
        cause = (
            f"it changes '{names[0]}', which outlives the sample"
            if names
            else "it reads a clock, a random generator or other state outside the sample"
        )
        raise CompileError(
            f"{location}: the function gives another result each time it runs: {cause}\n{_HELP}"
        )
    for outer in again.outer_states:
        _refuse_counters(outer)


def _refuse_draws(record: Record, at: str) -> None:
    """For when a generator has advanced, which another thread may have caused."""
    suspects: list[_random.Draw] | None = None
    for _ in range(_DRAW_CONFIRMATIONS):
        is_only_thread = threading.active_count() == 1
        with _repeat(record, should_attribute=True) as again:
            generator, draws = again.draws.find_advanced_generator(), again.draws.draws
        if generator and is_only_thread and threading.active_count() == 1:
            suspects = draws or [_random.Draw(generator, at)]
            break
        suspects = [draw for draw in draws if suspects is None or draw in suspects]
        if not suspects:
            return
    assert suspects
    raise _random.make_refusal(f"this use of {suspects[0].generator_name}", suspects[0].user_line)


@contextlib.contextmanager
def _repeat(record: Record, should_attribute: bool = False) -> Iterator[Recording]:
    detector = _random.DrawDetector()
    with detector.watch(should_attribute):
        again = record(detector)
    try:
        yield again
    finally:
        for outer in again.outer_states:
            _undo_writes(outer)


def verify(first: Recording, record: Record, at: str) -> None:
    """`record` traces the function again, without printing. `at` is the function's location."""
    if first.draws.find_advanced_generator():
        _refuse_draws(record, at)
    elif not any(flow.has_called_library for flow in first.flows) and not first.get_changed_names():
        return
    for count in range(_ENTROPY_TRACES):
        with _repeat(record) as again:
            # The first run may have filled a cache with values, which later runs read instead.
            if count == 0 and again.flows[0].recorder.has_imported_constant:
                first = again
                continue
            _compare(first, again, at)
        if not again.draws.has_read_entropy:
            return
