"""Records a pipeline's Python function as a spec."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anabranch import _calls, _core, _language, _repeatability
from anabranch._dependencies import Dependencies
from anabranch._errors import CompileError
from anabranch._fields import FieldClasses, bind, make_argument, where
from anabranch._flow import Flow, OuterWriteError
from anabranch._random import DrawDetector
from anabranch._recorder import Recorder
from anabranch._repeatability import Recording
from anabranch._value import Value, write

# A function that returns one value has the output "_", and one that returns a tuple "_0", "_1"...
_POSITION = re.compile(r"_[0-9]+")

_FLATTEN = "return its entries beside the others, as in {'image': image, **target}"


def name_outputs(result: Any) -> dict[str, Any]:
    if isinstance(result, dict):
        return result
    if isinstance(result, tuple):
        return {f"_{i}": item for i, item in enumerate(result)}
    return {"_": result}


def shape_outputs(outputs: dict[str, Any]) -> Any:
    """Undoes `name_outputs`."""
    if "_" in outputs and len(outputs) == 1:
        return outputs["_"]
    if "_0" in outputs and all(map(_POSITION.fullmatch, outputs)):
        return tuple(outputs[f"_{i}"] for i in range(len(outputs)))
    return outputs


@dataclass(frozen=True)
class Request:
    """What to trace. Without `field_names`, the parameters that have no default get a field."""

    function: Callable[..., Any]
    collate: Callable[..., Any] | None = None
    max_trips: int | None = None
    field_names: Collection[str] | None = None
    field_types: Sequence[_core.FieldType] | None = None
    field_classes: FieldClasses | None = None


@dataclass(frozen=True)
class Trace:
    spec: dict[str, Any]
    text: str
    callbacks: dict[str, Callable[..., Any]]
    program: _core.Program | None  # if the types of the fields were given
    dependencies: Dependencies


def _record_stage(
    flow: Flow, function: Callable[..., Any], names: Mapping[str, Callable[[], Value]]
) -> dict[str, Any]:
    """The steps and outputs of one stage. `names` gives the stand-in for each argument."""
    recorder = flow.recorder

    def body() -> Any:
        flow.state.outer.add_roots([("the pipeline's own object", function)])
        arguments = {name: make() for name, make in names.items()}
        run = _calls.traced(function) if inspect.isfunction(function) else _calls.callee(function)
        return run(**arguments)

    recorder.steps = [recorder.preamble]
    with recorder.active():
        outputs = name_outputs(flow.run(body))
        for name, value in outputs.items():
            if (
                not isinstance(name, str)
                or not name.isidentifier()
                or value is None
                or isinstance(value, dict)
            ):
                raise CompileError(
                    f"{where(function)}: a pipeline returns numbers and tensors: one, a tuple, or "
                    f"a dict whose keys are identifiers. It gave {value!r:.40} for {name!r}"
                    + (f"\n  help: {_FLATTEN}" if isinstance(value, dict) else "")
                )
        return recorder.finish({name: write(value) for name, value in outputs.items()})


def _make_recorder(request: Request, should_unroll: bool) -> Recorder:
    recorder = Recorder(request.field_types)
    recorder.define, recorder.should_unroll = _language.define, should_unroll
    return recorder


def _record(request: Request, recorder: Recorder, quiet: bool, draws: DrawDetector) -> Recording:
    function, collate, fields = request.function, request.collate, request.field_names
    types = {field.name: field for field in request.field_types or ()}
    names = {
        p.name: functools.partial(
            make_argument, p, fields, types.get(p.name), request.field_classes or {}
        )
        for p in bind(function, fields)
    }
    flows = [Flow(recorder, request.max_trips, quiet, draws.add_generator)]
    stages = _record_stage(flows[0], function, names)
    for name in sorted(set(inspect.signature(function).parameters) - set(names)):
        message = f"this spec was made without the field '{name}', so it has the default built in"
        stages["steps"].insert(0, {"check": f"not optional.has('{name}')", "message": message})
    if collate:
        outputs = list(stages["outputs"])
        by_position = not isinstance(shape_outputs(stages["outputs"]), dict)
        taken = [p.name for p in bind(collate, None if by_position else outputs)]
        if by_position and len(taken) != len(outputs):
            raise CompileError(
                f"{where(collate)}: the pipeline has {len(outputs)} outputs, not {len(taken)}"
            )
        pairs = zip(taken, outputs if by_position else taken, strict=True)
        recorder.first_stage = dict(stages)
        flows.append(Flow(recorder, request.max_trips, quiet, draws.add_generator))
        stages["collate"] = _record_stage(
            flows[1], collate, {name: functools.partial(Value, x) for name, x in pairs}
        )
    sections = {key: section for key, section in recorder.sections.items() if section}
    return Recording({"version": 2, **sections, **stages}, flows, draws)


def compile_spec(
    text: str,
    file: str,
    field_types: Sequence[_core.FieldType],
    callbacks: Mapping[str, Callable[..., Any]],
) -> _core.Program:
    """The program looks its callbacks up at each call, so the caller may replace them."""
    adapted = {name: _language.adapt_callback(callbacks, name) for name in callbacks}
    return _core.trace(text, file, field_types, adapted)


def trace(request: Request, quiet: bool = False) -> Trace:
    """With `quiet`, the function's calls of `print` and of debuggers do nothing."""
    file = where(request.function)
    # A loop over a per-sample value is unrolled only if it has to be: that changes its draws.
    for should_unroll in (False, True):
        recorder = _make_recorder(request, should_unroll)
        try:
            recording = _record(request, recorder, quiet, DrawDetector())
            text, types = format_spec(recording.spec), request.field_types
            program = None if types is None else compile_spec(text, file, types, recorder.callbacks)
            break
        except CompileError as error:
            can_retry = recorder.can_unroll and request.field_types is not None
            if should_unroll or not can_retry or isinstance(error, OuterWriteError):
                raise
    _repeatability.verify(
        recording,
        lambda draws: _record(request, _make_recorder(request, should_unroll), True, draws),
        file,
    )
    dependencies = Dependencies(recording.outer_states, recorder.array_constants)
    return Trace(recording.spec, text, recorder.callbacks, program, dependencies)


def format_spec(node: Any, indent: str = "") -> str:
    """JSON with a line for each step."""
    items = list(
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    )
    if not any(
        isinstance(x, dict) or (isinstance(x, list) and any(isinstance(y, dict | list) for y in x))
        for x in items
    ):
        return json.dumps(node)
    keys = [f"{json.dumps(key)}: " for key in node] if isinstance(node, dict) else [""] * len(items)
    lines = ",\n".join(
        f"{indent}  {key}{format_spec(x, indent + '  ')}"
        for key, x in zip(keys, items, strict=True)
    )
    opening, closing = "{}" if isinstance(node, dict) else "[]"
    return f"{opening}\n{lines}\n{indent}{closing}"
