"""`cut_out` extracts some ops from a program, with inputs that reproduce what they computed."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pirlite.analysis.symbolic_shapes import sizes_of
from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine, Split
from pirlite.dialects.pd_op.creation import Literal
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import VectorType
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class Case(NamedTuple):
    """A test case: a program and its inputs."""

    program: Program
    feeds: dict[str, Array]


Contents: TypeAlias = Mapping[Value, Array]


def cut_out(ops: Sequence[Op], contents: Contents) -> Case:
    """Returns a program of just these ops, and its inputs.

    Operands from other ops become inputs or constants, with the arrays in `contents`. Unused
    results become outputs.
    """
    cutter = _Cutter(ops, contents, {})
    if names := _size_names(cutter.fed):  # only now is it known which values become inputs
        cutter = _Cutter(ops, contents, names)
    b = cutter.b
    for value in [x for op in b.program.ops for x in op.outputs if not x.users]:
        for tensor in b.split(value) if isinstance(value.type, VectorType) else [value]:
            if isinstance(tensor.type, TensorType):
                b.fetch(tensor, f"y{len(b.program.outputs)}")
    return Case(b.program, cutter.feeds)


def _size_names(fed: Collection[Value]) -> dict[int | str, str]:
    """Names the symbolic sizes of the new inputs, so that passes still see which are equal.

    Named sizes keep their names. An unnamed size that occurs more than once gets a fresh name.
    """
    counts = Counter(size for value in fed for size in sizes_of(value) if isinstance(size, str))
    fresh = (name for number in itertools.count() if (name := f"n{number}") not in counts)
    return {
        size: next(fresh) if size.startswith("?") else size
        for size, count in counts.items()
        if count > 1 or not size.startswith("?")
    }


class _Cutter:
    def __init__(
        self, ops: Sequence[Op], contents: Contents, size_names: Mapping[int | str, str]
    ) -> None:
        self.b, self.contents, self.size_names = Builder(), contents, size_names
        self.fed: list[Value] = []
        self.feeds: dict[str, Array] = {}
        self.copies: dict[Value, Value] = {}
        for op in ops:
            self.copy(op)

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
        """Makes a constant or an input to stand for a value that is defined outside the cut.

        Constants stay constant, and unknown sizes stay unknown, since passes depend on both.
        """
        expect(value in self.contents, "a tensor", value.type)
        array = np.array(self.contents[value])
        if _is_from_constants(value):
            return self.b.program.add_constant(array, "w")
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        self.fed.append(value)
        shape = [
            self.size_names.get(symbol) if known is None else known and size
            for known, symbol, size in zip(value.shape, sizes_of(value), array.shape, strict=True)
        ]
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
