"""The verifier checks a whole program: definition before use, types, names and weights."""

from collections.abc import Iterable, Mapping

from xdsl.ir import Block

from pirlite.ir.op import Declaration, Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import Type, blurred, covers, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, ShapeError, expect, mismatch


def verify(program: Program) -> None:
    """Checks that a program is well formed: definition before use, types, names and weights.

    `compile` and `lower` call this first. Call it yourself after editing a program by hand.

    Args:
        program: The program to check.

    Raises:
        PirliteError: If an op is invalid. The message names the first such op, and says why.

    Examples:
        >>> pl.verify(pl.load("examples/digits"))
    """
    expect(isinstance(program, Program), "a Program", type(program).__name__)
    _verify_block(program.block, set())
    declared: set[Declaration] = set()
    for op in program.ops:
        if (taken := op.declares()) and taken.is_unique:
            if taken in declared:
                raise op.error(f"the program already has {taken}")
            declared.add(taken)


def shape_error(program: Program, inputs: Mapping[str, tuple[int, ...]]) -> ShapeError | None:
    """Returns the error of the first shape rule that fails for these input shapes, if any."""
    ops = program.declared("input")
    types: dict[Value, Type] = {
        ops[name].result: ops[name].result.tensor_type.with_shape(inputs[name]) for name in ops
    }
    for op in program.ops:
        try:
            results = op.infer_results([types[value] for value in op.inputs])
        except PirliteError as error:
            return ShapeError.given(op.error(error), inputs)
        for value, type in zip(op.outputs, results, strict=False):
            if not _may_agree(value.type, type):
                return ShapeError.given(op.error(unlike(value.type, type)), inputs)
            types.setdefault(value, type)
    return None


def unlike(declared: Type, found: Type) -> PirliteError:
    """Returns the error for a result whose actual type contradicts its declared type."""
    error = mismatch(f"a result of type {declared.at(None)}", found)
    if blurred(declared) == blurred(found):
        return error
    advice = "give `squeeze` just the axes that always have size 1, or fix the inputs' sizes"
    return PirliteError(f"{error}. A value's rank cannot depend on the input: {advice}")


def _verify_block(block: Block, defined: set[Value]) -> None:
    own = list(map(Value, block.args))
    defined.update(own)
    for op in ops_of(block):
        for inner in op.blocks:
            _verify_block(inner, defined if op.BRANCHES else set())
        try:
            _verify_op(op, defined)
        except PirliteError as error:
            raise op.error(error) from None
        own += op.outputs
        defined.update(op.outputs)
    defined.difference_update(own)


def _verify_op(op: Op, defined: set[Value]) -> None:
    for index, value in enumerate(op.inputs):
        if value not in defined:
            raise PirliteError(f"operand {index} is used before it is defined")
    inferred = op.infer_results([value.type for value in op.inputs])
    declared = [value.type.at(None) for value in op.outputs]
    agree = _may_agree if op.late_arguments else covers
    if len(declared) != len(inferred) or not all(map(agree, declared, inferred)):
        raise mismatch(f"results of type {_listed(inferred)}", _listed(declared))
    if op.declares():
        expect(not isinstance(op.parent_op(), Op), "it outside `if` and `while`", "it inside")
    op.check()


def _may_agree(declared: Type, inferred: Type) -> bool:
    """Whether two types are compatible, with an unknown size on either side matching any size.

    A pass may hide the constant entries of a late argument. A call checks the real sizes.
    """
    pairs = zip(tensors_in(declared), tensors_in(inferred), strict=False)
    return blurred(declared) == blurred(inferred) and all(x.describes(y) for x, y in pairs)


def _listed(types: Iterable[object]) -> str:
    return f"({', '.join(map(str, types))})"
