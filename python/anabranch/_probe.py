"""Asks the C++ frontend what it knows about an expression, while the function is being traced.

A query compiles the steps that lead to the current line, for the types of the fields. Inside a
loop or a function that is passed to an op, those steps do not yet show what later trips or calls
bring, so `verify_queries` repeats the query on the finished steps.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from anabranch import _core
from anabranch._errors import CompileError, Left, here
from anabranch._recorder import Query, Recorder, Steps, current

_TYPE = re.compile(r"\w+: (\w+)(?:\[([^\]]*)\])?")
_ROLE = 4  # Compound::Kind::Role in frontend/object.h
_UNREACHED = "no sample reaches the query"


@dataclass(frozen=True)
class TensorType:
    dtype: str
    rank: int
    is_weak: bool


@dataclass(frozen=True)
class CompoundType:
    is_list: bool
    is_tensor: bool  # a tensor with a role, such as boxes


class UnknownType(Exception):
    """The types of the fields are not given, or the steps so far do not compile."""


class UnreachablePath(UnknownType):
    """The types of the fields rule out the path that is being recorded."""


def _evaluate(recorder: Recorder, steps: Steps, query: Query) -> Any:
    """Returns a TensorType, a CompoundType, or the constant that the expression is."""
    steps = [{"set": "_captured", "to": f"_capture('{_UNREACHED}')"}, steps]
    # An output of the collate stage must have the batch as its first axis.
    output = next(iter(recorder.first_stage["outputs"])) if recorder.first_stage else "0"
    stage = recorder.finish({"output": output}, steps, query)
    stages = {**recorder.first_stage, "collate": stage} if recorder.first_stage else stage
    text = json.dumps({"version": 2, **recorder.sections, **stages})
    program, tree = _core.trace_object(text, query.at, recorder.field_types or ())
    if isinstance(tree, tuple):
        return CompoundType(tree[0] == _core.LIST, tree[0] == _ROLE)
    if not isinstance(tree, list):
        return _describe_constant(tree) if query.is_for_type else tree
    name, is_weak = tree
    match = _TYPE.match(next(repr(field) for field in program.outputs if field.name == name))
    assert match
    return TensorType(match[1], len(match[2].split(",")) if match[2] else 0, is_weak)


def _describe_constant(constant: Any) -> Any:
    dtypes: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
    dtype = dtypes.get(type(constant))
    return constant if dtype is None else TensorType(dtype, 0, is_weak=True)


def _run_query(expression: str, is_for_type: bool) -> Any:
    recorder = current()
    if recorder.field_types is None:
        raise UnknownType(
            "the types of the fields are not known yet; call run() or make a Loader first"
        )
    key = (expression, is_for_type, recorder.first_stage is None)
    if key in recorder.answers:
        return recorder.answers[key]
    query = Query(expression, here(), is_for_type)
    try:
        query.answer = _evaluate(recorder, recorder.build_prefix(query), query)
    except CompileError as error:
        raise UnknownType(str(error)) from error
    if query.answer == _UNREACHED:
        # A condition that is false in a loop's first trip may be true in a later one.
        try:
            query.answer = _evaluate(recorder, recorder.build_prefix(query, force=True), query)
        except CompileError:
            query.answer = _UNREACHED
    if recorder.is_in_repeated_block():
        recorder.steps.append(query)
        recorder.queries.append(query)
    if query.answer == _UNREACHED:
        raise UnreachablePath
    if not recorder.is_in_repeated_block():
        recorder.answers[key] = query.answer
    return query.answer


def get_type(expression: str) -> Any:
    """A TensorType or CompoundType, or a string or None as it is. Raises UnknownType."""
    return _run_query(expression, is_for_type=True)


def find_tensor_type(expression: str) -> TensorType | None:
    try:
        found = get_type(expression)
    except UnknownType:
        return None
    return found if isinstance(found, TensorType) else None


def is_list(expression: str) -> bool:
    try:
        found = get_type(expression)
    except UnknownType:
        return False
    return isinstance(found, CompoundType) and found.is_list


def get_constant(expression: str) -> int | None:
    """The integer or bool that the expression is for every sample, or None. Raises UnknownType."""
    try:
        answer = _run_query(expression, is_for_type=False)
    except UnreachablePath:
        current().emit({"fail": "this spec was made for fields of other types"})
        raise Left from None
    if not isinstance(answer, int):
        return None
    require_assumption(f"{expression} == {answer}")
    return answer


def require_assumption(condition: str) -> None:
    """Keeps a stored spec from giving wrong results for fields of other types."""
    current().emit({"check": condition, "message": "this spec was made for fields of other types"})


def verify_queries(recorder: Recorder) -> None:
    queries, recorder.queries = recorder.queries, []
    for query in queries:
        is_used = isinstance(query.answer, int) or query.is_for_type or query.answer == _UNREACHED
        if not is_used or not recorder.contains(query):
            continue
        if _evaluate(recorder, recorder.steps, query) not in (query.answer, _UNREACHED):
            raise CompileError(
                f"{query.at}: Python needs the length, type or value of this while tracing, but "
                "it differs between the trips of a loop or the calls of a function\n"
                "  help: use a for statement, or index it"
            )
