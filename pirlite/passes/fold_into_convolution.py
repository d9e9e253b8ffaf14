"""This pass folds constant scales and shifts that follow a convolution into its weights."""

from typing import NamedTuple

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add, Divide, Multiply, Scale, Subtract
from pirlite.dialects.pd_op.convolution import Convolution
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.ir.op import Op
from pirlite.ir.types import pad_to_rank
from pirlite.ir.value import Value
from pirlite.passes.rewrite import NoMatch, require, rewrite
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array, is_subnormal


class Affine(NamedTuple):
    """x * gain + shift. None stands for a term that is absent."""

    x: Value
    gain: Array | None = None
    shift: Array | None = None


@rewrite(Broadcasting)
def fold_into_convolution(op: Broadcasting, b: Builder) -> Value | None:
    """Fold a per-channel scale or shift into the filter and bias of the convolution before it."""
    affine = _as_affine(op)
    found = _convolution_and_bias(affine.x) if affine else None
    if not affine or not found:
        return None
    (conv, bias), (_, gain, shift) = found, affine
    if bias is None and isinstance(op, Add):  # then this op is the bias
        return None
    if (unscaled := conv.filter.constant) is None:
        raise NoMatch("the filter is not a constant")
    require(conv.result.has_one_use and affine.x.has_one_use, "another op reads the convolution")
    require(conv.parent is op.parent, "the convolution is in another block")
    require(not conv.late_arguments and len(conv.x.shape) == 4, "it is no plain 2-D convolution")
    is_per_channel = all(x is None or _is_per_channel(x, conv) for x in (gain, shift, bias))
    require(is_per_channel, "the constant is not one number for each channel")

    filter = unscaled
    try:
        # A weight that leaves the range of floats would change more than the rounding.
        with np.errstate(all="raise"):
            if gain is not None:
                channels = conv.result.shape[_channel_axis(conv)] or 0
                filter = conv.scaled_filter(filter, np.broadcast_to(gain.ravel(), channels))
                bias = None if bias is None else bias * gain
            if shift is not None:
                bias = shift if bias is None else bias + shift
    except FloatingPointError:
        raise NoMatch("a weight would overflow or underflow") from None
    is_finite = np.isfinite(filter).all() and (bias is None or np.isfinite(bias).all())
    require(is_finite, "a weight would not be finite")
    # An exact underflow raises no error, but generated code would read the weight as zero.
    require((is_subnormal(filter) <= is_subnormal(unscaled)).all(), "a weight would underflow")

    result = conv.result
    if gain is not None:
        scaled = b.program.add_constant(filter, "filter")
        with b.program.from_origin(conv.location):
            result = b.program.add(type(conv), **conv.fields_with([conv.x, scaled])).result
    return result if bias is None else result + b.program.add_constant(bias, "bias")


def _convolution_and_bias(value: Value) -> tuple[Convolution, Array | None] | None:
    """Matches a convolution, with or without a constant added."""
    biased = _as_affine(value.producer) if isinstance(value.producer, Add) else None
    source, bias = (biased.x, biased.shift) if biased else (value, None)
    return (source.producer, bias) if isinstance(source.producer, Convolution) else None


def _as_affine(op: Op | None) -> Affine | None:
    if not isinstance(op, Broadcasting) or op.late_arguments:
        return None
    if op.result.dtype not in (FLOAT32, FLOAT64):  # a 16-bit float must round after each op
        return None
    if isinstance(op, Scale):
        with np.errstate(all="ignore"):
            gain, shift = np.array([op.scale, op.bias]).astype(op.x.dtype)
            shift = shift if op.bias_after_scale else shift * gain
        return Affine(op.x, np.asarray(gain), np.asarray(shift))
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


def _channel_axis(conv: Convolution) -> int:
    return 3 if conv.is_channels_last else 1


def _is_per_channel(array: Array, conv: Convolution) -> bool:
    sizes = enumerate(conv.result.shape)
    per_channel = [size if axis == _channel_axis(conv) else 1 for axis, size in sizes]
    return pad_to_rank(array.shape, 4) in ((1, 1, 1, 1), tuple(per_channel))
