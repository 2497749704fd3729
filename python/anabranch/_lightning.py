"""Adapts a loader to how Lightning's training loop sets epochs and reads ahead."""

import sys
from collections.abc import Callable
from types import FrameType

_PACKAGES = ("lightning", "lightning_fabric", "pytorch_lightning")


class EpochSampler:
    """Stands in for `DataLoader.sampler`, through which trainers announce each epoch."""

    def __init__(self, set_epoch: Callable[[int], None]) -> None:
        self.set_epoch = set_epoch


def find_fit_epoch() -> int | None:
    """Returns the current epoch, if Lightning's training loop is the caller.

    The epoch that the loop announces is not enough, so this reads the call stack:

    - From a loader with no length, the loop takes one batch before it announces the epoch, and
      then stays one batch ahead of training.
    - After resuming at the end of an epoch under `max_steps`, it announces one epoch too many.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in ("anabranch", *_PACKAGES):
            return None
        if module.endswith(".loops.evaluation_loop"):
            return None
        if module.endswith(".loops.fit_loop"):
            loop = frame.f_locals["self"]
            progress = loop.epoch_progress.current
            return int(progress.processed if loop.trainer.max_steps == -1 else progress.completed)
        frame = frame.f_back
    return None
