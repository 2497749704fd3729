"""Random programs on dicts, lists and objects either match plain Python or are refused.

ANABRANCH_SEEDS and ANABRANCH_FIRST_SEED choose other programs.
"""

import os
import random
import runpy

import anabranch as ab

from tracing import FIELDS, run_in_python

FIRST_SEED = int(os.environ.get("ANABRANCH_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("ANABRANCH_SEEDS", 100)))

HEADER = """\
import collections, io, operator, types
import numpy as np

class Tagged(dict):
    pass

def combine(values):
    total = 0
    for value in values:
        total = (total * 7 + value) % 1009
    return total

def function(n, x):
    total, items, table = n, [1, 2, 3], np.arange(8).reshape(2, 4)
    first, second = {"a": 1, "b": 2, "c": 3}, Tagged(c=4, a=5, b=6)
    second.tag, named = 0, types.SimpleNamespace(a=7, b=8, c=9)
    numbers, buffer, row = iter(range(999)), io.StringIO(), x.copy()
"""
# fmt: off
STATEMENTS = [
    "{dict}[{key}] = {number}", "{dict}[{key}] += 1", "{dict}[{key}] = {dict}.pop({key})",
    "del {dict}[{key}]; {dict}[{key}] = total", "first = dict({dict})",
    "first = dict(reversed({dict}.items()))", "first = {{{key}: 0, **{dict}}}",
    "first = {{k: v + 1 for k, v in {dict}.items()}}", "{dict}.update({dict})",
    "named = types.SimpleNamespace(**{dict})", "named.a = {number}", "second.tag = {number}",
    "items[n % 3] = {number}", "items.reverse()", "items = [*{dict}.values()]",
    "total = {number}", "total = {number}", "total += {number}", "row = x + {number}",
    "row = operator.iadd(row, 1)", "row[1] = {number}", "row = table[n % 2]", "table[1, 0] += 1",
    "table[n % 2] += x", "buffer.write('a')",
]
NUMBERS = [
    "n", "total", "{dict}[{key}]", "combine({dict}.values())", "next(iter({dict}.values()))",
    "sum(v for v in {dict}.values())", "combine(vars(named).values())", "second.tag",
    "combine(items)", "combine([v + 1 for v in row])", "row[0]", "table[1, 0]",
    "isinstance(row, np.ndarray) + n", "len(buffer.getvalue())", "next(numbers)",
]
# fmt: on


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, templates):
        template = self.random.choice(templates)
        return template.format(
            dict=self.random.choice(["first", "second"]),
            key=repr(self.random.choice("abc")),
            number=self.fill(NUMBERS) if "{number}" in template else None,
        )

    def make_block(self, depth, is_in_loop=False):
        count = self.random.randint(1, 3)
        lines = [line for _ in range(count) for line in self.make_statement(depth, is_in_loop)]
        return [f"    {line}" for line in lines]

    def make_statement(self, depth, is_in_loop):
        kind = self.random.random() if depth else 1
        condition = f"(n + {self.random.randint(0, 2)}) % {self.random.randint(2, 3)}"
        if kind < 0.3:
            then, otherwise = (self.make_block(depth - 1, is_in_loop) for _ in range(2))
            return [f"if {condition}:", *then, *(["else:", *otherwise] if kind < 0.15 else [])]
        if kind < 0.4:
            over = self.random.choice([f"range({condition})", "range(2)", "x[:2]", "list(first)"])
            return [f"for _ in {over}:", *self.make_block(depth - 1, is_in_loop=True)]
        if kind < 0.45:
            return [f"if {condition}:", "    break" if is_in_loop else "    return total"]
        return [self.fill(STATEMENTS)]

    def make_source(self):
        result = " + ".join(f"({self.fill(NUMBERS)}) * {weight}" for weight in (1, 3, 11))
        lines = [*self.make_block(2), *self.make_block(2), f"    return total + {result}"]
        return HEADER + "\n".join(lines) + "\n"


def test_a_random_program_matches_python_or_is_refused(tmp_path):
    refused_count = 0
    for seed in SEEDS:
        source, path = Generator(seed).make_source(), tmp_path / f"program{seed}.py"
        path.write_text(source)
        function = runpy.run_path(str(path))["function"]
        expected = run_in_python(function, FIELDS)
        try:
            actual = ab.pipeline(function).run(FIELDS, device="reference").tolist()
        except ab.CompileError as error:
            actual, refused_count = error, refused_count + 1
        is_refused = str(actual).startswith(f"{path}:")
        assert is_refused or actual == expected, f"seed {seed}: {actual}\n{source}"
    print(f"{refused_count} of {len(SEEDS)} programs are refused")
    assert refused_count <= len(SEEDS) // 3
