"""Lists the LLVM kernels of ops that copy, gather, scatter or resample elements."""

from pirlite.codegen.llvm.backend.entries import in_any_dtype, in_float32, plain
from pirlite.codegen.llvm.schedules import (
    concat,
    gather,
    parts,
    resample,
    scatter,
    transpose,
)
from pirlite.codegen.llvm.schedules.grid_sample import GridSampleSchedule
from pirlite.codegen.registry import ANY, reads_float32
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
from pirlite.dialects.pd_op.scattering import (
    IndexAdd,
    IndexPut,
    PutAlongAxis,
    Scatter,
    ScatterNdAdd,
)
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.dialects.pd_op.shuffles import Shuffle
from pirlite.dialects.pd_op.slicing import Overwriting, Slicing


def _is_a_mirrored_border(op: Pad3d) -> bool:
    return op.mode != "constant" and reads_float32(op)


def _is_a_constant_border(op: Pad3d) -> bool:
    return op.mode == "constant"


KERNELS = [
    plain(Resize, resample.ResizeSchedule, ANY, reads_float32, late=True),
    plain(GridSample, GridSampleSchedule, ANY, in_float32(GridSampleSchedule.accepts)),
    plain(Pad3d, resample.MirrorSchedule, ANY, _is_a_mirrored_border, late=True),
    plain(Pad3d, parts.BorderSchedule, ANY, _is_a_constant_border, late=True),
    *in_any_dtype(parts.BorderSchedule, Pad),
    *in_any_dtype(parts.SliceSchedule, Slicing, Flip),
    *in_any_dtype(parts.OverwriteSchedule, Overwriting),
    *in_any_dtype(parts.SplitSchedule, Split, SplitWithNum, Unbind),
    *in_any_dtype(parts.RepeatSchedule, Tile, Expand, ExpandAs),
    *in_any_dtype(concat.ConcatSchedule, Concat, Stack),
    *in_any_dtype(parts.JoinSchedule, Concat, Stack),
    *in_any_dtype(transpose.TransposeSchedule, Transpose),
    plain(Shuffle, transpose.ShuffleSchedule, "NHWC", lambda op: True, late=True),
    *in_any_dtype(gather.GatherSchedule, Gather, GatherNd, Embedding),
    *in_any_dtype(gather.TakeSchedule, TakeAlongAxis, IndexSample),
    *in_any_dtype(gather.OneHotSchedule, OneHot),
    *in_any_dtype(scatter.SlicesSchedule, Scatter, IndexAdd),
    *in_any_dtype(scatter.ScatterNdSchedule, ScatterNdAdd),
    *in_any_dtype(scatter.PutAlongAxisSchedule, PutAlongAxis),
    *in_any_dtype(scatter.IndexPutSchedule, IndexPut),
]
