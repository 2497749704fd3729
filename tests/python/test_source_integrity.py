"""A source gives the right values or an error, also when its files change or are ambiguous."""

import json
import os
import signal
import sys
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest
from PIL import Image
from test_sources import contents, joined, load, same, write_tar

from harness import execute


@pytest.mark.parametrize("is_renamed", [True, False])
def test_a_shard_that_changes_after_opening_is_an_error(tmp_path, is_renamed):
    shard = write_tar(tmp_path / "a.tar", [("a.jpg", b"old"), ("a.cls", b"1")])
    os.utime(shard, (0, 0))
    source = ab.WebDataset(shard)
    new = write_tar(
        tmp_path / "b.tar" if is_renamed else shard, [("a.jpg", b"new"), ("a.cls", b"2")]
    )
    if is_renamed:
        os.utime(new, (0, 0))
        new.replace(shard)
    with pytest.raises(ab.Error, match=r"a\.tar: the file has changed since the source was opened"):
        source.read([0])


@pytest.mark.parametrize("names", [["IMG 10.15.32.jpg"], ["a.v2.jpg", "a.v2.cls"]])
def test_a_sample_with_dots_in_its_key_is_not_dropped(tmp_path, names):
    shard = write_tar(tmp_path / "a.tar", [(name, b"1") for name in ["a.jpg", "a.cls", *names]])
    with pytest.raises(ab.Error, match=f"the member '{names[-1]}' would be ignored"):
        ab.WebDataset(shard)


def test_each_alternative_in_braces_must_exist(tmp_path):
    for name in ("s-a", "s-b1", "s-b2"):
        write_tar(tmp_path / f"{name}.tar", [("a.jpg", name.encode())])
    images = contents(ab.WebDataset(tmp_path / "s-{b{2,1},a}.tar"))["image"]
    assert list(map(bytes, images)) == [b"s-a", b"s-b1", b"s-b2"]
    for pattern, missing in [("s-{a,c}", "s-c"), ("s-{a,b{1,3}}", "s-b3"), ("{s,t}-*", r"t-\*")]:
        with pytest.raises(ab.Error, match=f"{missing}.tar: there is no such shard"):
            ab.WebDataset(tmp_path / f"{pattern}.tar")


@pytest.mark.parametrize("new_size", [10, 100_000])
def test_a_rewritten_npy_file_is_an_error(tmp_path, new_size):
    np.save(tmp_path / "x.npy", np.arange(100_000))
    os.utime(tmp_path / "x.npy", (0, 0))
    source = ab.NpyColumns({"x": tmp_path / "x.npy"})
    held = source.read([99_998, 99_999])["x"]
    batches = iter(load(same, source))
    next(batches)
    np.save(tmp_path / "x.npy", np.zeros(new_size, "int64"))
    with pytest.raises(ab.Error, match=r"x\.npy: the file has changed"):
        next(batches)
    assert held.tolist() == [99_998, 99_999]


def test_an_npy_file_that_is_replaced_by_a_rename_keeps_its_old_values(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(9))
    source = ab.NpyColumns({"x": tmp_path / "x.npy"})
    np.save(tmp_path / "new.npy", np.zeros(2))
    (tmp_path / "new.npy").replace(tmp_path / "x.npy")
    assert joined(load(same, source), "x") == list(range(9))


TRUNCATION_SCRIPT = """
import os
import anabranch as ab
import numpy as np

def truncate(x):
    os.truncate("x.npy", 0)
    return x

@ab.pipeline
def read_after_truncation(x):
    return x[ab.host_callback(truncate, x[0], dtype="int64") + 5000]

np.save("x.npy", np.zeros((4, 10_000), "int64"))
foreign = np.load("x.npy", mmap_mode="r")
try:
    list(ab.Loader(read_after_truncation, ab.NpyColumns({"x": "x.npy"}), 4, device="reference"))
except ab.Error as error:
    print(error, flush=True)
foreign.sum()
"""


def test_truncation_during_a_batch_is_an_error_and_other_mappings_still_fault(tmp_path):
    (tmp_path / "script.py").write_text(TRUNCATION_SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(ab.__file__).parents[1])}
    result = execute([sys.executable, "script.py"], cwd=tmp_path, env=environment)
    assert "x.npy: the file has changed" in result.stdout
    assert result.returncode == -signal.SIGBUS


@pytest.mark.parametrize("is_annotated_upright", [True, False])
def test_coco_coordinates_need_the_annotated_orientation(tmp_path, is_annotated_upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (16, 8)).save(tmp_path / "a.jpg", exif=exif)
    height, width = (16, 8) if is_annotated_upright else (8, 16)
    images = [{"id": 1, "file_name": "a.jpg", "height": height, "width": width}]
    (tmp_path / "a.json").write_text(json.dumps({"images": images}))
    source = ab.COCO(tmp_path, tmp_path / "a.json")

    def read_image(is_oriented, field):
        decoded = f"decode_image(image, apply_exif_orientation={is_oriented})"
        spec = {"version": 1, "outputs": {"image": decoded, field: field}}
        (batch,) = load(ab.Pipeline.from_json(json.dumps(spec)), source)
        return batch["image"][0]

    assert read_image(is_annotated_upright, "boxes").shape == (height, width, 3)
    assert read_image(not is_annotated_upright, "labels").shape == (width, height, 3)
    with pytest.raises(ab.SampleError, match=f"apply_exif_orientation={is_annotated_upright}"):
        read_image(not is_annotated_upright, "boxes")


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(text, **columns):
        (tmp_path / "m.csv").write_bytes(text.encode())
        return contents(ab.CSV(tmp_path / "m.csv", columns))

    return read_csv


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_only_text_cells_keep_their_spaces(read_csv, tmp_path, ending):
    (tmp_path / "f").write_bytes(b"F")
    rows = ["a, n, file, b", ' a b , 1, f, " c,\n d,e " ', '"x", 2, f ,\ty ']
    columns = read_csv("\r\n".join(rows) + ending, a="text", n="int32", file="file", b="text")
    assert list(map(bytes, columns["a"])) == [b" a b ", b"x"]
    assert list(map(bytes, columns["b"])) == [b" c,\n d,e ", b"\ty "]
    assert (columns["n"], columns["file"]) == ([1, 2], [list(b"F")] * 2)


@pytest.mark.parametrize(
    ("cell", "kind", "message"),
    [
        ("70000", "float16", "is not a number that float16 holds"),
        ("1 -70000", "float16[?]", "is not a number that float16 holds"),
        ("3.4e38", "bfloat16", "is not a number that bfloat16 holds"),
        ("1,5 2,5", "float32[?]", "is ambiguous"),
        ("1,5", "float32[?]", "is ambiguous"),
        ("1,500 2,500", "int32[?]", "is ambiguous"),
    ],
)
def test_a_cell_that_would_be_misread_is_an_error(read_csv, cell, kind, message):
    with pytest.raises(ab.Error, match=f"m.csv:2: column 'a': '{cell}' {message}"):
        read_csv(f'a\n"{cell}"\n', a=kind)


def test_unambiguous_commas_separate_numbers(read_csv):
    text = 'a;b;c\n"1, 5";1,5;1,5\n1,2,3;2,6;7,8 9,10\n1.5,2;0,0;[1,5]\n'
    assert read_csv(text, a="float32[?]", b="float32[2]", c="int32[?]") == {
        "a": [[1, 5], [1, 2, 3], [1.5, 2]],
        "b": [[1, 5], [2, 6], [0, 0]],
        "c": [[1, 5], [7, 8, 9, 10], [1, 5]],
    }


TABLE = "name,label,weight\na,1,0.5\nb,0,1.25\nc,1,2\n"


@pytest.mark.parametrize("row", ["Total,2,3.75", "SUM:,,3.75", ",2,3.75", "Gesamt,,"])
def test_a_totals_row_is_not_a_sample(read_csv, row):
    with pytest.raises(ab.Error, match=r"m\.csv:5: the last row looks like the totals"):
        read_csv(f"{TABLE}{row}\n\n", label="int64", weight="float32")


@pytest.mark.parametrize("row", ["total,1,0.5", "d,2,3.75", ",2,1", ",,"])
def test_an_ordinary_last_row_is_a_sample(read_csv, row):
    assert read_csv(TABLE + row, label="int64", weight="float32")["label"][:3] == [1, 0, 1]


def test_a_palette_image_needs_a_declared_type():
    image = Image.new("P", (5, 5), 1)
    image.putpalette([0, 0, 0, 204, 51, 51])
    with pytest.raises(ab.Error, match="its colours or for its indices"):
        load(same, [image])
    with pytest.raises(ab.SampleError, match="sample 40: a palette image"):
        list(load(same, iter([image.convert("L")] * 40 + [image])))
    for source, expected in [
        (ab.Dataset([image], {"x": "uint8[?,?,3]"}), [204, 51, 51]),
        (ab.Dataset([image], {"x": "uint8[?,?,1]"}), [1]),
        ([image, image.convert("RGB")], [204, 51, 51]),
        ([image.convert("L").convert("P")], [97]),
    ]:
        assert joined(load(same, source), "x")[0][0][0] == expected


def test_an_item_is_not_clipped_to_fit_its_field():
    with pytest.raises(ab.SampleError, match=r"70000\.0 is out of range for float16"):
        list(load(same, ab.Dataset([70000.0], {"x": "float16"})))
    images = [Image.new("RGB", (5, 5)), Image.new("I;16", (5, 5), 4000)]
    with pytest.raises(ab.SampleError, match="sample 1: an image of mode I;16"):
        list(load(same, images))
