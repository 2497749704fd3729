"""Each kind of source, against the library that usually reads it."""

import csv
import io
import json
import pickle
import tarfile

import anabranch as ab
import numpy as np
import pytest
import torch
from PIL import Image

from harness import jpeg, noise, write_files, write_pictures

# pycocotools' own use of NumPy.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def contents(source, fields=None):
    """Each field as a list, with None where it is absent."""
    columns = source.read(range(len(source)), fields)
    return {
        name: [
            np.asarray(column[i]).tolist()
            if f"{name}?" not in columns or columns[f"{name}?"][i]
            else None
            for i in range(len(source))
        ]
        for name, column in columns.items()
        if not name.endswith("?")
    }


def load(pipeline, source, batch_size=4, **options):
    return ab.Loader(
        pipeline, source, batch_size, **{"device": "reference", "framework": "numpy", **options}
    )


def joined(batches, name):
    return [np.asarray(row).tolist() for batch in batches for row in batch[name]]


@ab.pipeline
def same(x, sample_id):
    return {"x": x, "id": sample_id}


def test_a_folder_has_classes_and_pickles(tmp_path):
    write_files(tmp_path, {"dog/a.jpg": b"1", "cat/b.jpg": b"23"})
    source = pickle.loads(pickle.dumps(ab.ImageFolder(tmp_path)))
    assert source.classes == ["cat", "dog"]
    assert contents(source) == {"image": [list(b"23"), list(b"1")], "label": [0, 1]}
    with pytest.raises(IndexError):
        source.read([2])


COLUMNS = {
    "image": {"type": "file", "from": "file name"},
    "n": "int64",
    "w": "float32",
    "ok": "bool",
    "note": "text",
    "boxes": "float32[?,2]",
}
CELLS = [
    ["file name", "unused", "n", "w", "ok", "note", "boxes"],
    ["é 1.bin", "x", "-3000000000", "0.5", "TRUE", 'a,"b";\nc', "[[1, 2], [3, 4.5]]"],
    ["2.bin", "", "260.0", "", "0", "", "[]"],
]
EXPECTED = {
    "image": [list(b"one"), list(b"two")],
    "n": [-3_000_000_000, 260],
    "w": [0.5, None],
    "ok": [True, False],
    "note": [list(b'a,"b";\nc'), None],
    "boxes": [[[1, 2], [3, 4.5]], []],
}


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, {"é 1.bin": b"one", "2.bin": b"two"})


@pytest.mark.parametrize(
    ("start", "delimiter", "ending"),
    [
        ("", ",", "\n"),
        ("\ufeff", ";", "\r\n"),
        ('My "best" data\n\n', "\t", "\n"),
        ("", "|", "\r\n"),
    ],
)
def test_csv_as_people_save_it(folder, start, delimiter, ending):
    text = io.StringIO()
    rows = [CELLS[0], CELLS[1], [], [""] * 7, CELLS[2], []]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    (folder / "m.csv").write_bytes((start + text.getvalue()).encode())
    assert contents(ab.CSV(folder / "m.csv", COLUMNS)) == EXPECTED


def test_json_lines(folder):
    first = {"file name": "é 1.bin", "n": -3_000_000_000, "w": 0.5, "ok": True, "note": 'a,"b";\nc'}
    second = {"file name": "2.bin", "n": 260.0, "w": None, "ok": 0, "boxes": [], "unused": {}}
    lines = [json.dumps(first | {"boxes": [[1, 2], [3, 4.5]]}), "", json.dumps(second)]
    (folder / "m.jsonl").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    assert contents(ab.JSONLines(folder / "m.jsonl", COLUMNS)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("a\n1\n27029e68", "int64", "m.csv:3: column 'a': '27029e68' is not a number that int64"),
        ("a\n3000000000", "int32", "is not a number that int32 holds"),
        ("a\n1.000", "int32", "is not a number that int32 holds"),
        ("a\n27029e68", "float32", "is not a number that float32 holds"),
        ("a;b\n0,5;1", "float32", "set decimal"),
        ('a\n"[[1,2,3],[4]]"', "int32[?,2]", "does not have the shape"),
        ("a,b\n1,2\n1", "int32", "m.csv:3: this row has 1 cells, but the header has 2"),
        ('a\n"1', "int32", "is never closed"),
        ("aa,b\n1,2", "int32", "there is no column 'a'; the header has aa, b"),
        ("a,a\n1,2", "int32", "two columns are named 'a'"),
        ("a\n", "int32", "has no samples"),
    ],
)
def test_a_bad_manifest_is_named(tmp_path, text, kind, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(ab.Error, match=message):
        ab.CSV(tmp_path / "m.csv", {"a": kind})


def test_decimal_commas(tmp_path):
    (tmp_path / "m.csv").write_text("a;b;c;d\n0,5;2,0;0,5 1,5;[0,5.5]\n")
    columns = {"a": "float32", "b": "uint8", "c": "float32[?]", "d": "float32[?]"}
    source = ab.CSV(tmp_path / "m.csv", columns, decimal=",")
    assert contents(source) == {"a": [0.5], "b": [2], "c": [[0.5, 1.5]], "d": [[0, 5.5]]}


def test_criteo(shared):
    with open(shared / "criteo.csv") as file:
        rows = list(csv.DictReader(file))
    source = ab.CSV(
        shared / "criteo.csv", {name: "hex" if name[0] == "C" else "int64" for name in rows[0]}
    )
    assert contents(source) == {
        name: [
            None if not row[name] else int(row[name], 16) if name[0] == "C" else float(row[name])
            for row in rows
        ]
        for name in rows[0]
    }


def test_optional_columns_and_a_missing_file(tmp_path, target):
    @ab.pipeline
    def weigh(data, n, w=1.0, z=7):
        return {"y": data[0] + n * w + z}

    write_files(tmp_path, {"a": b"\x10", "m.csv": b"data,n,w\na,1,0.5\ngone,2,1\na,3,\na,,4\n"})
    source = ab.CSV(tmp_path / "m.csv", {"data": "file", "n": "int32", "w": "float32"})
    loader = load(weigh, source, on_error="skip", max_skipped=1, device=target)
    assert joined(loader, "y") == [23.5, 26]
    assert "m.csv:3: gone: " in loader.skipped[0][1]
    assert "m.csv:5: a: this sample has no 'n'" in loader.skipped[1][1]


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as tar:
        for name, data in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return path


@pytest.mark.parametrize("layout", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_shards(tmp_path, layout):
    long = "v1.2/" + "é" * 120
    first = [("./v1.2/a.JPG", b"A" * 700), ("v1.2/._a.jpg", b"?"), ("v1.2/a.cls", b"3\n")]
    first += [
        ("v1.2/a.seg.png", b"M"),
        (f"{long}.cls", b"4"),
        (f"{long}.png", b"B"),
        ("README", b""),
    ]
    write_tar(tmp_path / "s-09.tar", first, format=layout)
    write_tar(tmp_path / "s-10.tar", [("c.jpg", b"C")], format=layout)
    for pattern in ("s-{09..10}.tar", "s-*.tar", "s-{10,09}.tar"):
        source = ab.WebDataset(tmp_path / pattern)
        assert contents(source) == {"image": [[65] * 700, [66], [67]], "label": [3, 4, None]}
    assert source.describe(1) == f"{tmp_path}/s-09.tar: {long}"
    columns = {"mask": {"type": "file", "from": "seg.png"}, "cls": "uint8"}
    assert contents(ab.WebDataset("s-09.tar", columns, root=tmp_path)) == {
        "mask": [[77], None],
        "cls": [3, 4],
    }


def test_bad_shards_are_named(tmp_path):
    members = [("a.jpg", b"A" * 5000), ("b.jpg", b"B"), ("a.cls", b"1")]
    whole = write_tar(tmp_path / "apart.tar", members).read_bytes()
    write_tar(tmp_path / "zipped.tar", members, "w:gz")
    write_files(tmp_path, {"short.tar": whole[:2000], "text.tar": b"text" * 200})
    first = whole[: 11 * 512]
    write_files(tmp_path, {"between.tar": first, "joined.tar": first + bytes(1024) + whole})
    for name, message in [
        ("apart", "the members of 'a' are not next to each other"),
        ("zipped", "is compressed"),
        ("short", "is cut short in a.jpg"),
        ("between", "is cut short: it has no end marker"),
        ("joined", "has an end marker at byte 5632"),
        ("text", "cannot be read as a tar file"),
        ("absent", "there is no such shard"),
    ]:
        with pytest.raises(ab.Error, match=f"{name}.tar: {message}"):
            ab.WebDataset(tmp_path / f"{name}.tar")


def assert_equals_pycocotools(root, path):
    source, reference = ab.COCO(root, path), pytest.importorskip("pycocotools.coco").COCO(path)
    assert len(source) == len(reference.imgs)
    for index, (image_id, image) in enumerate(sorted(reference.imgs.items())):
        ours = {name: np.asarray(column[0]) for name, column in source.read([index]).items()}
        instances, size = reference.imgToAnns[image_id], (image["height"], image["width"])
        assert (ours["image_id"], ours["height"], ours["width"]) == (image_id, *size)
        assert ours["image"].tobytes() == (root / image["file_name"]).read_bytes()
        assert ours["labels"].tolist() == [x["category_id"] for x in instances]
        assert ours["iscrowd"].tolist() == [x["iscrowd"] for x in instances]
        boxes = np.reshape([x["bbox"] for x in instances], (-1, 4)).astype(float)
        boxes[:, 2:] += boxes[:, :2]
        assert np.array_equal(ours["boxes"], boxes.clip(0, size[::-1] * 2).astype("float32"))
        assert np.array_equal(
            ours["masks"], np.reshape([reference.annToMask(x) for x in instances], (-1, *size))
        )
        points = [x.get("keypoints", [0] * 51) for x in instances]
        assert np.array_equal(ours["keypoints"], np.reshape(points, (-1, 17, 3)))


def test_real_coco(shared):
    assert_equals_pycocotools(shared / "coco/images", shared / "coco/instances.json")


@pytest.fixture
def coco(tmp_path):
    random = np.random.default_rng(0)
    write_pictures(tmp_path, [noise(30, 41), noise(5, 6)])
    shapes = [
        [
            random.uniform(-8, 50, 2 * random.integers(3, 9)).round(i % 3).tolist()
            for _ in range(1 + i % 2)
        ]
        for i in range(300)
    ]
    shapes.append([[3, 3, 3, 3, 20, 3, 20, 20, 20, 20]])
    packed = pytest.importorskip("pycocotools.mask").encode(
        np.asfortranarray(random.random((30, 41)) < np.linspace(0, 1, 41) ** 4, "uint8")
    )
    shapes.append({"size": [30, 41], "counts": packed["counts"].decode()})
    shapes.append({"size": [30, 41], "counts": [0, 100, 1000, 130]})
    instances = [
        {
            "id": i,
            "image_id": 9,
            "category_id": (90, 3)[i % 2],
            "iscrowd": int(isinstance(shape, dict)),
        }
        | {"segmentation": shape, "bbox": [0.5, 1.25, 40.51, i % 9]}
        for i, shape in enumerate(shapes)
    ]
    instances[1]["keypoints"] = list(range(51))
    return {
        "images": [
            {"id": 9, "file_name": "00000.jpg", "height": 30, "width": 41},
            {"id": 2, "file_name": "00001.jpg", "height": 5, "width": 6},
        ],
        "categories": [{"id": 90, "name": "brush"}, {"id": 3, "name": "car"}],
        "annotations": instances,
    }


def test_random_coco(coco, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(coco))
    assert_equals_pycocotools(tmp_path, tmp_path / "a.json")
    assert ab.COCO(tmp_path, tmp_path / "a.json").classes[90] == "brush"
    indexed = ab.COCO(tmp_path, tmp_path / "a.json", labels="index")
    assert (indexed.classes, contents(indexed, ["labels"])["labels"][1][:2]) == (
        ["car", "brush"],
        [1, 0],
    )


def test_bad_coco_fails_only_what_reads_it(coco, tmp_path):
    @ab.pipeline
    def count(labels):
        return {"n": labels.shape[0]}

    coco["annotations"][-1]["segmentation"]["counts"][1] = 10**9
    write_files(tmp_path, {"a.json": json.dumps(coco).encode(), "00001.jpg": jpeg(noise(6, 5))})
    source = ab.COCO(tmp_path, tmp_path / "a.json")
    assert joined(load(count, source), "n") == [0, 303]
    with pytest.raises(ab.SampleError, match=r"00000\.jpg: the counts of a mask do not cover"):
        source.read([1], ["masks"])
    with pytest.raises(ab.SampleError, match="it is 6 x 5, but its annotations are for 5 x 6"):
        source.read([0], ["image"])
    coco["annotations"][7]["category_id"] = 4
    (tmp_path / "a.json").write_text(json.dumps(coco))
    with pytest.raises(ab.Error, match=r"a.json: annotations\[7\]: no category has the id 4"):
        ab.COCO(tmp_path, tmp_path / "a.json")


def test_npy_in_any_order_of_axes_and_bytes(tmp_path):
    values = np.random.default_rng(0).uniform(0, 100, (7, 2, 3, 4))
    dtypes = [
        "?",
        "u1",
        "i1",
        ">u2",
        "<i2",
        ">i4",
        "<u4",
        ">u8",
        "<i8",
        ">f2",
        "<f4",
        ">f4",
        "<f8",
        ">f8",
    ]
    arrays = {
        f"a{i}{order}": values.astype(dtype, order)
        for i, dtype in enumerate(dtypes)
        for order in "CF"
    }
    arrays["scalar"] = values[:, 0, 0, 0].copy()
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    source = ab.NpyColumns({name: f"{name}.npy" for name in arrays}, root=tmp_path)
    for rows in ([5, 0, 5, 6], [2, 3]):
        for name, column in source.read(rows).items():
            assert np.array_equal(column, arrays[name][rows].astype(column.dtype)), name
            assert column.dtype.kind == arrays[name].dtype.kind or column.dtype == "int64"


def test_bad_npy_files_are_named(tmp_path):
    for name, array in {
        "a": np.ones(9),
        "b": np.ones(8),
        "c": np.array(["x"]),
        "d": np.ones(2, "i4,i4"),
    }.items():
        np.save(tmp_path / name, array)
    write_files(tmp_path, {"e.npy": (tmp_path / "a.npy").read_bytes()[:-1], "f.npy": b""})
    messages = ["has 8 samples", "does not hold", "does not hold", "cut short", "not a .npy file"]
    for name, message in zip("bcdef", messages, strict=True):
        with pytest.raises(ab.Error, match=f"{name}.npy.*{message}"):
            ab.NpyColumns({"a": "a.npy", "x": f"{name}.npy"}, root=tmp_path)


@pytest.mark.parametrize("shuffle", [False, True])
def test_arrays_where_the_pipeline_runs(target, shuffle):
    for values in (np.arange(9) * 3, noise(9, 5), [noise(2, 1 + i) for i in range(9)]):
        placed = same.run({"x": values}, device=target)["x"]
        batches = list(load(same, {"x": placed}, shuffle=shuffle, device=target))
        assert joined(batches, "x") == [values[i].tolist() for i in joined(batches, "id")]


class Pictures(torch.utils.data.Dataset):
    """Nearly all of one size, with a grey one and some that are bad."""

    def __len__(self):
        return 100

    def __getitem__(self, index):
        if index == 1:
            raise OSError("the disk is on fire")
        picture = Image.fromarray(noise(9 if index == 2 else 8, 8, index))
        return picture.convert("L") if index == 4 else picture, 0.5 if index == 5 else index


def test_a_pytorch_data_set_of_pictures():
    @ab.pipeline
    def corner(image, label):
        return {"pixel": image[0, 0], "label": label}

    @ab.pipeline
    def whole(image, label):
        return image, label

    data, kept = Pictures(), [i for i in range(100) if i not in (1, 5)]
    loader = load(corner, data, 16, on_error="skip", max_skipped=0.05)
    batches = list(loader)
    assert joined(batches, "label") == kept
    assert joined(batches, "pixel") == [
        list(data[i][0].convert("RGB").getpixel((0, 0))) for i in kept
    ]
    assert "sample 1: OSError: the disk is on fire\n  at " in loader.skipped[0][1]
    assert "'label' is float64 here, but the field is int64" in loader.skipped[1][1]

    images, labels = next(iter(load(whole, data, 5, on_error="skip", max_skipped=0.05)))
    assert (images.shape, labels.tolist()) == ((3, 8, 8, 3), [0, 3, 4])


def test_dicts_with_gaps_lists_and_tensors():
    @ab.pipeline
    def mixed(points, vector, name, w=2.0):
        return {"points": points * w, "vector": vector, "name": name}

    items = [
        {"points": [], "vector": torch.ones(3), "name": "é", "unused": object()},
        {"points": [[1, 2.5]], "vector": torch.arange(3), "name": "bc", "w": 4.0},
        {"points": np.ones((2, 2)), "vector": [4, 5, 6], "name": b"d", "w": None},
    ]
    (batch,) = load(mixed, items)
    assert joined([batch], "points") == [[], [[4, 10]], [[2, 2], [2, 2]]]
    assert batch["vector"].tolist() == [[1, 1, 1], [0, 1, 2], [4, 5, 6]]
    assert [name.tobytes() for name in batch["name"]] == ["é".encode(), b"bc", b"d"]
    (declared,) = load(mixed, ab.Dataset(items, {"vector": "int32[?]"}))
    assert declared["vector"][2].dtype == "int32"


class Count(torch.utils.data.IterableDataset):
    start = 0

    def set_epoch(self, epoch):
        self.start = 100 * epoch

    def __iter__(self):
        return iter(range(self.start, self.start + 50))


def test_an_iterable_has_epochs_ranks_and_resumes():
    loader = load(same, Count())
    with pytest.raises(TypeError, match="no len"):
        len(loader)
    next(iter(loader))
    assert joined(loader, "x") == list(range(50))
    batches = iter(loader)
    assert joined([next(batches) for _ in range(9)], "x") == list(range(100, 136))
    for last_batch, expected in [("partial", 7), ("drop", 6), ("pad", 9)]:
        resumed = load(same, Count(), 3, rank=1, world_size=2, last_batch=last_batch)
        resumed.load_state_dict(loader.state_dict())
        seen = joined(resumed, "x")
        assert (len(seen), seen[:7]) == (expected, list(range(137, 150, 2))[:expected])
    with pytest.raises(ab.Error, match="can only be read in order"):
        load(same, Count(), shuffle=True)


def test_a_generator_lasts_for_one_epoch_and_its_errors_show():
    loader = load(same, (i * i for i in range(70)), repeats=2)
    next(iter(loader))
    assert joined(loader, "x") == [(i // 2) ** 2 for i in range(140)]
    with pytest.raises(ab.Error, match="can be read only once"):
        list(loader)
    with pytest.raises(ab.Error, match="ZeroDivisionError"):
        list(load(same, (1 // (50 - i) for i in range(70))))


def test_an_iterable_that_never_starts_again_loses_nothing():
    class Queue(torch.utils.data.IterableDataset):
        items = iter(range(50))

        def __iter__(self):
            yield from self.items

    assert joined(load(same, Queue()), "x") == list(range(50))


def test_a_rare_key_never_gets_the_default():
    @ab.pipeline
    def weigh(x, w=1):
        return {"y": x * w}

    items = [{"x": 2}] * 40 + [{"x": 2, "w": 5}]
    with pytest.raises(ab.SampleError, match="sample 40: it has 'w', which none"):
        list(load(weigh, iter(items)))
    assert joined(load(weigh, ab.Dataset(iter(items), {"w": "int64"})), "y")[-2:] == [2, 10]


def test_odd_data_sets():
    class Lazy:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return Image.open(io.BytesIO(jpeg(noise(32, 32))[: None if index else -300]))

        def __getitems__(self, indices):
            return np.zeros((len(indices), 32, 32, 3)), indices

    assert joined(load(same, Lazy(), on_error="skip", max_skipped=1), "id") == [1, 2, 3]
    assert joined(load(same, {0: 5, 1: 6}), "x") == [5, 6]


def test_channels_that_come_first_are_not_taken_for_rows():
    @ab.pipeline
    def flip(x):
        return {"x": ab.horizontal_flip(x)}

    @ab.pipeline
    def turn_and_flip(x):
        return {"x": ab.horizontal_flip(ab.transpose(x, (1, 2, 0)))}

    items = [torch.from_numpy(noise(8, 9)).permute(2, 0, 1)]
    with pytest.raises(ab.Error, match="its channels seem to come first"):
        load(flip, items)
    assert joined(load(turn_and_flip, items), "x") == [noise(8, 9)[:, ::-1].tolist()]
