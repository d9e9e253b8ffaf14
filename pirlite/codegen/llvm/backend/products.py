"""Lists the LLVM kernels of convolutions, matmuls and the other ops that take an epilogue."""

from collections.abc import Callable

from pirlite.codegen.epilogue import EpilogueSchedule, GroupWithEpilogue
from pirlite.codegen.llvm.backend.entries import plain
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.schedules import (
    convolution,
    convolution_transposed,
    depthwise,
    first_convolution,
    matmul,
    resize,
)
from pirlite.codegen.llvm.schedules.attention import AttentionSchedule
from pirlite.codegen.llvm.schedules.narrow import NarrowSchedule
from pirlite.codegen.llvm.schedules.quantized import QuantizedSchedule
from pirlite.codegen.llvm.schedules.rows import VectorRowKernel
from pirlite.codegen.llvm.schedules.staged import StagedSchedule
from pirlite.codegen.llvm.schedules.subnormals import GroupWithFlushedBias, flushing_inputs
from pirlite.codegen.registry import ANY, Kernel, is_plain_float32
from pirlite.dialects.composites import Attention
from pirlite.dialects.kernel import is_narrow
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.fusion import FusionGroup, anchor_in, members_of
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.resize import NearestInterp
from pirlite.dialects.quantized import QuantizedProduct
from pirlite.ir.op import Op


def _anchored(
    family: type[Op],
    anchor: type[EpilogueSchedule],
    layout: str = ANY,
    suits: Callable[[Op], bool] = is_plain_float32,
) -> Kernel:
    return Kernel(
        family,
        build=lambda op, counter: GroupWithFlushedBias(
            anchor, op, Compiler(counter), VectorRowKernel
        ),
        layout=layout,
        accepts=lambda op: suits(op) and GroupWithEpilogue.accepts(anchor, op),
    )


def _product(family: type[Op], anchor: type[EpilogueSchedule], layout: str = ANY) -> Kernel:
    return _anchored(family, flushing_inputs(anchor), layout)


def _has_a_product(op: Op) -> bool:
    members = members_of(op) if isinstance(op, FusionGroup) else [op]
    anchor = anchor_in(members)
    return isinstance(anchor, Conv2d | Matmul) and anchor.is_built_in and is_plain_float32(op)


KERNELS = [
    _anchored(Op, NarrowSchedule, ANY, is_narrow),
    _anchored(Op, StagedSchedule, ANY, _has_a_product),
    _anchored(QuantizedProduct, QuantizedSchedule, ANY, lambda op: len(op.results) == 1),
    plain(Attention, AttentionSchedule, accepts=AttentionSchedule.accepts),
    _product(Conv2d, depthwise.DepthwiseSchedule, "NHWC"),
    _product(Conv2d, convolution.PointwiseSchedule, "NHWC"),
    _product(Conv2d, first_convolution.FirstConvolutionSchedule, "NHWC"),
    _product(Conv2d, convolution.DenseSchedule, "NHWC"),
    _product(Conv2dTranspose, convolution_transposed.TilingSchedule, "NHWC"),
    _product(Conv2dTranspose, convolution_transposed.TransposedSchedule, "NHWC"),
    _product(Matmul, matmul.MatmulSchedule),
    _anchored(NearestInterp, resize.NearestSchedule, "NHWC"),
]
