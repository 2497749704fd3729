"""Compares a traced function with the same function run as plain Python."""

import inspect
import re

import anabranch as ab
import numpy as np
import pytest

FIELDS = {"n": np.arange(7), "x": np.random.default_rng(0).integers(0, 10, (7, 4))}


def select_fields(function, fields):
    return {name: fields[name] for name in inspect.signature(function).parameters if name in fields}


def run_in_python(function, fields):
    """Each sample gets its own copy of each array."""
    fields = select_fields(function, fields)
    rows = zip(*fields.values(), strict=True)
    copies = ([x.copy() if isinstance(x, np.ndarray) else x for x in row] for row in rows)
    return [function(**dict(zip(fields, row, strict=True))) for row in copies]


def assert_matches_python(function, fields=FIELDS):
    actual = ab.pipeline(function).run(fields, device="reference", seed=0)
    np.testing.assert_array_equal(actual, run_in_python(function, fields))


def assert_refused(function, message, fields=FIELDS):
    """The error must name the line of `function` that ends in "# refused", if there is one."""
    with pytest.raises(ab.CompileError, match=message) as raised:
        ab.pipeline(function).run(fields, device="reference", seed=0)
    lines, first_line = inspect.getsourcelines(function)
    marked = [i for i, line in enumerate(lines, first_line) if line.rstrip().endswith("# refused")]
    location = re.match(r"(.*?):([0-9]+): ", str(raised.value))
    assert location, raised.value
    assert inspect.getsourcefile(function).endswith(location[1]), raised.value
    assert not marked or int(location[2]) in marked, raised.value


def collect_into(functions):
    """Returns a decorator that adds a function to the list."""

    def collect(function):
        functions.append(function)
        return function

    return collect
