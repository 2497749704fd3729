"""One library on one row of the GPU benchmark, as a process that `gpu.py` starts.

It prepares its entries and writes a line of JSON that says how that went. For each line that it
then reads, it times a round and writes the seconds a batch, and those of our own kernels.
"""

import functools
import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anabranch as ab
import numpy as np
import records
import workloads
from gpu_case import Case, Run, Skip

COPIED_BYTES = 1 << 30
ROUND_SECONDS = 0.1
# The entries of our own processes, by their options. nvJPEG is apart, since it is another library.
LOWERINGS: dict[str, dict[str, Any]] = {
    "Anabranch": {},
    "inline": {"branches": "inline"},
    "split": {"branches": "split"},
    "split, one stream": {"branches": "split", "one_stream": True},
    "profiled": {"profile": True},
}
DECODING: dict[str, dict[str, dict[str, Any]]] = {
    "Anabranch": {"Host": {}, "Cache": {"cache": 1 << 30, "cache_memory": "device"}},
    "nvJPEG": {"nvJPEG": {"nvjpeg": 1}, "Half nvJPEG": {"nvjpeg": 0.5}},
}


@ab.pipeline
def upload(column: Any) -> Any:
    return column


class Ours:
    """What the entries of one process share."""

    def __init__(self, case: Case) -> None:
        self.case, self.is_table = case, case.name == "records"
        # A rehearsal takes any device, so that it can be the simulator.
        self.device = "auto" if case.rehearsal else "cuda"
        self.output = "f0" if self.is_table else "image"
        self.pipeline = (
            records.records if self.is_table else workloads.pipeline(case.name, case.from_files)
        )
        self.profiled: ab.Loader | None = None

    @functools.cached_property
    def inputs(self) -> tuple[dict[str, Any], Any]:
        """The source, and what the reference makes of its first samples."""
        case = self.case
        if case.from_files:
            fields = source = {"image": case.files()}
        else:
            batches = case.table() if self.is_table else {"image": case.images()}
            fields = {name: x.reshape(-1, *x.shape[2:]) for name, x in batches.items()}
            source = {
                name: upload.run({"column": x}, device=self.device) for name, x in fields.items()
            }
        few = {name: x[: 500 if self.is_table else 2] for name, x in fields.items()}
        return source, self.pipeline.run(few, seed=0, device="reference")[self.output]

    def make(self, **options: Any) -> Run:
        if self.case.rehearsal and "nvjpeg" in options:
            raise Skip("it needs a GPU")
        (source, expected), size, wanted = self.inputs, self.case.batch_size, [1]

        def order(epoch: int) -> Any:
            return np.arange(wanted[0] * size) % len(source["image"])

        # Listing millions of ids would take longer than the batches, so a table repeats its epochs.
        sampler = None if self.is_table else order
        loader = ab.Loader(
            self.pipeline, source, size, sampler=sampler, device=self.device, **options
        )
        first_batch = next(iter(loader))[self.output]
        actual = [np.asarray(first_batch[row]) for row in range(len(expected))]
        if "nvjpeg" not in options and not np.array_equal(actual, expected):
            raise ValueError("its results differ from the reference")
        if "profile" in options:
            self.profiled = loader

        def run(count: int) -> Any:
            """Whole epochs, so that nothing is prefetched before the clock starts."""
            wanted[0] = count
            loader.reset_stats()
            while count > 0:
                for batch in loader:
                    last, count = batch[self.output], count - 1
            return last

        return run


ours = functools.cache(Ours)


def entries(library: str, case: Case) -> dict[str, Callable[[], Run]]:
    """Each process imports only its own library."""
    if library in DECODING:
        chosen = DECODING[library] if case.from_files else LOWERINGS
        return {name: functools.partial(ours(case).make, **how) for name, how in chosen.items()}
    module, function, *arguments = {
        "copy": ("gpu_torch", "copy", 1024 if case.rehearsal else COPIED_BYTES),
        "torchvision": ("gpu_torch", "torchvision"),
        "Kornia": ("gpu_torch", "kornia", False),
        "Kornia compiled": ("gpu_torch", "kornia", True),
        "JAX": ("gpu_jax", "make"),
        "DALI": ("gpu_dali", "make"),
    }[library]
    return {
        library: lambda: getattr(importlib.import_module(str(module)), str(function))(
            case, *arguments
        )
    }


def seconds_a_batch(run: Run, count: int) -> float:
    start = time.perf_counter()
    run(count)
    return (time.perf_counter() - start) / count


def time_round(run: Run, counts: dict[Run, int], min_seconds: float = ROUND_SECONDS) -> float:
    """The first round also finds how many batches make one. It is even, as a table's epoch is."""
    while True:
        count = counts.setdefault(run, 2)
        seconds = seconds_a_batch(run, count)
        if seconds * count >= min_seconds:
            return seconds
        counts[run] = 2 * int(max(count, 0.75 * min_seconds / seconds))


def main() -> None:
    library, name, from_files, data, rehearsal = json.loads(sys.argv[1])
    case = Case(name, from_files, Path(data), rehearsal)
    # Libraries print, so replies get the standard output to themselves.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    runs: dict[str, Run] = {}
    troubles: dict[str, list[str]] = {}
    for entry, make in entries(library, case).items():
        try:
            run = make()
            output = run(1 if rehearsal else 2)
            if library != "copy":
                case.check(output)
            runs[entry] = run
        except Skip as why:
            troubles[entry] = ["skipped", str(why)]
        except Exception as error:
            traceback.print_exc()
            troubles[entry] = ["failed", f"{type(error).__name__}: {error}"]
    print(json.dumps({"ready": list(runs), "troubles": troubles}), file=replies)
    counts: dict[Run, int] = {}
    for _ in sys.stdin:
        seconds = {entry: time_round(run, counts) for entry, run in runs.items()}
        profiled = ours(case).profiled
        kernels = profiled.stats()["kernels"] if profiled is not None else []
        print(json.dumps({"seconds": seconds, "kernels": kernels}), file=replies)


if __name__ == "__main__":
    main()
