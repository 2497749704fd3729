"""The build's requirements, and builds that run where GCC 16 or jpegint.h is absent."""

import os
import re
import shutil
import sys
from pathlib import Path

import anabranch as ab
import pytest

from harness import (
    BIN,
    CPU,
    REFERENCE,
    ROOT,
    Device,
    assert_identical,
    execute,
    get_build_environment,
    noise,
    read_cmake_cache,
    write_pictures,
    write_spec,
)

# The oldest one: installing GCC 16 may have redirected the link libstdc++.so.6 to a newer file.
SYSTEM_LIBSTDCXX = min(Path("/usr/lib/x86_64-linux-gnu").glob("libstdc++.so.6.*"), default=None)
needs_checkout = pytest.mark.skipif(
    not (ROOT / "CMakeLists.txt").exists(), reason="there is no source tree"
)


def run_command(*command, **popen):
    result = execute([str(word) for word in command], **popen)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def _portable_build():
    if read_cmake_cache(BIN.parent)["ANABRANCH_PORTABLE"] != "ON":
        pytest.skip("ANABRANCH_PORTABLE is off in this build")


@pytest.mark.usefixtures("_portable_build")
@pytest.mark.parametrize("binary", [BIN / "anabranch", ab._core.__file__], ids=["cli", "module"])
def test_shipped_binaries_need_neither_gcc_16_nor_icu(binary):
    required_versions = run_command("readelf", "--version-info", binary)
    assert not re.search(r"GLIBCXX_|CXXABI_", required_versions)
    assert all(int(major) <= 7 for major in re.findall(r"GCC_(\d+)", required_versions))
    assert "libicu" not in run_command("ldd", binary)


def test_the_module_exports_no_cpp_symbols():
    symbols = run_command("nm", "--dynamic", "--defined-only", "-j", ab._core.__file__).split()
    assert [name for name in symbols if not name.startswith("anabranch_")] == ["PyInit__core"]


@pytest.mark.usefixtures("_portable_build")
@pytest.mark.skipif(not SYSTEM_LIBSTDCXX, reason="there is no libstdc++ in Debian's location")
@pytest.mark.parametrize("imports", ["torch, anabranch as ab", "anabranch as ab, torch"])
def test_the_module_runs_beside_pytorch_and_the_system_libstdcxx(tmp_path, imports):
    """The callback's exception crosses oneTBB, which uses the system's libstdc++."""
    script = tmp_path / "script.py"
    script.write_text(f"""
import {imports}

def interrupt(x):
    raise KeyboardInterrupt

@ab.pipeline
def double(x):
    return {{"y": 2 * x}}

@ab.pipeline
def interrupted(x):
    return {{"y": ab.host_callback(interrupt, x, dtype="int64")}}

fields = {{"x": torch.arange(64)}}
print(double.run(fields, device="cpu")["y"].sum())
try:
    interrupted.run(fields, device="cpu")
except KeyboardInterrupt:
    print("interrupted")
print(*{{line.split()[-1] for line in open("/proc/self/maps") if "libstdc++" in line}})
""")
    environment = {
        **os.environ,
        "PYTHONPATH": str(BIN.parent / "python"),
        "LD_PRELOAD": str(SYSTEM_LIBSTDCXX),
        "CXX": "env -u LD_PRELOAD c++",
    }
    output = run_command(sys.executable, script, env=environment)
    assert output.split() == ["4032", "interrupted", str(SYSTEM_LIBSTDCXX)]


def get_jpeg_crop_report(executable):
    output = execute([BIN / executable, "doctor"]).stdout
    return re.search(r"^(\w+) +JPEG crops +(.*)", output, re.MULTILINE).groups()


def assert_jpeg_crops_are_exact(device, run, tmp_path):
    data = write_pictures(tmp_path / "data", [noise(150, 200, seed) for seed in range(8)])
    spec = write_spec(tmp_path / "spec.json", {"crop": "random_crop(decode_image(image), 40)"})
    assert_identical(run(device, spec, data), run(REFERENCE, spec, data))


def test_a_build_without_jpegint_decodes_the_same_crops(run, tmp_path):
    device = Device("anabranch_without_jpegint", "cpu")
    if not (BIN / device.executable).exists():
        pytest.skip(f"there is no {device.executable}")
    verdict, text = get_jpeg_crop_report(device.executable)
    assert verdict == "missing"
    assert "this build had no jpegint.h" in text
    assert_jpeg_crops_are_exact(device, run, tmp_path)


def test_jpegint_is_used_only_with_its_own_version_of_libjpeg(run, tmp_path, monkeypatch):
    if not Path(read_cmake_cache(BIN.parent)["JPEG_INCLUDE_DIR"], "jpegint.h").exists():
        pytest.skip("this build has no jpegint.h")
    verdict, text = get_jpeg_crop_report("anabranch")
    assert verdict == "ok"
    version = text.removeprefix("accelerated, with libjpeg-turbo ")

    name, path = re.search(r"(libjpeg\S+) => (\S+)", run_command("ldd", BIN / "anabranch")).groups()
    library = Path(path).read_bytes()
    other_version = library.replace(
        f"version {version}".encode(), f"version 0{version[1:]}".encode()
    )
    (tmp_path / name).write_bytes(other_version)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    verdict, text = get_jpeg_crop_report("anabranch")
    assert verdict == "missing"
    assert f"the loaded libjpeg is not libjpeg-turbo {version}" in text
    assert_jpeg_crops_are_exact(CPU, run, tmp_path)


@needs_checkout
def test_add_subdirectory_leaves_the_parent_projects_settings_alone(tmp_path):
    (tmp_path / "main.cpp").write_text("int main() {}")
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 4.4)
project(parent LANGUAGES CXX)
add_subdirectory("{ROOT}" anabranch)
add_executable(application main.cpp)
target_link_libraries(application PRIVATE anabranch::anabranch)
""")
    build = tmp_path / "build"
    run_command("cmake", "-G", "Ninja", "-S", tmp_path, "-B", build, env=get_build_environment())
    assert "CMAKE_UNITY_BUILD" not in read_cmake_cache(build)
    commands = run_command("ninja", "-C", build, "-t", "commands", "application").splitlines()
    (compile_command,) = [line for line in commands if line.endswith("main.cpp")]
    assert "++23" in compile_command
    assert "-Wall" not in compile_command
    assert "-o application" in commands[-1]
    assert "-static-libstdc++" not in commands[-1]


@needs_checkout
@pytest.mark.parametrize(
    ("program", "version_output", "message"),
    [
        ("c++", "12", "GCC 16 or later is required, but 'c++' is GCC 12"),
        ("c++", "", "GCC 16 or later is required, but 'c++' is missing or not GCC"),
        ("cmake", "cmake version 3.25.1", "CMake 4.4 or later is required, but 'cmake' is 3.25.1"),
    ],
)
def test_setup_stops_at_an_old_tool_and_says_how_to_upgrade(
    tmp_path, program, version_output, message
):
    # A copy outside the checkout, so that a broken check cannot reconfigure the build under test.
    (tmp_path / "scripts").mkdir()
    setup = shutil.copy(ROOT / "scripts/setup", tmp_path / "scripts")
    (tmp_path / program).write_text(f"#!/bin/sh\necho '{version_output}'\n")
    (tmp_path / program).chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "CXX": "c++"}
    result = execute([setup, "demo"], env=environment)
    assert result.returncode == 1
    assert message in result.stderr
    assert "gxx=16 cmake=4.4" in result.stderr
    assert not (tmp_path / ".venv").exists()
