"""The parts of the language that are not Python syntax or ops of the registry."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from anabranch import _closures, _eager, _flow, _recorder
from anabranch._arrays import dtype_name
from anabranch._errors import Left, SampleError, here, refusal
from anabranch._value import Value, apply, compute, write


def is_tracing() -> bool:
    return _recorder.current_or_none() is not None


def call_op(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return apply(op, *args, **kwargs) if is_tracing() else _eager.call(op, args, kwargs)


def define(function: Callable[..., Any]) -> str:
    """The expression for a function that is passed to an op."""
    from anabranch._calls import callee  # which needs the hooks, which need this module

    if op := getattr(function, "_op", None):
        return str(op)
    parameters = inspect.signature(function).parameters.values()
    count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    count = max(count, any(p.kind is p.VAR_POSITIONAL for p in parameters))
    return _flow.current().define("function", count, callee(function))


def check(condition: Any, message: str = "a check failed") -> None:
    """Fails the sample unless the condition holds."""
    if is_tracing():
        _recorder.current().emit({"check": write(condition), "message": message.replace("\0", "")})
    elif not condition:
        raise SampleError(f"{message}\n  at {here()}")


def drop() -> NoReturn:
    """Removes the sample from its batch, without an error."""
    if not is_tracing():
        raise _eager.Dropped
    _recorder.current().emit({"drop": True})
    raise Left


def parameter(name: str, default: float) -> Any:
    """A number that is the same for a whole batch. Changing it between batches compiles nothing.

    It is a bool, an int or a float, as `default` is.
    """
    if not name.isidentifier() or type(default) not in (bool, int, float):
        raise refusal(
            "a parameter has an identifier for its name, and a plain number for its default"
        )
    if not is_tracing():
        sample = _eager.current_or_none()
        return type(default)(sample.parameters.get(name, default)) if sample else default
    known = _recorder.current().sections["parameters"].setdefault(name, default)
    if repr(known) != repr(default):
        raise refusal(f"parameter '{name}' has two different defaults")
    return Value(name)


def record(entries: dict[str, Any] | None = None, /, **more: Any) -> Any:
    """A record with `get`, `set` and `has`. Unlike a dict's, its keys may differ by sample."""
    given = {**(entries or {}), **more}
    return (
        compute(write(given))
        if is_tracing()
        else _eager.evaluate(lambda x: compute(write(x)), given)
    )


def host_callback(
    function: Callable[..., Any], *args: Any, dtype: Any, shape: Sequence[int | None] = ()
) -> Any:
    """Calls a Python function for each sample that gets here, with NumPy arrays for `args`.

    Its result has this dtype and shape, with None for an extent that differs by sample. Raising
    `SampleError` fails the sample. Calls hold the GIL, and on a GPU each costs a synchronisation.
    """
    if not is_tracing():
        return np.asarray(function(*(np.array(x)[()] for x in args)), dtype_name(dtype) or dtype)[
            ()
        ]
    callbacks = _recorder.current().callbacks
    name = f"{getattr(function, '__name__', 'callback').strip('<>')}_{len(callbacks) + 1}"
    callbacks[name] = _closures.copy_local_state(function, _flow.current().state.outer, {})
    return apply("host_callback", name, args, dtype, shape)


def adapt_callback(callbacks: Mapping[str, Callable[..., Any]], name: str) -> Callable[..., Any]:
    """As `_core.trace` takes it: a string that it returns is why the sample fails."""

    def call(*args: Any) -> Any:
        try:
            result = callbacks[name](*(x[()] for x in args))
        except SampleError as error:
            return str(error)
        except StopIteration as error:  # it would end the caller's loop over the batches
            raise RuntimeError(f"the host callback '{name}' raised StopIteration") from error
        if isinstance(result, str) or result is None:
            return f"the callback returned {result!r:.60}, not a number or an array"
        return result

    return call


class Tag(type):
    """One tag of a union. Calling it makes a value, and it is a class pattern in `match`."""

    union: "Union"

    def __call__(cls, payload: Any = None) -> Any:
        if not is_tracing():
            return _eager.evaluate(cls, payload)
        tags = [tag.__name__ for tag in cls.union]
        name = cls.__qualname__.partition(".")[0]
        if _recorder.current().sections["unions"].setdefault(name, tags) != tags:
            raise refusal(f"two different unions are named {name}")
        return compute(f"{cls.__qualname__}({write(payload)})", name.lower())

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, _eager.Compound) and bool(call_op("holds", (x, cls.__name__), {}))


class Union:
    """A tagged union: `Shape = ab.Union("Shape", ["dot", "box"])`, then `Shape.box(payload)`."""

    def __init__(self, name: str, tags: Sequence[str]) -> None:
        self._tags = [
            Tag(
                tag,
                (),
                {
                    "union": self,
                    "__qualname__": f"{name}.{tag}",
                    "__match_args__": (f"_tag_{tag}",),
                },
            )
            for tag in tags
        ]
        self._arguments = name, tags

    def __iter__(self) -> Iterator[Tag]:
        return iter(self._tags)

    def __reduce__(self) -> Any:
        return Union, self._arguments

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        union, tags = self._arguments
        if name not in tags:
            raise AttributeError(f"{union} has no tag '{name}'; its tags are {', '.join(tags)}")
        return self._tags[tags.index(name)]
