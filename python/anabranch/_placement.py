"""Decides a loader's shard, device and thread count from the process group and the environment."""

import os
import sys
from dataclasses import dataclass
from typing import Any

from anabranch import _core
from anabranch._arguments import choose, whole
from anabranch._errors import Error

Shard = tuple[int, int]
"""A rank and a world size."""


@dataclass(frozen=True)
class Placement:
    shard: Shard
    device: str
    thread_count: int
    group: Shard | None
    """This process's position in `torch.distributed`'s default group, if that has several ranks."""


def get_process_group() -> Shard | None:
    """Returns PyTorch's rank and world size, if it has several ranks. RANK need not be set."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        return dist.get_rank(), dist.get_world_size()
    return None


class PlacementResolver:
    """Follows the ranks as they become known.

    Under Lightning or `spawn`, a loader may be made before its process has a rank. Once several
    ranks have been seen, only a process group changes the placement.
    """

    def __init__(
        self, shard: Any, rank: int | None, world_size: int | None, device: Any, threads: int | None
    ) -> None:
        choose("shard", shard, "auto", False, None)
        self._fixed_shard: Shard | None = (0, 1) if shard not in ("auto", None) else None
        if rank is not None or world_size is not None:
            if shard is not None or rank is None or world_size is None:
                raise Error("give either shard, or both rank and world_size")
            self._fixed_shard = whole("rank", rank, 0), whole("world_size", world_size, 1)
        self._is_automatic = shard == "auto"
        self._device = str(device)
        self._thread_count = whole("threads", threads or 0, 0)
        self._placement: Placement | None = None

    def resolve(self, *, is_provisional: bool = False) -> Placement:
        """A provisional placement tolerates an environment that does not give the rank yet."""
        group = get_process_group()
        previous = self._placement
        is_settled = previous and (previous.group or previous.shard[1] > 1)
        if previous and is_settled and group in (None, previous.group):
            return previous
        shard = self._fixed_shard or self._find_shard(group, is_provisional)
        if not previous or (shard, group) != (previous.shard, previous.group):
            self._placement = self._place(shard, group)
        assert self._placement is not None
        return self._placement

    def _find_shard(self, group: Shard | None, is_provisional: bool) -> Shard:
        try:
            rank, world_size = group or _core.environment_shard()
        except Error:
            if is_provisional and self._is_automatic and "RANK" not in os.environ:
                return 0, 1
            raise
        if world_size > 1 and not self._is_automatic:
            situation = (
                f"torch.distributed has {world_size} ranks"
                if group
                else f"this process is rank {rank} of {world_size}"
            )
            raise Error(
                f"{situation}, so the loader must be told how to shard\n"
                '  help: shard="auto" gives each rank its share, and shard=False everything'
            )
        return rank, world_size

    def _place(self, shard: Shard, group: Shard | None) -> Placement:
        estimates = None
        if group:
            rank, world_size = group
            cuda = sys.modules["torch"].cuda
            selected_gpu = cuda.current_device() if cuda.is_initialized() else 0
            local_size = min(world_size, cuda.device_count() or world_size)
            estimates = _core.ProcessGroup(world_size, selected_gpu or rank, local_size)
        device = _core.resolve_device(self._device, estimates)
        thread_count = self._thread_count or _core.get_default_thread_count(estimates)
        return Placement(shard, device, thread_count, group)
