"""What the multi-process jobs and their tests share. A sample is recorded as its id and a draw."""

import runpy
import sys

import anabranch as ab
import numpy as np


@ab.pipeline
def tag(x):
    return {"id": x, "draw": ab.randint(0, 2**31 - 1)}


def make_loader(source=23, batch_size=2, **options):
    """An integer `source` is a sample count, and is shuffled."""
    if isinstance(source, int):
        source, options = {"x": np.arange(source)}, {"shuffle": True, **options}
    if "rank" not in options:
        options = {"shard": "auto", **options}
    options = {"last_batch": "drop", "framework": "torch", "device": "reference", **options}
    return ab.Loader(tag, source, batch_size, **options)


def get_samples(batch):
    return list(zip(batch["id"].tolist(), batch["draw"].tolist(), strict=True))


def read_epochs(loader, epoch_count):
    """Returns the batches of a plain loop, as (epoch, samples)."""
    return [(epoch, get_samples(batch)) for epoch in range(epoch_count) for batch in loader]


def run_sample(path, *arguments):
    sys.argv = [str(argument) for argument in (path, *arguments)]
    runpy.run_path(path, run_name="__main__")
