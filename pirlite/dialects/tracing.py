"""Builds `if` and `while` from functions that add the ops of their blocks.

A value from outside that a block writes in place becomes one more result of the op.
"""

import contextlib
from collections.abc import Callable, Sequence

from xdsl.ir import Block

from pirlite.dialects.cf import Yield
from pirlite.dialects.in_place import overwrite
from pirlite.dialects.pd_op.control_flow import If, While, common_types
from pirlite.ir.errors import expect
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import TensorType, Type, either
from pirlite.ir.value import Value


class _TraceAgain(Exception):
    pass


def add_if(
    program: Program, condition: Value, branches: Sequence[Callable[[], Sequence[Value]]]
) -> list[Value]:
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
    body: Callable[[list[Value]], Sequence[Value]],
    hints: Sequence[Type | None] = (),
) -> list[Value]:
    """`body` gives the next condition and values. It is called again while their types widen.

    A hint is a type that the loop value is expected to widen to.
    """
    condition, values = program.current(condition), list(map(program.current, values))
    types = [_without_empty_axes(value.type) for value in values]
    for index, hint in enumerate(hints):
        types[index] = (hint and either(types[index], hint)) or types[index]
    targets: list[Value] = []
    while True:
        with contextlib.suppress(_TraceAgain), program.attempt():
            mark = len(program.overwritten)
            with program.new_block(types) as block:
                arguments = list(map(Value, block.args))
                program.overwritten.update(zip(targets, arguments[len(values) :], strict=True))
                results = list(map(program.current, body(arguments[: len(values)])))
                writes = _take_writes(program, block, mark)
            with program.adding(While.name):
                count = len(values)
                expect(len(results) == count + 1, f"{count} next loop values", len(results) - 1)
                new = [target for target in writes if target not in targets]
                targets, narrow = targets + new, types
                results += [writes[target] for target in targets]
                first = types + [target.type for target in new]
                types = common_types("first and next values", first, [x.type for x in results[1:]])
                if types != narrow:
                    raise _TraceAgain
                _end(program, block, results)
                fields = {"condition": condition, "values": values + targets}
                return _finish(program, While.assemble(fields, blocks=[block]), targets)


def _without_empty_axes(type: Type) -> Type:
    """A loop value that starts empty is going to grow, and some shape rules refuse it as it is."""
    return type.with_shape(n or None for n in type.shape) if isinstance(type, TensorType) else type


def _take_writes(program: Program, block: Block, mark: int) -> dict[Value, Value]:
    """For each value from outside that the block wrote, what it holds at the block's end."""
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
