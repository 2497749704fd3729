"""Eager mode: runs a pipeline's function as plain Python, with the draws of the compiled one."""

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from anabranch import _core, _eager, _fields, _trace
from anabranch._arrays import conform
from anabranch._language import record

if TYPE_CHECKING:
    from anabranch._pipeline import Pipeline


def run(
    pipeline: "Pipeline",
    fields: dict[str, Any],
    inputs: _core.Inputs,
    seed: int,
    epoch: int,
    parameters: dict[str, float],
    raises: bool,
) -> tuple[dict[str, Any], Any, list[tuple[int, str, str]]]:
    """Gives what `_core.Runner.run` gives."""
    function = pipeline._of_fields()
    names = [field.name for field in inputs.types]
    classes = _fields.find_batch_classes(fields)
    trace = _trace.trace(pipeline._make_request(inputs.types, classes), quiet=True)
    spec, file = dict(trace.spec), _fields.where(function)
    collate = spec.pop("collate", None)
    program = _trace.compile_spec(json.dumps(spec), file, inputs.types, trace.callbacks)
    draws: list[int] = []

    def note(bits: int) -> int:
        draws.append(bits)
        return bits

    rehearsal = _core.Runner(program, "reference", on_draw=note)
    rows: dict[str, list[Any]] = {}
    dtypes = {
        output.name: output.dtype.replace("bfloat16", "float32") for output in program.outputs
    }
    kept, failures = [], []
    for row, sample_id in enumerate(inputs.ids):
        draws.clear()
        fails = rehearsal.run(inputs.row(row), seed, epoch, parameters)[2]
        sample = {name: _real(samples[row]) for name, samples in fields.items()}
        sample.setdefault("sample_id", np.int64(sample_id))
        present = {
            name: x
            for name, x in sample.items()
            if "?" not in name and sample.get(f"{name}?", True)
        }
        arguments = {
            p.name: record(present)
            if p.name == "optional"
            else present.get(p.name, None if p.default is p.empty else p.default)
            for p in _fields.bind(function, names)
        }
        try:
            with _eager.running(_eager.Sample(iter(draws), parameters)):
                result = function(**arguments)
        except _eager.Dropped:
            continue
        except Exception:
            if raises or not fails:
                raise
            failures += fails
            continue
        kept.append(sample_id)
        for name, value in _parts(result, dtypes).items():
            rows.setdefault(name, []).append(np.asarray(value).astype(dtypes[name]))
    ids = np.array(kept, np.int64)
    outputs = {
        name: _stacked(values, dtypes[name])
        for name, values in (rows or {name: [] for name in dtypes}).items()
    }
    if collate and kept:
        last = {
            "version": 2,
            "constants": spec.get("constants", {}),
            "parameters": spec.get("parameters", {}),
            "outputs": {name: name for name in outputs},
            "collate": collate,
        }
        batch = _core.Inputs(outputs, ids)
        runner = _core.Runner(
            _trace.compile_spec(json.dumps(last), file, batch.types, trace.callbacks), "reference"
        )
        outputs, _, more = runner.run(batch, seed, epoch, parameters)
        failures += more
    return outputs, ids, failures


def _parts(result: Any, names: Collection[str]) -> dict[str, Any]:
    if "_" in names:
        return _trace.name_outputs(result) if isinstance(result, dict) else {"_": result}
    if isinstance(result, _eager.Compound):  # a record
        return {name: result[name] for name in names}
    return _trace.name_outputs(tuple(result) if isinstance(result, list) else result)


def _real(value: Any) -> Any:
    return value if isinstance(value, bytes) else np.array(conform(value))[()]


def _stacked(rows: list[Any], dtype: str) -> Any:
    return np.array(rows, dtype) if len({row.shape for row in rows}) < 2 else rows
