"""Checks that all ranks of a process group are about to divide the same epoch.

The ranks meet in the group's key-value store, not in a collective. So a rank that iterates a loader
alone, for example to show a batch, cannot block the job or disturb its collectives.
"""

import collections
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from anabranch._errors import Error, here

# How long a rank waits for the others. One that arrives later is still compared with the first.
_TIMEOUT_SECONDS = 5.0
_MAX_POLL_SECONDS = 0.1

_SAME_DATA = "give every rank the whole data set, or pass shard=False if each has its own part"
_SAME_OPTIONS = "pass the same value on every rank"
_SAME_STATE = "call load_state_dict and set_epoch on every rank"
# The key in a rank's description, its name in the message, and the fix.
_CHECKS = (
    ("seed", "seeds", "use one seed on every rank; samples get different draws anyway"),
    ("samples", "sample counts", _SAME_DATA),
    ("data", "data fingerprints", _SAME_DATA),
    ("batch_size", "values of batch_size", _SAME_OPTIONS),
    ("last_batch", "values of last_batch", _SAME_OPTIONS),
    ("epoch", "epochs", _SAME_STATE),
    ("position", "positions in the epoch", _SAME_STATE),
    (
        "order",
        "order fingerprints",
        "use the same shuffle, weights and repeats, and a sampler that depends only on the epoch",
    ),
)

_loader_counts: collections.Counter[str] = collections.Counter()

DescribeDifference = Callable[[Mapping[str, str]], str | None]


def make_loader_key(pipeline_name: str) -> str:
    """Returns a name for the loader under construction that is the same on every rank."""
    site = f"{os.path.basename(here())}/{pipeline_name}"
    _loader_counts[site] += 1
    return f"{site}/{_loader_counts[site]}"


def check_ranks_agree(
    loader_key: str, description: Mapping[str, Any], describe_item_difference: DescribeDifference
) -> None:
    """Raises Error on each rank if any `description` differs from that of the first to arrive."""
    dist = sys.modules["torch.distributed"]
    if dist.get_backend() == "fake":  # It has no other processes, and no working store.
        return
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    store = dist.PrefixStore(
        f"anabranch/{attempt}/{loader_key}", dist.distributed_c10d._get_default_store()
    )
    own = {**description, "rank": dist.get_rank()}
    message = None
    try:
        first = json.loads(store.compare_set("first", "", json.dumps(own)))
        message = _describe_difference(first, own, is_late=store.check(["timed_out"]))
        if not message and (difference := describe_item_difference(first["items"])):
            message = f"ranks {first['rank']} and {own['rank']} have different data: {difference}"
        if message:
            store.compare_set("verdict", "", message)
        elif store.add("agreeing_count", 1) == dist.get_world_size():
            store.set("verdict", "agreed")
        elif (verdict := _wait_for_verdict(store)) != "agreed":
            message = verdict
    except dist.DistError:
        pass  # The process that hosts the store has exited, so nothing is left to compare with.
    if message:
        raise Error(message)


def _wait_for_verdict(store: Any) -> str | None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    interval = 0.001
    while not store.check(["verdict"]):
        if time.monotonic() > deadline:
            store.set("timed_out", "1")
            return None
        time.sleep(interval)
        interval = min(2 * interval, _MAX_POLL_SECONDS)
    return str(store.get("verdict").decode())


def _describe_difference(
    first: Mapping[str, Any], own: Mapping[str, Any], is_late: bool
) -> str | None:
    # A rank that went ahead alone may since have moved to another epoch or position.
    ignored = {"epoch", "position"} if is_late else set()
    if first["epoch"] != own["epoch"]:
        ignored.add("order")
    for key, name, fix in _CHECKS:
        if key not in ignored and first[key] != own[key]:
            return (
                f"ranks {first['rank']} and {own['rank']} have different {name}, {first[key]} and "
                f"{own[key]}, so they would repeat some samples and miss others\n  help: {fix}"
            )
    return None
