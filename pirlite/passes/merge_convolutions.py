"""This pass turns a sum of convolutions of one input into a convolution with the summed filter."""

import math

import attrs
import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import is_wide_float, maker_of
from pirlite.passes.rewrite import NoMatch, require, rewrite
from pirlite.runtime.dtypes import Array, is_subnormal

_MOST_TERMS = 16
"""Bounds the search through a long sum."""


@attrs.frozen(eq=False)
class _ConvolutionBranch:
    conv: Conv2d
    filter: Array

    @property
    def windows(self) -> list[Window]:
        return self.conv.windows(self.filter.shape)

    @property
    def shared(self) -> tuple[object, ...]:
        """The properties that must be equal in all branches."""
        return self.conv.x, self.conv.groups, self.conv.is_channels_last, self.filter.shape[:2]


@rewrite(Add, repeat=False)
def merge_convolutions(op: Add, b: Builder) -> Value | None:
    """Merge a sum of convolutions into one, if the largest window contains all the others."""
    branches, biases = _terms_of(op) if op.is_built_in and is_wide_float(op.result) else ([], [])
    if len(branches) < 2:
        return None
    widest = max(branches, key=lambda branch: branch.filter.size)
    require(all(x.shared == widest.shared for x in branches), "the inputs or channels differ")
    channels = len(widest.filter)
    require(all(x.size <= channels for x in biases), "a constant is larger than a bias")

    total: Array = np.zeros(widest.filter.shape, np.float64)
    had_subnormals: Array = np.zeros(total.shape, bool)
    with np.errstate(all="ignore"):
        for branch in branches:
            taps = list(map(_taps_within, branch.windows, widest.windows))
            total[:, :, *taps] += branch.filter
            had_subnormals[:, :, *taps] |= is_subnormal(branch.filter)
        filter = total.astype(widest.filter.dtype)
        bias = np.asarray(sum(x.astype(np.float64) for x in biases), filter.dtype)
    require(np.isfinite(filter).all() and np.isfinite(bias).all(), "a weight would not be finite")
    # Generated code would read such a weight as zero.
    require((is_subnormal(filter) <= had_subnormals).all(), "a weight would underflow")

    conv, merged = widest.conv, b.program.add_constant(filter, "filter")
    with b.program.from_origin(conv.location):
        result = b.program.add(type(conv), **conv.fields_with([conv.x, merged])).result
    return result + b.program.add_constant(bias, "bias") if biases else result


def _terms_of(root: Add) -> tuple[list[_ConvolutionBranch], list[Array]]:
    """Returns the convolutions and the constants of a sum. Both are empty if it has other terms."""
    branches: list[_ConvolutionBranch] = []
    biases: list[Array] = []
    waiting = [root.x, root.y]
    while waiting:
        value = waiting.pop()
        op = maker_of(value)
        is_inner = op is not None and op.parent is root.parent and value.has_one_use
        if len(waiting) + len(branches) + len(biases) >= _MOST_TERMS:
            return [], []
        if is_inner and isinstance(op, Add):
            waiting += [op.x, op.y]
        elif is_inner and isinstance(op, Conv2d) and (filter := op.filter.constant) is not None:
            branches.append(_ConvolutionBranch(op, filter))
        elif (bias := value.constant) is not None:
            biases.append(bias)
        else:
            return [], []
    return branches, biases


def _taps_within(inner: Window, outer: Window) -> slice:
    """The taps of the outer window that read the same pixels as those of the inner one."""
    if inner.explicit_padding is None or outer.explicit_padding is None:
        raise NoMatch("a padding depends on the size")
    goes_along = inner.stride == outer.stride and inner.slack(0) == outer.slack(0)
    require(goes_along, "the windows do not move together")
    offset = outer.explicit_padding[0] - inner.explicit_padding[0]
    step = inner.dilation if inner.taps > 1 else outer.dilation
    is_on_its_taps = math.gcd(offset, step) % outer.dilation == 0
    require(is_on_its_taps and 0 <= offset <= outer.span - inner.span, "no window holds the others")
    first, last = offset // outer.dilation, (offset + inner.span - 1) // outer.dilation
    return slice(first, last + 1, step // outer.dilation)
