"""Collects the steps of a spec while a Python function runs on stand-ins.

The C++ frontend traces those steps for the types of the fields, so nothing here knows a type.
`_probe` asks it for one where Python cannot go on without.
"""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from anabranch._errors import here, refusal

# A list of steps. It may hold further lists, which are filled in later and flattened at the end.
Steps = list[Any]

# In expressions and targets, a variable is its number between two NULs until it gets its name.
_VARIABLE = re.compile("\0([0-9]+)\0")

MAX_VARIABLES = 100_000

_local = threading.local()


@dataclass
class Store:
    """Sets a variable where paths are about to meet. It is left out if nothing reads that."""

    target: str
    expression: str
    at: str


@dataclass(eq=False)
class Query:
    """Marks where `_probe` asked about an expression. It is left out of the spec."""

    expression: str
    at: str
    is_for_type: bool
    answer: Any = None


# Given the steps of an unfinished block, returns steps that run them from the enclosing block.
# With `force`, they run whatever the block's condition is.
Wrapper = Callable[[Steps, bool], Steps]


@dataclass
class _OpenBlock:
    outer_steps: Steps
    wrap: Wrapper
    is_repeated: bool


class Recorder:
    def __init__(self, field_types: Sequence[Any] | None = None) -> None:
        self.field_types = field_types
        # The pipeline's own steps and outputs, while its collate stage is being recorded.
        self.first_stage: dict[str, Any] | None = None
        self.queries: list[Query] = []  # those that `_probe.verify_queries` has yet to repeat
        self.answers: dict[Any, Any] = {}  # of the other queries
        self._open_blocks: list[_OpenBlock] = []
        # While an op's arguments are written: its call, with a given name for each function.
        self.format_pending_call: Callable[[str], str] | None = None
        # Whether a `for`, `list` or `sum` takes a short value of fixed length apart, which is
        # tried only if the function cannot be compiled otherwise; and whether any could.
        self.should_unroll = self.can_unroll = False
        self.expressions: dict[str, str] = {}  # by variable, for those that are set only once
        self.has_imported_constant = False  # whether a value of an earlier trace was used
        self.array_constants: list[Any] = []
        self.placeholder_count = 0  # how often a value has been formatted
        # Called with each value that is read, and with each that is written to in place.
        self.on_read: Callable[[Any], None] = lambda value: None
        self.on_overwrite: Callable[[Any], None] = lambda value: None
        self.preamble: Steps = []
        self.steps: Steps = [self.preamble]
        self.sections: dict[str, dict[str, Any]] = {"parameters": {}, "unions": {}, "constants": {}}
        self.callbacks: dict[str, Callable[..., Any]] = {}
        # The values whose arrays the program has written to in place, on the path being recorded.
        self.overwritten: frozenset[int] = frozenset()
        # For each, the variable that says whether that was a tensor, and not a scalar.
        self.flags: dict[int, str] = {}
        # For each overwritten memory, the numbers that it has in values joined since the write.
        self.successors: dict[int, list[int]] = {}
        # Gives the expression for a Python function that is passed to an op.
        self.define: Callable[[Callable[..., Any]], str] | None = None
        self._names: list[str] = []
        self._named: set[str] = set()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        outer, _local.recorder = current_or_none(), self
        try:
            yield
        finally:
            _local.recorder = outer

    @contextlib.contextmanager
    def block(
        self, wrap: Wrapper = lambda steps, force: steps, is_repeated: bool = False
    ) -> Iterator[Steps]:
        outer, self.steps = self.steps, []
        self._open_blocks.append(_OpenBlock(outer, wrap, is_repeated))
        try:
            yield self.steps
        finally:
            self._open_blocks.pop()
            self.steps = outer

    def is_in_repeated_block(self) -> bool:
        return any(block.is_repeated for block in self._open_blocks)

    def build_prefix(self, query: Query, force: bool = False) -> Steps:
        """The steps so far, with every open block closed after `query`."""
        steps = [*self.steps, query]
        for block in reversed(self._open_blocks):
            steps = [*block.outer_steps, *block.wrap(steps, force)]
        return steps

    def contains(self, query: Query) -> bool:
        """False if the query was made in an attempt at a loop that was discarded."""
        return any(node is query for node in _walk_steps(self.steps))

    def slot(self) -> Steps:
        """A place here for steps that are not yet known."""
        steps: Steps = []
        self.steps.append(steps)
        return steps

    def emit(self, step: dict[str, Any]) -> None:
        self.steps.append({**step, "at": step.get("at") or here()})

    def variable(self, name: str) -> str:
        if len(self._names) == MAX_VARIABLES:
            raise refusal(
                f"the pipeline is too large: tracing it makes more than {MAX_VARIABLES} values\n"
                "  help: a loop on plain values is unrolled; loop on a per-sample value"
            )
        self._names.append(name if name.isidentifier() else "result")
        return f"\0{len(self._names) - 1}\0"

    def mark_overwritten(self, memory: int, condition: str) -> None:
        """Makes reading a tensor that has this memory an error, if `condition` holds."""
        self.overwritten |= {memory}
        if memory not in self.flags:
            self.flags[memory] = self.variable("written")
            self.preamble.append(Store(self.flags[memory], "False", here()))
        flag = self.flags[memory]
        self.steps.append(Store(flag, f"{condition} or {flag}", here()))
        for successor in self.successors.get(memory, ()):
            self.mark_overwritten(successor, condition)

    def inline_variables(self, expression: str) -> str:
        """Replaces each variable by its expression. One that has none becomes `unknown`."""
        return _VARIABLE.sub(
            lambda match: f"({self.inline_variables(self.expressions.get(match[0], 'unknown'))})",
            expression,
        )

    def rename(self, variable: str, name: str) -> None:
        """Gives a variable the first name that the program gives it."""
        match = _VARIABLE.fullmatch(variable)
        if match and variable not in self._named:
            self._named.add(variable)
            self._names[int(match[1])] = name

    def finish(
        self, outputs: dict[str, str], steps: Steps | None = None, query: Query | None = None
    ) -> dict[str, Any]:
        """The steps and outputs as JSON values. `query` becomes a call of `_capture`."""
        steps = self.steps if steps is None else steps
        live = _find_live_variables([steps, outputs, query and query.expression])
        numbers: dict[str, int] = {}

        def name(match: re.Match[str]) -> str:
            return f"{self._names[int(match[1])]}#{numbers.setdefault(match[1], len(numbers) + 1)}"

        def flatten(items: Steps) -> Iterator[Any]:
            for item in items:
                if isinstance(item, list):
                    yield from flatten(item)
                elif isinstance(item, Query):
                    if item is query:
                        capture = f"_capture({item.expression})"
                        yield render({"set": "_captured", "to": capture, "at": item.at})
                elif not isinstance(item, Store):
                    yield render(item)
                elif item.target in live:
                    yield render({"set": item.target, "to": item.expression, "at": item.at})

        def render(node: Any) -> Any:
            if isinstance(node, dict):
                return {key: render(part) for key, part in node.items()}
            if isinstance(node, tuple):
                return [render(part) for part in node]
            if isinstance(node, list):
                return list(flatten(node))
            return _VARIABLE.sub(name, node) if isinstance(node, str) else node

        return {"steps": render(steps), "outputs": render(outputs)}


def _walk_steps(root: Any) -> Iterator[Any]:
    """Yields every expression, Store and Query."""
    nodes = [root]
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict | list | tuple):
            nodes.extend(node.values() if isinstance(node, dict) else node)
        else:
            yield node


def _find_live_variables(root: Any) -> set[str]:
    stores: dict[str, list[str]] = {}
    read: list[str] = []
    for node in _walk_steps(root):
        if isinstance(node, Store):
            stores.setdefault(node.target, []).append(node.expression)
        elif isinstance(node, str):
            read.append(node)
    live: set[str] = set()
    while read:
        for match in _VARIABLE.finditer(read.pop()):
            live.add(match[0])
            read.extend(stores.pop(match[0], ()))
    return live


def current_or_none() -> Recorder | None:
    return getattr(_local, "recorder", None)


def current() -> Recorder:
    recorder = current_or_none()
    if recorder is None:
        raise refusal("per-sample values exist only while their pipeline is traced")
    return recorder
