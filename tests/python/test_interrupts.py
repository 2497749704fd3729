"""Ctrl-C stops a compile or a batch, however long that would have taken."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest

from harness import CPU, TIMEOUT

# The work would take hours. The limit leaves room for a busy machine.
STOP_TIMEOUT = 10
SLOW_SPEC = {
    "version": 1,
    "source": {"kind": "npy", "columns": {"n": "n.npy"}},
    "steps": [
        {"set": "x", "to": "n"},
        {
            "for": "i",
            "in": "range(n)",
            "max_trips": 2**30,
            "do": [
                {
                    "for": "j",
                    "in": "range(n)",
                    "max_trips": 2**30,
                    "do": [{"set": "x", "to": "(x ^ j) * 3 + i"}],
                }
            ],
        },
    ],
    "outputs": {"x": "x"},
}
PRELUDE = """
import pathlib, signal, threading, time
import anabranch as ab
import numpy as np

signal.signal(signal.SIGINT, signal.default_int_handler)
slow = ab.Pipeline.from_json("spec.json")
SMALL, LARGE = {"n": np.array([1, 1])}, {"n": np.array([10**9, 10**9])}

def announce(x=0):
    pathlib.Path("started").touch()
    return x

def sleep(x):
    time.sleep(3600 + announce(x))

@ab.pipeline
def sleeping(n):
    return ab.host_callback(sleep, n, dtype="int64")
"""
SCRIPTS = {
    "compile for run": 'slow.run(SMALL, device="cpu")',
    "compile for a loader": 'ab.Loader(slow, SMALL, device="cpu")',
    "one sample in run": """
expected = slow.run(SMALL, device="cpu")["x"].tolist()
threading.Timer(0.1, announce).start()
try:
    slow.run(LARGE, device="cpu")
finally:
    assert slow.run(SMALL, device="cpu")["x"].tolist() == expected
""",
    "one sample in a loader": """
loader = ab.Loader(slow, LARGE, device="cpu")
threading.Timer(0.1, announce).start()
list(loader)
""",
    "a callback in run": 'sleeping.run(SMALL, device="reference")',
    "a callback in a loader": 'list(ab.Loader(sleeping, SMALL, device="cpu"))',
}


@pytest.fixture(autouse=True)
def _spec(tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(SLOW_SPEC))


def interrupt(command, is_started, **popen):
    """Sends SIGINT to the command's process group, as a terminal does. Returns its stderr."""
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **popen,
    ) as process:
        try:
            deadline = time.monotonic() + TIMEOUT
            while not is_started() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
            _, errors = process.communicate(timeout=STOP_TIMEOUT)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT, errors
    return errors


@pytest.mark.parametrize("name", SCRIPTS)
def test_python_raises_keyboard_interrupt_and_exits(tmp_path, name):
    environment = os.environ | {"PYTHONPATH": str(Path(ab.__file__).parents[1])}
    if name.startswith("compile"):
        compiler = tmp_path / "compiler"
        compiler.write_text(
            "#!/bin/sh\ntrap 'touch stopped' TERM\nsleep 3600 &\ntouch started\nwait\n"
        )
        compiler.chmod(0o755)
        environment["CXX"] = str(compiler)
    (tmp_path / "script.py").write_text(PRELUDE + SCRIPTS[name])
    command = [sys.executable, "script.py"]
    errors = interrupt(command, (tmp_path / "started").exists, cwd=tmp_path, env=environment)
    assert errors.endswith("KeyboardInterrupt\n")
    deadline = time.monotonic() + STOP_TIMEOUT
    while name.startswith("compile") and not (tmp_path / "stopped").exists():
        assert time.monotonic() < deadline, "the compiler is still running"
        time.sleep(0.01)


def test_the_launcher_does_not_wait_for_a_slow_sample(tmp_path):
    np.save(tmp_path / "n.npy", [10**9])
    out = tmp_path / "out"
    out.mkdir()
    errors = interrupt(CPU.command(tmp_path / "spec.json", "--out", out), lambda: os.listdir(out))
    assert "nothing was written" in errors
    assert os.listdir(out) == []
