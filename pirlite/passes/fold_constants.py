import math
from typing import Any

import numpy as np

from pirlite.dialects.builder import Builder
from pirlite.dialects.builtin import Combine, Regroup
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.passes.rewrite import rewrite

_SMALL = 4096
"""A result may always have this many elements; a larger one, no more than its operands."""


@rewrite(Op)
def fold_constants(op: Op, b: Builder) -> Value | None:
    """Compute an op whose operands are all constant, and keep the result as a weight."""
    if op.HAS_EFFECT or op.HAS_BODY or isinstance(op, Regroup) or op.late_arguments:
        return None
    if not op.inputs or len(op.results) != 1 or None in op.result.shape:
        return None
    operands = [_constant(value) for value in op.inputs]
    arrays = flatten(operands)
    if any(array is None for array in arrays):
        return None
    if math.prod(op.result.tensor_type.sizes) > max(_SMALL, sum(map(np.size, arrays))):
        return None
    return b.program.add_constant(op.evaluate(operands)[0], "folded")


def _constant(value: Value) -> Any:
    if not isinstance(value.producer, Combine):
        return value.constant
    return tuple(element.constant for element in value.producer.values)
