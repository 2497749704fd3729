"""Formatting and parsing of per-sample values."""

import json
import logging
import pathlib
import re

import anabranch as ab
import numpy as np
import pytest

from tracing import FIELDS, assert_matches_python, assert_refused

WEIGHTS = {"class_0": 1, "class_1": 2, "class_2": 3}
TEXT = {"text": [b"7", b"3"]}


def generate_weights(n):
    yield WEIGHTS.get(f"class_{n}", 0)


def store_by_key(n):
    counts = {}
    counts[f"class_{n}"] = 1
    return counts.get("class_1", 0)


def unpack_digits(n):
    *_, last = f"{n}"
    return last == "1"


def count_digits(n):
    count = 0
    for _ in f"{n}":
        count += 1
    return count


def match_text(n):
    match f"{n}":
        case "1":
            return 1
    return 0


def catch_parse_error(n):
    try:
        return int(f"{n}")
    except ValueError:
        return -1


# fmt: off
USES_OF_TEXT = [
    lambda n: WEIGHTS.get(f"class_{n}", 0),
    lambda n: WEIGHTS[f"class_{n}"],
    lambda n: WEIGHTS.get("class_{}".format(n), 0),  # noqa: UP032
    lambda n: WEIGHTS.get("class_%s" % n, 0),  # noqa: UP031
    lambda n: WEIGHTS.get("class_" + format(n), 0),
    lambda n: f"class_{n}" in WEIGHTS,
    lambda n: "1" in f"{n}",
    lambda n: "1" in [f"{n}"],
    lambda n: len(f"{n:03d}"),
    lambda n: len(repr(n)),
    lambda n: f"{n!s:.1}" == "1",
    lambda n: "%.1s" % n == "1",  # noqa: UP031
    lambda n: "{!s:.1}".format(n) == "1",  # noqa: UP032
    lambda n: 1 if f"{n}".strip("0") else 0,
    lambda n: len(str([n])),
    lambda n: f"{n}" < "3",
    lambda n: (f"{n}", 1) == ("1", 1),
    lambda n: f"{n}".startswith("1"),
    lambda n: f"{n}".upper() == "1",
    lambda n: f"{n}"[0] == "1",
    lambda n: len({f"{n}", "1"}),
    lambda n: len({f"{n}": 0, "1": 0}),
    lambda n: len({f"{v}" for v in (n, 1)}),
    lambda n: len([c for c in f"{n}"]),  # noqa: C416
    lambda n: len([*f"{n}"]),
    lambda n: [f"{n}"].count("1"),
    lambda n: re.match("[0-3]", f"{n}") is None,
    lambda n: pathlib.Path(f"{n}.txt").exists(),
    lambda n: hasattr(json, f"{n}"),
    lambda n: sorted([n, n + 9], key=str)[0],
    lambda n: max([n, n + 9], key=lambda v: f"{v}"),
    lambda n: ab.record(WEIGHTS).get(f"class_{n}", 0),
    lambda n: next(generate_weights(n)),
    store_by_key, unpack_digits, count_digits, match_text, catch_parse_error,
]
# fmt: on


@pytest.mark.parametrize("function", USES_OF_TEXT)
def test_a_use_of_formatted_text_is_refused(function):
    assert_refused(function, "cannot be turned into text")


def test_formatted_text_may_be_a_message(capsys, caplog):
    def report(n):
        notes = [f"n is {n:.3f}, {n!r:>9} or %s" % n]
        notes.append("twice n is {}".format(2 * n).strip())  # noqa: UP032
        for note in notes:
            print(note, len(notes))
        logging.getLogger("test").warning("; ".join(notes))
        assert n < 100, f"{n} is too large"
        ab.check(n < 100, f"{n} is too large")
        if n > 100:
            raise ValueError(f"{n} is too large")
        return n + WEIGHTS[f"class_{1}"]

    assert_matches_python(report)
    assert "n is <per-sample value from" in capsys.readouterr().out
    assert "twice n is <per-sample value from" in caplog.text


def decode_or_keep(text):
    try:
        return len(text.decode())
    except AttributeError:
        return -1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda text: int(text), "cannot parse"),
        (lambda text: float(text), "cannot parse"),
        (lambda text: int(text, 16), "cannot parse"),
        (lambda text: int(text[:1]), "cannot parse"),
        (lambda text: int(text if len(text) > 1 else text[::-1]), "cannot parse"),
        (lambda text: np.float32(text), "cannot parse"),
        (lambda text: len(text + text), "does not join"),
        (decode_or_keep, "does not support 'decode'"),
    ],
)
def test_parsing_is_refused(function, message):
    assert_refused(function, message, TEXT)


@pytest.mark.parametrize(
    "function", [lambda text: int(text), lambda text: int(text[0]), lambda text: np.int64(text)]
)
def test_parsing_the_text_of_a_data_set_is_refused(function):
    with pytest.raises(ab.CompileError, match="cannot parse"):
        ab.Loader(ab.pipeline(function), [{"text": "7"}, {"text": "3"}], device="reference")


def test_parsing_a_text_column_is_refused(tmp_path):
    (tmp_path / "table.csv").write_text("text\n7\n")
    source = ab.CSV(tmp_path / "table.csv", {"text": "text"})
    with pytest.raises(ab.CompileError, match="cannot parse"):
        ab.Loader(ab.pipeline(lambda text: int(text)), source, device="reference")


def test_bytes_and_numbers_still_convert():
    assert_matches_python(lambda text: int(text[0]) + len(text), TEXT)
    assert_matches_python(lambda x: int(x[0]) + float(x[1]), FIELDS)
