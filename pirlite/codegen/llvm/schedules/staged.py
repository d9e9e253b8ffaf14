"""Schedules products by a constant matrix that have a fused prologue or subnormal weights."""

from collections.abc import Iterator, Sequence
from typing import Any

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule, Parts, prologue_of
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.depthwise import DepthwiseForm
from pirlite.codegen.llvm.schedules.row_sources import Convolved, Gated, InPlace, Joined, Source
from pirlite.codegen.llvm.schedules.staged_gemm import StagedForm, StagedMultiplier, write_product
from pirlite.codegen.llvm.schedules.subnormals import flushed
from pirlite.codegen.prologue import Prologue, is_pointwise, kind_of_prologue
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, is_subnormal


def _staged_product(k: KernelBuilder, fixed: StagedForm, epilogue: Epilogue) -> None:
    write_product(k, fixed, epilogue)


def matrix_of(op: Op, operands: Sequence[Value]) -> Array | None:
    """Returns the weights as [depth, columns], or None if no staged product can run the op."""
    prologue, weights = prologue_of(op), operands[-1].constant
    if weights is None or not weights.size:
        return None
    if isinstance(op, Matmul):
        is_plain = weights.ndim == 2 and not (op.transpose_x or prologue)
        return (weights.T if op.transpose_y else weights) if is_plain else None
    is_fed = not prologue or (prologue[-1].result == op.inputs[0] and kind_of_prologue(prologue))
    return weights[:, :, 0, 0].T if is_fed and is_pointwise(op) else None


def _source_of(
    prologue: Sequence[Op], operands: Sequence[Value], compile: Compiler
) -> tuple[Source, dict[str, Any]]:
    """Returns the row source that computes the prologue, and its constant kernel arguments."""
    match kind_of_prologue(prologue):
        case Prologue.CONCAT:
            return Joined(tuple(x.tensor_type.shape[-1] or 0 for x in prologue[0].inputs)), {}
        case Prologue.GATE:
            return Gated(int(prologue[0].inputs[1].shape[1:3] == (1, 1))), {}
        case Prologue.DEPTHWISE:
            conv, filter, parts = prologue[0], operands[1].constant, Parts(prologue)
            assert isinstance(conv, Conv2d)
            assert filter is not None
            form, read = DepthwiseForm.of(conv, compile.target), Parts.read_by(prologue)
            extras = tuple(map(read.index, parts.extras))
            return Convolved(form, parts.epilogue, extras), form.constants(filter)
    return InPlace(), {}


class StagedSchedule(EpilogueSchedule):
    """Runs a matmul or a pointwise convolution, with any prologue, as a staged product."""

    TAKES_A_PROLOGUE = True

    def __init__(
        self, op: Op, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        matrix = matrix_of(op, operands)
        assert matrix is not None
        source, self.constants = _source_of(prologue_of(op), operands, compile)
        settings = {"source": source, "flushes": bool(is_subnormal(matrix).any())}
        self.multiplier = self.multiplier_for(flushed(matrix), epilogue, compile, **settings)

    def multiplier_for(
        self, matrix: Array, epilogue: Epilogue, compile: Compiler, **settings: Any
    ) -> StagedMultiplier:
        return StagedMultiplier(matrix, compile, (_staged_product, epilogue), **settings)

    @staticmethod
    def accepts(op: Op, operands: Sequence[Value]) -> bool:
        matrix = matrix_of(op, operands)
        return matrix is not None and bool(prologue_of(op) or is_subnormal(matrix).any())

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        yield self.multiplier.launch(call, extras, **self.constants)
