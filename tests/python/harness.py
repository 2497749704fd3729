"""Runs the launcher, and makes and reads its files."""

import io
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ANABRANCH_BIN", ROOT / "build/release/bin")).resolve()
SAMPLES = ROOT / "samples"
SHARED = ROOT.parent / "shared/data"
TIMEOUT = 300


@dataclass(frozen=True)
class Device:
    executable: str
    name: str

    def command(self, spec, *options):
        words = [BIN / self.executable, "run", spec, "--device", self.name, *options]
        return [str(word) for word in words]

    def attempt(self, spec, *options, **popen):
        return execute(self.command(spec, *options), **popen)

    def run(self, spec, data, out, *options):
        result = self.attempt(spec, "--data", data, "--out", out, *options)
        assert result.returncode == 0, result.stderr
        return read_outputs(out)


CPU = Device("anabranch", "cpu")
REFERENCE = Device("anabranch", "reference")
CUDA = Device("anabranch", "cuda")
SIMULATOR = Device("anabranch_simulated", "cuda")


def execute(command, **popen):
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **popen)


def anabranch(*arguments):
    return execute([BIN / "anabranch", *arguments])


def read_cmake_cache(build_directory):
    path = build_directory / "CMakeCache.txt"
    if not path.exists():
        pytest.skip(f"there is no {path}")
    return dict(re.findall(r"^(\w+):\w+=(.*)$", path.read_text(), re.MULTILINE))


def get_build_environment():
    """Returns the environment with CXX set to the compiler of the build under test."""
    cache = read_cmake_cache(BIN.parent)
    compiler = f"{cache['CMAKE_CXX_COMPILER']} {cache.get('CMAKE_CXX_COMPILER_ARG1', '')}"
    return {**os.environ, "CXX": compiler.strip()}


def write_spec(path, outputs, steps=(), **more):
    source = {"kind": "image_folder", "root": "photos"}
    spec = {"version": 2, "source": source, "steps": list(steps), "outputs": outputs, **more}
    path.write_text(json.dumps(spec))
    return path


def read_outputs(folder):
    """Maps each output to an array, or to a list of arrays if it is ragged."""
    outputs = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    for path in folder.glob("*.npz"):
        with np.load(path) as archive:
            outputs[path.stem] = [archive[f"arr_{i}"] for i in range(len(archive))]
    return outputs


def assert_identical(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        for row, (ours, theirs) in enumerate(zip(actual[name], expected[name], strict=True)):
            assert ours.dtype == theirs.dtype, name
            assert np.array_equal(ours, theirs), f"'{name}' differs in sample {row}"


def noise(height, width, seed=0):
    return np.random.default_rng([height, width, seed]).integers(
        0, 256, (height, width, 3), "uint8"
    )


def jpeg(pixels, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", **{"quality": 95, **options})
    return file.getvalue()


def write_files(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def write_pictures(folder, pictures):
    return write_files(folder, {f"{i:05}.jpg": jpeg(pixels) for i, pixels in enumerate(pictures)})


def jpeg_files(folder):
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    return sorted(paths)


def decode(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def decode_all(folder):
    return [decode(path) for path in jpeg_files(folder)]
