"""Previews, against what the pipeline really gives and what Pillow draws."""

import base64
import io
import re
from html.parser import HTMLParser

import anabranch as ab
import numpy as np
import pytest
from PIL import Image

from harness import CPU, anabranch, jpeg, noise, write_files, write_pictures, write_spec
from programs import PROGRAMS

SIDE = 256  # of a picture, so images of this size are shown pixel for pixel


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert {name for name, _ in attributes} <= {
            "class",
            "alt",
            "src",
            "lang",
            "charset",
            "name",
            "content",
        }
        if source := dict(attributes).get("src"):
            kind, data = source.split(",")
            assert kind == "data:image/png;base64"
            self.pictures.append(
                np.array(Image.open(io.BytesIO(base64.b64decode(data, validate=True))))
            )

    def handle_data(self, data):
        self.text += data


def pictures(preview):
    return Page(preview._repr_html_()).pictures


@ab.pipeline
def augment(image):
    gain = ab.uniform(0.5, 1.0)
    image = ab.adjust_brightness(image, gain)
    flips = ab.coin()
    if flips:
        image = ab.horizontal_flip(image)
    return {"image": ab.normalize(image, (0.4, 0.5, 0.6), 0.25), "gain": gain, "flips": flips}


IMAGES = np.stack([noise(SIDE, SIDE, seed) for seed in range(6)])


def test_it_shows_the_draws_paths_and_pixels_of_a_real_run():
    preview = augment.preview({"image": IMAGES}, seed=5, epoch=2)
    real = augment.run({"image": IMAGES}, seed=5, epoch=2, device="cpu")
    flips = np.asarray(real["flips"])
    assert 0 < flips.sum() < len(IMAGES)
    stories, shown = str(preview).split("\nsample ")[1:], pictures(preview)
    assert len(stories) == len(IMAGES)
    for i, story in enumerate(stories):
        assert f"uniform(0.5, 1) = {np.asarray(real['gain'])[i]:.4g}" in story
        assert f"if flips:  -> {flips[i]}" in story
        assert ("horizontal_flip" in story) == flips[i]
        levels = (np.asarray(real["image"])[i].transpose(1, 2, 0) * 0.25 + (0.4, 0.5, 0.6)) * 255
        assert np.array_equal(shown[2 * i], IMAGES[i])
        assert np.array_equal(shown[2 * i + 1], levels.round())


def test_a_repeated_sample_is_replayed_by_its_occurrence():
    source = {"image": IMAGES[:1]}
    gains = np.asarray(next(iter(ab.Loader(augment, source, repeats=2, device="cpu")))["gain"])
    assert gains[0] != gains[1]
    for occurrence, gain in enumerate(gains):
        assert f"gain = {gain:.4g}" in str(augment.preview(source, replay=0, occurrence=occurrence))


def test_a_replay_has_a_picture_after_each_step(target):
    @ab.pipeline
    def steps(image):
        image = ab.vertical_flip(image)
        return 255 - image

    image = noise(8, 8)
    shown = pictures(steps.preview([{"image": image}] * 3, replay=2, device=target))
    expected = [image, 255 - image[::-1], image[::-1], 255 - image[::-1]]
    assert np.array_equal([picture[::32, ::32] for picture in shown], expected)


def test_annotations_are_drawn_where_they_are_before_and_after():
    @ab.pipeline
    def mirror(image, boxes, mask, points):
        marked = image, ab.Boxes(boxes, format="xywh"), ab.Mask(mask), ab.Keypoints(points)
        return ab.horizontal_flip(marked, flip_pairs=[])

    mask = np.zeros((SIDE, SIDE), "uint8")
    mask[150:200, 20:60] = 3
    sample = {
        "image": np.zeros((SIDE, SIDE, 3), "uint8"),
        "boxes": np.float32([[10, 20, 90, 60]]),
        "mask": mask,
        "points": np.float32([[30, 230]]),
    }
    shown = pictures(mirror.preview([sample]))
    before, after = shown[0].any(-1), shown[-1].any(-1)[:, ::-1]
    box = np.zeros((100, SIDE), bool)
    box[20:80, 10:100] = True
    box[22:78, 12:98] = False
    for marked in (before, after):
        assert np.array_equal(marked[:100], box)
        assert marked[150:200, 20:60].all()
        assert marked[100:220].sum() <= 52 * 42
        assert np.abs(np.argwhere(marked[220:]).mean(0) - (10, 30)).max() <= 1


def test_loops_choices_drops_and_failures_are_told():
    @ab.pipeline
    def count(n):
        total = n * 0
        for i in range(n):
            total += i
        if n == 1:
            ab.drop()
        assert n != 2, "not two"
        return ab.one_of(total, [lambda x: x + 100, lambda x: x + 200])

    source = {"n": np.arange(4)}
    text = str(count.preview(source, device="reference"))
    stories = text.split("\nsample ")[1:]
    assert [len(re.findall(r"trip \d", story)) for story in stories] == [0, 1, 2, 3]
    assert "dropped" in stories[1]
    assert re.search("failed: .*not two", stories[2])
    result = np.asarray(count.run({"n": [3]}, ids=[3], seed=0, device="reference"))[0]
    assert f"function {result // 100 - 1}" in stories[3]
    assert f"out: _ = {result}" in stories[3]


def test_watching_changes_no_result():
    @ab.pipeline
    def everything(n, x):
        return {f.__name__: np.sum(f(n, x)) for f in PROGRAMS}

    source = {"n": np.arange(8), "x": np.random.default_rng(0).integers(0, 10, (8, 4))}
    lines = re.findall("out: (.*)", str(everything.preview(source, device="reference")))
    for line, n, x in zip(lines, source["n"], source["x"], strict=True):
        shown = {name: float(number) for name, number in re.findall(r"(\w+) = ([^;]+)", line)}
        assert shown == {f.__name__: np.sum(f(n, x.copy())) for f in PROGRAMS}


def test_a_field_that_a_sample_lacks_is_not_shown():
    weigh = ab.pipeline(lambda n, weight=2: n * weight)
    text = str(weigh.preview([{"n": 3, "weight": 5}, {"n": 4}], device="reference"))
    assert re.findall("in: (.*)", text) == ["n = 3; weight = 5", "n = 4"]


def test_a_condition_that_is_known_when_compiling_is_no_turn():
    @ab.pipeline
    def halve(x):
        if x.ndim == 2:
            x = x[0]
        if x[0] > 0:
            x = x // 2
        return x

    text = str(halve.preview({"x": np.ones((1, 3), int)}, device="reference"))
    assert re.findall("if (.*):  -> (.*)", text) == [("x[0] > 0", "True")]


def test_a_name_is_never_cut_short(tmp_path):
    preview = ab.pipeline(lambda n: n).preview([(1,)], device="reference")
    with pytest.raises(TypeError):
        preview.save(tmp_path / "notes\0.png")
    assert not any(tmp_path.iterdir())


def test_an_iterable_is_read_but_an_iterator_is_left_alone():
    class Numbers:
        def __iter__(self):
            return ({"n": n} for n in range(100))

    double = ab.pipeline(lambda n: n * 2)
    text = str(double.preview(Numbers(), ids=[70, 1], device="reference"))
    assert re.findall(r"out: _ = (\d+)", text) == ["140", "2"]
    with pytest.raises(ab.Error, match="no sample 100 among 100"):
        double.preview(Numbers(), replay=100, device="reference")
    once = iter(Numbers())
    with pytest.raises(ab.Error, match="use up"):
        double.preview(once)
    assert next(once) == {"n": 0}


def test_the_launcher_agrees_with_run_and_shows_names_as_text(tmp_path):
    name = "<script>alert(1)<\\script>\"'&amp;<img src=x onerror=alert(1)>.jpg"
    write_files(tmp_path / "photos", {name: jpeg(noise(SIDE, SIDE)), "z<b>.jpg": b"not a picture"})
    steps = [{"set": "image", "to": "color_jitter(decode_image(image), brightness=0.5)"}]
    spec = write_spec(tmp_path / "<i>.json", {"image": "image"}, steps)
    key = "--seed", "7", "--epoch", "3"
    for file in ("page.html", "sheet.png"):
        result = anabranch("preview", spec, "--out", tmp_path / file, *key)
        assert result.returncode == 0, result.stderr
    page = Page((tmp_path / "page.html").read_text())
    assert not page.tags & {"script", "i", "link", "iframe"}
    assert name in page.text
    assert re.search("failed: .*z<b>.jpg", page.text)
    skipping = "--on-error", "skip", "--max-skipped", "1"
    real = CPU.run(spec, tmp_path / "photos", tmp_path / "out", *key, *skipping)["image"][0]
    assert np.array_equal(page.pictures[1], real)
    sheet = Image.open(tmp_path / "sheet.png").tobytes()
    assert all(row.tobytes() in sheet for row in real[::50])


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--out", "old.npy"], 1, "ends in .png or .html"),
        (["--out", "old.png", "--ids", "0,2"], 1, "no sample 2 among 2"),
        (["--out", "nowhere/new.png"], 1, "nowhere"),
        (["--out", "old.png", "--set", "x=1"], 1, "'x'"),
        (["--count", "0"], 2, "from 1 to 256"),
        (["--replay", "0", "--ids", "1"], 2, "excludes"),
    ],
)
def test_bad_requests_lose_nothing(tmp_path, monkeypatch, options, status, message):
    monkeypatch.chdir(write_files(tmp_path, {"old.npy": b"old", "old.png": b"old"}))
    write_pictures(tmp_path / "photos", [noise(8, 8)] * 2)
    spec = write_spec(tmp_path / "spec.json", {"label": "label"})
    before = set(tmp_path.iterdir())
    result = anabranch("preview", spec, "--device", "reference", *options)
    assert result.returncode == status
    assert message in result.stderr
    assert set(tmp_path.iterdir()) == before
    assert {path.read_bytes() for path in tmp_path.glob("old.*")} == {b"old"}
