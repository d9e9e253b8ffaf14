"""How much work an execution of a kernel is."""

import math

from pirlite.dialects.pd_op.convolution import Conv2dTranspose, Convolution
from pirlite.dialects.pd_op.fusion import FusionGroup, members_of, operands_inside
from pirlite.dialects.pd_op.matmul import AddMm, Bmm, Matmul
from pirlite.dialects.quantized import QuantizedProduct
from pirlite.interpreter.timing import Execution


def bytes_moved(execution: Execution) -> int:
    """As if each operand and each result were touched once, whole."""
    tensors = [*execution.operands, *execution.results]
    return sum(math.prod(tensor.sizes) * tensor.dtype.itemsize for tensor in tensors)


def flops(execution: Execution) -> int:
    """Two for each multiply-add of a convolution or a matrix product. Other ops count as none."""
    op, operands, results = execution
    anchor = next(iter(members_of(op)), op)
    is_visible = anchor is op or isinstance(op, FusionGroup)
    if is_visible and isinstance(anchor, QuantizedProduct):
        depth = math.prod(x or 0 for x in anchor.weights.shape) // (anchor.result.shape[-1] or 1)
        return 2 * math.prod(results[0].sizes) * depth
    if not (is_visible and isinstance(anchor, Convolution | Matmul | Bmm | AddMm)):
        return 0
    shapes = {x: type.sizes for x, type in zip(operands_inside(op), operands, strict=False)}
    x, outputs = shapes[anchor.x], math.prod(results[0].sizes)
    if isinstance(anchor, Convolution):
        places = math.prod(x) if isinstance(anchor, Conv2dTranspose) else outputs
        return 2 * places * math.prod(shapes[anchor.filter][1:])
    left = anchor.as_matrices(x, shapes[anchor.y])[0] if isinstance(anchor, Matmul) else x
    return 2 * outputs * left[-1]
