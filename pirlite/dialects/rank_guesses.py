"""Ops whose result's rank depends on the call. Their type is a guess, which each call checks.

Such an op has the attributes `guess` and `is_final`, and a method `right_guess` that takes its
first operand.
"""

from typing import Any, TypeAlias

from pirlite.dialects.pd_op.control_flow import expect_condition
from pirlite.dialects.pd_op.shapes import Squeeze
from pirlite.ir.attributes import Constant
from pirlite.ir.fields import Mask
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import TensorType

_OTHER_TYPE = "this call chooses a value of another rank or dtype than the program was built for"


class Choose(Op, name="pirlite.choose"):
    """x if the condition holds, and otherwise y. The two may differ in rank and dtype.

    The result has the type of the one that `guess` picks. A call that picks the other compiles the
    program again, unless the guess `is_final`.
    """

    condition: Mask
    x: Value
    y: Value
    guess: bool = True
    is_final: bool = False

    def right_guess(self, condition: Array) -> bool:
        return bool(condition.all())

    def infer(self, condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
        expect_condition(condition)
        return x if self.guess else y

    def reference(self, condition: Array, x: Array, y: Array) -> Array:
        if self.right_guess(condition) != self.guess:
            raise PirliteError(_OTHER_TYPE)
        return x if self.guess else y

    def decomposition(self, b: Any, condition: Value, x: Value, y: Value) -> Value:
        b.check(condition if self.guess else ~condition, _OTHER_TYPE)
        return x if self.guess else y


Guessing: TypeAlias = Squeeze | Choose


def rank_guesses(program: Program) -> list[Guessing]:
    """The ops whose guesses may still be changed."""
    ops = (op for op in program.walk() if isinstance(op, Guessing))
    return [op for op in ops if op.guess is not None and not op.is_final]


def finalize_guesses(program: Program) -> None:
    """For a rewrite, which may build the guessed ranks into other ops."""
    for op in rank_guesses(program):
        op.properties["is_final"] = Constant(True)
