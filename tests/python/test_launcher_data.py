"""The launcher with bad samples, manifests, several ranks and a full disk."""

import os
import resource
import signal

import pytest

from harness import (
    CPU,
    anabranch,
    assert_identical,
    noise,
    read_outputs,
    write_pictures,
    write_spec,
)


@pytest.fixture
def data(tmp_path):
    return write_pictures(tmp_path / "photos", [noise(8 + i, 30 - i) for i in range(11)])


@pytest.fixture
def spec(tmp_path):
    outputs = {"image": "decode_image(image)", "draw": "uniform(0, 1)", "id": "sample_id"}
    return write_spec(tmp_path / "spec.json", outputs, batch_size=2)


def test_skipping_reports_files_that_cannot_be_read_or_decoded(device, spec, data, tmp_path):
    (data / "00002.jpg").write_bytes(b"")
    (data / "00003.jpg").unlink()
    (data / "00003.jpg").symlink_to("gone.jpg")
    result = device.attempt(spec, "--on-error", "skip", "--out", tmp_path / "out")
    assert result.returncode == 1
    assert "too many samples failed: 2, where max_skipped is 0.01 of 11" in result.stderr

    options = ["--on-error", "skip", "--max-skipped", 0.2, "--out", tmp_path / "out"]
    result = device.attempt(spec, *options)
    assert f"skipped {data}/00002.jpg: " in result.stderr
    assert f"skipped {data}/00003.jpg: cannot be read" in result.stderr
    assert "2 skipped, 9 kept" in result.stdout
    outputs = read_outputs(tmp_path / "out")
    assert outputs["ids"].tolist() == outputs["id"].tolist() == [0, 1, *range(4, 11)]


@pytest.mark.parametrize("names", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS")])
def test_ranks_write_each_sample_once(run, spec, data, tmp_path, names):
    whole = run(CPU, spec, data)
    for rank in range(3):
        environment = os.environ | {names[0]: str(rank), names[1]: "3"}
        assert CPU.attempt(spec, "--out", tmp_path / "out", env=environment).returncode == 0
        share = {name: values[rank::3] for name, values in whole.items()}
        assert_identical(read_outputs(tmp_path / f"out/rank-{rank}"), share)
    assert CPU.attempt(spec, "--no-shard", env=environment).stdout.startswith("11 samples")


def test_a_slurm_batch_script_or_shell_is_one_process(spec, data):
    job = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
    assert CPU.attempt(spec, env=os.environ | job).stdout.startswith("11 samples")
    step = CPU.attempt(spec, env=os.environ | job | {"SLURM_STEP_ID": "0"})
    assert step.stdout.startswith("rank 0 of 4: 3 samples")
    shell = {"SLURM_STEP_ID": "4294967290", "SLURM_STEP_NUM_TASKS": "1"}
    assert CPU.attempt(spec, env=os.environ | job | shell).stdout.startswith("11 samples")


def test_an_optional_column_is_never_made_up(device, tmp_path):
    (tmp_path / "rows.csv").write_text("n,w\n1,0.5\n2,\n3,\n4,8\n")
    source = {"kind": "csv", "path": "rows.csv", "columns": {"n": "int32", "w": "float32"}}
    outputs = {"get": "optional.get('w', 1.0)", "has": "optional.has('w')", "w": "w"}
    outputs |= {"always": "optional.get('n', 0)", "never": "optional.get('z', 7)"}
    steps = [{"if": "n == 2", "then": [{"set": "w", "to": 2.5}]}]
    spec = write_spec(tmp_path / "spec.json", outputs, steps, source=source)
    options = ["--on-error", "skip", "--max-skipped", 1, "--out", tmp_path / "out"]
    assert "rows.csv:4: this sample has no 'w'" in device.attempt(spec, *options).stderr
    assert {name: array.tolist() for name, array in read_outputs(tmp_path / "out").items()} == {
        "ids": [0, 1, 3],
        "get": [0.5, 1, 8],
        "has": [True, False, True],
        "w": [0.5, 2.5, 8],
        "always": [1, 2, 4],
        "never": [7, 7, 7],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": "float"}, "source.columns.a: there is no column type 'float'"),
        ({"a": "int32[4,?]"}, "source.columns.a: only a column's first extent"),
        ({"a b": "text"}, "source.columns.a b: a field's name"),
        ({"a": {"type": "text", "form": "b"}}, "did you mean 'from'"),
    ],
)
def test_check_refuses_bad_columns_without_the_data(tmp_path, columns, message):
    source = {"kind": "jsonl", "path": "absent.jsonl", "columns": columns}
    result = anabranch("check", write_spec(tmp_path / "spec.json", {"a": "a"}, source=source))
    assert message in result.stderr


def test_an_npz_file_counts_more_than_65535_samples(tmp_path):
    sample_count = 66_000
    (tmp_path / "rows.jsonl").write_text('{"a": [1, 2]}\n' * sample_count)
    source = {"kind": "jsonl", "path": "rows.jsonl", "columns": {"a": "int64[?]"}}
    spec = write_spec(tmp_path / "spec.json", {"a": "a"}, source=source, batch_size=4096)
    assert CPU.attempt(spec, "--out", tmp_path / "out").returncode == 0
    # NumPy ignores the count in the ZIP64 end record, but other readers reject a file without it.
    archive = (tmp_path / "out/a.npz").read_bytes()
    count_offset = archive.rindex(b"PK\x06\x06") + 32
    assert int.from_bytes(archive[count_offset : count_offset + 8], "little") == sample_count


@pytest.mark.parametrize("output", ["decode_image(image)", "resize(decode_image(image), [20, 20])"])
def test_a_full_disk_is_named_and_leaves_nothing(data, tmp_path, output):
    spec = write_spec(tmp_path / "spec.json", {"image": output})
    assert CPU.attempt(spec).returncode == 0  # so that the kernel is in the cache

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    result = CPU.attempt(spec, "--out", tmp_path / "out", preexec_fn=limit_files)
    assert result.returncode == 1
    assert "cannot be written: File too large" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["photos", "spec.json"]
