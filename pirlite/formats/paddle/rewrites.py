"""This module rewrites the ops that Paddle would reject or misread, before a program is saved."""

from typing import Any, cast

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.builder.decompositions import expand_all
from pirlite.dialects.pd_op.arithmetic import Divide
from pirlite.dialects.pd_op.einsum import Einsum
from pirlite.dialects.pd_op.fourier import Fft
from pirlite.dialects.pd_op.functions import Atan2
from pirlite.dialects.pd_op.fused_norms import FusedNorm
from pirlite.dialects.pd_op.gathering import TakeAlongAxis
from pirlite.dialects.pd_op.joining import BroadcastTensors, Split, SplitWithNum
from pirlite.dialects.pd_op.logic import Where
from pirlite.dialects.pd_op.normalization import BatchNorm, LayerNorm, Standardizing
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.quantizing import (
    ByStoredScale,
    DequantizeLinear,
    FakeDequantize,
    FakeDequantizeChannels,
)
from pirlite.dialects.pd_op.resize import Resizing
from pirlite.dialects.pd_op.scattering import PutAlongAxis
from pirlite.dialects.pd_op.shapes import Reshape, Squeeze, Transpose
from pirlite.dialects.pd_op.shuffles import Unfold
from pirlite.dialects.pd_op.slicing import Ranges
from pirlite.dialects.pd_op.spreading import Fold
from pirlite.formats.paddle.encoding import write_name
from pirlite.formats.paddle.guards import guard_blocks
from pirlite.ir.attributes import Constant
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import tensors_in
from pirlite.ir.value import Value
from pirlite.passes.grouping import ungroup_all
from pirlite.passes.regions import without_regions
from pirlite.passes.rewrite import rewrite
from pirlite.runtime.dtypes import kind_of
from pirlite.runtime.tensor_type import TensorType

_WRITTEN_AS_PARTS = DequantizeLinear, ByStoredScale, FusedNorm
"""The ops that are saved as their decompositions.

Paddle's executor quantises at `DequantizeLinear`, its predictor fails on `ByStoredScale`, and its
kernels for `FusedNorm` need AVX-512.
"""
_COUNTING_FROM_THE_START = Split, SplitWithNum, Ranges, TakeAlongAxis, PutAlongAxis, Fft
_AXES = {"axis", "axes", "decrease_axis", "decrease_axes"}


def as_paddle_has_it(program: Program) -> Program:
    """Returns a copy of the program, legalised for Paddle."""
    program = without_regions(program).clone()
    ungroup_all(program)
    _hold_guessed_ranks(program)
    expand_all(program, _is_written_as_parts)
    _respell(program)
    for op in program.walk():
        if isinstance(op, _COUNTING_FROM_THE_START):
            _count_axes_from_the_start(program, op)
    guard_blocks(program)
    _declare_stored_parameters(program)
    return program


def _is_written_as_parts(op: Op) -> bool:
    return write_name(op.name) is None or isinstance(op, _WRITTEN_AS_PARTS)


def _hold_guessed_ranks(program: Program) -> None:
    """Pins guessed ranks with identity transposes, so that a wrong guess fails in Paddle.

    In a Paddle file, the rank of every squeeze's result follows the run-time sizes.
    """

    def held(x: Value, before: Op) -> Value:
        with program.inserting(before=before):
            return program.add(Transpose, x, range(x.ndim)).result

    is_guessed = False
    for op in program.walk():
        if isinstance(op, Squeeze) and op.is_final:
            copy = held(op.result, cast(Op, op.next_op))
            program.redirect([op.result], [copy], sparing=[cast(Op, copy.producer)])
        elif isinstance(op, Squeeze):
            is_guessed |= op.guess is not None
        elif is_guessed and op.inputs and _is_respelled_by_rank(op):
            op.operands[0] = held(op.inputs[0], op).ssa


def _is_respelled_by_rank(op: Op) -> bool:
    if isinstance(op, Reshape):
        return 0 in op.shape
    if isinstance(op, (LayerNorm, *_COUNTING_FROM_THE_START)):
        axes = [op.settings.get(name, ()) for name in (*_AXES, "begin_norm_axis")]
        return "axis" in op.late_arguments or any(np.any(np.array(x) < 0) for x in axes)
    return _is_written_as_parts(op) and isinstance(op.inputs[0].type, TensorType)


def _count_axes_from_the_start(program: Program, op: Op) -> None:
    """Makes the op's axes non-negative, as Paddle's Python API does and its kernels need."""
    rank = len(op.inputs[0].shape)
    for name in op.properties.keys() & _AXES:
        given = op.settings[name]
        op.properties[name] = Constant(op.FIELDS[name].read(np.array(given, int) % max(rank, 1)))
    if "axis" in op.late_arguments:
        with program.inserting(before=op):
            op.operands[len(op.operands) - 1] = (op.inputs[-1] % rank).ssa


def _declare_stored_parameters(program: Program) -> None:
    """Declares a parameter for each `set_parameter` of a new name, if there are outputs.

    Otherwise Paddle takes the program for a startup program, which has no outputs.
    """
    declared = program.declared("parameter")
    for name, op in program.declared("update").items():
        if program.outputs and name not in declared:
            (value,) = op.inputs
            if None in value.shape:
                raise op.error("beside outputs, Paddle needs it to store a value of known shape")
            with program.inserting(before=op):
                program.add_parameter(name, np.zeros(value.tensor_type.sizes, value.dtype))


@rewrite(Op, repeat=False)
def _respell(op: Op, b: Builder) -> Value | None:
    fields = op.fields_with(op.inputs)
    match op:
        case Divide() if kind_of(op.result.dtype) in "biu":
            return b.floor_divide(op.x, op.y)
        case Pool2d(adaptive=True, pooling_type="max"):
            return _adaptive_max(op, b)
        case Atan2() | Where() if _may_broadcast(op):
            fields |= zip(fields, _broadcast(op.inputs, b), strict=True)
        case Reshape() if not op.late_arguments and 0 in op.shape:
            # For an empty tensor, Paddle takes a 0 as 0.
            fields["shape"] = [
                n or known or 0 for n, known in zip(op.shape, op.result.shape, strict=True)
            ]
        case FakeDequantize() | FakeDequantizeChannels() if op.x.dtype != op.result.dtype:
            fields["x"] = b.cast(op.x, op.result.dtype.name)
        case Einsum():
            fields["equation"] = op.spelt_out([x.rank for x in tensors_in(op.x.type)])
        case Fold() | Unfold() if len(op.paddings) == 2:
            fields["paddings"] *= 2
        case BatchNorm():
            fields |= _statistics_as_lists(op, b)
        case Standardizing():
            fields |= {name: _as_list(fields[name], b) for name in ("scale", "bias")}
            if isinstance(op, LayerNorm):
                fields["begin_norm_axis"] %= len(op.x.shape)
        case Resizing():
            fields |= _size_in_one_place(fields, len(op.x.shape) - 2, b)
        case _:
            return None
    return b.program.insert(type(op).assemble(fields, types=[op.result.type])).result


def _may_broadcast(op: Op) -> bool:
    """Whether the operands need an explicit broadcast.

    If unknown sizes differ at run time, Paddle's `where` fails, but its `atan2` keeps reading.
    """
    first, *rest = (value.shape for value in op.inputs)
    return any(shape != first for shape in rest) or (None in first and isinstance(op, Atan2))


def _broadcast(values: list[Value], b: Builder) -> list[Value]:
    dtype = values[-1].dtype  # the op needs a single one, and a mask survives any
    spread = b.op(
        BroadcastTensors, [x if x.dtype == dtype else b.cast(x, dtype.name) for x in values]
    )
    pairs = zip(spread, values, strict=True)
    return [new if old.dtype == dtype else b.cast(new, old.dtype.name) for new, old in pairs]


def _adaptive_max(op: Pool2d, b: Builder) -> Value:
    """Rewrites an adaptive max pool, because Paddle's `pool2d` does not adapt for a maximum."""
    if op.late_arguments:
        raise op.error("Paddle has no adaptive maximum of a computed size")
    rank = len(op.x.shape)
    x = b.transpose(op.x, [0, -1, *range(1, rank - 1)]) if op.is_channels_last else op.x
    pool = b.max_pool2d_with_index if rank == 4 else b.max_pool3d_with_index
    pooled, _ = pool(x, op.kernel_size, adaptive=True)
    return b.transpose(pooled, [0, *range(2, rank), 1]) if op.is_channels_last else pooled


def _statistics_as_lists(op: BatchNorm, b: Builder) -> dict[str, Value]:
    axis = -len(op.channel_shape(len(op.x.shape)))
    numbers = {name: x for name, x in op.by_field(op.inputs).items() if not x.shape}
    channels = numbers and (op.x.shape[axis] or b.shape64(op.x)[axis])
    return {name: b.op("pd_op.expand", x, [channels]) for name, x in numbers.items()}


def _as_list(vector: Value | None, b: Builder) -> Value | None:
    return b.flatten(vector) if vector is not None and len(vector.shape) != 1 else vector


def _size_in_one_place(fields: dict[str, Any], count: int, b: Builder) -> dict[str, Any]:
    """Moves a resize's constant size or scale to attributes, and a computed one to a tensor."""
    size, scale = (
        fields["size_tensor"] or fields["out_size"],
        fields["scale_tensor"] or fields["scale"],
    )
    changes: dict[str, Any] = dict.fromkeys(
        ("size_tensor", "out_size", "scale_tensor", "scale"), ()
    )
    if isinstance(size, Value):
        return changes | {"out_size": b.cast(b.flatten(size), "int32")}
    if size:
        return changes | dict(zip(("out_d", "out_h", "out_w")[-count:], size, strict=True))
    if isinstance(scale, Value):
        return changes | {"scale_tensor": b.cast(scale, "float32")}
    return changes | {"scale": scale * count if len(scale) == 1 else scale}
