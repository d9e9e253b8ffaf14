"""These ops declare a program's inputs and outputs, and the places of its inputs."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.fields import Vector
from pirlite.ir.op import Declaration, Op
from pirlite.ir.program import Program
from pirlite.ir.types import Type, VectorType
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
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
    """The name of each axis's size, or "" for a size without a name."""
    usual_shape: Sizes = ()
    """The sizes that the model was exported with. Only a hint for making up an input."""

    def infer(self) -> TensorType:
        names = self.size_names
        expect(len(names) in (0, len(self.shape)), "a size name for each axis", list(names))
        usual = self.usual_shape
        expect(len(usual) in (0, len(self.shape)), "a usual size for each axis", list(usual))
        for name, size in zip(names, self.shape, strict=False):
            expect(not name or size is None, f"an unknown size for the name {name!r}", size)
            is_a_word = not (name.startswith("?") or name.lstrip("-").isdigit())
            expect(is_a_word, "an integer, None or a name such as 'batch' as a size", repr(name))
        return TensorType(self.shape, self.dtype)

    def declares(self) -> Declaration:
        return Declaration("input", self.name_)


def named_sizes(program: Program) -> NamedSizes:
    """Maps each size name to the (input name, axis) pairs that have it."""
    found: NamedSizes = {}
    for input_name, op in program.declared("input").items():
        for axis, name in enumerate(op.settings["size_names"]):
            if name:
                found.setdefault(name, []).append((input_name, axis))
    return found


class Placing(Op):
    """Base of ops that ask for a place.

    Lowering replaces them with copies, so they have no kernel.
    """

    def check(self) -> None:
        expect_a_place_type(self.settings["dst_place_type"])


def expect_a_place_type(kind: int) -> None:
    expect(kind in (0, 1), "a dst_place_type of 0 (the host) or 1 (a device)", kind)


class PlaceTensor(Placing, name="pd_op.shadow_feed"):
    """x, on the host (`dst_place_type` 0) or at the place that the program is compiled for (1)."""

    x: Value
    dst_place_type: int = 1

    def infer(self, x: TensorType) -> TensorType:
        self.check()
        return x

    def reference(self, x: Array) -> Array:
        return x

    def decomposition(self, b: Any, x: Value) -> Value:
        return x

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "dst_place_type": 0}


class PlaceTensors(Placing, name="pd_op.shadow_feed_tensors"):
    """`shadow_feed` for each of a list of tensors."""

    x: Vector
    dst_place_type: int = 1

    def infer(self, x: VectorType) -> VectorType:
        self.check()
        return x

    def reference(self, x: tuple[Array, ...]) -> tuple[Array, ...]:
        return x

    def decomposition(self, b: Any, x: tuple[Value, ...]) -> Any:
        return b.combine(x)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [fed(2, 3), fed(4)], "dst_place_type": 0}


class Memcpy(Op, name="pd_op.memcpy"):
    """x, unchanged. Paddle copies x to another place, but pirlite picks a place for each kernel."""

    x: Value
    dst_place_type: int = 0

    def infer(self, x: TensorType) -> TensorType:
        return x

    def is_view(self, x: TensorType) -> bool:
        return True

    def reference(self, x: Array) -> Array:
        return x

    def decomposition(self, b: Any, x: Value) -> Value:
        return x

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3)}


class Fetch(Op, name="pd_op.fetch"):
    """An output. A run returns the outputs in the order of their ops."""

    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    name_: str

    def infer(self, x: TensorType) -> list[Type]:
        return []

    def declares(self) -> Declaration:
        return Declaration("output", self.name_)
