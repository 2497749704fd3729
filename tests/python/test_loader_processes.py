"""A loader never keeps its process from ending, and a killed job resumes exactly."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import anabranch as ab
import pytest

from harness import SAMPLES, TIMEOUT, noise, write_pictures

ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(Path(ab.__file__).parents[1]),
    "GLOO_SOCKET_IFNAME": "lo",
}
PRELUDE = """
import contextlib, gc, os, signal, sys, threading, time
import numpy as np
import anabranch as ab

@ab.pipeline
def same(x):
    return {"x": x}

class Stuck:
    def __len__(self):
        return 3200
    def __getitem__(self, index):
        if index == 9:
            threading.Event().wait()
        return index

def load(source={"x": np.arange(10**6)}, pipeline=same):
    return ab.Loader(pipeline, source, 4, device="cpu")
"""
SCRIPTS = {
    "exit in mid-epoch": """
loaders = [load(), load(range(10**6)), load(Stuck()), load(iter(range(10**9)))]
passes = [iter(loader) for loader in loaders]
held = [next(batches) for batches in passes]
""",
    "exit while daemon threads iterate": """
def spin(loader):
    try:
        for batch in loader:
            started.release()
    except ab.Error:
        pass
started = threading.Semaphore(0)
for source in (Stuck(), range(10**9)):
    threading.Thread(target=spin, args=[load(source)], daemon=True).start()
    started.acquire()
""",
    "exit while daemon threads run callbacks": """
@ab.pipeline
def call_back(x):
    return ab.host_callback(lambda value: value, x, dtype="int64")
def iterate(loader):
    with contextlib.suppress(ab.Error):
        for batch in loader:
            started.set()
def run_batches():
    while True:
        call_back.run({"x": list(range(64))}, device="cpu")
        started.set()
for target, args in [(iterate, [load(pipeline=call_back)]), (run_batches, [])]:
    started = threading.Event()
    threading.Thread(target=target, args=args, daemon=True).start()
    started.wait()
""",
    "a forked child runs in parallel": """
def wait_for_other_thread(x):
    barrier.wait(60)
    return x
@ab.pipeline
def call_back(x):
    return ab.host_callback(wait_for_other_thread, x, dtype="int64")
thread_count = min(len(os.sched_getaffinity(0)), 2)
barrier = threading.Barrier(thread_count)
call_back.run({"x": np.arange(2)}, device="cpu", threads=thread_count)
if (child := os.fork()) == 0:
    loader = ab.Loader(call_back, {"x": np.arange(6)}, 2, device="cpu", threads=thread_count)
    sys.exit(len(list(loader)) - 3)
assert os.waitpid(child, 0)[1] == 0
""",
    "Ctrl-C while a source is stuck": """
signal.signal(signal.SIGINT, signal.default_int_handler)
loader = load(Stuck())
try:
    for step, batch in enumerate(loader):
        if step == 1:
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
except KeyboardInterrupt:
    assert loader.state_dict()["position"] == 8
    del loader
else:
    sys.exit("it was not interrupted")
""",
    "collection ends the threads": """
def threads():
    return len(os.listdir("/proc/self/task"))
list(load(range(9)))
before = threads()
for _ in range(10):
    loader = load(range(100))
    loader.cycle = loader
    next(iter(loader))
del loader
gc.collect()
while threads() > before + os.cpu_count():
    time.sleep(0.01)
""",
    "collection inside a callback": """
def collect(x):
    if x == 4:
        abandoned.wait()
        gc.collect()
        collected.set()
    return x
@ab.pipeline
def calling(x):
    return {"x": ab.host_callback(collect, x, dtype="int64")}
abandoned, collected = threading.Event(), threading.Event()
gc.disable()
loader = load(pipeline=calling)
loader.cycle = loader
next(iter(loader))
del loader
abandoned.set()
collected.wait()
""",
    "fork": """
loader = load(range(1000))
batches = iter(loader)
next(batches)
if (child := os.fork()) == 0:
    try:
        next(batches)
    except ab.Error as error:
        assert "after a fork" in str(error)
        del loader, batches
        sys.exit(len(list(load(range(8)))) - 2)
    sys.exit(1)
assert os.waitpid(child, 0)[1] == 0
assert len(list(batches)) == 249
""",
}


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, env=ENVIRONMENT)


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_process_ends_cleanly(tmp_path, name):
    (tmp_path / "job.py").write_text(PRELUDE + SCRIPTS[name])
    result = python("-W", "ignore::DeprecationWarning", tmp_path / "job.py")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_killed_torchrun_job_resumes_with_fewer_processes(tmp_path):
    photos = write_pictures(tmp_path / "photos", [noise(20 + i, 30) for i in range(30)])

    def job(name, *launch, more=()):
        result = python(
            *launch, SAMPLES / "resume.py", photos, tmp_path / name, "--batch-size=2", *more
        )
        return result, sorted(
            line for log in (tmp_path / name).glob("*.log") for line in log.read_text().splitlines()
        )

    def torchrun(processes):
        return (
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
            f"--nproc-per-node={processes}",
        )

    result, unbroken = job("alone")
    assert (result.returncode, len(set(unbroken))) == (0, 60), result.stderr
    result, seen = job("broken", *torchrun(3), more=["--kill-after=7"])
    assert signal.SIGKILL.name in result.stderr
    assert len(seen) == 42
    result, seen = job("broken", *torchrun(2))
    assert result.returncode == 0, result.stderr
    assert seen == unbroken
