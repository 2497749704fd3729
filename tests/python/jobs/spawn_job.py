"""Two ranks under `spawn`, with no rank variables. Argument: a directory."""

import multiprocessing
import random
import sys
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest
from anabranch import _rank_check
from job_support import make_loader, read_epochs


class Fold:
    def __init__(self, start):
        self.start = start

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.start + index


class Augmented:
    def __iter__(self):
        return ({"x": index, "noise": random.random(), "label": 0} for index in range(8))


def check_disagreements_are_errors(rank):
    behind = make_loader()
    behind.set_epoch(rank)
    for loader, message in [
        (make_loader(seed=rank), "different seeds"),
        (make_loader(23 + rank), "different sample counts"),
        (make_loader({"x": np.arange(8) + rank}), "different data fingerprints"),
        (make_loader(batch_size=2 + rank), "different values of batch_size"),
        (make_loader(shuffle=bool(rank)), "different order fingerprints"),
        (behind, "different epochs"),
        (make_loader(Fold(rank)), "the values of the field 'x' differ"),
        (make_loader(iter(range(rank, 8, 2))), "shard=False if the iterable shards itself"),
    ]:
        with pytest.raises(ab.Error, match=message):
            next(iter(loader))
    assert len(list(make_loader(Augmented()))) == 2
    assert len(list(make_loader(seed=rank, shard=False))) == 11


def run_rank(rank, directory, pickled_loader):
    import torch.distributed as dist

    early_loader, unsharded_loader = make_loader(), make_loader(shard=None)
    dist.init_process_group("gloo", f"file://{directory}/store", rank=rank, world_size=2)
    expected = read_epochs(make_loader(rank=rank, world_size=2), 2)
    assert read_epochs(early_loader, 2) == expected
    assert [samples for _, samples in read_epochs(pickled_loader, 1)] == [
        samples for epoch, samples in expected if epoch == 1
    ]
    with pytest.raises(ab.Error, match="must be told how to shard"):
        iter(unsharded_loader)
    check_disagreements_are_errors(rank)

    # A rank that looks at a batch alone does not block, and no collective is out of step after it.
    _rank_check._TIMEOUT_SECONDS = 0.1
    loader = make_loader()
    if rank == 0:
        next(iter(loader))
    dist.barrier()
    assert read_epochs(loader, 2) == expected
    dist.barrier()
    dist.destroy_process_group()
    (Path(directory) / f"passed-{rank}").touch()


if __name__ == "__main__":
    loader = make_loader(framework="numpy")
    loader.set_epoch(1)
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(target=run_rank, args=(rank, sys.argv[1], loader), daemon=True)
        for rank in range(2)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
