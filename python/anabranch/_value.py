"""The stand-in for one sample's value, and how Python objects are written in a spec."""

from __future__ import annotations

import enum
import itertools
import operator
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from anabranch import _core, _literals, _probe, _text
from anabranch._arrays import conform, dtype_name
from anabranch._errors import CompileError, here, refusal
from anabranch._recorder import Recorder, current, current_or_none

OP_NAMES = frozenset(name for name, _, _ in _core.describe_ops())
_DRAWING_OPS = frozenset(
    name for name, _, parameters in _core.describe_ops() if ("key", None) in parameters
)

# The most items that a `for`, `list` or `sum` takes apart when it cannot be compiled otherwise.
MAX_UNROLLED_ITEMS = 64

# The ops that give another view of the same array in NumPy.
_VIEWS = frozenset({"reshape", "transpose", "flip", "squeeze", "expand_dims", "broadcast_to"})

_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**")
_STRING_CLASSES = (str, bytes, bytearray, memoryview)
new_memory = itertools.count().__next__


class NeedsPlainValue(CompileError):
    """Python asked for the content of a value that differs by sample."""


def _operator(symbol: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    return lambda self, other: binary(symbol, *((other, self) if reflected else (self, other)))


def _in_place_operator(name: str) -> Callable[[Value, Any], Any]:
    def update(self: Value, other: Any) -> Any:
        from anabranch import _writes  # which needs this module

        return NotImplemented if isinstance(self, Shape) else _writes.update(name, self, other)

    return update


def _call_numpy(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from anabranch._numpy_calls import call_numpy  # which needs this module

    return call_numpy(name, args, kwargs)


def _method(name: str) -> Callable[..., Value]:
    return lambda self, *args, **kwargs: apply(name, self, *args, **kwargs)


class Value:
    """One sample's scalar or tensor while a pipeline is traced. It behaves as a NumPy array does.

    It may also stand for a list, record or union that an op gives.
    """

    def __init__(self, variable: str, view_of: Value | None = None) -> None:
        self._variable = variable
        self._recorder: Recorder = current()
        self._at = here()
        # Numbers for the memory that it would have in NumPy, and for all that a write reaches.
        self._memory: frozenset[int] = (
            frozenset({new_memory()}) if view_of is None else view_of._memory
        )
        self._reach: frozenset[int] = self._memory if view_of is None else view_of._reach
        self._is_view = view_of is not None
        # Whether it is a field that holds Python's numbers, or arithmetic on only such numbers.
        self._is_python_field = False
        # The classes that it could have in plain Python. Value stands for those of its type.
        self._classes: tuple[type, ...] = (tuple if isinstance(self, Shape) else Value,)

    def copy_as(self, kind: type[Value]) -> Value:
        """The same variable and memory, as an instance of `kind`."""
        made = kind(self._variable, self)
        made._classes, made._is_view = self._classes, self._is_view
        return made

    def _overwrite(self) -> None:
        self._recorder.on_overwrite(self)
        for memory in sorted(self._reach):
            self._recorder.mark_overwritten(memory, f"ndim({self._variable}) > 0")

    def may_be_string(self) -> bool:
        return any(kind in _STRING_CLASSES for kind in self._classes)

    def is_string(self) -> bool:
        return all(kind in _STRING_CLASSES for kind in self._classes)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Value) and self.is_string() and other.is_string():
            raise refusal("'+' does not join per-sample text\n  help: use ab.concatenate")
        if isinstance(other, list | tuple) and (items := unroll_list(self)) is not None:
            return type(other)([*items, *other])
        return binary("+", self, other)

    def __radd__(self, other: Any) -> Any:
        if isinstance(other, list | tuple) and (items := unroll_list(self)) is not None:
            return type(other)([*other, *items])
        return binary("+", other, self)

    def __mul__(self, other: Any) -> Any:
        return other * operator.index(self) if self._repeats(other) else binary("*", self, other)

    def __rmul__(self, other: Any) -> Any:
        return other * operator.index(self) if self._repeats(other) else binary("*", other, self)

    def __pow__(self, other: Any, modulus: Any = None) -> Value:
        if modulus is not None:
            raise refusal("pow() with a modulus does not take a per-sample value")
        return binary("**", self, other)

    def _repeats(self, other: Any) -> bool:
        """Whether multiplying by it repeats a list, as an integer does and an array does not."""
        if not isinstance(other, list | tuple):
            return False
        text = write(self)
        found = _probe.find_tensor_type(text)
        if found is None:
            _probe.require_assumption(f"ndim({text}) > 0 or dtype({text}) != 'int64'")
        return found is not None and found.rank == 0 and "int" in found.dtype

    # fmt: off
    __iadd__, __isub__ = _in_place_operator("Add"), _in_place_operator("Sub")
    __imul__, __itruediv__ = _in_place_operator("Mult"), _in_place_operator("Div")
    __ifloordiv__, __imod__ = _in_place_operator("FloorDiv"), _in_place_operator("Mod")
    __ipow__, __imatmul__ = _in_place_operator("Pow"), _in_place_operator("MatMult")
    __iand__, __ior__ = _in_place_operator("BitAnd"), _in_place_operator("BitOr")
    __ilshift__, __irshift__ = _in_place_operator("LShift"), _in_place_operator("RShift")
    __ixor__ = _in_place_operator("BitXor")
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __rpow__ = _operator("**", True)
    __matmul__, __rmatmul__ = _operator("@"), _operator("@", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __abs__, round, item = _method("abs"), _method("round"), _method("item")
    astype, copy, squeeze = _method("astype"), _method("asarray"), _method("squeeze")
    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    var, std, any, all = _method("var"), _method("std"), _method("any"), _method("all")
    min, max = _method("amin"), _method("amax")
    argmin, argmax = _method("argmin"), _method("argmax")
    get, set, has = _method("get"), _method("set"), _method("has")
    # fmt: on

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return binary("==", self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return binary("!=", self, other)

    def __neg__(self) -> Value:
        return compute(f"-{write(self)}")

    def __pos__(self) -> Value:
        return compute(write(self))

    def __invert__(self) -> Value:
        return compute(f"~{write(self)}")

    def __floor__(self) -> Value:
        return apply("_int", apply("floor", self))

    def __ceil__(self) -> Value:
        return apply("_int", apply("ceil", self))

    def __trunc__(self) -> Value:
        return apply("_int", self)

    def __round__(self, digits: int | None = None) -> Value:
        if digits is None:
            return apply("_int", self.round())
        return apply("_round", self, digits)

    def __divmod__(self, other: Any) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Value, Value]:
        return other // self, other % self

    def __copy__(self) -> Value:
        made = compute(write(self)).copy_as(Shape if isinstance(self, Shape) else Value)
        made._classes = self._classes
        return made

    def __deepcopy__(self, memo: Any) -> Value:
        return self.__copy__()

    def __getitem__(self, index: Any) -> Value:
        parts = index if isinstance(index, tuple) else (index,)
        # NumPy copies what it picks by an array.
        basic = not all(isinstance(part, list | np.ndarray) for part in parts) or not parts
        text = f"{write(self)}[{', '.join(map(_subscript, parts or (...,)))}]"
        part = compute(text, "part", self if basic else None)
        if self.may_be_string() and (isinstance(index, slice) or self._classes == (str,)):
            part._classes = self._classes
        return part

    @property
    def shape(self) -> Shape:
        return Shape(apply("shape", self)._variable)

    @property
    def ndim(self) -> Value:
        return apply("ndim", self)

    @property
    def size(self) -> Value:
        return apply("size", self)

    @property
    def dtype(self) -> Value:
        return apply("dtype", self)

    @property
    def T(self) -> Value:
        return self.transpose()

    @T.setter
    def T(self, value: Any) -> None:
        raise refusal("a transposed view cannot be written to\n  help: write to the array itself")

    def reshape(self, *shape: Any) -> Value:
        return apply("reshape", self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Value:
        return apply("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def ravel(self) -> Value:
        return self.reshape(-1)

    def flatten(self) -> Value:
        return self.ravel().copy()

    def clip(self, min: Any = None, max: Any = None) -> Value:
        return apply("clip", self, min, max)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or "out" in kwargs:
            raise refusal(
                "a per-sample value cannot be put into a NumPy array in place\n"
                "  help: start from ab.asarray(array), or write a = a + x"
            )
        return _call_numpy(ufunc.__name__, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call_numpy(function.__name__, args, kwargs)

    def _not_plain(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NeedsPlainValue(
            f"{here()}: a plain Python value is needed here, but this one differs by sample\n"
            "  help: use it in the pipeline's own statements and ops, or in ab.host_callback"
        )

    __float__ = __hash__ = __array__ = __setitem__ = _not_plain

    def _get_constant(self, expression: str) -> int:
        """For what is the same for every sample, given the types of the fields."""
        try:
            constant = _probe.get_constant(expression)
        except _probe.UnknownType:
            constant = None
        return self._not_plain() if constant is None else constant

    def __bool__(self) -> bool:
        return bool(self._get_constant(f"item(not not {write(self)})"))

    def __index__(self) -> int:
        return int(self._get_constant(write(self)))

    __int__ = __index__

    def __len__(self) -> int:
        cause = "it differs by sample"
        try:
            length = _probe.get_constant(f"len({write(self)})")
        except _probe.UnknownType as error:
            if isinstance(error.__cause__, CompileError):
                raise NeedsPlainValue(error) from None
            length, cause = None, str(error)
        if length is None:
            raise NeedsPlainValue(
                f"{here()}: Python needs the number of items of a per-sample value, but {cause}\n"
                "  help: unpack it into names, as in a, b = x, or index it, or use a for statement"
            )
        return length

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def __getattr__(self, name: str) -> Any:
        """Refuses what plain Python would find, so that no `except AttributeError` hides it."""
        if not name.startswith("_") and current_or_none() is not None:
            kinds = [np.ndarray if kind is Value else kind for kind in self._classes]
            if any(hasattr(kind, name) for kind in kinds):
                raise refusal(
                    f"a per-sample value does not support '{name}'\n"
                    "  help: write it with ops, or call it through ab.host_callback"
                )
        raise AttributeError(f"a per-sample value has no attribute '{name}'")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on, for the user's code that is not rewritten."""
        if not _text.is_user_code(sys._getframe(1).f_code) or current_or_none() is None:
            return type(self)
        from anabranch import _introspection  # which needs this module

        try:
            return _introspection.get_classes(self, is_strict=False)[0]
        except _probe.UnknownType:
            return type(self)

    def __format__(self, spec: str) -> str:
        return _text.make_placeholder(self._at, sys._getframe(1))

    def __repr__(self) -> str:
        return _text.make_placeholder(self._at, sys._getframe(1))


class _OptionalMethod:
    """A method that only some kinds of value have, as `hasattr` is to see in unrewritten code."""

    def __init__(self, name: str) -> None:
        self._name, self._function = name, vars(Value)[name]

    def __get__(self, value: Value | None, owner: type) -> Any:
        code = sys._getframe(1).f_code
        is_tested = "hasattr" in code.co_names and _text.is_user_code(code)
        if is_tested and value is not None and current_or_none() is not None:
            from anabranch import _introspection  # which needs this module

            if _introspection.has_attribute(value, self._name) is False:
                raise AttributeError(self._name)
        return self._function.__get__(value, owner)


for _name in ("__len__", "__iter__", "get", "set", "has"):
    setattr(Value, _name, _OptionalMethod(_name))


class Shape(Value):
    """A tensor's extents. It behaves as a tuple of ints does."""

    def __getitem__(self, index: Any) -> Value:
        part = super().__getitem__(index)
        if isinstance(index, slice):
            part = Shape(part._variable)
            part._classes = self._classes
        return part

    def __add__(self, other: Any) -> Value:
        return Shape(apply("_join_lists", self, other)._variable)

    def __mul__(self, other: Any) -> Value:
        return binary("*", self, other) if isinstance(other, np.ndarray) else self._not_plain()

    __rmul__ = __mul__
    __lt__ = __le__ = __gt__ = __ge__ = Value._not_plain

    def __radd__(self, other: Any) -> Value:
        return Shape(apply("_join_lists", other, self)._variable)

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        if type(other) in (list, tuple) and type(other) not in self._classes:
            return compute("False")
        a, b = write(self), write(other)
        return compute(f"item(len({a}) == len({b}) and (len({a}) == 0 or all({a} == {b})))")

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return compute(f"item(not {write(self == other)})")


class OptionalField(Value):
    """A field that some samples lack. Reading it fails those, and `is None` tells them."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.absent = compute(f"not optional.has({write(name)})")


def compute(expression: str, name: str = "value", view_of: Value | None = None) -> Value:
    """Records a step that evaluates the expression."""
    recorder = current()
    variable = recorder.variable(name)
    recorder.emit({"set": variable, "to": expression})
    recorder.expressions[variable] = expression
    return Value(variable, view_of)


def get_unrolled_length(x: Any) -> int | None:
    """The length of a value or a per-sample range, if it is to be taken apart item by item."""
    recorder = current()
    recorder.can_unroll = True
    if not recorder.should_unroll:
        return None
    try:
        length = len(x)
    except NeedsPlainValue:
        return None
    return length if length <= MAX_UNROLLED_ITEMS else None


def unroll_list(x: Value) -> list[Value] | None:
    """The items of a list that an op gave, if it is to be taken apart."""
    recorder = current()
    recorder.can_unroll = True
    is_list = recorder.should_unroll and _probe.is_list(write(x))
    return list(x) if is_list else None


def _is_python_number(x: Any) -> bool:
    return x._is_python_field if isinstance(x, Value) else type(x) in (int, float)


def _to_operand(x: Any, other: Any) -> Any:
    has_dtype = isinstance(other, Value | np.ndarray | np.generic) and not _is_python_number(other)
    if isinstance(x, Value) and x._is_python_field and has_dtype:
        return apply("_plain_beside", x, other)
    if isinstance(x, int) and 2**63 <= x < 2**64:
        return apply("_large_integer", x - 2**64, other)
    return apply("asarray", x) if isinstance(x, list | tuple) else x


def binary(symbol: str, a: Any, b: Any) -> Value:
    is_from_fields = _is_python_number(a) and _is_python_number(b)
    a, b = _to_operand(a, b), _to_operand(b, a)
    result = compute(
        f"({write(a)}) {symbol} {write(b)}" if symbol == "**" else f"{write(a)} {symbol} {write(b)}"
    )
    result._is_python_field = is_from_fields and symbol in _ARITHMETIC
    return result


def apply(op: str, /, *args: Any, **kwargs: Any) -> Value:
    """Records a call of an op."""
    is_view = op in _VIEWS and len(args) > 0 and isinstance(args[0], Value)
    recorder = current()

    def format_call() -> str:
        parts = [*map(write, args), *(f"{name}={write(x)}" for name, x in kwargs.items())]
        return f"{op}({', '.join(parts)})"

    def format_with_function(name: str) -> str:
        define, recorder.define = recorder.define, lambda function: name
        try:
            return format_call()
        finally:
            recorder.define = define

    outer, recorder.format_pending_call = recorder.format_pending_call, format_with_function
    try:
        text = format_call()
    finally:
        recorder.format_pending_call = outer
    result = compute(text, op.strip("_"), args[0] if is_view else None)
    return Shape(result._variable) if op == "shape" else result


def holds_values(x: Any) -> bool:
    """Whether it is a per-sample value, or a list, tuple, dict or slice with one inside."""
    if isinstance(x, slice):
        x = (x.start, x.stop, x.step)
    if isinstance(x, list | tuple | dict):
        return any(map(holds_values, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Value)


def is_numeric(x: Any) -> bool:
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype.kind in "biuf" and not np.ma.is_masked(x)
    return isinstance(x, Value | int | float) or hasattr(type(x), "__dlpack__")


def _subscript(part: Any) -> str:
    if not isinstance(part, slice):
        return write(part)
    bounds = (part.start, part.stop, part.step)
    return ":".join("" if bound is None else write(bound) for bound in bounds).removesuffix(":")


def _import_constant(x: Value) -> str:
    """The expression for a value that an earlier trace left in a cache, unless it is per-sample."""
    text = x._recorder.inline_variables(x._variable)
    code = re.sub(r"""'[^']*'|"[^"]*"|\b\w+=(?!=)""", "", text)
    names = set(re.findall(r"(?<![\w.])[^\W\d]\w*", code))
    calls = set(re.findall(r"(\w+)\(", code))
    arrays = {name: y for name, y in x._recorder.sections["constants"].items() if name in names}
    is_constant = (
        names - calls <= {"True", "False", "None", *arrays} and calls <= OP_NAMES - _DRAWING_OPS
    )
    if not is_constant or "host_callback" in calls or x._memory & x._recorder.flags.keys():
        raise refusal(
            "a per-sample value is kept from one run of the function to the next, so it is used "
            f"outside the pipeline that made it\n  {x._at}: made here"
        )
    current().has_imported_constant = True
    current().sections["constants"].update(arrays)
    return text


def write(x: Any) -> str:
    """The expression for an object."""
    if isinstance(x, Value):
        if x._recorder is not current():
            return _import_constant(x)
        x._recorder.on_read(x)
        if stale := sorted(x._memory & x._recorder.overwritten):
            flags = " or ".join(x._recorder.flags[memory] for memory in stale)
            return f"_unwritten({x._variable}, {flags})"
        return x._variable
    if hasattr(type(x), "_expression"):
        return str(x._expression())
    if isinstance(x, enum.Enum) and not isinstance(x, int):
        return write(x.value)
    if (
        isinstance(x, enum.Enum)
        and type(x).__module__ == "PIL.Image"
        and type(x).__name__ == "Resampling"
    ):
        # Ops refuse its number, which OpenCV reads differently.
        return _literals.format_string(x.name.lower())
    # The class is asked, since np.float32 itself has the method of its instances.
    if (
        isinstance(x, np.generic | np.ndarray) or hasattr(type(x), "__dlpack__")
    ) and not isinstance(x, str):
        if np.ma.is_masked(x):
            raise refusal("a pipeline cannot use masked elements\n  help: call filled() first")
        current().array_constants.append(x)
        return _literals.format_array(np.asarray(conform(x)))
    if isinstance(x, int | float):
        return _literals.format_number(x)
    if isinstance(x, str):
        return _literals.format_string(x)
    if x is None or x is ...:
        return "None" if x is None else "..."
    if isinstance(x, slice):
        return f"slice({write(x.start)}, {write(x.stop)}, {write(x.step)})"
    if isinstance(x, list | tuple | range):
        return f"[{', '.join(map(write, x))}]"
    if isinstance(x, Mapping) and all(isinstance(key, str) for key in x):
        entries = (f"{_literals.format_string(key)}: {write(item)}" for key, item in x.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(x, Mapping):
        raise refusal(
            f"a pipeline cannot use a {type(x).__name__} whose keys are not all strings\n"
            "  help: a fill for each role is written {'image': ..., 'mask': ...}"
        )
    if name := dtype_name(x):
        return _literals.format_string(name)
    if callable(x) and (define := current().define):
        return define(x)
    raise refusal(f"a pipeline cannot use {x!r:.80}, of type {type(x).__name__}, as a value")
