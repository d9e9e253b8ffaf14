"""These functions estimate the memory traffic and the arithmetic of one kernel execution."""

import math
from collections.abc import Mapping

from pirlite.codegen.formulas.layout import Sizes
from pirlite.dialects.pd_op.convolution import Conv2dTranspose, Convolution
from pirlite.dialects.pd_op.fusion import FusionGroup, members_of, operands_inside
from pirlite.dialects.pd_op.matmul import AddMm, Bmm, Matmul
from pirlite.dialects.quantized import QuantizedProduct
from pirlite.interpreter.timing import Execution
from pirlite.ir.op import Op
from pirlite.ir.value import Value


def bytes_moved(execution: Execution) -> int:
    """Counts the bytes accessed, as if each operand and each result were touched once, whole."""
    tensors = [*execution.operands, *execution.results]
    return sum(math.prod(tensor.sizes) * tensor.dtype.itemsize for tensor in tensors)


def flops(execution: Execution) -> int:
    """Counts two for each multiply-add of a convolution or matrix product. Other ops count 0."""
    op, operands, results = execution
    if not (results and (isinstance(op, FusionGroup) or not op.regions)):
        return 0
    shapes = {x: type.sizes for x, type in zip(operands_inside(op), operands, strict=False)}
    return 2 * sum(_products(member, shapes, results[0].sizes) for member in members_of(op))


def _products(op: Op, shapes: Mapping[Value, Sizes], result: Sizes) -> int:
    """Counts the multiply-adds of one op, in a kernel whose result has the shape `result`.

    The convolutions of a group all have as many pixels as the group's result.
    """
    if isinstance(op, QuantizedProduct):
        weights = shapes[op.weights]
        return math.prod(result) * (math.prod(weights[1:]) if len(weights) == 4 else weights[0])
    if isinstance(op, Conv2dTranspose):
        return math.prod(shapes[op.x]) * math.prod(shapes[op.filter][1:])
    if isinstance(op, Convolution):
        filter, channels = shapes[op.filter], result[-1 if op.is_channels_last else 1]
        return math.prod(result) // max(channels, 1) * math.prod(filter)
    if isinstance(op, Matmul):
        return math.prod(result) * op.as_matrices(shapes[op.x], shapes[op.y])[0][-1]
    return math.prod(result) * shapes[op.x][-1] if isinstance(op, Bmm | AddMm) else 0
