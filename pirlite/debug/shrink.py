"""Cuts a failing program down to the fewest ops and the smallest tensors that still fail."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.debug.tracing import trace
from pirlite.dialects.builtin import Combine, Split
from pirlite.dialects.custom_engine import computes
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.fusion import FusionGroup, members_of
from pirlite.ir.op import Op, branches_of, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import VectorType
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.passes.dce import dce
from pirlite.passes.grouping import ungroup_all
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.progress import progress
from pirlite.runtime.tensor_type import TensorType

_MOST_TURNS = 16


class Case(NamedTuple):
    program: Program
    feeds: dict[str, Array]


_Contents: TypeAlias = Mapping[Value, Array]
_Attempt: TypeAlias = Callable[[], Case]


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Takes any smaller case that still fails, until there is none."""
    for _ in progress(iter(int, 1), "shrinking"):
        for attempt in _smaller(case):
            with contextlib.suppress(PirliteError):  # many are not valid programs
                verify((candidate := attempt()).program)
                if _size(candidate) < _size(case) and fails(candidate):
                    case = candidate
                    break
        else:
            break
    return case


def computing_ops(ops: Sequence[Op]) -> list[Op]:
    return list(filter(computes, ops))


def _size(case: Case) -> tuple[int, ...]:
    """Each step lessens this, so shrinking ends."""
    ops, arrays = case.program.walk(), [*case.feeds.values(), *case.program.weights.values()]
    members = sum(len(members_of(op)) or 1 for op in computing_ops(ops))
    groups = sum(isinstance(op, FusionGroup) for op in ops)
    return members, groups, sum(array.size for array in arrays), len(ops)


def _smaller(case: Case) -> Iterator[_Attempt]:
    program, values = case.program, trace(*case)
    contents = {moment.value: array for moment, array in values.items()}
    ops = computing_ops(program.ops)

    def cut(kept: Sequence[Op], given: _Contents) -> _Attempt:
        return functools.partial(_cut_out, kept, given)

    width = len(ops) // 2
    while width:
        for start in reversed(range(0, len(ops), width)):
            yield cut(ops[:start] + ops[start + width :], contents)
        width //= 2

    for op in ops:
        for block in branches_of(op):
            # The block alone, with what its values were in one of its runs.
            inside, latest, runs = ops_of(block), {}, 0
            own = [x for each in inside for x in each.outputs if isinstance(x.type, TensorType)]
            for (value, _), array in values.items():
                latest[value] = array
                if own and value == own[-1] and (runs := runs + 1) <= _MOST_TURNS:
                    yield cut(computing_ops(inside), dict(latest))
    if any(isinstance(op, FusionGroup) for op in program.walk()):
        yield functools.partial(_after, ungroup_all, case)
    yield functools.partial(_after, dce, case)

    yield cut(ops, contents)  # without the inputs and outputs that it does not need
    sources = (op.result for op in program.ops if not op.inputs and len(op.results) == 1)
    given = [value for value in sources if value in contents]
    sizes = {size for value in given for size in contents[value].shape}
    for size in sorted(sizes - {0, 1}, reverse=True):
        for part in (slice(1), slice(-1, None), slice(size // 2), slice(size // 2, None)):
            yield cut(ops, {x: _narrowed(contents[x], size, part) for x in given})


def _narrowed(array: Array, size: int, part: slice) -> Array:
    """Axes of one size mostly belong together."""
    key = tuple(part if length == size else slice(None) for length in array.shape)
    return array[key] if key else array


def _after(edit: Callable[[Program], None], case: Case) -> Case:
    edit(program := case.program.clone())
    return Case(program, case.feeds)


def _cut_out(ops: Sequence[Op], contents: _Contents) -> Case:
    """A program of these ops. What they read from others is given, and what is left is fetched."""
    cutter = _Cutter(contents)
    for op in ops:
        cutter.copy(op)
    b = cutter.b
    for value in [x for op in b.program.ops for x in op.outputs if not x.users]:
        for tensor in b.split(value) if isinstance(value.type, VectorType) else [value]:
            if isinstance(tensor.type, TensorType):
                b.fetch(tensor, f"y{len(b.program.outputs)}")
    return Case(b.program, cutter.feeds)


class _Cutter:
    def __init__(self, contents: _Contents) -> None:
        self.b, self.contents = Builder(), contents
        self.feeds: dict[str, Array] = {}
        self.copies: dict[Value, Value] = {}

    def copy(self, op: Op) -> None:
        operands = list(map(self.operand, op.inputs))
        captured: Any = {value.ssa: self.operand(value).ssa for value in op.captured}
        blocks = []
        for region in op.regions:
            region.clone_into(copied := type(region)(), value_mapper=captured)
            blocks.append(copied.detach_block(0))
        new = self.b.program.insert(type(op).assemble(op.fields_with(operands), blocks=blocks))
        new.location = op.location
        self.copies.update(zip(op.outputs, new.outputs, strict=True))

    def operand(self, value: Value) -> Value:
        op = value.producer
        if value not in self.copies:
            is_unpacked = isinstance(op, Split) and op.vector in self.copies
            if op and (isinstance(op, Combine) or is_unpacked or self._is_same_literal(value)):
                self.copy(op)
            else:
                self.copies[value] = self.given(value)
        return self.copies[value]

    def _is_same_literal(self, value: Value) -> bool:
        return isinstance(value.producer, Literal) and self.contents[value].shape == value.shape

    def given(self, value: Value) -> Value:
        """Constants stay constant, and unknown sizes unknown, since passes go by that."""
        expect(value in self.contents, "a tensor", value.type)
        array = np.array(self.contents[value])
        if _is_from_constants(value):
            return self.b.program.add_constant(array, "w")
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        shape = [known and size for known, size in zip(value.shape, array.shape, strict=True)]
        return self.b.data(name, shape, array.dtype)


def _is_from_constants(value: Value) -> bool:
    waiting, seen = [value], {value}
    while waiting:
        op = waiting.pop().producer
        if op is None or op.has_effect or op.BRANCHES or not (op.inputs or op.is_constant):
            return False
        waiting += [x for x in op.inputs if x not in seen]
        seen.update(op.inputs)
    return True
