"""Which filters the convolution schedules can take."""

from collections.abc import Sequence

import numpy as np

from pirlite.codegen.llvm.schedules.subnormals import flushed
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array

MOST_TAPS = 33
"""Along each axis. It bounds the size of a kernel's code, and of its table on the stack."""


def constant_filter(operands: Sequence[Value]) -> Array:
    filter = operands[1].constant
    assert filter is not None
    return flushed(filter)


def has_usable_filter(operands: Sequence[Value]) -> bool:
    """Filters are packed once. Kernels may skip padding, which only finite weights allow."""
    filter = operands[1].constant
    if filter is None or max(filter.shape[2:]) > MOST_TAPS:
        return False
    return bool(np.isfinite(filter).all())
