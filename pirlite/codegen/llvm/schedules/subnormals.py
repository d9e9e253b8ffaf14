"""Keeps subnormal numbers out of the products of convolutions and matmuls.

Intel's processors take about a hundred times as long to multiply one. Trained weights decay to
them where an input channel has died, and that channel is then mostly subnormal too. So a layer
with subnormal weights reads both as zeros. The processor's own flush mode is not used, since it
would also change the elementwise ops that are fused in.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule, GroupWithEpilogue
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import Floats, Int
from pirlite.dialects.pd_op.arithmetic import Add
from pirlite.dialects.pd_op.convolution import Convolution
from pirlite.dialects.pd_op.fusion import Reach, outside
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.ir.sizes import ceil_div
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, Array, is_subnormal

_SMALLEST_NORMAL = float(np.finfo(FLOAT32).smallest_normal)
_TASK_ELEMENTS = 4096


def flushed(weights: Array) -> Array:
    """Returns the weights with subnormal numbers set to zero, copying only if there are any."""
    mask = is_subnormal(weights)
    return np.where(mask, FLOAT32.type(0), weights) if mask.any() else weights


def flush(k: KernelBuilder, target: Floats, source: Floats, length: Int) -> None:
    """Emits a copy of `length` floats that replaces subnormal numbers with zero."""
    for at, count in k.vectors(length):
        value = k.load(source + at, count)
        is_tiny = (value < _SMALLEST_NORMAL) & (value > -_SMALLEST_NORMAL)
        k.store(target + at, k.select(is_tiny, k.constant(0.0), value), count)


def _flush(k: KernelBuilder) -> None:
    x, out = k.buffers("x", "out")
    (size,) = k.sizes("size")
    for task in k.tasks():
        start = task * _TASK_ELEMENTS
        flush(k, out + start, x + start, k.min(size - start, _TASK_ELEMENTS))


class GroupWithFlushedBias(GroupWithEpilogue):
    """Runs a product and its epilogue, with the subnormal numbers of a constant bias set to zero.

    In a dead channel, the bias alone would carry subnormal numbers into the activation.
    """

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        inputs: list[Any] = list(call.inputs)
        anchor = self.parts.anchor
        for add in anchor.result.users if isinstance(anchor, Convolution | Matmul) else ():
            for value in set(add.inputs) & set(self.parts.extras) if type(add) is Add else ():
                bias, is_a_bias = (
                    outside(value).constant,
                    self.parts.reaches[value] is Reach.CHANNEL,
                )
                if (
                    is_a_bias
                    and value.has_one_use
                    and bias is not None
                    and is_subnormal(bias).any()
                ):
                    inputs[self.inside.index(value)] = np.ascontiguousarray(flushed(bias))
        return super().launches(call._replace(inputs=inputs))


def flushing_inputs(product: type[EpilogueSchedule]) -> type[EpilogueSchedule]:
    """Wraps a product's schedule so that layers with subnormal weights first flush their inputs."""

    class Flushing(EpilogueSchedule):
        accepts = staticmethod(product.accepts)

        def __init__(
            self, op: Any, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
        ) -> None:
            self.product = product(op, operands, epilogue, compile)
            left, right = (value.constant for value in operands)
            self.positions = []
            if any(x is not None and is_subnormal(x).any() for x in (right, left)):
                # Constant weights on the right are flushed once, when they are packed.
                self.positions = [0, 1] if right is None else [0]
                self.kernel = compile(_flush)

        def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
            inputs = list(call.inputs)
            for position in self.positions:
                x = inputs[position]
                inputs[position] = out = call.scratch(x.shape, FLOAT32)
                tasks = ceil_div(x.size, _TASK_ELEMENTS)
                yield self.kernel.launch(tasks, _TASK_ELEMENTS // 4, x=x, out=out, size=x.size)
            yield from self.product.launches(call._replace(inputs=inputs), extras)

    return Flushing
