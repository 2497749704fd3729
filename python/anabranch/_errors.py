"""The package's exceptions, and the place in the user's program that they name."""

import os
import sys
from types import FrameType

from anabranch._core import CompileError, Error

__all__ = ["CompileError", "Error", "Left", "SampleError", "Signal", "here", "place", "refusal"]

_NOT_THE_USERS = ("anabranch", "contextlib", "numpy")


class SampleError(Error):
    """A sample failed: a false `check`, a corrupt file, an index out of range, a trip limit."""


class Signal(BaseException):
    """Carries control flow through the user's code, whose own handlers let it pass."""


class Left(Signal):
    """No sample goes on along the path being recorded."""


def place(filename: str, line: int | None) -> str:
    return f"{filename.removeprefix(os.getcwd() + os.sep)}:{line}"


def here() -> str:
    """The line of the user's program that is running."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno)


def refusal(cause: str) -> CompileError:
    return CompileError(f"{here()}: {cause}")
