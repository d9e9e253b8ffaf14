"""The custom_engine dialect has the op that delegates work to a registered engine."""

from collections.abc import Sequence

import numpy as np

from pirlite.dialects.builtin import Regroup
from pirlite.dialects.cf import WithBody, Yield, yielded_by
from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.fields import Vector
from pirlite.ir.op import Op
from pirlite.ir.types import VectorType, covers, tensors_in
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


def computes(op: Op) -> bool:
    """Whether the op does real work: it is no declaration, constant, regrouping or terminator."""
    return not (op.declares() or op.is_constant or isinstance(op, Regroup | Yield))


class EngineOp(WithBody, name="custom_engine.engine"):
    """Passes a vector of tensors to an engine, and gives the vector that the engine returns.

    The body, which may be empty, tells the engine what to compute. The body's arguments are the
    operands and then the weights. The engine receives the weights only once, when it builds.
    """

    engine: str
    operands_: Vector
    input_names: Sequence[str]
    output_names: Sequence[str]
    output_shapes: Sequence[Sizes]
    output_dtypes: Sequence[DTypeName]
    weights: Vector | None = None
    region_name: str = ""

    def infer(self, operands: VectorType, weights: VectorType | None) -> VectorType:
        inputs, outputs = len(operands.elements), len(self.output_names)
        expect(len(self.input_names) == inputs, f"{inputs} input_names", len(self.input_names))
        for name in ("output_shapes", "output_dtypes"):
            count = len(self.settings[name])
            expect(count == outputs, f"{outputs} {name}, one for each output name", count)
        pairs = zip(self.output_shapes, self.output_dtypes, strict=True)
        return VectorType(TensorType(shape, np.dtype(dtype)) for shape, dtype in pairs)

    def check(self) -> None:
        if self.body.args or self.body_ops:
            arguments = [tensor for value in self.inputs for tensor in tensors_in(value.type)]
            count = len(self.body.args)
            expect(count == len(arguments), f"{len(arguments)} body arguments", count)
            yielded = VectorType(value.tensor_type for value in yielded_by(self.body))
            self.check_body(arguments)
            declared = self.result.type.at(None)
            expect(covers(declared, yielded), f"a body that yields {declared}", yielded)
