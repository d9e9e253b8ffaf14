"""The custom_engine dialect: work that a registered engine does."""

from collections.abc import Sequence

import numpy as np

from pirlite.dialects.cf import WithBody
from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.errors import expect
from pirlite.ir.fields import Vector
from pirlite.ir.types import TensorType, VectorType, tensors_in


class EngineOp(WithBody, name="custom_engine.engine"):
    """Hands a vector of tensors to an engine, and gets a vector back.

    The body, which may be empty, tells the engine what to compute. pirlite never runs it.
    """

    engine: str
    operands_: Vector
    input_names: Sequence[str]
    output_names: Sequence[str]
    output_shapes: Sequence[Sizes]
    output_dtypes: Sequence[DTypeName]

    def infer(self, operands: VectorType) -> VectorType:
        inputs, outputs = len(operands.elements), len(self.output_names)
        expect(len(self.input_names) == inputs, f"{inputs} input_names", len(self.input_names))
        for name in ("output_shapes", "output_dtypes"):
            count = len(self.settings[name])
            expect(count == outputs, f"{outputs} {name}, one for each output name", count)
        pairs = zip(self.output_shapes, self.output_dtypes, strict=True)
        return VectorType(TensorType(shape, np.dtype(dtype)) for shape, dtype in pairs)

    def check(self) -> None:
        if self.body.args or self.body_ops:
            arguments = tensors_in(self.operands_.type)
            self.infer_body([type.at(None) for type in arguments])
            yielded = VectorType(value.tensor_type for value in self.body_ops[-1].inputs)
            self.check_body(arguments)
            declared = self.result.type.at(None)
            expect(yielded == declared, f"a body that yields {declared}", yielded)
