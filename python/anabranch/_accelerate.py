"""Gives Hugging Face Accelerate what it expects of a data loader."""

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any


def get_gradient_state() -> Any:
    """Returns Accelerate's shared record of the running loops, if an `Accelerator` exists."""
    state_class = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
    return state_class() if state_class and state_class._shared_state else None


class LoopStatus:
    """Tells Accelerate whether the current batch ends the epoch, and how much of it is padding.

    It then synchronises accumulated gradients, and `gather_for_metrics` keeps `remainder` rows.
    """

    def __init__(self, gradient_state: Any) -> None:
        self.end_of_dataloader = False
        self.remainder = 0
        self._gradient_state = gradient_state
        gradient_state._add_dataloader(self)

    def unregister(self) -> None:
        if self._gradient_state.initialized:
            self._gradient_state._remove_dataloader(self)


class _Loop:
    """One iteration of a `DataLoader` over the loader's steps. It starts at the first step read."""

    def __init__(self, start_at_step: Callable[[int], Iterator[Any]]) -> None:
        self._start_at_step = start_at_step
        self.batches: Iterator[Any] | None = None

    def read_batch(self, step: int) -> Any:
        self.batches = self.batches or self._start_at_step(step)
        return next(self.batches)


class StepView:
    """Serves as both `dataset` and `batch_sampler` of the `DataLoader` that `skip_first_batches`
    builds. Its indices are whole steps, so the skipped ones are never read.
    """

    def __init__(
        self,
        get_length: Callable[[], int],
        start_at_step: Callable[[int], Iterator[Any]],
        is_stream: bool,
    ) -> None:
        self._get_length = get_length
        self._start_at_step = start_at_step
        self._is_stream = is_stream

    def __len__(self) -> int:
        return self._get_length()

    def __iter__(self) -> Iterator[tuple[_Loop, int]]:
        loop = _Loop(self._start_at_step)
        for step in itertools.count() if self._is_stream else range(len(self)):
            yield loop, step
        # A state that was saved with another batch size may have steps left.
        while loop.batches is not None:
            yield loop, 0

    def __getitems__(self, index: tuple[_Loop, int]) -> Any:
        """At the end of the epoch, StopIteration passes through the `DataLoader`."""
        loop, step = index
        return loop.read_batch(step)


class AccelerateInterface:
    """The attributes that `Accelerator.prepare`, `save_state` and `skip_first_batches` read."""

    use_stateful_dataloader = True
    prefetch_factor = None
    _was_prepared = False

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`prepare` ignores anything but a `DataLoader`, so `save_state` would omit the loader.

        Only Accelerate is given that class. Lightning would try to rebuild a `DataLoader`.
        """
        caller = sys._getframe(1).f_globals.get("__name__")
        if caller == "accelerate.accelerator":
            return sys.modules["torch.utils.data"].DataLoader
        return type(self)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Makes `prepare` register the loader as it is, since it shards itself."""
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        self._was_prepared = value

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        return batch
