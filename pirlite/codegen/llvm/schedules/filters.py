"""Which filters the convolution schedules can take."""

from collections.abc import Sequence

import numpy as np

from pirlite.codegen.llvm.schedules.subnormals import flushed
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array

MOST_TAPS = 33
"""Along each axis. It bounds a kernel's code, and its square bounds a table on the stack."""


def constant_filter(operands: Sequence[Value]) -> Array:
    filter = operands[1].constant
    assert filter is not None
    return flushed(filter)


def has_finite_filter(operands: Sequence[Value]) -> bool:
    """Filters are packed once. Kernels may skip padding, which only finite weights allow."""
    filter = operands[1].constant
    return filter is not None and bool(np.isfinite(filter).all())


def has_usable_filter(operands: Sequence[Value]) -> bool:
    return has_finite_filter(operands) and max(operands[1].tensor_type.sizes[2:]) <= MOST_TAPS
