"""This module has the cf dialect's terminator, and the base class of ops that have a body."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from xdsl.ir import Block, OpTrait
from xdsl.traits import IsTerminator, Pure

from pirlite.ir.fields import Carried
from pirlite.ir.op import Op
from pirlite.ir.types import Type, covers
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.tensor_type import TensorType


class Yield(Op, name="cf.yield"):
    """Terminates a body. The operands are the body's results."""

    HAS_EFFECT: ClassVar[bool] = True

    values: Carried

    @classmethod
    def _xdsl_traits(cls) -> tuple[OpTrait, ...]:
        """Marks the op as pure, since xdsl never removes a terminator anyway.

        A terminator with an effect would make xdsl see an effect in every op that has a body.
        """
        return IsTerminator(), Pure()

    def infer(self, values: tuple[Type, ...]) -> list[Type]:
        return []

    def check(self) -> None:
        is_last_of_body = self.next_op is None and isinstance(self.parent_op(), Op)
        expect(is_last_of_body, "it to end a body", "it elsewhere")


def yielded_by(block: Block) -> list[Value]:
    """Returns the operands of the block's `cf.yield`. A block without one is an error."""
    if not isinstance(block.last_op, Yield):
        raise mismatch("a body that ends in cf.yield", "none")
    return block.last_op.inputs


class WithBody(Op):
    """Base of ops whose body takes one argument for each input tensor, and yields the results."""

    HAS_BODY: ClassVar[bool] = True

    @property
    def members(self) -> list[Op]:
        """The ops of the body, without the terminator."""
        return self.body_ops[:-1]

    def through_body(
        self, arguments: Sequence[Any], apply: Callable[[Op, list[Any]], list[Any]]
    ) -> list[Any]:
        """Evaluates the body op by op with `apply`, and returns the items that it yields.

        `arguments` has one item, such as a type or an array, for each argument of the body.
        """
        known = dict(zip(map(Value, self.body.args), arguments, strict=True))
        *members, end = self.body_ops
        for op in members:
            results = apply(op, [known[value] for value in op.inputs])
            known.update(zip(op.outputs, results, strict=True))
        return [known[value] for value in end.inputs]

    def infer_body(self, arguments: Sequence[TensorType]) -> list[Type]:
        """Returns the types that the body yields for arguments of these types."""
        declared = [Value(argument).tensor_type for argument in self.body.args]
        expect(len(declared) == len(arguments), f"{len(arguments)} body arguments", len(declared))
        yielded_by(self.body)
        return self.through_body(arguments, _infer_member)

    def check_body(self, arguments: Sequence[TensorType]) -> None:
        """Raises an error unless each block argument's type admits the type given for it."""
        for argument, given in zip(map(Value, self.body.args), arguments, strict=True):
            wanted = given.at(None)
            expect(
                covers(argument.type, wanted), f"a body argument of type {wanted}", argument.type
            )


def _infer_member(op: Op, operands: list[Type]) -> list[Type]:
    try:
        return op.infer_results(operands)
    except PirliteError as error:
        raise op.error(error) from None
