"""Seconds from a Python function with a large constant to its first batch, with a cold cache."""

import argparse
import os
import statistics
import tempfile
import time
from typing import Any

import anabranch as ab
import numpy as np

ROUND_COUNT = 3


def time_first_batch(table: Any, device: str) -> float:
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["ANABRANCH_CACHE_DIR"] = cache_directory
        start = time.perf_counter()
        ab.pipeline(lambda key: table[key]).run({"key": np.arange(2) * 7}, device=device)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    values = np.random.default_rng(0).random(10**6)
    tables = {
        "array of 8 float32": values[:8].astype(np.float32),
        "array of 1,000,000 float32": values.astype(np.float32),
        "list of 1,000,000 floats": values.tolist(),
        "dict of 100,000 keys": dict(zip(range(0, 700_000, 7), values.tolist(), strict=False)),
    }
    for name, table in tables.items():
        seconds = statistics.median(time_first_batch(table, device) for _ in range(ROUND_COUNT))
        print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
