"""The rank of these ops' results depends on the data, so their type is a guess.

Each call checks the guess. Such an op has the attributes `guess` and `is_final`, and a method
`right_guess` that returns the correct guess for an array given as the first operand.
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

    The result has the type of x if `guess` is true, and otherwise that of y. A call that picks the
    other operand recompiles the program, or is an error if the guess `is_final`.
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
    """Returns the ops whose guesses may still be changed."""
    ops = (op for op in program.walk() if isinstance(op, Guessing))
    return [op for op in ops if op.guess is not None and not op.is_final]


def finalize_guesses(program: Program) -> None:
    """Freezes every guess, ahead of a rewrite that may build the guessed ranks into other ops."""
    for op in rank_guesses(program):
        op.properties["is_final"] = Constant(True)
