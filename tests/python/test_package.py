"""The samples, the installed C++ package, and what is generated from the op registry."""

import inspect
import os
import re
import sys

import anabranch as ab
import pytest

from harness import (
    BIN,
    ROOT,
    SAMPLES,
    anabranch,
    decode,
    execute,
    get_build_environment,
    jpeg_files,
    noise,
    write_pictures,
)


def succeeds(*command, **popen):
    result = execute([str(word) for word in command], **popen)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_training_sample_learns(sample_photos):
    environment = {**os.environ, "PYTHONPATH": str(BIN.parent / "python")}
    output = succeeds(sys.executable, SAMPLES / "train.py", sample_photos, env=environment)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert max(losses[-3:]) < losses[0] / 2


def test_the_example_in_the_readme_runs(sample_photos, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = tmp_path / "example.py"
    script.write_text(code)
    environment = {**os.environ, "PYTHONPATH": str(BIN.parent / "python")}
    output = succeeds(sys.executable, script, cwd=ROOT, env=environment)
    assert output == f"({len(jpeg_files(sample_photos))}, 3, 224, 224)\n"


def test_the_cuda_sample_reads_every_batch(cuda_device, tmp_path):
    folder = write_pictures(tmp_path, [noise(66, 68, seed) for seed in range(30)])
    total = sum(int(decode(path)[1:-1, 2:-2].sum()) for path in jpeg_files(folder))
    name = cuda_device.executable.replace("anabranch", "sample_consumer")
    assert succeeds(BIN / name, folder) == f"the middles of 30 images add up to {total}\n"


def test_another_project_builds_against_the_installed_package(sample_photos, tmp_path):
    if not (BIN.parent / "cmake_install.cmake").exists():
        pytest.skip("there is no build folder to install from")
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    succeeds("cmake", "--install", BIN.parent, "--prefix", prefix)
    succeeds(
        "cmake",
        "-S",
        SAMPLES,
        "-B",
        build,
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_CUDA_COMPILER=",
        env=get_build_environment(),
    )
    succeeds("cmake", "--build", build)
    output = succeeds(build / "sample_trace", sample_photos)
    assert output == succeeds(BIN / "sample_trace", sample_photos)
    assert output.count(" steps\n") == len(jpeg_files(sample_photos))
    assert "resize(" in succeeds(prefix / "bin/anabranch", "ops", "resize")


def test_stubs_docstrings_and_the_reference_follow_the_registry():
    succeeds(
        sys.executable, ROOT / "scripts/describe_ops.py", "--check", "--launcher", BIN / "anabranch"
    )
    assert anabranch("ops", "coin").stdout.splitlines() == [
        "coin(p=0.5, key=None, size=None)",
        f"    {ab.coin.__doc__}",
    ]
    assert inspect.signature(ab.coin).parameters["p"].default == 0.5
    assert "did you mean 'resize'?" in anabranch("ops", "resise").stderr
