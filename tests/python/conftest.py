import functools
import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest

# PyTorch's threads spin while they wait, which is very slow on a machine that is busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")
pytest.register_assert_rewrite("harness")

from harness import (  # noqa: E402
    BIN,
    CPU,
    CUDA,
    SAMPLES,
    SHARED,
    SIMULATOR,
    execute,
    write_spec,
)


@functools.cache
def has_gpu():
    if os.environ.get("ANABRANCH_REQUIRE_GPU") == "1" or Path("/dev/nvidiactl").exists():
        return True
    return bool(shutil.which("nvidia-smi")) and execute(["nvidia-smi", "-L"]).returncode == 0


# Without a GPU, the package under test is the one whose "cuda" is the simulator.
SIMULATED = not has_gpu() and (BIN.parent / "python-simulated").is_dir()
sys.path.insert(0, str(BIN.parent / ("python-simulated" if SIMULATED else "python")))


@pytest.fixture(
    params=[
        "reference",
        "cpu",
        pytest.param("cuda", marks=pytest.mark.simulator if SIMULATED else pytest.mark.cuda),
    ]
)
def target(request):
    """The name of a device, for the Python package."""
    if request.param == "cuda" and not SIMULATED and not has_gpu():
        pytest.skip("there is no GPU, and no simulator in this build")
    return request.param


def available(name):
    if name == "simulator" and not (BIN / SIMULATOR.executable).exists():
        pytest.skip("there is no anabranch_simulated in this build")
    if name == "cuda" and not has_gpu():
        pytest.skip("there is no GPU")
    return {"cpu": CPU, "simulator": SIMULATOR, "cuda": CUDA}[name]


CUDA_DEVICES = [
    pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("simulator", "cuda")
]


@pytest.fixture(params=["cpu", *CUDA_DEVICES])
def device(request):
    return available(request.param)


@pytest.fixture(params=CUDA_DEVICES)
def cuda_device(request):
    return available(request.param)


@pytest.fixture(scope="session", autouse=True)
def _kernel_cache(tmp_path_factory):
    if not (BIN / "anabranch").exists():
        pytest.exit(f"{BIN} has no anabranch: run scripts/test, or set ANABRANCH_BIN", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def sample_photos():
    if not (SAMPLES / "photos").is_dir():
        pytest.skip("there is no samples/photos: run scripts/setup test")
    return SAMPLES / "photos"


@pytest.fixture(params=["sample", "shared"])
def photos(request):
    if request.param == "sample":
        return request.getfixturevalue("sample_photos")
    return request.getfixturevalue("shared") / "photos"


@pytest.fixture
def run(tmp_path):
    """Runs a spec and gives its outputs. The files go at once, as they add up to gigabytes."""

    def run(device, spec, data, *options):
        outputs = device.run(spec, data, tmp_path / "outputs", *options)
        shutil.rmtree(tmp_path / "outputs")
        return outputs

    return run


@pytest.fixture
def evaluate(run, tmp_path):
    """Gives, for each expression, its value for every sample. `x` is the decoded image."""
    numbers = itertools.count()

    def evaluate(device, data, expressions, *options):
        outputs = {f"e{i}": expression for i, expression in enumerate(expressions)}
        steps = [{"set": "x", "to": "decode_image(image, dtype='uint8')"}]
        spec = write_spec(tmp_path / f"spec{next(numbers)}.json", outputs, steps)
        results = run(device, spec, data, *options)
        return [results[name] for name in outputs]

    return evaluate
