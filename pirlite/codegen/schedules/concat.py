"""Concatenation, as rows that are laid side by side."""

import math
from collections.abc import Iterator

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import Plain
from pirlite.dialects.pd_op.joining import Concat
from pirlite.ir.types import Size, product, tensors_in
from pirlite.kernels.launch import Call, Launch

_INPUTS = 8
"""How many one launch copies. This bounds the size of the kernel."""


def _concat(k: KernelBuilder, fixed_widths: tuple[Size, ...]) -> None:
    """A task is an output row."""
    (out,) = k.buffers("out")
    inputs = k.buffer_list("inputs", len(fixed_widths))
    widths = k.size_list("widths", len(fixed_widths))
    out_width, start = k.sizes("out_width", "start")
    for row in k.tasks():
        target = out + row * out_width + start
        for input, fixed, given in zip(inputs, fixed_widths, widths, strict=True):
            width = given if fixed is None else fixed
            k.copy(target, input + row * width, width)
            target += width


class ConcatSchedule(Plain):
    def __init__(self, op: Concat, compile: Compiler) -> None:
        self.axis, self.lanes = op.axis, compile.target.lanes
        widths = tuple(product(part.shape[op.axis :]) for part in tensors_in(op.x.type))
        self.kernels = {
            first: compile(_concat, widths[first : first + _INPUTS])
            for first in range(0, len(widths), _INPUTS)
        }

    def launches(self, call: Call) -> Iterator[Launch]:
        widths = [math.prod(input.shape[self.axis :]) for input in call.inputs]
        for first, kernel in self.kernels.items():
            some = slice(first, first + _INPUTS)
            yield kernel.launch(
                math.prod(call.output.shape[: self.axis]),
                2 * sum(widths[some]) // self.lanes,
                out=call.output,
                inputs=call.inputs[some],
                widths=widths[some],
                out_width=sum(widths),
                start=sum(widths[:first]),
            )
