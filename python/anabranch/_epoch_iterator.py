"""The iterator over one epoch of a `Loader`."""

import json
import logging
import weakref
from typing import TYPE_CHECKING, Any

from anabranch import _accelerate, _trace
from anabranch._pipeline import Batch

if TYPE_CHECKING:
    from anabranch._loader import Loader

_log = logging.getLogger("anabranch")


class EpochIterator:
    """Not a generator, which could not go on after an error.

    With `is_read_ahead`, the caller always holds one batch that it has not trained on yet, which
    the loader's state then leaves out.
    """

    def __init__(self, loader: "Loader", is_read_ahead: bool) -> None:
        self._loader = loader
        self._is_read_ahead = is_read_ahead
        self._skipped: list[tuple[int, str]] = []
        self._status: _accelerate.LoopStatus | None = None
        self.restart()

    def restart(self) -> None:
        """Moves to the start of the loader's next epoch. No batch has been returned yet."""
        self._pass = self._loader._get_native().start()
        self._is_started = False

    def __iter__(self) -> "EpochIterator":
        return self

    def __next__(self) -> Any:
        loader = self._loader
        is_first_step = not self._is_started
        if is_first_step:
            self._start()
        position = self._pass.position
        step = self._take_step()
        loader._lagging_state = None
        if self._is_read_ahead and step is not None:
            state = json.loads(loader._native.state_dict())
            loader._lagging_state = json.dumps(state | {"position": position})
        loader._unused_read_ahead = loader._lagging_state if is_first_step else None
        if step is None:
            if self._status:
                self._status.unregister()
            raise StopIteration
        if self._status:
            self._update_status(self._status, self._pass.position - position)
        outputs, loader.ids, loader.substitutes = step
        batch: dict[str, Any] = {} if loader._plain_dicts else Batch()
        for name in loader._outputs or outputs:
            batch[name] = loader._convert(outputs[name]) if loader._convert else outputs[name]
        if isinstance(batch, Batch):
            batch.ids = loader.ids
        return _trace.shape_outputs(batch)

    def _start(self) -> None:
        loader = self._loader
        loader._get_native()  # The process group may be newer than this iterator.
        loader._check_ranks_once()
        loader._unstarted_iterators.discard(self)
        self._is_started = True
        if gradient_state := _accelerate.get_gradient_state():
            self._status = _accelerate.LoopStatus(gradient_state)
            weakref.finalize(self, self._status.unregister)

    def _take_step(self) -> Any:
        loader = self._loader
        try:
            return loader._native.next(self._pass)
        finally:
            loader.skipped = self._skipped
            for skipped in self._pass.skipped(len(self._skipped)):
                self._skipped.append(skipped)
                if loader._logs:
                    _log.warning("skipped %s", skipped[1])

    def _update_status(self, status: _accelerate.LoopStatus, position_count: int) -> None:
        loader = self._loader
        status.end_of_dataloader = loader._native.is_at_end(self._pass)
        if not status.end_of_dataloader:
            return
        status.remainder = position_count if loader._last_batch == "pad" else 0
        if loader._was_prepared:
            # Scripts resume at the epoch `step // len(loader)`, so the state moves on too.
            self._take_step()
