"""Inputs and outputs."""

from collections.abc import Sequence
from typing import ClassVar

from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.op import Declaration, Op
from pirlite.ir.program import Program
from pirlite.ir.types import Type
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import NamedSizes, TensorType


class Data(Op, name="pd_op.data"):
    """An input, fed by name on each run."""

    HAS_EFFECT: ClassVar[bool] = True
    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ("shape", "dtype")

    name_: str
    shape: Sizes
    dtype: DTypeName = "float32"
    size_names: Sequence[str] = ()
    """For each axis its size's name, or an empty one."""

    def infer(self) -> TensorType:
        names = self.size_names
        expect(len(names) in (0, len(self.shape)), "a size name for each axis", list(names))
        for name, size in zip(names, self.shape, strict=False):
            expect(not name or size is None, f"an unknown size for the name {name!r}", size)
            is_a_word = not (name.startswith("?") or name.lstrip("-").isdigit())
            expect(is_a_word, "an integer, None or a name such as 'batch' as a size", repr(name))
        return TensorType(self.shape, self.dtype)

    def declares(self) -> Declaration:
        return Declaration("input", self.name_)


def named_sizes(program: Program) -> NamedSizes:
    found: NamedSizes = {}
    for input_name, op in program.declared("input").items():
        for axis, name in enumerate(op.settings["size_names"]):
            if name:
                found.setdefault(name, []).append((input_name, axis))
    return found


class Fetch(Op, name="pd_op.fetch"):
    """An output. A run returns the outputs in the order of their ops."""

    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    name_: str

    def infer(self, x: TensorType) -> list[Type]:
        return []

    def declares(self) -> Declaration:
        return Declaration("output", self.name_)
