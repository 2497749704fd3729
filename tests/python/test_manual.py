"""Runs the Python and JSON examples of the manual. That of the README is in test_package.py."""

import json
import re
import runpy

import anabranch as ab
import numpy as np
import pytest
import xxhash
from peer import samples

from harness import REFERENCE, ROOT, jpeg, noise, write_files

PAGES = sorted(ROOT.glob("docs/*.md"))
TRAINER_PAGES = ("accelerate.md", "lightning.md")
PICTURES = [noise(40, 48, seed) for seed in range(2)]
FILES = [jpeg(pixels) for pixels in PICTURES]
FIELDS = {
    "image": FILES,
    "label": np.arange(2),
    "boxes": [np.array([[4, 4, 40, 36]] * n, np.float32) for n in (1, 2)],
    "labels": [np.arange(n) for n in (1, 2)],
    "masks": [np.ones((n, 40, 48), np.uint8) for n in (1, 2)],
    "keypoints": [np.ones((n, 3, 3), np.float32) for n in (1, 2)],
    "flip_pairs": [np.array([[1, 2]])] * 2,
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def taken_for_granted():
    """The names that examples use without defining them."""
    pipeline = ab.pipeline(lambda image, label: {"image": ab.decode_image(image), "label": label})
    data = ab.ImageFolder("photos")
    return {
        **{"ab": ab, "np": np, "xxhash": xxhash, "MEAN": (0.5, 0.5, 0.5), "STD": (0.2, 0.2, 0.2)},
        **dict.fromkeys(("train", "augment", "prepare"), pipeline),
        **{"data": data, "held_out": data, "files": FILES, "labels": FIELDS["label"]},
        **{"image": PICTURES[0], "x": -5, "seed": 1, "step": lambda *_: None},
    }


def check_cutout(names):
    image = names["cutout"](PICTURES[0], 3)
    assert 0 < (image != PICTURES[0]).any(axis=2).sum() <= 9


def check_pad(names):
    pipeline = ab.pipeline(lambda tokens: {"tokens": tokens}, collate=names["pad"])
    batch = pipeline.run({"tokens": FIELDS["labels"]}, device="reference")
    assert batch["tokens"].tolist() == [[0, -1], [0, 1]]


def check_hash(names):
    assert int(ab.hash(names["x"], seed=names["seed"])) % 2**64 == names["unsigned"]


# For what a page defines and does not call, unless that is a pipeline.
CHECKS = {"python.md": check_cutout, "collate.md": check_pad, "ops.md": check_hash}


@pytest.fixture(autouse=True)
def _examples_folder(tmp_path, monkeypatch):
    """Has the files that the examples name."""
    for folder in "photos", "samples/photos", "images":
        write_files(tmp_path / folder, {f"{i}/photo.jpg": file for i, file in enumerate(FILES)})
    (tmp_path / "train.csv").write_text("File name,label,weight\n0/photo.jpg,3,0.5\n")
    outline = {"bbox": [4, 4, 36, 32], "segmentation": [[4, 4, 40, 4, 40, 36]]}
    instances = {
        "images": [{"id": 1, "file_name": "0/photo.jpg", "height": 40, "width": 48}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, **outline}],
        "categories": [{"id": 1, "name": "noise"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(instances))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trainer_names():
    """A model and enough data for some steps. Accelerate's global state is reset afterwards."""
    from accelerate.state import AcceleratorState, GradientState
    from lightning_job import Recorder

    class Model(Recorder):
        def forward(self, image):
            return image * self.weight

        def training_step(self, batch):
            return self(batch["image"]).sum()

        def validation_step(self, batch):
            return self.training_step(batch)

    model = Model()
    data = {"image": np.ones((300, 2), "float32"), "label": np.zeros(300, "int64")}
    pipeline = ab.pipeline(lambda image, label: {"image": image, "label": label})
    yield {
        **{"model": model, "optimizer": model.configure_optimizers()},
        **{"data": data, "held_out": data, "augment": pipeline, "prepare": pipeline},
        "compute_loss": lambda model, batch: model(batch["image"]).sum(),
    }
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


@pages_with("python")
@pytest.mark.filterwarnings("ignore:an epoch is shorter than one step")
def test_python_examples_run(page, tmp_path, monkeypatch, request):
    """A page is one script. Its device is the one that needs no compiler."""
    for function in ab.Loader.__init__, ab.Pipeline.run:
        monkeypatch.setitem(function.__kwdefaults__, "device", "reference")
    given = taken_for_granted()
    if page.name in TRAINER_PAGES:
        given |= request.getfixturevalue("trainer_names")
    script = tmp_path / "example.py"
    script.write_text("\n\n".join(blocks(page, "python")))
    names = runpy.run_path(str(script), given)
    for name, x in names.items():
        if type(x) is ab.Pipeline and not x._last and x is not given.get(name):  # not yet used
            for column in x.run(FIELDS, seed=0).values():
                assert len(samples(column)) == len(FILES), name
    if page.name in CHECKS:
        CHECKS[page.name](names)


@pages_with("json")
def test_json_examples_run(page, tmp_path):
    """Each is a spec, some keys of one, or a source. Its fields and functions become outputs."""
    for text in blocks(page, "json"):
        part = json.loads(text if text.startswith("{") else f"{{{text}}}")
        part = {"source": part} if "kind" in part else part
        outputs = {name: name for name in part.get("source", {}).get("columns", ["label"])}
        outputs |= {name: f"{name}(decode_image(image))" for name in part.get("functions", ())}
        source = {"kind": "image_folder", "root": "photos"}
        spec = {"version": 1, "source": source, "outputs": outputs, **part}
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        result = REFERENCE.attempt("spec.json", "--out", "out")
        assert result.returncode == 0, result.stderr
        assert {path.stem for path in tmp_path.glob("out/*")} >= set(spec["outputs"])
