import math
from typing import Any

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine, Parameter, Regroup
from pirlite.dialects.pd_op.creation import Literal
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.passes.rewrite import NoMatch, require, rewrite
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import TensorType


@rewrite(Op)
def fold_constants(op: Op, b: Builder, max_elements: int = 4096) -> Value | None:
    """Compute an op whose operands are all constant, and keep the result as a weight.

    A result of more than `max_elements` is kept only if it is no larger than the operands.
    """
    if op.HAS_EFFECT or op.regions or op.late_arguments or len(op.results) != 1:
        return None
    type = op.result.type
    if isinstance(op, Regroup | Literal | Parameter) or not isinstance(type, TensorType):
        return None
    if None in type.shape:
        return None
    operands = [_constant(value) for value in op.inputs]
    arrays = flatten(operands)
    if any(array is None for array in arrays):
        return None
    most = max(max_elements, sum(map(np.size, arrays)))
    require(math.prod(type.sizes) <= most, "its result would be too large")
    try:
        (result,) = op.evaluate(operands)
    except Exception as error:  # the op may never run; if it does, the interpreter says why
        reraise_interruption(error)
        raise NoMatch(f"its kernel failed: {error}") from None
    is_as_declared = isinstance(result, np.ndarray) and type.describes(result)
    return b.program.add_constant(result, "folded") if is_as_declared else None


def _constant(value: Value) -> Any:
    if not isinstance(value.producer, Combine):
        return value.constant
    return tuple(element.constant for element in value.producer.values)
