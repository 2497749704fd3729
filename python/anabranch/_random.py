"""Refuses draws from other libraries, which would be made once, while tracing, for all samples."""

import contextlib
import functools
import inspect
import os
import random
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from anabranch import _text, _versions
from anabranch._errors import CompileError, here, place
from anabranch._syntax import HOOKS

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_NUMPY_GENERATORS = (np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_MAKERS = (
    random.Random,
    np.random.RandomState,
    np.random.default_rng,
    np.random.SeedSequence,
    np.random.MT19937,
    np.random.PCG64,
    np.random.PCG64DXSM,
    np.random.Philox,
    np.random.SFC64,
)
_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep
# Code that draws from NumPy or PyTorch uses at least one name that matches.
_DRAWING_NAME = re.compile(
    r".*(\b|_)(rand|rng|rvs|dropout).*|({})_?".format(
        "|".join(
            {"bernoulli", "cauchy", "log_normal", "rrelu", "sample", "ranf"}
            | {name for name in dir(np.random.Generator) if not name.startswith("_")}
        )
    )
)


def make_refusal(what: str, at: str) -> CompileError:
    return CompileError(
        f"{at}: {what} would draw once, while tracing, for all samples\n"
        "  help: use ab.coin, ab.uniform, ab.normal or ab.randint, or ab.from_torchvision"
    )


def screened(function: Any, is_outer: Callable[[Any], bool]) -> Any:
    """The function, unless it draws. A generator that the pipeline seeds gives constants."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, _GENERATORS) and (
        _versions.is_global_generator(owner)
        or is_outer(owner)
        or isinstance(owner, random.SystemRandom)
    ):
        raise make_refusal(f"{name}()", here())
    is_torch_draw = (
        isinstance(name, str)
        and name.startswith("rand")
        and getattr(sys.modules.get("torch"), name, None) is function
    )
    if is_torch_draw:
        raise make_refusal(f"{name}()", here())
    if not any(function is maker for maker in _MAKERS):
        return function

    def make(*args: Any, **kwargs: Any) -> Any:
        if all(seed is None for seed in (*args, *kwargs.values())):
            raise make_refusal(f"{name}()", here())
        return function(*args, **kwargs)

    return make


def _read_state(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return _flatten_state(generator.get_state(legacy=False))
    if isinstance(generator, np.random.Generator):
        return _read_state(generator.bit_generator)
    if isinstance(generator, np.random.BitGenerator):
        return _flatten_state(generator.state)
    return generator.get_state().numpy().tobytes()


def _flatten_state(state: Any) -> Any:
    if isinstance(state, dict):
        return [_flatten_state(part) for part in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state


def _may_draw(code: types.CodeType) -> bool:
    """False for our own code, and for rewritten code, whose calls go through `screened`."""
    if code.co_filename.startswith(_PACKAGE_DIRECTORY) or HOOKS in code.co_freevars:
        return False
    # Tracing calls `inspect` often, and its variable `f` has the name of a NumPy distribution.
    if code.co_filename == inspect.__file__:
        return False
    return _has_drawing_name(code.co_names + code.co_varnames)


@functools.lru_cache(maxsize=4096)
def _has_drawing_name(names: tuple[str, ...]) -> bool:
    return any(map(_DRAWING_NAME.fullmatch, names))


class Draw(NamedTuple):
    generator_name: str
    user_line: str
    # Another thread's draws can recur under one user line, but hardly at one instruction.
    instruction: tuple[types.CodeType, int] | None = None


class DrawDetector:
    """Finds draws in code that is not rewritten, by the states of the generators."""

    def __init__(self) -> None:
        self._generators: dict[int, tuple[str, Any, Any]] = {}
        self.draws: list[Draw] = []  # the changes that `watch` has seen
        self.has_read_entropy = False
        self._states_before: dict[int, Any] = {}
        functions: dict[str, Any] = {"random": random.random, "numpy.random": np.random.random}
        for name, function in functions.items():
            self.add_generator(function.__self__, name)
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            self.add_generator(generator, "torch")

    def add_generator(self, generator: Any, name: str | None = None) -> None:
        if id(generator) not in self._generators:
            name = name or f"a {type(generator).__name__} that outlives the sample"
            self._generators[id(generator)] = (name, generator, _read_state(generator))

    def find_advanced_generator(self) -> str | None:
        """The name of a generator that any thread has drawn from."""
        entries = self._generators.values()
        return next((name for name, x, state in entries if _read_state(x) != state), None)

    @contextlib.contextmanager
    def watch(self, should_attribute: bool) -> Iterator[None]:
        """Sets `has_read_entropy`, and with `should_attribute`, which is slow, fills `draws`.

        Those are the changes that happen while this thread runs code that may draw. Another
        thread's draw can fall into such an interval by chance, but not repeatably.
        """
        if sys.getprofile() is not None:  # a profiler's hook could not be put back
            yield
            return
        sys.setprofile(self._attribute_draws if should_attribute else self._note_entropy)
        try:
            yield
        finally:
            sys.setprofile(None)

    def _note_entropy(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if argument is os.urandom:
            self.has_read_entropy = True

    def _attribute_draws(self, frame: types.FrameType, event: str, argument: Any) -> None:
        self._note_entropy(frame, event, argument)
        for key, state in self._states_before.items():
            name, generator, _ = self._generators[key]
            if _read_state(generator) != state:
                self.draws.append(_locate_draw(name, frame))
        self._states_before = {}
        next_frame = frame.f_back if event == "return" else frame
        may_call_numpy = event != "c_call" and next_frame and _may_draw(next_frame.f_code)
        may_call_torch = event == "c_call" and _has_drawing_name((argument.__name__,))
        for key, (name, generator, _) in self._generators.items():
            if isinstance(generator, random.Random):
                is_called = event == "c_call" and getattr(argument, "__self__", None) is generator
                if is_called and argument.__name__ in ("random", "getrandbits"):
                    self.draws.append(_locate_draw(name, frame))
            # A call of NumPy's compiled code raises no event of its own.
            elif may_call_numpy if isinstance(generator, _NUMPY_GENERATORS) else may_call_torch:
                self._states_before[key] = _read_state(generator)


def _locate_draw(generator_name: str, frame: types.FrameType) -> Draw:
    return Draw(generator_name, _find_user_line(frame), (frame.f_code, frame.f_lasti))


def _find_user_line(innermost: types.FrameType) -> str:
    for frame, line in traceback.walk_stack(innermost):
        code = frame.f_code
        is_file = _text.is_user_code(code) and code.co_filename != "<string>"
        if is_file or HOOKS in code.co_freevars:
            return place(code.co_filename, line)
    return here()
