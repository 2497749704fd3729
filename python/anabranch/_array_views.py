"""Parts of plain NumPy arrays that per-sample subscripts pick.

In NumPy such a part is a view if the subscripts are scalars or slices. Here it is a copy, so after
a write to either, the other cannot be read.
"""

import contextlib
from dataclasses import dataclass
from typing import Any

from anabranch import _heap, _probe
from anabranch._errors import here, refusal
from anabranch._heap import Contents
from anabranch._join import get_memory_number
from anabranch._recorder import Recorder, Store
from anabranch._state import State
from anabranch._value import Value, write


@dataclass
class _Part:
    array: Any
    contents: Contents  # when the part was picked
    is_view: str  # an expression for whether every subscript is a scalar or a slice


class ArrayViews:
    def __init__(self, recorder: Recorder, state: State) -> None:
        self._recorder, self._state = recorder, state
        self._parts: dict[int, _Part] = {}  # by the number of their memory
        recorder.on_read, recorder.on_overwrite = self._check_read, self._check_write

    def add(self, part: Value, array: Any, key: Any) -> None:
        keys = key if isinstance(key, tuple) else (key,)
        indices = [x for x in keys if not isinstance(x, slice) and x is not None and x is not ...]
        is_copy = any(not isinstance(x, Value) and not hasattr(x, "__index__") for x in indices)
        if is_copy or len(indices) == array.ndim or not array.flags.writeable:
            return
        condition = " and ".join(f"ndim({write(x)}) == 0" for x in indices) or "True"
        (memory,) = part._memory
        self._parts[memory] = _Part(array, _heap.contents(array) or {}, self._record(condition))

    def _record(self, condition: str) -> str:
        """Returns an expression that is true once `condition` has held here."""
        if self._recorder.is_in_repeated_block():
            # A later trace of the loop's body sees this part, but not the steps recorded here.
            with contextlib.suppress(_probe.UnknownType):
                return str(_probe.get_constant(f"item({condition})") != 0)
            return "True"
        flag = self._recorder.variable("is_view")
        self._recorder.preamble.append(Store(flag, "False", here()))
        self._recorder.steps.append(Store(flag, condition, here()))
        return flag

    def mark_overwritten(self, array: Any) -> None:
        """For an array that takes per-sample values, and so is replaced."""
        for memory, part in self._parts.items():
            if _heap.get_memory_owner(part.array) is _heap.get_memory_owner(array):
                self._recorder.mark_overwritten(memory, part.is_view)

    def check_arrays(self, memories: frozenset[int] | None = None) -> None:
        """Marks the parts whose arrays have changed, of all or of those with these memories."""
        keys = self._parts.keys() if memories is None else self._parts.keys() & memories
        for memory in sorted(keys - self._recorder.overwritten):
            part = self._parts[memory]
            if not _heap.is_unchanged(part.array, part.contents):
                self._recorder.mark_overwritten(memory, part.is_view)

    def _check_read(self, value: Value) -> None:
        if self._parts:
            self.check_arrays(value._memory)

    def _check_write(self, value: Value) -> None:
        # Where paths have met, a per-sample value may have taken the array's place.
        for memory, part in self._parts.items():
            if get_memory_number(part.array) in value._reach:
                self._recorder.mark_overwritten(memory, part.is_view)
        for memory in sorted(self._parts.keys() & value._reach):
            part = self._parts[memory]
            with contextlib.suppress(_probe.UnknownType):
                if (
                    _probe.get_constant(f"item({part.is_view} and ndim({value._variable}) > 0)")
                    == 0
                ):
                    continue
            if self._state.outer.owns_memory_of(part.array):
                raise refusal(
                    "this writes into a view of an array that outlives the sample\n"
                    "  help: take a copy() first"
                )
            self._recorder.mark_overwritten(get_memory_number(part.array), "True")
            self._state.invalidate(part.array)
