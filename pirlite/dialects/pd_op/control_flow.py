"""This module defines `if` and `while`.

Their blocks can use the values of the enclosing blocks, and end in `cf.yield`.
"""

from typing import ClassVar

from xdsl.ir import Block

from pirlite.dialects.cf import yielded_by
from pirlite.ir.fields import Carried, Mask
from pirlite.ir.op import Op
from pirlite.ir.types import Type, covers, either
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import TensorType


def expect_condition(type: Type) -> None:
    is_bool = isinstance(type, TensorType) and type.dtype == BOOL and set(type.shape) <= {1, None}
    expect(is_bool, "a single bool as the condition", type)


def common_types(what: str, first: list[Type], second: list[Type]) -> list[Type]:
    """Returns a type that covers each pair of types. The two of a pair may differ only in sizes."""
    expect(len(first) == len(second), f"as many {what}", f"{len(first)} and {len(second)}")
    types = []
    for index, pair in enumerate(zip(first, second, strict=True)):
        if (common := either(*pair)) is None:
            wanted = f"{what} that differ only in their sizes"
            raise mismatch(wanted, f"{pair[0]} and {pair[1]} at position {index}")
        types.append(common)
    return types


def _yielded_types(block: Block) -> list[Type]:
    return [value.type for value in yielded_by(block)]


class ControlFlow(Op):
    """Base of `if` and `while`."""

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    condition: Mask


class If(ControlFlow, name="pd_op.if"):
    """Runs one of two branches, chosen by the condition, and gives what that branch yields."""

    BRANCHES: ClassVar[int] = 2

    def infer(self, condition: TensorType) -> list[Type]:
        expect_condition(condition)
        expect(not any(block.args for block in self.blocks), "branches without arguments", "some")
        return common_types("results of both branches", *map(_yielded_types, self.blocks))


class While(ControlFlow, name="pd_op.while"):
    """Runs its body while the condition holds, and gives the last loop values.

    The body takes the loop values, and yields the next condition and the next loop values.
    """

    BRANCHES: ClassVar[int] = 1

    values: Carried

    def infer(self, condition: TensorType, values: tuple[Type, ...]) -> list[Type]:
        carried = [Value(argument).type.at(None) for argument in self.body.args]
        yielded = _yielded_types(self.body)
        expect(yielded, "a body that yields a condition", "nothing")
        for each in (condition, yielded[0]):
            expect_condition(each)
        for what, given in (("first", values), ("next", yielded[1:])):
            expect(len(given) == len(carried), f"{len(carried)} {what} loop values", len(given))
            for wide, narrow in zip(carried, given, strict=True):
                expect(covers(wide, narrow), f"a {what} loop value of type {wide}", narrow)
        return carried
