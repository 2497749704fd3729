"""Times each workload on a GPU under alternative schedule parameters, and prints the best.

Each setting is a value of ANABRANCH_SCHEDULE; see passes/schedule_parameters.h. The workloads
compile in parallel processes, and are then timed one at a time.
"""

import argparse
import multiprocessing
import os
import statistics
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

from gpu import print_table
from gpu_case import Case, Run
from gpu_peers import Ours, time_round
from workloads import WORKLOADS

# Each differs from the defaults in one parameter.
ALTERNATIVES = {
    "tile_threads": (128, 512),
    "image_threads": (256, 1024),
    "tile_resident_threads": (1024, 2048),
    "filter_resident_threads": (1024, 1536),
    "tile_points": (8, 32),
    "filter_points": (16, 64),
    "row_unroll": (2, 4),
    "run_unroll": (2,),
    "reduction_unroll": (4,),
    "tap_unroll": (2, 4),
    "grid_threads": (2048, 16384),
}
DEFAULT_SETTING = ""
ROUND_SECONDS = 0.03
TIMEOUT_SECONDS = 400


def time_settings(
    case: Case, settings: list[str], compiled: Barrier, gpu: Lock
) -> dict[str, float]:
    """Returns the seconds for a batch under each setting. Every result is checked first."""
    workload = Ours(case)

    def build(setting: str) -> Run:
        os.environ["ANABRANCH_SCHEDULE"] = setting
        return workload.make()

    try:
        for setting in settings:
            build(setting)  # fills the kernel cache; keeping all loaders would fill the GPU
    finally:
        compiled.wait(TIMEOUT_SECONDS)
    seconds = {}
    with gpu:
        for setting in settings:
            run, batch_counts = build(setting), dict[Run, int]()
            seconds[setting] = min(time_round(run, batch_counts, ROUND_SECONDS) for _ in range(2))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    photos = Path(__file__).resolve().parents[1] / "samples/photos"
    parser.add_argument("--data", type=Path, default=photos, help="a directory of JPEG files")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--settings", nargs="+", help="to time in place of the usual alternatives")
    parser.add_argument("--rehearse", action="store_true", help="check tiny batches without a GPU")
    options = parser.parse_args()
    usual = [f"{name}={value}" for name, values in ALTERNATIVES.items() for value in values]
    settings = [DEFAULT_SETTING, *(options.settings or usual)]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(options.only)) as pool:
        compiled, gpu = manager.Barrier(len(options.only)), manager.Lock()
        cases = [Case(name, False, options.data, options.rehearse) for name in options.only]
        results = pool.starmap(time_settings, [(x, settings, compiled, gpu) for x in cases], 1)
    if options.rehearse:
        print("rehearsed, with no timings")
        return
    speedups = {
        setting: statistics.geometric_mean(x[DEFAULT_SETTING] / x[setting] for x in results)
        for setting in settings
    }
    rows = [
        [
            x or "defaults",
            *(f"{seconds[x] * 1e6:,.0f}" for seconds in results),
            f"{speedups[x]:.3f}",
        ]
        for x in settings
    ]
    print_table("Microseconds a batch", [["Setting", *options.only, "Mean speedup"], *rows])
    print(f"\nthe best setting is {max(settings, key=speedups.__getitem__) or 'the defaults'}")


if __name__ == "__main__":
    main()
