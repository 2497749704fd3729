"""Python's own control flow, against the same functions run undecorated."""

import contextlib
import inspect
import linecache
import random
import runpy

import anabranch as ab
import numpy as np
import pytest

from programs import PROGRAMS, Shape

N = np.arange(33)
X = np.random.default_rng(0).integers(0, 10, (33, 4))
FIELDS = {"n": N, "x": X}
LOG = []
COUNTS = {"odd": 0}
OUTER = np.zeros(4, np.int64)


@ab.pipeline
def everything(n, x):
    return {f.__name__: f(n, x) for f in PROGRAMS}


@pytest.fixture(scope="module")
def expected():
    return {f.__name__: [f(n, x.copy()) for n, x in zip(N, X, strict=True)] for f in PROGRAMS}


@pytest.mark.parametrize("function", PROGRAMS)
def test_each_program_equals_plain_python(function, expected):
    actual = ab.pipeline(function).run(FIELDS, device="reference")
    np.testing.assert_array_equal(actual, expected[function.__name__])


def test_all_programs_together_equal_plain_python(target, expected):
    for name, actual in everything.run(FIELDS, device=target).items():
        np.testing.assert_array_equal(actual, expected[name], name)


def refusal(function, fields=FIELDS):
    """The message, with each place in this file replaced by the text of its line."""
    with pytest.raises(ab.Error) as raised:
        ab.pipeline(function).run(fields, device="reference")
    message = str(raised.value).replace("tests/python/", "")
    lines, first = inspect.getsourcelines(function)
    for number, line in enumerate(lines, first):
        message = message.replace(f"test_tracing.py:{number}", f"<{line.strip()}>")
    return message


def test_a_variable_that_one_arm_sets_is_named_with_both_places():
    def number(n):
        if n > 3:
            y = n + 1
        return y * 2

    def text(n):
        if n > 3:
            mode = "a"
        return len(mode)

    message = refusal(number)
    assert "<return y * 2>: 'y' is not set on every path" in message
    assert "<y = n + 1>: set here" in message
    assert "<if n > 3:>: not set here" in message
    assert "<return len(mode)>: 'mode' is not set on every path" in refusal(text)


def test_arms_that_disagree_are_named_with_both_places():
    def dtype(n, x):
        y = x + 1
        if n > 3:
            y = x / 2
        return y

    def rank(n, x):
        return x if n else x[0]

    def layout(n, x):
        image = ab.decode_image(x.astype(np.uint8))
        return image if n else image.transpose(2, 0, 1)

    message = refusal(dtype)
    assert "'y' different element types" in message
    assert "<y = x / 2>: float64[4] here" in message
    assert "<y = x + 1>: int64[4] here" in message
    assert "different numbers of axes" in refusal(rank)
    assert "different layouts" in refusal(layout)


def test_a_predicate_must_be_a_scalar():
    def f(x):
        if x > 1:
            x = x + 1
        return x

    assert "<if x > 1:>: a condition must be a scalar, not bool[4]" in refusal(f)


def test_a_local_container_whose_size_would_differ_is_refused_where_it_is_read():
    def append(n):
        items = []
        if n % 2:
            items.append(n + 1)
        return sum(items)

    def update(n):
        entries = {"a": n}
        if n % 2:
            entries.update(b=1)
        return entries

    def loop(n):
        items = []
        for i in range(n):
            items.append(i)
        return len(items)

    def after_an_exit(n):
        items = []

        def helper():
            if n % 2:
                return
            items.append(1)

        helper()
        return len(items)

    assert "<return sum(items)>: 'items' has a length or keys that differ" in refusal(append)
    assert "'entries' has a length or keys that differ" in refusal(update)
    assert "'items' has a length or keys that differ" in refusal(loop)
    assert "'items' has a length or keys that differ" in refusal(after_an_exit)


def note(value):
    LOG.append(value)


def test_a_change_to_what_outlives_the_sample_is_refused():
    seen = set()

    def through_a_helper(n):
        if n % 2:
            note(n)
        return n

    def counter(n):
        if n % 2:
            COUNTS["odd"] += 1
        return n

    def array(n):
        global OUTER
        if n % 2:
            OUTER += 1
        return OUTER + n

    def closure(n):
        if n % 2:
            return 0
        seen.add("even")
        return n

    def per_sample(x):
        alias = OUTER
        alias += x
        return OUTER

    for function, name in [
        (through_a_helper, "LOG"),
        (counter, "COUNTS"),
        (array, "OUTER"),
        (closure, "seen"),
    ]:
        assert f"'{name}' outlives the sample" in refusal(function)
    assert "<alias += x>: this NumPy array has other names" in refusal(per_sample)


def test_a_value_that_escapes_through_a_container_of_a_library_is_refused():
    import queue

    def f(n):
        box = queue.SimpleQueue()
        if n % 2:
            box.put(n + 1)
        return box.get() * 2

    assert "'box' is changed for some samples only" in refusal(f)


def test_an_alias_of_an_array_that_was_written_to_is_refused():
    def alias(x):
        y = x
        y += 1
        return x

    def view(x):
        half = x[:2]
        x[0] = 5
        return half

    def item(x):
        sample = {"x": x}
        sample["x"] += 1
        return x

    def row(n, x):
        m = np.stack([x, x])
        first, _ = m
        first[0] = 7
        return m

    def iterated(x):
        total = 0
        for v in x:
            x[3] = 100
            total += v
        return total

    for function in alias, view, item, row, iterated:
        assert "written to in place through another name or view" in refusal(function)


def test_what_would_be_fixed_while_tracing_is_refused():
    def draw(n):
        return n + random.random()

    def comprehension(n):
        return sum(i for i in range(n))

    def caught(n):
        try:
            if n > 3:
                raise ValueError
        except ValueError:
            return 0
        return n

    assert "random() would draw once" in refusal(draw)
    assert "per-sample range can be used only in a for statement" in refusal(comprehension)
    assert "<raise ValueError>: only some samples raise this" in refusal(caught)


def test_what_one_arm_would_do_for_all_samples_is_refused():
    def either(n):
        a, b = {"count": 0}, {"count": 5}
        chosen = a if n % 2 else b
        chosen["count"] += 1
        return a["count"]

    def iterator(n):
        numbers = iter([1, 2])
        return next(numbers) if n % 2 else next(numbers) + 1

    def lookup(n):
        try:
            return {}["a"] if n % 2 else 1
        except KeyError:
            return 2

    def swallowed(x):
        with contextlib.suppress(Exception):
            x = np.sort(x)
        return x

    def generator(n):
        return n + np.random.default_rng().uniform()

    assert "<chosen = a if n % 2 else b>: samples choose between objects" in refusal(either)
    assert "an iterator cannot advance for some samples only" in refusal(iterator)
    assert "only some samples raise this" in refusal(lookup)
    assert "numpy.sort does not take per-sample values" in refusal(swallowed)
    assert "default_rng() would draw once" in refusal(generator)


def test_a_match_on_a_union_is_exhaustive_and_one_branch():
    def missing(n):
        match Shape.dot() if n else Shape.line(n):
            case Shape.dot():
                return 0
            case Shape.line(length):
                return length

    assert "the match has no case for Shape.box" in refusal(missing)
    with pytest.raises(AttributeError, match="Shape has no tag 'circle'"):
        Shape.circle(1)


def test_an_error_in_a_helper_has_its_calls():
    def outer(n):
        def inner(v):
            return ab.resize(v, sise=3)

        return inner(n)

    message = refusal(outer)
    assert message.startswith("<return ab.resize(v, sise=3)>: ")
    assert "did you mean 'size'?" in message
    assert message.endswith("called from <return inner(n)>")


def test_assert_raise_and_trip_limits_fail_their_samples_at_their_lines(target):
    @ab.pipeline(max_trips=20)
    def f(n):
        assert n != 1, "one"
        if n == 2:
            raise ValueError("two")
        if n == 3:
            ab.drop()
        while n == 4:
            pass
        return {"n": n}

    out = f.run({"n": N[:6]}, device=target, on_error="skip", ids=range(10, 16))
    assert out.ids.tolist() == [10, 15]
    assert np.asarray(out["n"]).tolist() == [0, 5]
    found = [(i, *message.split("\n  at ")) for i, message in out.failures]
    assert [
        (i, cause, linecache.getline(__file__, int(at.split(":")[1])).split()[0])
        for i, cause, at in found
    ] == [
        (11, "one", "assert"),
        (12, "ValueError: two", "raise"),
        (14, "the loop has not ended after 20 trips", "while"),
    ]
    with pytest.raises(ab.SampleError, match="sample 1: one"):
        f.run({"n": N[:6]}, device=target)


SOURCE = "def f(n):\n    if n > 1:\n        return n\n    return -n\n"


def test_a_function_without_source_says_so_once_it_needs_it():
    scope = {}
    exec(SOURCE + "def g(n):\n    return n + 1\n", scope)
    assert ab.pipeline(scope["g"]).run({"n": [1]}, device="reference") == [2]
    with pytest.raises(ab.CompileError, match="the source of f is not available"):
        ab.pipeline(scope["f"]).run({"n": [1]}, device="reference")


def test_a_notebook_cell_is_source(monkeypatch):
    scope = {}
    exec(compile(SOURCE, "<cell-1>", "exec"), scope)
    monkeypatch.setitem(linecache.cache, "<cell-1>", (0, None, SOURCE.splitlines(True), "<cell-1>"))
    assert ab.pipeline(scope["f"]).run({"n": [1, 2]}, device="reference").tolist() == [-1, 2]


def test_the_code_that_was_loaded_is_traced_whatever_the_file_holds_now(tmp_path):
    def load(text):
        (tmp_path / "edited.py").write_text(text)
        return runpy.run_path(str(tmp_path / "edited.py"))["f"]

    first, unseen = ab.pipeline(load(SOURCE)), load(SOURCE.replace(">", "=="))
    second = ab.pipeline(load(SOURCE.replace(">", "<=")))
    assert first.run({"n": [1, 2]}, device="reference").tolist() == [-1, 2]
    assert second.run({"n": [1, 2]}, device="reference").tolist() == [1, -2]
    with pytest.raises(ab.CompileError, match="has changed since it was loaded"):
        ab.pipeline(unseen).run({"n": [1, 2]}, device="reference")
