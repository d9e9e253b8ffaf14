from typing import NamedTuple

import numpy as np

from pirlite.dialects.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add, Divide, Multiply, Scale, Subtract
from pirlite.dialects.pd_op.convolution import Convolution
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.ir.dtypes import Array, is_half
from pirlite.ir.op import Op
from pirlite.ir.types import pad_to_rank
from pirlite.ir.value import Value
from pirlite.passes.rewrite import rewrite


class Affine(NamedTuple):
    """x * gain + shift. None stands for a term that is absent."""

    x: Value
    gain: Array | None = None
    shift: Array | None = None


@rewrite(Broadcasting)
def fold_into_convolution(op: Broadcasting, b: Builder) -> Value | None:
    """Fold a scale or a shift for each channel into the filter and the bias before it."""
    affine = _as_affine(op)
    found = _convolution_and_bias(affine.x) if affine and not is_half(op.result.dtype) else None
    if not affine or not found:
        return None
    (conv, bias), (_, gain, shift) = found, affine
    filter = conv.filter.constant
    if conv.parent is not op.parent or conv.late_arguments or len(conv.x.shape) != 4:
        return None
    if filter is None or (bias is None and isinstance(op, Add)):  # then this op is the bias
        return None
    if not all(x is None or _is_per_channel(x, conv) for x in (gain, shift, bias)):
        return None

    try:
        # A weight that leaves the range of floats would change more than the rounding.
        with np.errstate(all="raise"):
            if gain is not None:
                channels = conv.result.shape[3 if conv.is_channels_last else 1] or 0
                filter = conv.scaled_filter(filter, np.broadcast_to(gain.ravel(), channels))
                bias = None if bias is None else bias * gain
            if shift is not None:
                bias = shift if bias is None else bias + shift
    except FloatingPointError:
        return None
    if not np.isfinite(filter).all() or (bias is not None and not np.isfinite(bias).all()):
        return None

    result = conv.result
    if gain is not None:
        scaled = b.program.add_constant(filter, "filter")
        result = b.program.add(type(conv), **conv.fields_with([conv.x, scaled])).result
    return result if bias is None else result + b.program.add_constant(bias, "bias")


def _convolution_and_bias(value: Value) -> tuple[Convolution, Array | None] | None:
    """Matches a convolution, with or without a constant added, that nothing else reads."""
    biased = _as_affine(value.producer) if isinstance(value.producer, Add) else None
    source, bias = (biased.x, biased.shift) if biased else (value, None)
    if isinstance(source.producer, Convolution) and value.has_one_use and source.has_one_use:
        return source.producer, bias
    return None


def _as_affine(op: Op | None) -> Affine | None:
    if not isinstance(op, Broadcasting) or op.late_arguments or op.result.dtype.kind != "f":
        return None
    if isinstance(op, Scale):
        with np.errstate(all="ignore"):
            gain, shift = np.array([op.scale, op.bias]).astype(op.x.dtype)
            return Affine(
                op.x, np.asarray(gain), np.asarray(shift if op.bias_after_scale else shift * gain)
            )
    if not isinstance(op, Add | Subtract | Multiply | Divide):
        return None
    x, constant = op.x, op.y.constant
    if constant is None and isinstance(op, Add | Multiply):
        x, constant = op.y, op.x.constant
    if constant is None:
        return None
    if isinstance(op, Add | Subtract):
        return Affine(x, shift=constant if isinstance(op, Add) else np.asarray(-constant))
    with np.errstate(all="ignore"):
        return Affine(x, gain=constant if isinstance(op, Multiply) else np.asarray(1 / constant))


def _is_per_channel(array: Array, conv: Convolution) -> bool:
    channel_axis = 3 if conv.is_channels_last else 1
    per_channel = [
        size if axis == channel_axis else 1 for axis, size in enumerate(conv.result.shape)
    ]
    return pad_to_rank(array.shape, 4) in ((1, 1, 1, 1), tuple(per_channel))
