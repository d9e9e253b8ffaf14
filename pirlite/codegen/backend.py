"""The llvm backend: which schedule runs which ops."""

from collections.abc import Callable

from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules import (
    concat,
    convolution,
    convolution_transposed,
    depthwise,
    matmul,
    pooling,
    resize,
    softmax,
    transpose,
)
from pirlite.codegen.schedules.base import Plain
from pirlite.codegen.schedules.extern import ExternSchedule
from pirlite.codegen.schedules.rows import RowKernel
from pirlite.dialects import extern
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.joining import Concat
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.resize import NearestInterp
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.formulas.members import has_formula
from pirlite.ir.op import Op
from pirlite.kernels.anchored import Anchor, Anchored
from pirlite.kernels.registry import ANY, Backend, Kernel, is_plain_float32
from pirlite.kernels.together import FusedSchedule


def _plain(
    family: type[Op],
    schedule: type[Plain],
    layout: str = ANY,
    accepts: Callable[[Op], bool] = is_plain_float32,
) -> Kernel:
    return Kernel(
        family,
        build=lambda op, tally: schedule(op, Compiler(tally)),
        layout=layout,
        accepts=lambda op: isinstance(op, family) and accepts(op),
    )


def _anchored(family: type[Op], anchor: type[Anchor], layout: str = ANY) -> Kernel:
    return Kernel(
        family,
        build=lambda op, tally: Anchored(anchor, op, Compiler(tally), RowKernel),
        layout=layout,
        accepts=lambda op: is_plain_float32(op) and Anchored.accepts(anchor, op),
    )


# The first kernel that accepts an op gets it.
BACKEND = Backend(
    "llvm",
    [
        _anchored(Conv2d, depthwise.DepthwiseSchedule, "NHWC"),
        _anchored(Conv2d, convolution.PointwiseSchedule, "NHWC"),
        _anchored(Conv2d, convolution.DenseSchedule, "NHWC"),
        _anchored(Conv2dTranspose, convolution_transposed.TransposedSchedule, "NHWC"),
        _anchored(Matmul, matmul.MatmulSchedule),
        _anchored(NearestInterp, resize.NearestSchedule, "NHWC"),
        Kernel(
            Op, lambda op, tally: FusedSchedule(op, Compiler(tally), RowKernel), accepts=has_formula
        ),
        _plain(extern.Call, ExternSchedule, accepts=lambda op: True),
        _plain(Pool2d, pooling.PoolSchedule, "NHWC"),
        _plain(Softmax, softmax.SoftmaxSchedule),
        _plain(Concat, concat.ConcatSchedule),
        _plain(Transpose, transpose.TransposeSchedule),
    ],
)
