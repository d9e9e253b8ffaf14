"""The llvm backend: which schedule runs which ops."""

from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules import (
    concat,
    convolution,
    convolution_transposed,
    depthwise,
    elementwise,
    matmul,
    pooling,
    resize,
    softmax,
    transpose,
)
from pirlite.codegen.schedules.anchored import Anchor, Fused
from pirlite.codegen.schedules.base import Plain
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.image import ImageOp
from pirlite.dialects.pd_op.joining import Concat
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.resize import NearestInterp
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in
from pirlite.kernels.registry import ANY, Backend, Kernel


def _is_covered(op: Op) -> bool:
    """There are kernels for float32, for the functions of `VectorMath`, and for flat images."""
    tensors = [tensor for value in op.inputs for tensor in tensors_in(value.type)]
    members = members_of(op)
    return (
        all(tensor.dtype == "float32" for tensor in tensors)
        and all(member.is_generated for member in members if isinstance(member, Elementwise))
        and all(len(member.x.shape) == 4 for member in members if isinstance(member, ImageOp))
    )


def _plain(family: type[Op], schedule: type[Plain], layout: str = ANY) -> Kernel:
    return Kernel(
        family,
        build=lambda op, tally: schedule(op, Compiler(tally)),
        layout=layout,
        dtype="float32",
        accepts=lambda op: _is_covered(op) and (family is Elementwise or isinstance(op, family)),
    )


def _anchored(family: type[Op], anchor: type[Anchor], layout: str = ANY) -> Kernel:
    return Kernel(
        family,
        build=lambda op, tally: Fused(anchor, op, Compiler(tally)),
        layout=layout,
        dtype="float32",
        accepts=lambda op: _is_covered(op) and Fused.accepts(anchor, op),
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
        _plain(Elementwise, elementwise.ElementwiseSchedule),
        _plain(Pool2d, pooling.PoolSchedule, "NHWC"),
        _plain(Softmax, softmax.SoftmaxSchedule),
        _plain(Concat, concat.ConcatSchedule),
        _plain(Transpose, transpose.TransposeSchedule),
    ],
)
