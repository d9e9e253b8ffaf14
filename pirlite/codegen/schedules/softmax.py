"""Softmax, in three passes over an axis: its maximum, the powers and their sum, the division."""

import math
from collections.abc import Iterator

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.math import VectorMath
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import Plain, ceil_div
from pirlite.codegen.values import Index, Vector
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.ir.types import product
from pirlite.kernels.launch import Call, Launch


def _softmax(k: KernelBuilder, is_last_axis: bool) -> None:
    """A task is one row spread over the lanes or, off the last axis, a row in each lane."""
    x, out = k.buffers("x", "out")
    length, inner, strips = k.sizes("length", "inner", "strips")
    m = VectorMath(k)

    for task in k.tasks():
        outer, strip = k.unravel(task, [strips])
        start = outer * length * inner + strip * k.lanes

        def walk(start: Index = start, strip: Index = strip) -> Iterator[tuple[Index, Index]]:
            if is_last_axis:
                return ((start + at, count) for at, count in k.vectors(length))
            return ((start + at * inner, inner - strip * k.lanes) for at in k.range(0, length))

        def load(at: Index, count: Index) -> Vector:
            """Unused lanes hold minus infinity, which adds nothing to a maximum or a sum."""
            value = k.load(x + at, count)
            return (
                value if isinstance(count, int) else m.where(k.first_lanes(count), value, -math.inf)
            )

        # The maximum may drop a NaN: that NaN's own power still spoils the sum.
        def larger(first: Vector, second: Vector) -> Vector:
            return m.where(second > first, second, first)

        largest = k.variable(k.constant(-math.inf))
        for at, count in walk():
            largest.value = larger(largest.value, load(at, count))
        shift = m.across_lanes(largest.value, larger) if is_last_axis else largest.value

        total, lost = k.variable(k.constant(0.0)), k.variable(k.constant(0.0))
        for at, count in walk():
            power = m.exp(load(at, count) - shift)
            k.store(out + at, power, count)
            # Kahan's summation keeps a long axis accurate.
            before, term = total.value, power - lost.value
            total.value = before + term
            lost.value = (total.value - before) - term
        sum = m.across_lanes(total.value, Vector.__add__) if is_last_axis else total.value

        for at, count in walk():
            k.store(out + at, k.load(out + at, count) / sum, count)


class SoftmaxSchedule(Plain):
    def __init__(self, op: Softmax, compile: Compiler) -> None:
        shape = op.x.shape or (1,)
        self.axis, self.lanes = op.axis % len(shape), compile.target.lanes
        self.is_last_axis = product(shape[self.axis + 1 :]) == 1
        self.kernel = compile(_softmax, self.is_last_axis)

    def launches(self, call: Call) -> Iterator[Launch]:
        shape = call.output.shape or (1,)
        length, inner = shape[self.axis], math.prod(shape[self.axis + 1 :])
        strips = ceil_div(inner, self.lanes)
        yield self.kernel.launch(
            math.prod(shape[: self.axis]) * strips,
            20 * (ceil_div(length, self.lanes) if self.is_last_axis else length) + 40,
            x=call.inputs[0],
            out=call.output,
            length=length,
            inner=inner,
            strips=strips,
        )
