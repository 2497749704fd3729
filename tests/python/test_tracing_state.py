"""Large arrays, objects of libraries, and state that outlives the sample."""

import array
import collections
import functools
import hashlib
import io
import itertools
import json
import logging
import os
import pathlib
import queue
import random
import secrets
import threading
import time
import types

import anabranch as ab
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from tracing import FIELDS, assert_matches_python, assert_refused

LARGE = 17 << 20
SCALE = 1
CALL_COUNT = 0


def set_first(target):
    target[0] = 1


def set_through_view(target):
    target[:4].reshape(2, 2)[0, 0] = 1


def set_through_flat(target):
    target.flat[0] = 1


def set_through_numpy(tensor):
    tensor.numpy()[0] = 1


class Holder:
    def __init__(self):
        self.array = make_large_array()

    first = property(lambda self: int(self.array[0]), lambda self, v: self.array.fill(v))


def set_property(holder):
    holder.first = 1


def make_large_array():
    return np.zeros(LARGE, np.uint8)


def get_first(target):
    return int(target[0])


# Each makes an object, changes it, and reads a number from it.
# fmt: off
OBJECTS = {
    "large": (make_large_array, set_first, get_first),
    "large_view": (make_large_array, set_through_view, get_first),
    "large_flat": (make_large_array, set_through_flat, get_first),
    "large_fill": (make_large_array, lambda a: a.fill(1), get_first),
    "large_out": (make_large_array, lambda a: np.add(a, 1, out=a), get_first),
    "large_put": (make_large_array, lambda a: np.put(a, 0, 1), get_first),
    "large_property": (Holder, set_property, lambda holder: holder.first),
    "objects": (lambda: np.zeros(2, object), set_first, get_first),
    "masked": (lambda: np.ma.zeros(2), lambda a: a.__setitem__(0, np.ma.masked), np.ma.count),
    "reshaped": (lambda: np.zeros(4), lambda a: a.resize((2, 2)), lambda a: a.ndim),
    "tensor": (lambda: torch.zeros(2), set_first, get_first),
    "tensor_method": (lambda: torch.zeros(2), lambda t: t.add_(1), get_first),
    "tensor_numpy": (lambda: torch.zeros(2), set_through_numpy, get_first),
    "image": (
        lambda: Image.new("L", (2, 2)),
        lambda image: ImageDraw.Draw(image).point((0, 0), 9),
        lambda image: image.getpixel((0, 0)),
    ),
    "array": (lambda: array.array("i", [0]), set_first, get_first),
    "buffer": (io.StringIO, lambda b: b.write("a"), lambda b: len(b.getvalue())),
    "printed": (io.StringIO, lambda b: print("a", file=b), lambda b: len(b.getvalue())),
    "queue": (queue.Queue, lambda q: q.put(1), lambda q: q.qsize()),
    "chain_map": (collections.ChainMap, set_first, len),
    "hash": (hashlib.sha256, lambda h: h.update(b"a"), lambda h: h.digest()[0]),
    "iterator": (lambda: iter([1, 2]), list, lambda it: next(it, 0)),
    "generator": (lambda: (i for i in range(3)), lambda g: g.send(None), lambda g: next(g, 0)),
    "sliced": (itertools.count, lambda it: [*itertools.islice(it, 2)], next),
}
# fmt: on


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_changed_in_a_branch_is_refused_where_it_is_read(name):
    make, change, read = OBJECTS[name]

    def after_then(n):
        target = make()
        if n % 2:
            change(target)
        return n + read(target)  # refused

    def in_else(n):
        holder = {"target": make()}
        if n % 2:
            change(holder["target"])
            return 0
        return n + read(holder["target"])  # refused

    def in_a_loop(n):
        target, total = make(), 0
        for _ in range(n):
            total += read(target)  # refused
            change(target)
        return total

    for function in after_then, in_else, in_a_loop:
        assert_refused(function, "for some samples only")


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_may_be_changed_where_it_is_made(name):
    make, change, read = OBJECTS[name]

    def function(n):
        first = make()
        change(first)
        if n % 2:
            second = make()
            change(second)
            n += read(second)
        return n + read(first)

    assert_matches_python(function)


@pytest.mark.parametrize("name", OBJECTS)
def test_an_outer_object_changed_in_a_branch_is_refused(name):
    make, change, _ = OBJECTS[name]
    target = make()

    def function(n):
        if n % 2:
            change(target)
        return n

    assert_refused(function, "'target' outlives the sample")


def test_objects_may_be_read_in_branches():
    large, tensor, path = make_large_array(), torch.arange(3), pathlib.Path("a/b.txt")
    image, logger = Image.new("L", (2, 2), 7), logging.getLogger("tracing")

    def function(n):
        if n % 2:
            logger.info("odd")
            n += int(large[:9].sum()) + int(tensor.sum()) + len(path.name) + image.getpixel((0, 0))
        else:
            n += int(large.max()) + int(tensor.max()) + len(str(path)) + image.size[0]
        return n

    assert_matches_python(function)


def test_a_seeded_generator_advanced_in_a_branch_is_refused():
    def function(n):
        generator = np.random.default_rng(0)
        if n % 2:
            generator.random()
        return n + generator.integers(100)  # refused

    assert_refused(function, "'generator' is changed for some samples only")


def test_an_iterator_that_some_samples_stop_early_is_refused():
    def through_any(n):
        items = iter([n == 1, n == 2, n == 3])
        any(items)
        return next(items, False)  # refused

    def through_break(n):
        items = iter(range(9))
        for _, item in enumerate(items):
            if item == n:
                break
        return next(items)  # refused

    for function in through_any, through_break:
        assert_refused(function, "for some samples only")


@pytest.mark.parametrize(
    "get_row",
    [lambda rows: rows[5], lambda rows: rows.get(5), lambda rows: next(iter(rows.values()))],
)
def test_a_change_inside_a_long_container_is_refused(get_row):
    rows = {i: {"counts": [0]} for i in range(2000)}

    def function(n):
        if n % 2:
            get_row(rows)["counts"].append(1)
        return n

    assert_refused(function, "'rows' outlives the sample")


def test_a_global_of_a_library_changed_in_a_branch_is_refused(monkeypatch):
    monkeypatch.setenv("TRACING_TEST", "0")
    monkeypatch.setattr(json, "tracing_test", 0, raising=False)

    def environment(n):
        if n % 2:
            os.environ["TRACING_TEST"] = "1"
        return n + int(os.getenv("TRACING_TEST"))

    def attribute(n):
        if n % 2:
            json.tracing_test = 1
        return n + json.tracing_test

    for function in environment, attribute:
        assert_refused(function, "outlives the sample")


def test_a_log_file_may_be_written_in_a_branch(tmp_path):
    with open(tmp_path / "log.txt", "w") as log:

        def function(n):
            if n % 2:
                log.write(f"{n} is odd\n")
            return n

        assert_matches_python(function)
    assert "5 is odd" in (tmp_path / "log.txt").read_text()


def test_a_class_attribute_changed_in_a_branch_is_refused():
    class Transform:
        seen = []  # noqa: RUF012

        def __call__(self, n):
            if n % 2:
                self.seen.append(1)
            return n

    transform = Transform()
    assert_refused(lambda n: transform(n), "outlives the sample")


def test_state_that_changes_with_each_sample_is_refused():
    settings, seen, colors = types.SimpleNamespace(step=0, last=0), [], itertools.cycle([1, 1, 2])

    def counter(n):
        global CALL_COUNT
        CALL_COUNT += 1
        return n + CALL_COUNT  # refused

    def schedule(n):
        settings.step += 1
        return n if settings.step < 1000 else -n  # refused

    def history(n):
        seen.append(1)
        return n + len(seen)  # refused

    def window(n):
        seen.append(1)
        return n if len(seen) < 1000 else -n  # refused

    def previous(n):
        difference, settings.last = n - settings.last, n  # refused
        return difference

    def cycle(n):
        return n + next(colors)  # refused

    def clock(n):
        return n + time.perf_counter_ns()  # refused

    for function in counter, schedule, history, window, cycle:
        assert_refused(function, "outlives the sample")
    assert_refused(previous, "kept from one run of the function to the next")
    assert_refused(clock, "another result each time it runs")


def test_caches_scratch_attributes_and_logs_are_allowed():
    cache, log, scratch = {}, [], types.SimpleNamespace(call_count=0)

    def function(n):
        if "table" not in cache:
            cache["table"] = np.arange(7) * 3
        log.append("traced")
        scratch.call_count += 1
        scratch.value = n + 1
        return cache["table"][n] + scratch.value

    actual = ab.pipeline(function).run(FIELDS, device="reference")
    assert (log, scratch.call_count) == (["traced"], 1)
    assert actual.tolist() == [function(n) for n in FIELDS["n"]]


def test_a_cached_constant_of_an_op_is_used_by_later_traces():
    cache = {}

    @functools.cache
    def get_ramp():
        return ab.arange(4, dtype="int64") * 2

    @ab.pipeline
    def function(x):
        if "ones" not in cache:
            cache["ones"] = ab.ones([4], "int64")
        return x + get_ramp() + cache["ones"]

    for _ in range(2):
        batch = next(iter(ab.Loader(function, {"x": FIELDS["x"]}, 7, device="reference")))
        np.testing.assert_array_equal(batch, FIELDS["x"] + [1, 3, 5, 7])


def make_unrewritten(expression):
    """A function without source, which tracing treats as it does a library's."""
    return eval(f"lambda generator: {expression}", {"np": np, "random": random, "torch": torch})


@pytest.fixture(params=["alone", "idle_thread", "drawing_thread"])
def _other_thread(request):
    stop = threading.Event()

    def draw():
        while not stop.wait(0.0005):
            random.random(), np.random.random(), torch.rand(1)

    thread = threading.Thread(target=draw if request.param == "drawing_thread" else stop.wait)
    if request.param != "alone":
        thread.start()
    yield
    stop.set()
    if request.param != "alone":
        thread.join()


@pytest.mark.usefixtures("_other_thread")
@pytest.mark.parametrize(
    "expression",
    [
        "random.random() < 2",
        "np.random.uniform() < 2",
        "bool(torch.empty(1).uniform_() < 2)",
        "generator.random() < 2",
    ],
)
def test_a_draw_in_a_library_is_refused(expression):
    draw, generator = make_unrewritten(expression), np.random.default_rng(0)
    with pytest.raises(ab.CompileError, match=r"test_tracing_state.py:\d+: .* would draw once"):
        ab.pipeline(lambda n: n + draw(generator)).run(FIELDS, device="reference")


@pytest.mark.usefixtures("_other_thread")
def test_the_draws_of_other_threads_are_not_the_pipelines():
    def function(n):
        time.sleep(0.005)
        return n + int(np.random.default_rng(0).integers(9)) + len(json.dumps([1]))

    assert_matches_python(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: n + random.SystemRandom().random(),
        lambda n: n + secrets.randbelow(1 << 40),
        lambda n: n + int.from_bytes(os.urandom(6), "big"),
        lambda n: n + np.random.Generator(np.random.PCG64()).random(),
        lambda n: n + float(torch.normal(0.0, 1.0, (1,))),
        lambda n: n + make_unrewritten("int(np.random.default_rng().integers(9))")(None),
    ],
)
def test_other_sources_of_randomness_are_refused(function):
    assert_refused(function, "would draw once|another result each time")


def test_run_and_each_new_loader_see_changed_objects(monkeypatch):
    class Settings:
        offset = 0

        @property
        def scale(self):
            return SCALE

    settings, table, tensor = Settings(), np.zeros(1, np.int64), torch.zeros(1, dtype=torch.int64)
    rows = [{"offset": 0} for _ in range(2000)]

    def function(n):
        return (
            n * settings.scale + settings.offset + table[0] + rows[7]["offset"] + tensor[0].item()
        )

    pipeline = ab.pipeline(function)
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "SCALE", 10),
        lambda: setattr(Settings, "offset", 1),
        lambda: setattr(settings, "offset", 2),
        lambda: table.fill(3),
        lambda: rows[7].update(offset=4),
        lambda: tensor.fill_(5),
    ]
    for change in changes:
        change()
        expected = [function(n) for n in FIELDS["n"]]
        stored = ab.Pipeline.from_json(pipeline.to_json())
        assert stored.run(FIELDS, device="reference").tolist() == expected
        assert pipeline.run(FIELDS, device="reference").tolist() == expected
        assert next(iter(ab.Loader(pipeline, FIELDS, 7, device="reference"))).tolist() == expected


def test_run_traces_once_while_nothing_changes(capsys):
    @ab.pipeline
    def function(n):
        print("traced")
        return n * SCALE

    for _ in range(3):
        function.run(FIELDS, device="reference")
    assert capsys.readouterr().out == "traced\n"


def test_a_callback_sees_variables_as_they_are_where_it_is_called():
    def function(n):
        offsets = [0]
        for factor in (2, 3):
            offsets[0] += 1
            n = ab.host_callback(lambda v: v * factor + offsets[0], n, dtype=int)  # noqa: B023
        if n % 4:
            factor = 5
            n = ab.host_callback(lambda v: v * factor, n, dtype=int)
        table = dict.fromkeys(range(999), 2)
        n += ab.host_callback(table.get, n, dtype=int)
        n += ab.host_callback(
            functools.partial(lambda v, more: v + more[0], more=offsets), n, dtype=int
        )
        table.clear()
        offsets[0] = 0
        return n

    assert_matches_python(function)


def test_stop_iteration_in_a_callback_is_an_error():
    def find(n):
        return next(v for v in [n] if v != 5)

    pipeline = ab.pipeline(lambda n: ab.host_callback(find, n, dtype=int))
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(ab.Loader(pipeline, FIELDS, 2, device="reference"))
