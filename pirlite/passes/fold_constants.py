"""This pass evaluates ops on constants at compile time."""

import math
from typing import Any

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine, Parameter, Regroup
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.passes.rewrite import NoMatch, require, rewrite
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import TensorType


@rewrite(Op)
def fold_constants(
    op: Op, b: Builder, max_elements: int = 4096, widen: bool = False
) -> list[Value] | None:
    """Compute an op whose operands are all constant, and keep the result as a weight.

    A result of more than `max_elements` is kept only if it is no larger than the operands. A weight
    of 8 or 16 bits is not folded into a wider dtype, except into float32 with `widen`.
    """
    has_blocks = op.regions and not isinstance(op, FusionGroup)
    if (
        op.HAS_EFFECT
        or has_blocks
        or op.late_arguments
        or isinstance(op, Regroup | Literal | Parameter)
    ):
        return None
    types = [value.type for value in op.outputs]
    known = [type for type in types if isinstance(type, TensorType) and None not in type.shape]
    if known != types or not (len(types) == 1 or isinstance(op, FusionGroup)):
        return None
    operands = [_constant(value) for value in op.inputs]
    arrays = flatten(operands)
    if any(array is None for array in arrays):
        return None
    most = max(max_elements, sum(map(np.size, arrays)))
    for type in known:
        require(math.prod(type.sizes) <= most, "its result would be too large")
        may_widen = widen and type.dtype == FLOAT32
        require(may_widen or not _widens_a_weight(op, type), "it would store a wider weight")
    try:
        results = op.evaluate(operands)
    except Exception as error:  # the op may never run; if it does, the interpreter says why
        reraise_interruption(error)
        raise NoMatch(f"its kernel failed: {error}") from None
    are_arrays = len(results) == len(known) and all(isinstance(x, np.ndarray) for x in results)
    if not (are_arrays and all(map(TensorType.describes, known, results))):
        return None
    return [b.program.add_constant(result, "folded") for result in results]


def _widens_a_weight(op: Op, result: TensorType) -> bool:
    weights = (x for x in op.inputs if isinstance(x.producer, Parameter))
    is_wider = any(x.dtype.itemsize < min(result.dtype.itemsize, 4) for x in weights)
    return is_wider and math.prod(result.sizes) > 1


def _constant(value: Value) -> Any:
    if not isinstance(value.producer, Combine):
        return value.constant
    return tuple(element.constant for element in value.producer.values)
