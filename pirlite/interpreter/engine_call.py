"""Calls an engine, and trusts nothing that it returns."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from pirlite.devices.tensor import DeviceTensor, Tensor, place_of
from pirlite.dialects.custom_engine import EngineOp
from pirlite.engines.interface import Engine, EngineRegion
from pirlite.ir.errors import PirliteError, expect, mismatch
from pirlite.ir.types import TensorType, show_tensor, tensors_in

T = TypeVar("T")


class EngineCall:
    def __init__(self, engine: Engine, op: EngineOp) -> None:
        self.engine = engine
        self.region = EngineRegion(
            op.input_names,
            tensors_in(op.operands_.type),
            op.output_names,
            tensors_in(op.result.type),
            op.body_ops,
        )
        self.execute = self._blaming_it("build", lambda: engine.build(self.region))

    def __call__(self, operands: Sequence[Any]) -> list[tuple[Tensor, ...]]:
        inputs = list(operands[0])
        return [self._blaming_it("run", lambda: self._checked(self.execute(inputs)))]

    def _blaming_it(self, verb: str, action: Callable[[], T]) -> T:
        try:
            return action()
        except Exception as error:
            cause = error if isinstance(error, PirliteError) else repr(error)
            raise PirliteError(f"engine {self.engine.name!r} failed to {verb}: {cause}") from error

    def _checked(self, outputs: Sequence[Any]) -> tuple[Tensor, ...]:
        names, types = self.region.output_names, self.region.output_types
        expect(isinstance(outputs, list | tuple), "a list of outputs", type(outputs).__name__)
        expect(len(outputs) == len(names), f"{len(names)} outputs", len(outputs))
        return tuple(map(_checked_output, outputs, names, types))


def _checked_output(output: Any, name: str, declared: TensorType) -> Tensor:
    # An array is copied: the engine may use its buffer again while ours is still being read.
    tensor = output if isinstance(output, DeviceTensor) else np.array(output, order="C")
    if not declared.describes(tensor) or place_of(tensor) != declared.place:
        wanted = f"{name!r} to be {show_tensor(declared)} on {declared.place}"
        raise mismatch(wanted, f"{show_tensor(tensor)} on {place_of(tensor)}")
    return tensor
