"""This module builds `if` and `while` ops by tracing functions that add the ops of their blocks.

An outer value that a block writes in place becomes an extra result of the op.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.ir import Block

from pirlite.builder.in_place import overwrite
from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.arithmetic import Assign, Cast
from pirlite.dialects.pd_op.control_flow import If, While, common_types
from pirlite.dialects.pd_op.shapes import Squeeze, Unsqueeze
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import Type, either
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType

Body: TypeAlias = Callable[[list[Value]], Sequence[Value]]


class _TraceAgain(Exception):
    """The loop's types have changed, so the body must be traced again."""

    pass


class _UnlikeValues(PirliteError):
    """The types that the body yields cannot be unified with those of the initial values."""

    is_located = True

    def __init__(self, cause: PirliteError, following: list[Type]) -> None:
        super().__init__(cause)
        self.following = following


def add_if(
    program: Program, condition: Value, branches: Sequence[Callable[[], Sequence[Value]]]
) -> list[Value]:
    """Adds an `if` with a block for each traced branch, and returns its results."""
    with program.attempt():
        condition, traced = program.current(condition), []
        for branch in branches:
            mark = len(program.overwritten)
            with program.new_block() as block:
                results = list(map(program.current, branch()))
                traced.append((block, results, _take_writes(program, block, mark)))
        targets = list(dict.fromkeys(target for *_, writes in traced for target in writes))
        with program.adding(If.name):
            for block, results, writes in traced:
                _end(program, block, results + [writes.get(target, target) for target in targets])
            op = If.assemble({"condition": condition}, blocks=[block for block, *_ in traced])
            return _finish(program, op, targets)


def add_while(
    program: Program,
    condition: Value,
    values: Sequence[Value],
    body: Body,
    hints: Sequence[Type | None] = (),
) -> list[Value]:
    """Adds a `while` and returns the final loop values.

    `body` returns the next condition, then the next values. It is traced again until their types
    stop widening. A hint is a type that the loop value is expected to widen to.
    """
    try:
        return _WhileTracer(program, condition, values, hints).add(body)
    except _UnlikeValues as unlike:
        following, refusal = unlike.following, PirliteError(unlike)
        refusal.is_located = True

    # The first iteration changes a rank or a dtype, as after `total = 0.0`, so it is peeled off.
    def entered() -> list[Value]:
        holds, *after_one = body([_as_a_loop_value(program, value) for value in values])
        return _WhileTracer(program, holds, after_one, ()).add(body)

    def skipped() -> list[Value]:
        with program.adding(While.name):
            converted = list(map(functools.partial(_in_form_of, program), values, following))
        if not all(either(x.type, type) for x, type in zip(converted, following, strict=False)):
            raise refusal
        return converted

    return add_if(program, condition, [entered, skipped])


class _WhileTracer:
    """Traces a loop body until its types settle. `targets` are the outer values that it writes."""

    def __init__(
        self,
        program: Program,
        condition: Value,
        values: Sequence[Value],
        hints: Sequence[Type | None],
    ) -> None:
        self.program, self.condition = program, program.current(condition)
        self.values = list(map(program.current, values))
        self.targets: list[Value] = []
        self.types = [_without_empty_axes(value.type) for value in self.values]
        """The types of the loop values, then those of the targets."""
        for index, hint in enumerate(hints):
            self.types[index] = (hint and either(self.types[index], hint)) or self.types[index]

    def add(self, body: Body) -> list[Value]:
        with self.program.attempt():
            while True:
                # A parameter that the body declares and writes is a target of the next trace.
                with contextlib.suppress(_TraceAgain), self.program.attempt(sparing=self.targets):
                    return self._trace(body)

    def _trace(self, body: Body) -> list[Value]:
        program, count = self.program, len(self.values)
        mark = len(program.overwritten)
        with program.new_block(self.types) as block:
            arguments = list(map(Value, block.args))
            program.overwritten.update(zip(self.targets, arguments[count:], strict=True))
            results = list(map(program.current, body(arguments[:count])))
            writes = _take_writes(program, block, mark)
        with program.adding(While.name):
            expect(len(results) == count + 1, f"{count} next loop values", len(results) - 1)
        new = [target for target in writes if target not in self.targets]
        self.targets += new
        results += [writes[target] for target in self.targets]
        traced, following = self.types, [value.type for value in results[1:]]
        try:
            with program.adding(While.name):
                first = traced + [target.type for target in new]
                self.types = common_types("first and next values", first, following)
        except PirliteError as error:
            raise _UnlikeValues(error, following) from None
        if self.types != traced:
            raise _TraceAgain
        with program.adding(While.name):
            _end(program, block, results)
            fields = {"condition": self.condition, "values": self.values + self.targets}
            return _finish(program, While.assemble(fields, blocks=[block]), self.targets)


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _as_a_loop_value(program: Program, value: Value) -> Value:
    if not _is_tensor(value):
        return value
    with program.adding(While.name):
        value = program.current(value)
        copy = Assign.assemble({"x": value}, types=[_without_empty_axes(value.type)])
        return program.insert(copy).result


def _in_form_of(program: Program, value: Value, type: Type) -> Value:
    """Casts the value to the dtype of `type`, and adds or drops leading axes of size 1 to match."""
    if not (_is_tensor(value) and isinstance(type, TensorType)):
        return value
    extra = len(value.shape) - type.rank
    value = program.add(Cast, value, type.dtype).result
    return program.add(Squeeze if extra > 0 else Unsqueeze, value, range(abs(extra))).result


def _without_empty_axes(type: Type) -> Type:
    """Makes sizes of 0 unknown: an empty loop value will grow, and some shape rules refuse a 0."""
    return type.with_shape(n or None for n in type.shape) if isinstance(type, TensorType) else type


def _take_writes(program: Program, block: Block, mark: int) -> dict[Value, Value]:
    """Maps each outer value that the block wrote to its final contents, and forgets the writes."""
    targets = [x for x in list(program.overwritten)[mark:] if not block.is_ancestor(x.ssa.owner)]
    writes = {target: program.current(target) for target in targets}
    program.forget_overwrites(since=mark)
    return writes


def _end(program: Program, block: Block, results: Sequence[Value]) -> None:
    with program.appending(block):
        program.insert(Yield(results))


def _finish(program: Program, op: Op, targets: Sequence[Value]) -> list[Value]:
    results = program.insert(op).outputs
    count = len(results) - len(targets)
    for target, result in zip(targets, results[count:], strict=True):
        overwrite(program, target, result)
    return results[:count]
