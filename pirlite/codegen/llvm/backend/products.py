"""The entries of convolutions, matmuls and the other ops that take an epilogue."""

from pirlite.codegen.epilogue import EpilogueSchedule, GroupWithEpilogue
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.schedules import (
    convolution,
    convolution_transposed,
    depthwise,
    matmul,
    resize,
)
from pirlite.codegen.llvm.schedules.rows import VectorRowKernel
from pirlite.codegen.llvm.schedules.subnormals import flushing_inputs
from pirlite.codegen.registry import ANY, Kernel, is_plain_float32
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.resize import NearestInterp
from pirlite.ir.op import Op


def _anchored(family: type[Op], anchor: type[EpilogueSchedule], layout: str = ANY) -> Kernel:
    return Kernel(
        family,
        build=lambda op, counter: GroupWithEpilogue(anchor, op, Compiler(counter), VectorRowKernel),
        layout=layout,
        accepts=lambda op: is_plain_float32(op) and GroupWithEpilogue.accepts(anchor, op),
    )


def _product(family: type[Op], anchor: type[EpilogueSchedule], layout: str = ANY) -> Kernel:
    return _anchored(family, flushing_inputs(anchor), layout)


KERNELS = [
    _product(Conv2d, depthwise.DepthwiseSchedule, "NHWC"),
    _product(Conv2d, convolution.PointwiseSchedule, "NHWC"),
    _product(Conv2d, convolution.DenseSchedule, "NHWC"),
    _anchored(Conv2dTranspose, flushing_inputs(convolution_transposed.TransposedSchedule), "NHWC"),
    _product(Matmul, matmul.MatmulSchedule),
    _anchored(NearestInterp, resize.NearestSchedule, "NHWC"),
]
