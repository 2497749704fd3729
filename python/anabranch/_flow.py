"""What rewritten branches, loops, exits and calls do: run as Python, or record steps."""

import contextlib
import functools
import itertools
import re
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from anabranch import _heap, _probe
from anabranch._array_views import ArrayViews
from anabranch._errors import CompileError, Left, Signal, here, place, refusal
from anabranch._join import Snapshot
from anabranch._range import Range
from anabranch._recorder import Recorder, Steps, Store, Wrapper
from anabranch._state import State
from anabranch._value import NeedsPlainValue, Value, compute, get_unrolled_length, write

Body = Callable[[], Any]

# A plain `for` that some samples return from is unrolled up to this many trips.
_MAX_UNROLLED = 16
# One that has to become a loop over its items gets a copy of its body for each.
MAX_ITEMS = 1000

_CAUGHT = "only some samples raise this, so it cannot be caught"

# Python's message for an operation that a stand-in lacks has the name of its class.
_STAND_IN_CLASS = re.compile(r"\b(Value|Shape|OptionalField|Range)\b")

_local = threading.local()


class OuterWriteError(CompileError):
    """The trace has changed an object that outlives the sample, so it must not be retried."""


@dataclass
class _Exit(Signal):
    """A `break`, `continue` or `return` that every sample on the path takes."""

    kind: str
    result: Any = None


@dataclass
class _Restart(Signal):
    """A loop that was running as plain Python turns out to differ by sample."""

    loop: "_Loop"


@dataclass(eq=False)
class _Loop:
    traced: bool
    unrolls_returns: bool = False
    exits: dict[str, list[Snapshot]] = field(default_factory=lambda: {"break": [], "continue": []})
    cells: int | None = None


@dataclass(eq=False)
class _Frame:
    cells: int
    exits: dict[str, list[Snapshot]] = field(default_factory=lambda: {"return": []})


class Flow:
    """One run of a pipeline's function on stand-ins."""

    def __init__(
        self,
        recorder: Recorder,
        max_trips: int | None,
        quiet: bool,
        on_generator: Callable[[Any], None] = lambda generator: None,
    ) -> None:
        self.recorder, self.state = recorder, State(on_generator)
        self.array_views = ArrayViews(recorder, self.state)
        self.has_called_library = False  # whether code has run that may read a clock or the like
        self.quiet = quiet  # whether `print` and debuggers are passed over
        self._limit = {} if max_trips is None else {"max_trips": max_trips}
        # What encloses the code being run, innermost last. Strings are "arm", "try" and "finally".
        self._stack: list[_Loop | _Frame | str] = []
        self._partial: Exception | None = None  # the last that left a path of only some samples

    def run(self, body: Body) -> Any:
        """Runs the pipeline's own function, and gives its result."""
        outer, _local.flow = current_or_none(), self
        try:
            result = self._run_frame(body)
            self.state.check_ties()
            _probe.verify_queries(self.recorder)
            return result
        except RecursionError:
            raise refusal(
                "calls or per-sample conditions nest too deeply\n  help: use a loop"
            ) from None
        except Left:
            raise refusal("no sample can reach the outputs: every path drops it or fails") from None
        except NameError as error:
            name = re.search(r"variable '(\w+)'", str(error))
            faults = [f for f in self.state.faults.values() if name and f.name == name[1]]
            if not faults:
                raise
            raise CompileError(f"{_raised_at(error)}: {faults[-1].cause}") from None
        finally:
            _local.flow = outer

    @contextlib.contextmanager
    def inside(self, context: _Loop | _Frame | str) -> Iterator[None]:
        self._stack.append(context)
        try:
            yield
        except Exception as error:
            if context == "try" and error is self._partial and not isinstance(error, CompileError):
                raise CompileError(f"{_raised_at(error)}: {_CAUGHT}") from error
            is_unsupported = isinstance(error, TypeError) and _STAND_IN_CLASS.search(str(error))
            if context == "try" and is_unsupported:
                raise CompileError(
                    f"{_raised_at(error)}: a per-sample value does not support this: {error}"
                ) from error
            if self._parts_samples(context):
                self._partial = error
            raise
        finally:
            self._stack.pop()

    def refuse_if_caught(self) -> None:
        """For what fails samples where Python would raise an exception."""
        if "try" in self._stack:
            raise refusal(_CAUGHT)

    @staticmethod
    def _parts_samples(context: _Loop | _Frame | str) -> bool:
        if isinstance(context, _Frame):
            return bool(context.exits["return"])
        return context.traced if isinstance(context, _Loop) else context == "arm"

    def _capture(self, result: Any = None, cells: int | None = None) -> Snapshot:
        self.array_views.check_arrays()
        name = self.state.outer.find_change()
        if name and any(map(self._parts_samples, self._stack)):
            raise OuterWriteError(
                f"{here()}: '{name}' outlives the sample, but is changed for some samples only\n"
                "  help: return the value as an output, or use ab.host_callback"
            )
        return self.state.capture(result, cells)

    def _arrive(
        self, result: Any = None, cells: int | None = None, at: str | None = None
    ) -> Snapshot:
        snapshot = self._capture(result, cells)
        snapshot.slot, snapshot.at = self.recorder.slot(), at or snapshot.at
        return snapshot

    def _meet(self, paths: list[Snapshot]) -> Any:
        if not paths:
            raise Left
        join = self.state.join(paths)
        join.store()
        self.state.install(join.snapshot)
        return join.snapshot.result

    def _arm(self, start: Snapshot, body: Body, arrivals: list[Snapshot], wrap: Wrapper) -> Steps:
        self.state.install(start)
        with self.recorder.block(wrap) as steps, self.inside("arm"), contextlib.suppress(Left):
            arrivals.append(self._arrive(body(), at=_first_line(body)))
        return steps

    def branch(self, condition: Value, then: Body, otherwise: Body) -> Any:
        text, start, arrivals = write(condition), self._capture(), list[Snapshot]()
        first = self._arm(start, then, arrivals, _wrap_arm(lambda x: {"if": text, "then": x}))
        second = self._arm(
            start, otherwise, arrivals, _wrap_arm(lambda x: {"if": text, "then": [], "else": x})
        )
        self.recorder.emit({"if": text, "then": first, "else": second})
        return self._meet(arrivals)

    def switch(self, index: Any, bodies: Sequence[Body]) -> Any:
        """A sample whose index has no body fails."""
        if not isinstance(index, Value):
            return bodies[index]()
        text, start, arrivals = write(index), self._capture(), list[Snapshot]()

        def wrap_case(index: int) -> Wrapper:
            return _wrap_arm(lambda x: {"if": f"{text} == {index}", "then": x})

        cases = tuple(
            self._arm(start, body, arrivals, wrap_case(i)) for i, body in enumerate(bodies)
        )
        self.recorder.emit({"switch": text, "cases": cases})
        return self._meet(arrivals)

    def leave(self, kind: str, result: Any = None) -> NoReturn:
        parted = guarded = False
        for context in reversed(self._stack):
            if not isinstance(context, str) and kind in context.exits:
                break
            if (
                isinstance(context, _Loop)
                and parted
                and not (context.traced or context.unrolls_returns)
            ):
                raise _Restart(context)
            parted |= self._parts_samples(context)
            guarded |= context == "finally"
        assert not isinstance(context, str)
        if not (isinstance(context, _Loop) and context.traced):
            if not parted:
                raise _Exit(kind, result)
            if isinstance(context, _Loop):
                raise _Restart(context)
        if guarded:
            raise refusal(
                f"a '{kind}' that only some samples take cannot leave a 'with' or 'finally'"
            )
        context.exits[kind].append(self._arrive(result, context.cells))
        self.recorder.emit({kind: None if kind == "return" else True})
        raise Left

    def raising(self, error: Any) -> Any:
        """Gives the exception back if Python is to raise it, and else fails the samples here."""
        parted = False
        for context in reversed(self._stack):
            if context == "try" and parted:
                raise refusal(_CAUGHT)
            if context == "try":
                return error
            parted |= self._parts_samples(context)
        if not parted:
            return error
        error = error() if isinstance(error, type) else error
        self.recorder.emit(
            {"fail": f"{type(error).__name__}: {error}".removesuffix(": ").replace("\0", "")}
        )
        raise Left

    def _run_frame(self, body: Body) -> Any:
        frame = _Frame(len(self.state.cells))
        returns = frame.exits["return"]
        try:
            with self.inside(frame), contextlib.suppress(Left):
                try:
                    result = body()
                except _Exit as exit_:
                    result = exit_.result
                if not returns:
                    return result
                returns.append(self._arrive(result, frame.cells))
        finally:
            del self.state.cells[frame.cells :]
        return self._meet(returns)

    def call(self, name: str, body: Body) -> Any:
        """Runs a helper function. Its draws count apart from those of its caller."""
        recorder, at = self.recorder, here()
        outer, probe = recorder.steps, f"_probe{len(self._stack)}"

        def wrap(steps: Steps, force: bool) -> Steps:
            return [{"def": probe, "do": steps}, {"set": "_captured", "to": f"{probe}()"}]

        with recorder.block(wrap) as steps:
            try:
                return self._run_frame(body)
            finally:
                if steps:
                    function = recorder.variable(name.strip("<>"))
                    outer.append({"def": function, "do": steps, "at": at})
                    outer.append({"set": recorder.variable("_"), "to": f"{function}()", "at": at})

    def define(self, name: str, count: int, body: Callable[..., Any]) -> str:
        """Records a function of `count` values that an op calls for some samples, or many times."""
        recorder, start = self.recorder, self._capture()
        function = recorder.variable(name)
        parameters = tuple(recorder.variable("x") for _ in range(count))
        format_call = recorder.format_pending_call

        def wrap(steps: Steps, force: bool) -> Steps:
            result = {"return": parameters[0] if parameters else "0"}
            definition = {"def": function, "params": parameters, "do": [*steps, result]}
            call = format_call(function) if format_call else f"{function}()"
            return [definition, {"set": "_captured", "to": call}]

        block = recorder.block(wrap, is_repeated=True)
        with block as steps, self.inside("arm"), contextlib.suppress(Left):
            recorder.emit({"return": write(body(*map(Value, parameters)))})
            if self.state.join([start, self._capture()]).widened:
                raise refusal(
                    "a function that is passed to an op cannot change the variables around it"
                )
        self.state.install(start)
        recorder.emit({"def": function, "params": parameters, "do": steps})
        return function

    def _run_plain(
        self, loop: _Loop, trips: Iterable[Body], otherwise: Body, may_part: bool
    ) -> bool:
        """Runs a loop as Python does. Undoes that and returns False if samples part ways in it."""
        start = self._capture() if may_part else None
        steps, length = self.recorder.steps, len(self.recorder.steps)
        try:
            with self._undoing_exits(_Restart), self.inside(loop):
                for trip in trips:
                    try:
                        trip()
                    except _Exit as exit_:
                        if exit_.kind == "return":
                            raise
                        if exit_.kind == "break":
                            return True
        except _Restart as restart:
            if restart.loop is not loop or start is None:
                raise
            del steps[length:]
            self.state.install(start)
            return False
        otherwise()
        return True

    @contextlib.contextmanager
    def _undoing_exits(self, cause: type[BaseException]) -> Iterator[None]:
        """Forgets the exits that were recorded inside, if `cause` ends it."""
        lists = [x for c in self._stack if not isinstance(c, str) for x in c.exits.values()]
        lengths = [len(x) for x in lists]
        try:
            yield
        except cause:
            for exits, length in zip(lists, lengths, strict=True):
                del exits[length:]
            raise

    def while_(self, test: Body, body: Body, otherwise: Body) -> None:
        loop = _Loop(traced=False)

        def trips() -> Iterator[Body]:
            while not isinstance(condition := test(), Value):
                if not condition:
                    return
                yield body
            raise _Restart(loop)

        def head(prologue: Body) -> tuple[dict[str, Any], bool]:
            with self.recorder.block(lambda x, force: [prologue(), x], is_repeated=True) as steps:
                condition = test()
            ends = isinstance(condition, Value) or not condition
            text = write(condition if isinstance(condition, Value) else bool(condition))
            return {"while": text, **({"test": steps} if steps else {})}, ends

        if not self._run_plain(loop, trips(), otherwise, True):
            self._trace_loop(head, body, otherwise)

    def for_(
        self, items: Any, body: Callable[[Any], Any], otherwise: Body, has_exits: bool
    ) -> None:
        if isinstance(items, Value | Range):
            if isinstance(items, Range):
                items.mark_used()
            length = get_unrolled_length(items)
            if length is None:
                return self._trace_for(items, body, otherwise)
            if isinstance(items, Range):
                indices, get_item = items.get_indices(), items.item
            else:
                indices, get_item = range(length), items.__getitem__
            return self.for_(indices, lambda i: body(get_item(i)), otherwise, has_exits)
        self.state.prepare_iteration(items)
        few = not isinstance(items, range) or len(items[: _MAX_UNROLLED + 1]) <= _MAX_UNROLLED
        loop = _Loop(traced=False, unrolls_returns=few and not isinstance(items, itertools.count))
        first, again = itertools.tee(items) if has_exits else (items, iter(()))

        def run_trip(item: Any) -> None:
            body(item)
            self.state.require_fresh_iterators(items)

        trips = (functools.partial(run_trip, item) for item in first)
        if self._run_plain(loop, trips, otherwise, has_exits):
            return None
        if isinstance(items, range):
            start, length = self._capture(), len(self.recorder.steps)
            with contextlib.suppress(NeedsPlainValue), self._undoing_exits(NeedsPlainValue):
                return self._trace_for(
                    Range((items.start, items.stop, items.step)), body, otherwise
                )
            del self.recorder.steps[length:]
            self.state.install(start)
        if isinstance(items, Iterator):
            if _heap.contents(items) is not None and self.state.holds(items):  # it was rewound
                raise refusal(
                    "an iterator cannot advance for some samples only\n  help: index a list"
                )
            self.state.invalidate(items)
        listed = list(itertools.islice(again, MAX_ITEMS + 1))
        if len(listed) > MAX_ITEMS:
            raise refusal(
                f"a loop that only some samples leave early can have at most {MAX_ITEMS} items\n"
                "  help: go over a range, or use while"
            )
        arms = [functools.partial(body, item) for item in listed]
        return self._trace_for(Range((len(listed),)), lambda i: self.switch(i, arms), otherwise)

    def _trace_for(self, items: Value | Range, body: Callable[[Any], Any], otherwise: Body) -> None:
        over = write(items) if isinstance(items, Value) else f"range({write(items.bounds)[1:-1]})"
        variable = self.recorder.variable("item")

        def trip() -> None:
            body(
                items.item(Value(variable)) if isinstance(items, Range) else Value(variable, items)
            )
            if isinstance(items, Value) and write(items) != over:  # the body wrote to it
                compute(write(items))

        self._trace_loop(lambda prologue: ({"for": variable, "in": over}, True), trip, otherwise)

    def _trace_loop(
        self, head: Callable[[Body], tuple[dict[str, Any], bool]], body: Body, otherwise: Body
    ) -> None:
        """`head` gives the keys of the step, and whether the loop can end other than by an exit.

        Its argument returns the steps that set the carried variables, for a query.
        """
        entry = self._arrive()
        start, carried = entry, list[Value]()
        initial_values: list[tuple[Value, Any]] = []

        def prologue() -> Steps:
            return [
                Store(hole._variable, x._variable if isinstance(x, Value) else write(x), entry.at)
                for hole, x in initial_values
            ]

        def wrap_body(steps: Steps, force: bool) -> Steps:
            forced = {"while": "True"} if force and "while" in keys else {}
            return [prologue(), {**keys, **forced, "do": [*steps, {"break": True}]}]

        # A trip starts from the join of the entry and of the ends of trips, so try until it does.
        while True:
            self.state.install(start)
            start, loop = self.state.capture(), _Loop(traced=True)
            ends = loop.exits["continue"]
            with contextlib.suppress(_Widened), self._undoing_exits(_Widened), self.inside(loop):
                keys, can_end = head(prologue)
                done = self._capture()
                block = self.recorder.block(wrap_body, is_repeated=True)
                with block as steps, contextlib.suppress(Left):
                    body()
                    ends.append(self._arrive(at=_first_line(body)))
                join = self.state.join([start, *ends], map(id, carried))
                if not join.widened:
                    break
                start, carried = join.snapshot, [*carried, *join.holes]
                initial_values += join.get_initial_values()
                raise _Widened
        join.store()
        self.state.join([start, entry], map(id, carried)).store()
        arrivals = loop.exits["break"]

        def wrap_else(else_steps: Steps, force: bool) -> Steps:
            return [{**keys, "do": steps, "else": else_steps}]

        after = {"else": self._arm(done, otherwise, arrivals, wrap_else)} if can_end else {}
        self.recorder.emit({**keys, "do": steps, **after, **self._limit})
        self._meet(arrivals)


class _Widened(Signal):
    """A try at a loop's body changed something that it had taken to be fixed."""


def _wrap_arm(make_step: Callable[[Steps], dict[str, Any]]) -> Wrapper:
    return lambda steps, force: steps if force else [make_step(steps)]


def _first_line(body: Body) -> str | None:
    """Where a rewritten block starts, if the body is one."""
    code = getattr(body, "__code__", None)
    if not code or str(body.__module__).startswith("anabranch"):
        return None
    return place(code.co_filename, code.co_firstlineno)


def _raised_at(error: BaseException) -> str:
    """The innermost line of the traceback that is not in this package."""
    lines = [
        place(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("anabranch.")
    ]
    return lines[-1] if lines else here()


def current_or_none() -> Flow | None:
    return getattr(_local, "flow", None)


def current() -> Flow:
    flow = current_or_none()
    if flow is None:
        raise refusal("this can be used only while its pipeline is traced")
    return flow
