"""The llvm backend: which schedule runs which ops."""

from collections.abc import Callable
from typing import Any

from pirlite.codegen.epilogue import EpilogueSchedule, GroupWithEpilogue
from pirlite.codegen.formulas.members import has_formula
from pirlite.codegen.fused import FusedSchedule
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.own.registry import own_kernel_of
from pirlite.codegen.llvm.own.schedule import OwnSchedule
from pirlite.codegen.llvm.schedules import (
    argmax,
    concat,
    convolution,
    convolution_transposed,
    creation,
    depthwise,
    gather,
    matmul,
    parts,
    resample,
    resize,
    softmax,
    topk,
    transpose,
)
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.extern import ExternSchedule, PooledCodeSchedule
from pirlite.codegen.llvm.schedules.grid_sample import GridSampleSchedule
from pirlite.codegen.llvm.schedules.pooling import PoolSchedule, ReductionSchedule
from pirlite.codegen.llvm.schedules.rows import VectorRowKernel
from pirlite.codegen.llvm.schedules.subnormals import flushing_inputs
from pirlite.codegen.registry import ANY, Backend, Kernel, is_plain_float32, reads_float32
from pirlite.dialects import code_pool, extern
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.creation import Arange, FullLike, FullWithTensor
from pirlite.dialects.pd_op.gathering import (
    Embedding,
    Gather,
    GatherNd,
    IndexSample,
    OneHot,
    TakeAlongAxis,
)
from pirlite.dialects.pd_op.joining import Concat, Split, SplitWithNum, Stack, Unbind
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.padding import Pad, Pad3d
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.rearranging import Expand, ExpandAs, Flip, Tile
from pirlite.dialects.pd_op.reductions import Reduction
from pirlite.dialects.pd_op.resize import NearestInterp, Resize
from pirlite.dialects.pd_op.sampling import GridSample
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.dialects.pd_op.shuffles import Shuffle
from pirlite.dialects.pd_op.slicing import Overwriting, Slicing
from pirlite.dialects.pd_op.sorting import ArgMax, TopK
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in


def _plain(
    family: type[Op],
    schedule: type[PlainSchedule],
    layout: str = ANY,
    accepts: Callable[[Any], bool] = is_plain_float32,
    *,
    late: bool = False,
) -> Kernel:
    return Kernel(
        family,
        build=lambda op, counter: schedule(op, Compiler(counter)),
        layout=layout,
        accepts=lambda op: isinstance(op, family) and accepts(op),
        takes_late_arguments=late,
    )


def _moves_words(op: Op) -> bool:
    return all(x.dtype.itemsize in (4, 8) for x in tensors_in(op.result.type))


def _is_a_mirrored_border(op: Pad3d) -> bool:
    return op.mode != "constant" and reads_float32(op)


def _is_a_constant_border(op: Pad3d) -> bool:
    return op.mode == "constant" and _moves_words(op)


def _copying(schedule: type[PlainSchedule], *families: type[Op], layout: str = ANY) -> list[Kernel]:
    return [_plain(family, schedule, layout, _moves_words, late=True) for family in families]


def _in_any_dtype(schedule: type[PlainSchedule], *families: type[Op]) -> list[Kernel]:
    return [_plain(family, schedule, ANY, schedule.accepts, late=True) for family in families]


def _in_float32(accepts: Callable[[Any], bool]) -> Callable[[Op], bool]:
    return lambda op: reads_float32(op) and accepts(op)


def _anchored(family: type[Op], anchor: type[EpilogueSchedule], layout: str = ANY) -> Kernel:
    return Kernel(
        family,
        build=lambda op, counter: GroupWithEpilogue(anchor, op, Compiler(counter), VectorRowKernel),
        layout=layout,
        accepts=lambda op: is_plain_float32(op) and GroupWithEpilogue.accepts(anchor, op),
    )


def _product(family: type[Op], anchor: type[EpilogueSchedule], layout: str = ANY) -> Kernel:
    return _anchored(family, flushing_inputs(anchor), layout)


# The first kernel that accepts an op gets it.
BACKEND = Backend(
    "llvm",
    [
        _plain(Op, OwnSchedule, accepts=lambda op: own_kernel_of(op) is not None),
        _product(Conv2d, depthwise.DepthwiseSchedule, "NHWC"),
        _product(Conv2d, convolution.PointwiseSchedule, "NHWC"),
        _product(Conv2d, convolution.DenseSchedule, "NHWC"),
        _anchored(
            Conv2dTranspose, flushing_inputs(convolution_transposed.TransposedSchedule), "NHWC"
        ),
        _product(Matmul, matmul.MatmulSchedule),
        _anchored(NearestInterp, resize.NearestSchedule, "NHWC"),
        Kernel(
            Op,
            lambda op, counter: FusedSchedule(op, Compiler(counter), VectorRowKernel),
            accepts=has_formula,
        ),
        _plain(extern.ExternCall, ExternSchedule, accepts=lambda op: True),
        _plain(code_pool.LaunchCode, PooledCodeSchedule, accepts=lambda op: True),
        _plain(Pool2d, PoolSchedule, "NHWC", late=True),
        _plain(Reduction, ReductionSchedule, ANY, _in_float32(ReductionSchedule.accepts)),
        _plain(Softmax, softmax.SoftmaxSchedule),
        _plain(Resize, resample.ResizeSchedule, ANY, reads_float32, late=True),
        _plain(GridSample, GridSampleSchedule, ANY, _in_float32(GridSampleSchedule.accepts)),
        _plain(Pad3d, resample.MirrorSchedule, ANY, _is_a_mirrored_border, late=True),
        _plain(Pad3d, parts.BorderSchedule, ANY, _is_a_constant_border, late=True),
        *_copying(parts.BorderSchedule, Pad),
        *_copying(parts.SliceSchedule, Slicing, Flip),
        *_copying(parts.OverwriteSchedule, Overwriting),
        *_copying(parts.SplitSchedule, Split, SplitWithNum, Unbind),
        *_copying(parts.RepeatSchedule, Tile, Expand, ExpandAs),
        *_copying(concat.ConcatSchedule, Concat, Stack),
        *_copying(transpose.TransposeSchedule, Transpose),
        *_copying(transpose.ShuffleSchedule, Shuffle, layout="NHWC"),
        *_in_any_dtype(gather.GatherSchedule, Gather, GatherNd, Embedding),
        *_in_any_dtype(gather.TakeSchedule, TakeAlongAxis, IndexSample),
        *_in_any_dtype(gather.OneHotSchedule, OneHot),
        *_in_any_dtype(creation.FillSchedule, FullWithTensor, FullLike),
        *_in_any_dtype(creation.ArangeSchedule, Arange),
        *_in_any_dtype(argmax.ArgMaxSchedule, ArgMax),
        *_in_any_dtype(topk.TopKSchedule, TopK),
    ],
)
