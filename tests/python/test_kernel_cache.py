"""The kernel cache: shared, damaged, unwritable and warm."""

import json
import os
import subprocess
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest

from harness import CPU, TIMEOUT, noise, write_pictures, write_spec


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def job(tmp_path):
    data = write_pictures(tmp_path / "data", [noise(4, 4)])
    return write_spec(tmp_path / "spec.json", {"out": "label + 1"}), "--data", data


def succeed(device, job):
    result = device.attempt(*job)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_eight_processes_start_on_a_cold_cache(device, cache, job):
    processes = [subprocess.Popen(device.command(*job)) for _ in range(8)]
    assert [process.wait(TIMEOUT) for process in processes] == [0] * 8
    assert len([*cache.iterdir()]) == 1


def test_a_damaged_entry_is_built_again(device, cache, job):
    succeed(device, job)
    (entry,) = cache.iterdir()
    sound = entry.read_bytes()
    half = len(sound) // 2
    for damaged in [b"", sound[:half], sound[:half] + bytes([sound[half] ^ 1]) + sound[half + 1 :]]:
        entry.write_bytes(damaged)
        succeed(device, job)
        assert len(entry.read_bytes()) == len(sound)
        assert entry.read_bytes() != damaged


# Not even root can create anything in /proc.
@pytest.mark.parametrize("folder", ["/proc/sys", "/proc/anabranch/cache"])
def test_an_unwritable_cache_costs_only_a_warning(device, job, monkeypatch, folder):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", folder)
    assert succeed(device, job).count(f"kernel cache is unusable: {folder}") == 1


@pytest.mark.parametrize("mode", [0o777, 0o770])
def test_a_cache_that_others_can_write_to_is_refused(cache, job, mode):
    cache.mkdir()
    cache.chmod(mode)
    assert "other users can write" in CPU.attempt(*job).stderr


def test_a_warm_start_runs_no_compiler_until_that_changes(cache, job, tmp_path, monkeypatch):
    compiler, log = tmp_path / "compiler", tmp_path / "compiler.log"
    script = '#!/bin/sh\necho run >> "$0.log"\nexec c++ "$@"\n'
    compiler.write_text(script)
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    succeed(CPU, job)
    succeed(CPU, job)
    assert log.read_text() == "run\n"
    compiler.write_text(script + "# upgraded\n")
    succeed(CPU, job)
    assert log.read_text() == "run\n" * 2


def test_an_entry_that_others_can_write_to_is_not_run(cache, job):
    succeed(CPU, job)
    (entry,) = cache.iterdir()
    entry.chmod(0o664)
    inode = entry.stat().st_ino
    assert CPU.attempt(*job, umask=0o002).returncode == 0
    assert entry.stat().st_ino != inode
    assert entry.stat().st_mode & 0o022 == 0


def test_the_least_recently_used_entry_is_evicted(cache, job, tmp_path, monkeypatch):
    def compile_entry(addend):
        before = {*cache.glob("*.so")}
        succeed(CPU, (write_spec(tmp_path / "spec.json", {"out": f"label + {addend}"}), *job[1:]))
        return {*cache.glob("*.so")} - before

    (first,), (second,) = compile_entry(1), compile_entry(2)
    foreign = cache / f"{'0' * 32}.so"
    foreign.write_text("not an entry")
    os.utime(foreign, (0, 0))
    assert not compile_entry(1)
    monkeypatch.setenv("ANABRANCH_CACHE_BYTES", str(first.stat().st_size * 5 // 2))
    (third,) = compile_entry(3)
    assert {*cache.iterdir()} == {first, third, foreign}
    assert not second.exists()


def test_kernels_are_not_mapped_from_the_cache(cache):
    """So the cache can be on a noexec mount, and its files can change while a job runs."""
    pipelines = [
        ab.Pipeline.from_json(json.dumps({"version": 1, "outputs": {"y": expression}}))
        for expression in ("x + 1", "x * 5")
    ]
    fields = {"x": np.arange(3)}
    for _ in range(2):
        results = [pipeline.run(fields, device="cpu")["y"].tolist() for pipeline in pipelines]
        assert results == [[1, 2, 3], [0, 5, 10]]
        assert str(cache) not in Path("/proc/self/maps").read_text()
        for entry in cache.iterdir():
            entry.write_bytes(b"")
