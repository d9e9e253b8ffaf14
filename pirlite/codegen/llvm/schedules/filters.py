"""Decides which filters the convolution schedules can take."""

from collections.abc import Sequence

import numpy as np

from pirlite.codegen.llvm.schedules.subnormals import flushed
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array

MOST_TAPS = 33
"""The largest filter size per axis. It bounds code size, and its square bounds a stack table."""


def constant_filter(operands: Sequence[Value]) -> Array:
    """Returns the constant filter, with subnormal weights flushed to zero."""
    filter = operands[1].constant
    assert filter is not None
    return flushed(filter)


def has_finite_filter(operands: Sequence[Value]) -> bool:
    """Whether the filter is constant and finite.

    Filters are packed once, and kernels may skip padding, which only finite weights allow.
    """
    filter = operands[1].constant
    return filter is not None and bool(np.isfinite(filter).all())


def has_usable_filter(operands: Sequence[Value]) -> bool:
    return has_finite_filter(operands) and max(operands[1].tensor_type.sizes[2:]) <= MOST_TAPS
