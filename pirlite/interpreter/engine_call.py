"""Calls an engine, and checks everything that it returns."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.builder.subprograms import program_of_region
from pirlite.devices.tensor import DeviceTensor, Tensor, place_of
from pirlite.dialects.builtin import Combine
from pirlite.dialects.custom_engine import EngineOp
from pirlite.engines.interface import Engine, EngineRegion
from pirlite.interpreter.checks import misplaced, read_only
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import TensorType, show_tensor


class EngineCall:
    """Builds an engine op's region once, and runs the region on each call."""

    def __init__(self, engine: Engine, op: EngineOp, place: str, threads: int) -> None:
        self.engine, self.op, self.place = engine, op, place
        weights = _weights_of(op)
        self.region = EngineRegion(
            op.input_names,
            tensors_in(op.operands_.type),
            op.output_names,
            tensors_in(op.result.type),
            op.body_ops,
            op.region_name,
            weights,
            program_of_region(op, weights) if op.body_ops else None,
            threads,
        )
        try:
            self.execute = engine.build(self.region)
            expect(callable(self.execute), "a function", repr(self.execute))
        except Exception as error:
            reraise_interruption(error)
            raise self._failure("build", error) from error
        weakref.finalize(self, engine.release, self.execute)

    def __call__(self, inputs: Sequence[Any]) -> list[Tensor]:
        """Runs the region, and returns new tensors that the engine does not share."""
        for tensor in inputs:
            if place_of(tensor) != self.place:
                raise self.op.error(misplaced(self.place, place_of(tensor)))
        names, types = self.region.output_names, self.region.output_types
        try:
            outputs = self.execute(list(map(read_only, inputs)))
            if not isinstance(outputs, list | tuple):
                raise mismatch("a list of outputs", type(outputs).__name__)
            if len(outputs) != len(names):
                raise mismatch(f"{len(names)} outputs", len(outputs))
            return list(map(self._checked, outputs, names, types))
        except Exception as error:
            reraise_interruption(error)
            raise self.op.error(self._failure("run", error)) from error

    def _failure(self, verb: str, error: Exception) -> PirliteError:
        cause = error if isinstance(error, PirliteError) else repr(error)
        what = f"{verb} {self.region.name}".strip()
        return PirliteError(f"engine {self.engine.name!r} failed to {what}: {cause}")

    def _checked(self, output: Any, name: str, declared: TensorType) -> Tensor:
        """Returns an output, checked against its declared type.

        Unless the engine gives new arrays, the output is copied, since the engine may reuse its
        buffer while pirlite is still reading it.
        """
        is_new = self.engine.gives_new_arrays
        tensor: Tensor
        if isinstance(output, DeviceTensor):
            tensor = output if is_new else output.copy()
        elif is_new and type(output) is np.ndarray and output.flags.carray:
            tensor = output
        else:
            tensor = np.array(output, order="C")
        if not declared.describes(tensor) or place_of(tensor) != self.place:
            wanted = f"{name!r} to be {show_tensor(declared)} on {self.place}"
            raise mismatch(wanted, f"{show_tensor(tensor)} on {place_of(tensor)}")
        return tensor


def _weights_of(op: EngineOp) -> dict[str, Array]:
    if op.weights is None:
        return {}
    packing = op.weights.producer
    arrays = (
        [value.constant for value in packing.values] if isinstance(packing, Combine) else [None]
    )
    if any(array is None for array in arrays):
        raise mismatch("constants as its weights", "something computed")
    return {f"weight_{index}": array for index, array in enumerate(arrays) if array is not None}
