"""Recognises prologues: ops before a 1x1 convolution that its CPU kernel can run blockwise."""

import enum
from collections.abc import Sequence

import numpy as np

from pirlite.codegen.formulas.members import suits_an_epilogue
from pirlite.dialects.builtin import Combine
from pirlite.dialects.pd_op.arithmetic import Multiply
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.fusion import Reach, outside, reach_of
from pirlite.dialects.pd_op.joining import Concat
from pirlite.ir.op import Op
from pirlite.runtime.dtypes import FLOAT32, is_subnormal

_MOST_TAPS = 9
_MOST_PARTS = 16
"""The limit on a concatenation's parts, since each part gets code of its own."""


class Prologue(enum.Enum):
    DEPTHWISE = enum.auto()
    """A depthwise convolution, and its epilogue."""
    GATE = enum.auto()
    """A product with a factor for each image and channel, as in squeeze-and-excite."""
    CONCAT = enum.auto()
    """A concatenation along the channels."""


def is_pointwise(op: Op) -> bool:
    """Whether the op multiplies each pixel of a channels-last image by one constant matrix."""
    if not _is_a_plain_convolution(op):
        return False
    assert isinstance(op, Conv2d)
    return op.groups == 1 and all(x.is_pointwise for x in op.windows(op.filter.tensor_type.sizes))


def kind_of_prologue(ops: Sequence[Op]) -> Prologue | None:
    """Returns the kind of prologue that the ops form, or None.

    The ops are in order. The last gives the image, and only its result may be read elsewhere.
    """
    if not all(op.is_built_in and not op.late_arguments for op in ops):
        return None
    match ops:
        case [Combine() as parts, Concat(axis=3 | -1) as concat] if concat.x == parts.result:
            are_known = all(x.shape[-1] and x.dtype == FLOAT32 for x in parts.values)
            return Prologue.CONCAT if are_known and len(parts.values) <= _MOST_PARTS else None
        case [Multiply() as product]:
            last = product.result.shape[-1]
            are_whole = all(len(x.shape) == 4 and x.shape[3] == last for x in product.inputs)
            is_a_gate = any(x.shape[1:] == (1, 1, last) for x in product.inputs)
            are_floats = all(x.dtype == FLOAT32 for x in product.inputs)
            return Prologue.GATE if last and are_whole and is_a_gate and are_floats else None
        case [Conv2d() as first, *rest] if _is_depthwise(first):
            inside = {op.result for op in ops}
            extras = {x for op in rest for x in op.inputs} - inside
            reaches = {reach_of(x.shape, first.result.shape) for x in extras}
            is_fixed = reaches <= {Reach.SCALAR, Reach.CHANNEL} and all(
                all(x.shape) for x in extras
            )
            keeps_the_shape = {x.shape for x in inside} == {first.result.shape}
            is_epilogue = is_fixed and keeps_the_shape and all(map(suits_an_epilogue, rest))
            return Prologue.DEPTHWISE if is_epilogue else None
    return None


def _is_a_plain_convolution(op: Op) -> bool:
    if not (isinstance(op, Conv2d) and op.is_built_in and op.takes_epilogue()):
        return False
    filter = outside(op.filter).constant
    return op.x.dtype == FLOAT32 and filter is not None and filter.size > 0


def _is_depthwise(op: Conv2d) -> bool:
    """Whether the op is a depthwise convolution that a prologue can run.

    Skipping the padding needs finite weights, and subnormal weights need a launch before.
    """
    filter = outside(op.filter).constant
    if filter is None or not _is_a_plain_convolution(op) or filter.shape[:2] != (op.groups, 1):
        return False
    is_usable = np.isfinite(filter).all() and not is_subnormal(filter).any()
    return bool(is_usable) and max(filter.shape[2:]) <= _MOST_TAPS
