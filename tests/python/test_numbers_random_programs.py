"""Random numeric programs give NumPy's values and dtypes exactly, or are refused.

ANABRANCH_SEEDS and ANABRANCH_FIRST_SEED choose other programs. Each program is written twice: with
operators for the pipeline, and with calls of `apply` for the reference, which adds the manual's
rule that 8- and 16-bit integers and bools give float32.
"""

import operator
import os
import random
import re
import runpy

import anabranch as ab
import numpy as np
import pytest
from test_numbers import DTYPES, make_values

FIRST_SEED = int(os.environ.get("ANABRANCH_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("ANABRANCH_SEEDS", 400)))
SAMPLE_COUNT = 8

# fmt: off
OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "&": operator.and_, "^": operator.xor,
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "np.maximum": np.maximum,
    "np.minimum": np.minimum,
}
LITERALS = ["1", "3", "100", "0.5", "0.1", "2.5e3", "np.float32(0.1)", "np.float64(0.1)",
            "np.int16(7)", "np.uint32(2654435761)", "np.uint64(2**63 + 5)", "np.array([1, 2, 3])"]
UNARY = ["abs({})", "np.floor({} * np.float64(1))", "np.asarray({}).max()", "np.asarray({}).sum()",
         "np.sqrt(abs(np.float64({})))", "np.float32({})", "np.asarray({}).astype(bool)"]
# fmt: on


def apply(symbol, a, b):
    result = OPERATORS[symbol](a, b)
    dtypes = [x.dtype for x in (a, b) if isinstance(x, np.generic | np.ndarray)]
    if not dtypes or any(x.kind == "f" or x.itemsize >= 4 for x in dtypes):
        return result
    is_float64 = result.dtype == np.float64
    return OPERATORS[symbol](np.float32(a), np.float32(b)) if is_float64 else result


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ["a", "b", "vector", "int(size)", "int(b)"]

    def make_expression(self, depth):
        """Returns its text for the pipeline and for the reference."""
        kind = self.random.random() if depth else self.random.random() * 0.2
        if kind < 0.2:
            return (self.random.choice(self.names if kind < 0.14 else LITERALS),) * 2
        left = self.make_expression(depth - 1)
        if kind < 0.35:
            return tuple(map(self.random.choice(UNARY).format, left))
        right, symbol = self.make_expression(depth - 1), self.random.choice(list(OPERATORS))
        template = "{0}({1}, {2})" if symbol.startswith("np") else "({1} {0} {2})"
        text = template.format(symbol, left[0], right[0])
        # NumPy itself computes on constants, while the function is traced.
        is_constant = not re.search(r"\b(a|b|x|vector|size|items)\b", text)
        return text, text if is_constant else f"apply({symbol!r}, {left[1]}, {right[1]})"

    def make_sources(self):
        """A branch or a loop keeps the type of what it changes, as the language requires."""
        first, change = self.make_expression(2), self.make_expression(1)
        self.names += ["x", "box['x']", "items[0]"]
        result = self.make_expression(2)
        head = self.random.choice(["if size % 2:", "for _ in range(size % 3):", "if size > 7:"])
        return [
            "import numpy as np\n"
            "def function(a, b, vector, size):\n"
            f"    x = np.array({first[i]})[()] + (size < 0)\n"
            f"    {head}\n"
            f"        x = np.where(np.any({change[i]}), x, np.minimum(x, x * x))[()]\n"
            "    box, items = {'x': x}, [x]\n"
            f"    return np.asarray({result[i]})\n"
            for i in range(2)
        ]

    def make_fields(self, seed):
        a, b, vector = (self.random.choice(DTYPES) for _ in range(3))
        return {
            "a": make_values(a, [seed, 0])[:SAMPLE_COUNT],
            "b": make_values(b, [seed, 1])[:SAMPLE_COUNT],
            "vector": make_values(vector, [seed, 2])[: 3 * SAMPLE_COUNT].reshape(-1, 3),
            "size": np.arange(1, SAMPLE_COUNT + 1) * 7,
        }


def run_reference(source, fields):
    """Returns None for a program that Python rejects for some sample."""
    namespace = {"apply": apply}
    exec(source, namespace)
    try:
        with np.errstate(all="ignore"):
            rows = zip(*fields.values(), strict=True)
            return np.stack([namespace["function"](*row) for row in rows])
    except (TypeError, ValueError, ArithmeticError):
        return None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about overflow in constants.
def test_random_numeric_programs_match_numpy_or_are_refused(tmp_path):
    valid_count, refusals = 0, []
    for seed in SEEDS:
        generator = Generator(seed)
        (source, reference), fields = generator.make_sources(), generator.make_fields(seed)
        expected = run_reference(reference, fields)
        if expected is None:
            continue
        valid_count += 1
        path = tmp_path / f"program{seed}.py"
        path.write_text(source)
        message = f"seed {seed}, {[x.dtype.name for x in fields.values()]}:\n{source}"
        try:
            actual = ab.pipeline(runpy.run_path(str(path))["function"]).run(
                fields, device="reference"
            )
        except ab.SampleError as error:
            refusals.append((str(error), message))
            continue
        np.testing.assert_array_equal(actual, expected, message, strict=True)
    print(f"{len(refusals)} of {valid_count} valid programs are refused")
    assert valid_count > len(SEEDS) // 2
    # Only a plain integer beyond 64 bits may be refused, and few programs have one.
    assert [refusal for refusal in refusals if "int64" not in refusal[0]] == []
    assert len(refusals) <= valid_count // 15
