"""The entries of ops that copy, pick or resample elements."""

from pirlite.codegen.llvm.backend.entries import in_any_dtype, in_float32, plain
from pirlite.codegen.llvm.schedules import (
    concat,
    gather,
    parts,
    resample,
    transpose,
)
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.grid_sample import GridSampleSchedule
from pirlite.codegen.registry import ANY, Kernel, reads_float32
from pirlite.dialects.pd_op.gathering import (
    Embedding,
    Gather,
    GatherNd,
    IndexSample,
    OneHot,
    TakeAlongAxis,
)
from pirlite.dialects.pd_op.joining import Concat, Split, SplitWithNum, Stack, Unbind
from pirlite.dialects.pd_op.padding import Pad, Pad3d
from pirlite.dialects.pd_op.rearranging import Expand, ExpandAs, Flip, Tile
from pirlite.dialects.pd_op.resize import Resize
from pirlite.dialects.pd_op.sampling import GridSample
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.dialects.pd_op.shuffles import Shuffle
from pirlite.dialects.pd_op.slicing import Overwriting, Slicing
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in


def _moves_words(op: Op) -> bool:
    return all(x.dtype.itemsize in (4, 8) for x in tensors_in(op.result.type))


def _is_a_mirrored_border(op: Pad3d) -> bool:
    return op.mode != "constant" and reads_float32(op)


def _is_a_constant_border(op: Pad3d) -> bool:
    return op.mode == "constant" and _moves_words(op)


def _copying(schedule: type[PlainSchedule], *families: type[Op], layout: str = ANY) -> list[Kernel]:
    return [plain(family, schedule, layout, _moves_words, late=True) for family in families]


KERNELS = [
    plain(Resize, resample.ResizeSchedule, ANY, reads_float32, late=True),
    plain(GridSample, GridSampleSchedule, ANY, in_float32(GridSampleSchedule.accepts)),
    plain(Pad3d, resample.MirrorSchedule, ANY, _is_a_mirrored_border, late=True),
    plain(Pad3d, parts.BorderSchedule, ANY, _is_a_constant_border, late=True),
    *_copying(parts.BorderSchedule, Pad),
    *_copying(parts.SliceSchedule, Slicing, Flip),
    *_copying(parts.OverwriteSchedule, Overwriting),
    *_copying(parts.SplitSchedule, Split, SplitWithNum, Unbind),
    *_copying(parts.RepeatSchedule, Tile, Expand, ExpandAs),
    *_copying(concat.ConcatSchedule, Concat, Stack),
    *_copying(transpose.TransposeSchedule, Transpose),
    *_copying(transpose.ShuffleSchedule, Shuffle, layout="NHWC"),
    *in_any_dtype(gather.GatherSchedule, Gather, GatherNd, Embedding),
    *in_any_dtype(gather.TakeSchedule, TakeAlongAxis, IndexSample),
    *in_any_dtype(gather.OneHotSchedule, OneHot),
]
