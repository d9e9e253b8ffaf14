"""Computes transposed NHWC convolutions as direct convolutions, one for each output phase."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.schedules.convolution import Convolver
from pirlite.codegen.llvm.schedules.filters import constant_filter, has_usable_filter
from pirlite.codegen.phases import MOST_PHASES, phases_of, phases_that_write
from pirlite.dialects.pd_op.convolution import Conv2dTranspose
from pirlite.ir.value import Value


class TransposedSchedule(EpilogueSchedule):
    """Launches a convolution for each phase: the output pixels at one offset within the stride."""

    def __init__(
        self, op: Conv2dTranspose, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        self.strides = op.strides
        self.phases = []
        for down, across, taps in phases_of(op, constant_filter(operands)):
            convolver = Convolver(taps, (1, 1), (down.dilation, across.dilation), epilogue, compile)
            self.phases.append((down, across, convolver))

    @staticmethod
    def accepts(op: Conv2dTranspose, operands: Sequence[Value]) -> bool:
        return has_usable_filter(operands) and math.prod(op.strides) <= MOST_PHASES

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        for (_, _, convolver), padding, first in phases_that_write(self.phases, call):
            yield convolver.launch(call, extras, padding, first, self.strides)


class TilingSchedule(EpilogueSchedule):
    """Runs a transposed convolution whose windows tile the output with no overlap.

    All phases go in one launch, which reads the input once.
    """

    def __init__(
        self, op: Conv2dTranspose, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        self.phases = op.strides[0], op.strides[1]
        filter = np.concatenate([taps for *_, taps in phases_of(op, constant_filter(operands))])
        self.convolver = Convolver(filter, (1, 1), (1, 1), epilogue, compile, phases=self.phases)

    @staticmethod
    def accepts(op: Conv2dTranspose, operands: Sequence[Value]) -> bool:
        if not TransposedSchedule.accepts(op, operands) or any(op.output_padding):
            return False
        windows = op.windows(operands[1].tensor_type.sizes)
        return not op.output_size and all(
            x.taps == x.span == x.stride and x.explicit_padding == (0, 0) for x in windows
        )

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        yield self.convolver.launch(call, extras, (0, 0), step=self.phases)
