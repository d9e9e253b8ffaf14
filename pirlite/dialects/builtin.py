"""The builtin dialect has ops for vectors (tuples) of tensors, parameters and named variables."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.fields import Vector
from pirlite.ir.op import Declaration, Op
from pirlite.ir.types import Type, VectorType
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import TensorType, show_tensor


class Regroup(Op):
    """Base of ops that pack or unpack vectors of tensors.

    They move no data, so the interpreter resolves them before the run.
    """

    def regroup(self, operands: Sequence[Any]) -> list[Any]:
        """Applies the op to arbitrary stand-ins for its operands. A vector is a tuple."""
        results = self.reference(*self.by_field(operands).values())
        return results if isinstance(results, list) else [results]

    def regroup_types(self, operands: Sequence[Type]) -> list[Type]:
        """Returns the result types. Unlike in `infer_results`, each tensor keeps its place."""
        results = self.infer(*self.by_field(operands).values())
        return results if isinstance(results, list) else [results]


class Combine(Regroup, name="builtin.combine"):
    """Packs tensors into one vector value."""

    values: Sequence[Value]

    def infer(self, values: tuple[TensorType, ...]) -> VectorType:
        return VectorType(values)

    def reference(self, values: tuple[Array, ...]) -> tuple[Array, ...]:
        return values


class Split(Regroup, name="builtin.split"):
    """Unpacks every tensor of a vector."""

    vector: Vector

    def infer(self, vector: VectorType) -> list[Type]:
        return list(vector.elements)

    def reference(self, vector: tuple[Array, ...]) -> list[Array]:
        return list(vector)


class Slice(Regroup, name="builtin.slice"):
    """Picks one tensor of a vector."""

    vector: Vector
    index: int

    def infer(self, vector: VectorType) -> TensorType:
        count = len(vector.elements)
        expect(-count <= self.index < count, f"an index into {count} tensors", self.index)
        return vector.elements[self.index]

    def reference(self, vector: tuple[Array, ...]) -> Array:
        return vector[self.index]


class Parameter(Op, name="builtin.parameter"):
    """A weight. Its data is stored outside the IR, under `parameter_name`."""

    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ("shape", "dtype")

    parameter_name: str
    shape: Sizes
    dtype: DTypeName

    def infer(self) -> TensorType:
        type = TensorType(self.shape, self.dtype)
        expect(None not in self.shape, "a parameter of known shape", type)
        return type

    def declares(self) -> Declaration:
        return Declaration("parameter", self.parameter_name)

    @property
    def is_constant(self) -> bool:
        return not self.result.program.updates(self.parameter_name)

    def constant(self) -> Array | None:
        return self.result.program.weights.get(self.parameter_name) if self.is_constant else None

    def check(self) -> None:
        if (weight := self.result.program.weights.get(self.parameter_name)) is not None:
            self.check_weight(weight)

    def check_weight(self, weight: Array) -> None:
        expect(isinstance(weight, np.ndarray), "its weights as an array", type(weight).__name__)
        if not (declared := self.infer()).describes(weight):
            raise mismatch(f"{self.declares()} to be {show_tensor(declared)}", show_tensor(weight))


class SetParameter(Op, name="builtin.set_parameter"):
    """Stores a value in the scope when the call ends, where later calls read it as a parameter."""

    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    parameter_name: str

    def infer(self, x: TensorType) -> list[Type]:
        return []

    def declares(self) -> Declaration:
        return Declaration("update", self.parameter_name)


class ShadowOutput(Op, name="builtin.shadow_output"):
    """Names a value in the scope. The value outlives the run only if `skip_gc_vars` lists it."""

    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    output_name: str

    def infer(self, x: TensorType) -> list[Type]:
        return []

    def declares(self) -> Declaration:
        return Declaration("variable", self.output_name)
