"""The launcher, as someone at a terminal meets it."""

import contextlib
import os
import pty
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from torchvision.datasets import ImageFolder

from harness import (
    CPU,
    SAMPLES,
    TIMEOUT,
    anabranch,
    assert_identical,
    decode,
    decode_all,
    execute,
    jpeg,
    noise,
    read_outputs,
    write_files,
    write_pictures,
    write_spec,
)

ADAPTIVE = SAMPLES / "adaptive.json"


@pytest.fixture
def data(tmp_path):
    return write_pictures(tmp_path / "photos", [noise(8 + i, 30 - i) for i in range(12)])


@pytest.fixture
def spec(tmp_path):
    outputs = {"image": "decode_image(image)", "label": "label"}
    return write_spec(tmp_path / "spec.json", outputs, batch_size=5)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def distinct_files(names):
    return {name: jpeg(noise(8, 8, seed)) for seed, name in enumerate(names)}


def test_order_and_labels_equal_torchvision(run, spec, tmp_path):
    names = ["b/2.jpg", "b/10.jpg", "b/Z.JPG", "b/a b.jpeg", "b/été.JPEG", "B/x.jpg", "a b/x.jpg"]
    names += ["a/z.jpg", "a/deep/er/x.jpg", "a/deep-sea/x.jpg", "a/deep/y.jpg", "élan/x.jpg"]
    root = write_files(tmp_path / "root", distinct_files(names))
    outside = write_files(tmp_path / "outside", {"far.jpg": jpeg(noise(5, 5))})
    (root / "b/link.jpg").symlink_to(outside / "far.jpg")
    (root / "b/linked folder").symlink_to(outside)
    (root / "linked class").symlink_to(outside)
    dataset = ImageFolder(root)
    assert len(dataset) == len(names) + 3

    clutter = [".DS_Store", "README.txt", "a/._z.jpg", "a/Thumbs.db", "b/.DS_Store"]
    write_files(root, dict.fromkeys([*clutter, "__MACOSX/a/._z.jpg", ".trash/x.jpg"], b"clutter"))
    (root / "a/loop").symlink_to(root / "a")
    expected = {
        "ids": np.arange(len(dataset)),
        "label": np.array(dataset.targets),
        "image": [decode(path) for path, _ in dataset.samples],
    }
    assert_identical(run(CPU, spec, root), expected)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "root: cannot be listed"),
        (["a/notes.txt"], "root: there are no image files"),
        (["a/x.jpg", "stray.jpg"], "stray.jpg lies beside the class folders"),
        (["a/x.jpg", "b/notes.txt"], "b holds no images"),
    ],
)
def test_a_bad_folder_is_named(spec, tmp_path, names, message):
    result = CPU.attempt(spec, "--data", write_files(tmp_path / "root", distinct_files(names)))
    assert result.returncode == 1
    assert message in result.stderr


def test_a_broken_link_is_named(spec, data):
    (data / "broken.jpg").symlink_to(data / "gone.jpg")
    result = CPU.attempt(spec)
    assert result.returncode == 1
    assert "broken.jpg" in result.stderr


def test_ragged_outputs_are_npz_and_the_root_is_relative_to_the_spec(device, spec, data, tmp_path):
    out = tmp_path / "new/folder"
    result = device.attempt(spec, "--out", out, cwd="/")
    assert result.returncode == 0, result.stderr
    assert sorted(os.listdir(out)) == [".anabranch.manifest", "ids.npy", "image.npz", "label.npy"]
    expected = {"ids": np.arange(12), "label": np.zeros(12, "int64"), "image": decode_all(data)}
    assert_identical(read_outputs(out), expected)


def setting(expression, name="a"):
    return {"set": name, "to": expression}


BAD_STEPS = [
    (setting("resise(image)"), "steps[0].to", "did you mean 'resize'"),
    (setting("resize(decode_image(image), sise=3)"), "steps[0].to", "did you mean 'size'"),
    (setting("1 +"), "steps[0].to", "column 4: expected a value"),
    (setting("imag"), "steps[0].to", "no variable or field 'imag'"),
    (setting("image + 300"), "steps[0].to", "300 is out of range for uint8"),
    ({"sett": "a"}, "steps[0].sett", "unknown key"),
    ({"set": "a"}, "steps[0]", "'to' is missing"),
    ({"if": "image", "then": []}, "steps[0].if", "must be a scalar"),
    ({"if": "coin()", "then": [setting(1)]}, "steps[0].then[0]", "'a' is not set on every path"),
    (
        {"if": "coin()", "then": [setting(0.5)], "else": [setting("label")]},
        "steps[0].else[0]",
        "give 'a' different element types",
    ),
    (
        {"switch": "label", "cases": [[], [setting("coin(2)")]]},
        "steps[0].cases[1][0].to",
        "a probability must be from 0 to 1",
    ),
]


@pytest.mark.parametrize("verb", ["run", "check", "explain"])
@pytest.mark.parametrize(("step", "path", "cause"), BAD_STEPS, ids=[row[2] for row in BAD_STEPS])
def test_a_bad_step_gives_file_path_and_cause(data, tmp_path, verb, step, path, cause):
    spec = write_spec(tmp_path / "bad.json", {"a": "a"}, [step])
    result = anabranch(verb, spec)
    assert result.returncode == 1
    assert f"{spec}: {path}:" in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "version: this release reads up to version 2"),
        ('"batch_size": 5', '"batch_size": 0', "batch_size: "),
        ("image_folder", "image_folders", "source.kind: there is no source"),
        ('"photos"', '"absent"', "source.root: "),
        ('"steps": []', '"steps": [', "not valid UTF-8 JSON"),
    ],
)
def test_a_bad_spec_gives_file_path_and_cause(spec, data, old, new, message):
    spec.write_text(spec.read_text().replace(old, new))
    result = CPU.attempt(spec)
    assert result.returncode == 1
    assert f"{spec}: {message}" in result.stderr


@pytest.mark.parametrize("option", ["--batch-size=0", "--seed=-1", "--branches=both", "--sead=1"])
def test_a_bad_option_is_named(spec, option):
    result = CPU.attempt(spec, option)
    assert result.returncode == 2
    assert option.split("=")[0] in result.stderr


def test_a_failed_sample_names_its_file_and_the_step(device, data, tmp_path):
    spec = write_spec(tmp_path / "spec.json", {"pixel": "decode_image(image)[0, 19, 0]"})
    result = device.attempt(spec)
    assert result.returncode == 1
    assert "00011.jpg" in result.stderr
    assert f"{spec}: outputs.pixel" in result.stderr


def test_a_bad_image_late_in_the_run_leaves_earlier_outputs(device, spec, data, tmp_path):
    device.run(spec, data, tmp_path / "out")
    write_files(data, {"00000.jpg": jpeg(noise(3, 3)), "last.jpg": b"not an image"})
    before = snapshot(tmp_path)
    result = device.attempt(spec, "--out", tmp_path / "out", "--batch-size", 2)
    assert result.returncode == 1
    assert "last.jpg" in result.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_run_leaves_earlier_outputs(data, tmp_path, number):
    spec = write_spec(tmp_path / "spec.json", {"mean": "mean(decode_image(image))"})
    out = tmp_path / "out"
    CPU.run(spec, data, out)
    before = snapshot(out)
    slow = write_pictures(tmp_path / "slow", [noise(1500, 1500)])
    for i in range(1000):
        (slow / f"link{i}.jpg").symlink_to("00000.jpg")

    command = CPU.command(spec, "--data", slow, "--out", out, "--batch-size", 1)
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits an ignored SIGINT, which the launcher respects.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while len(os.listdir(out)) == len(before) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(number)
        _, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == -number
    assert "nothing was written" in errors
    assert snapshot(out) == before


def test_progress_shows_on_a_terminal(spec, data):
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(CPU.command(spec), stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        # Linux reports the closing of the other end as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"\[\.+\] 0/12.*\[#+\] 12/12", shown, re.DOTALL)
    assert shown.endswith(b"\r\x1b[K")


def test_no_progress_shows_in_a_pipe(spec, data):
    result = CPU.attempt(spec)
    assert result.stderr == ""
    assert result.stdout.startswith("12 samples on cpu")
    assert "\x1b" not in result.stdout


def test_check_lists_the_outputs_and_needs_no_data(tmp_path):
    result = anabranch("check", shutil.copy(ADAPTIVE, tmp_path))
    assert result.returncode == 0, result.stderr
    assert "image:float32[3,224,224]" in result.stdout.replace(" ", "")
    assert "label: int64" in result.stdout


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_explain_shows_passes_plan_and_source(target):
    result = anabranch("explain", ADAPTIVE, "--device", target)
    headings = re.findall(r"^== (\w+)", result.stdout, re.MULTILINE)
    assert headings == ["traced", *["after"] * (len(headings) - 3), "plan", "emitted"]
    assert "after" in headings
    assert f"== plan for {target}" in result.stdout


def plan(spec, *options):
    result = anabranch("explain", spec, "--only", "plan", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_plan_follows_the_choice_of_lowering():
    assert plan(ADAPTIVE, "--branches", "split").count(": split into") == 2
    assert plan(ADAPTIVE, "--branches", "inline").count(": split into") == 0


def test_basic_is_one_pixel_kernel():
    assert plan(SAMPLES / "basic.json").count("tiles a sample") == 1


@pytest.mark.parametrize("sample", ["adaptive", "basic"])
@pytest.mark.parametrize(
    ("target", "compiler", "file"), [("cpu", "c++", "kernels.cpp"), ("cuda", "nvcc", "kernels.cu")]
)
def test_emitted_source_compiles_by_itself(tmp_path, sample, target, compiler, file):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    source = anabranch("explain", SAMPLES / f"{sample}.json", "--emit", target).stdout
    (tmp_path / file).write_text(source)
    result = execute([compiler, "-std=c++20", "-c", file], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert " T " in execute(["nm", "kernels.o"], cwd=tmp_path).stdout


def test_a_missing_compiler_says_what_to_install(spec, data, monkeypatch):
    monkeypatch.setenv("CXX", "absent-compiler")
    result = CPU.attempt(spec)
    assert result.returncode == 1
    assert "'absent-compiler' cannot be run" in result.stderr
    assert "apt-get install g++" in result.stderr


def test_processes_share_a_cold_cache(device, data, tmp_path, monkeypatch):
    cache = tmp_path / "cold/cache"
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(cache))
    spec = write_spec(tmp_path / "spec.json", {"image": "vertical_flip(decode_image(image))"})
    outs = [tmp_path / f"out{i}" for i in range(4)]
    processes = [subprocess.Popen(device.command(spec, "--out", out)) for out in outs]
    assert [process.wait(TIMEOUT) for process in processes] == [0] * len(outs)
    expected = {"ids": np.arange(12), "image": [image[::-1] for image in decode_all(data)]}
    for out in outs:
        assert_identical(read_outputs(out), expected)

    entries = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    assert entries
    assert all(path.is_file() for path in entries)
    device.run(spec, data, outs[0])
    assert {path: path.stat().st_mtime_ns for path in cache.iterdir()} == entries
