"""What `range`, `zip`, `enumerate` and `reversed` give for per-sample values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from anabranch._errors import here, refusal
from anabranch._recorder import current
from anabranch._value import NeedsPlainValue


@dataclass
class Range:
    """A range with a bound that differs by sample."""

    bounds: tuple[Any, ...]
    item: Callable[[Any], Any] = lambda i: i  # what the loop gets for each number
    # For an iterator such as `zip`: a number that `Recorder.overwritten` gets once it is used.
    used_marker: int | None = None

    def mark_used(self) -> None:
        recorder = current()
        if self.used_marker in recorder.overwritten:
            raise refusal("an iterator over per-sample values can be used only once")
        if self.used_marker is not None:
            recorder.overwritten |= {self.used_marker}

    def get_indices(self) -> range:
        try:
            return range(*self.bounds)
        except NeedsPlainValue:
            raise NeedsPlainValue(
                f"{here()}: a per-sample range can be used only in a for statement"
            ) from None

    def __len__(self) -> int:
        return len(self.get_indices())

    def __iter__(self) -> Iterator[Any]:
        self.mark_used()
        return map(self.item, self.get_indices())
