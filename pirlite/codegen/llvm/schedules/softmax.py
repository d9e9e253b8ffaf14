"""The kernel of softmax along an axis other than the last.

It makes three passes: the maximum, the exponentials and their sum, and the division.
"""

import math
from collections.abc import Iterator

from pirlite.codegen.formulas import elementary
from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Index
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.ir.sizes import (
    ceil_div,
)


def _softmax(k: KernelBuilder) -> None:
    """Emits the kernel. Each lane of a task handles one line along the axis."""
    x, out = k.buffers("x", "out")
    length, inner, strips = k.sizes("length", "inner", "strips")

    for task in k.tasks():
        outer, strip = k.unravel(task, [strips])
        start, count = outer * length * inner + strip * k.lanes, inner - strip * k.lanes

        def walk(start: Index = start) -> Iterator[Index]:
            return (start + at * inner for at in k.range(0, length))

        # The maximum may skip a NaN, but that NaN's exponential still makes the sum NaN.
        largest = k.variable(k.constant(-math.inf))
        for at in walk():
            value = k.load(x + at, count)
            largest.value = k.select(value > largest.value, value, largest.value)

        total, lost = k.variable(k.constant(0.0)), k.variable(k.constant(0.0))
        for at in walk():
            power = k.apply(elementary.exp, k.load(x + at, count) - largest.value)
            k.store(out + at, power, count)
            # Kahan's summation keeps a long axis accurate.
            before, term = total.value, power - lost.value
            total.value = before + term
            lost.value = (total.value - before) - term

        for at in walk():
            k.store(out + at, k.load(out + at, count) / total.value, count)


class SoftmaxSchedule(PlainSchedule):
    def __init__(self, op: Softmax, compile: Compiler) -> None:
        self.axis, self.lanes = op.axis % max(len(op.x.shape), 1), compile.target.lanes
        self.kernel = compile(_softmax)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        shape = call.output.shape or (1,)
        length, inner = shape[self.axis], math.prod(shape[self.axis + 1 :])
        strips = ceil_div(inner, self.lanes)
        yield self.kernel.launch(
            math.prod(shape[: self.axis]) * strips,
            20 * length + 40,
            x=call.inputs[0],
            out=call.output,
            length=length,
            inner=inner,
            strips=strips,
        )
