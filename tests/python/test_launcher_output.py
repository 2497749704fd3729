"""The launcher never destroys a file that it did not write, and leaves no stale output."""

import os

import numpy as np
import pytest
import torch
from PIL import Image

from harness import REFERENCE, anabranch, noise, read_outputs, write_pictures, write_spec

VALUES = np.linspace(0, 1, 6, dtype="float32")


@pytest.fixture
def launch(tmp_path):
    """Runs a spec over `directory`/x.npy, and writes to tmp_path/out."""
    np.save(tmp_path / "x.npy", VALUES)

    def launch(outputs, *options, directory=".", rank=0, world_size=1):
        source = {"kind": "npy", "columns": {"x": f"{directory}/x.npy"}}
        spec = write_spec(tmp_path / "spec.json", outputs, source=source)
        environment = os.environ | {"RANK": str(rank), "WORLD_SIZE": str(world_size)}
        return REFERENCE.attempt(spec, "--out", tmp_path / "out", *options, env=environment)

    return launch


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("[!.]*.*"))


@pytest.mark.parametrize("name", ["y.npy", "ids.npy"])
def test_a_foreign_file_is_replaced_only_with_overwrite(launch, out, name):
    (out / name).write_text("mine")
    (out / "y.npz").write_text("mine too")
    result = launch({"y": "x * 2"})
    assert result.returncode == 1
    assert f"{out / name} exists" in result.stderr
    assert sorted(os.listdir(out)) == [name, "y.npz"]
    assert (out / name).read_text() == "mine"
    assert launch({"y": "x * 2"}, "--overwrite").returncode == 0
    assert np.array_equal(np.load(out / "y.npy"), VALUES * 2)
    assert (out / "y.npz").read_text() == "mine too"


def test_an_output_that_the_user_has_changed_is_kept(launch, out):
    assert launch({"y": "x"}).returncode == 0
    np.save(out / "y.npy", np.zeros(2))
    assert "not an unchanged output" in launch({"y": "x"}).stderr
    assert launch({"z": "x"}).returncode == 0
    assert np.load(out / "y.npy").tolist() == [0, 0]


def test_an_input_is_kept_even_if_an_earlier_run_wrote_it(launch, out):
    assert launch({"x": "x * 2"}).returncode == 0
    assert "x.npy is an input of this run" in launch({"x": "x * 2"}, directory="out").stderr
    assert launch({"y": "x * 2"}, directory="out").returncode == 0
    outputs = read_outputs(out)
    assert np.array_equal(outputs["x"], VALUES * 2)
    assert np.array_equal(outputs["y"], VALUES * 4)


def test_other_outputs_and_world_sizes_leave_nothing_stale(launch, out):
    def run_ranks(world_size, name):
        for rank in reversed(range(world_size)):
            result = launch({name: "x"}, rank=rank, world_size=world_size)
            assert result.returncode == 0, result.stderr
        return result.stdout

    run_ranks(1, "a")
    (out / "notes.txt").write_text("mine")
    assert "removed 1 stale files" in run_ranks(1, "b")
    assert list_files(out) == ["b.npy", "ids.npy", "notes.txt"]
    run_ranks(4, "b")
    (out / "rank-3/notes.txt").write_text("mine")
    run_ranks(2, "c")
    rank_files = [f"rank-{rank}/{name}.npy" for rank in range(2) for name in ("c", "ids")]
    assert list_files(out) == ["notes.txt", *rank_files, "rank-3/notes.txt"]
    run_ranks(1, "c")
    assert list_files(out) == ["c.npy", "ids.npy", "notes.txt", "rank-3/notes.txt"]
    assert [path.name for path in out.glob("rank-*")] == ["rank-3"]


def test_bfloat16_is_written_as_float32(run, tmp_path):
    pixels = [noise(4, 5), noise(6, 3)]
    data = write_pictures(tmp_path / "photos", pixels)
    expressions = {"ragged": "decode_image(image) / 7", "dense": "decode_image(image)[0, :2] / 7"}
    outputs = {name: f"astype({text}, 'bfloat16')" for name, text in expressions.items()}
    outputs |= {f"{name}_float32": text for name, text in expressions.items()}
    results = run(REFERENCE, write_spec(tmp_path / "spec.json", outputs), data)
    for name in expressions:
        for actual, unrounded in zip(results[name], results[f"{name}_float32"], strict=True):
            assert actual.dtype == np.float32
            assert np.array_equal(actual, torch.from_numpy(unrounded).bfloat16().float())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["preview", "--out"], "sheet.png"),
        (["preview", "--out"], "page.html"),
        (["bench", "--batches=1", "--trace"], "trace.json"),
    ],
)
def test_a_report_replaces_only_an_earlier_report(tmp_path, command, name):
    write_pictures(tmp_path / "photos", [noise(8, 8)])
    spec = write_spec(tmp_path / "spec.json", {"image": "decode_image(image)"})
    target = tmp_path / name
    Image.fromarray(noise(8, 8)).save(target, "PNG")
    original = target.read_bytes()
    arguments = command[0], spec, "--device=reference", *command[1:], target
    assert "pass --overwrite" in anabranch(*arguments).stderr
    assert target.read_bytes() == original
    assert anabranch(*arguments, "--overwrite").returncode == 0
    assert target.read_bytes() != original
    assert anabranch(*arguments).returncode == 0
    if name.endswith(".png"):
        with Image.open(target) as image:
            assert image.info["Software"] == "anabranch"
