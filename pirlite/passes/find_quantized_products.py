"""This pass recognises quantised matmuls and convolutions, so that they run on integer kernels."""

from typing import Any, NamedTuple

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add, Cast
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.quantized import QuantizedConv2d, QuantizedMatmul, QuantizedProduct
from pirlite.ir.op import Op
from pirlite.ir.types import pad_to_rank
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import maker_of
from pirlite.passes.quantizers import Levels, Weights, constant_of, levels_in, weights_in
from pirlite.passes.rewrite import rewrite
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, Array

_EXACT_IN_FLOAT32 = 2**24
_WINDOW_FIELDS = "strides", "paddings", "padding_algorithm", "dilations", "data_format"


class _IntegerOperands(NamedTuple):
    levels: Levels
    weights: Weights
    """The output channels are on the first axis for a convolution, and the last for a matmul."""
    largest_sum: int


@rewrite(Op)
def find_quantized_products(op: Op, b: Builder, for_cpu: bool = False) -> Value | None:
    """Run matmuls and convolutions of 8-bit quantised values on integers. Needs `for_cpu`."""
    if not for_cpu or len(op.results) != 1 or maker_of(op.result) is None:
        return None
    if isinstance(op, Matmul | Conv2d):
        return _product(op, b)
    return _absorbed(op, b) if isinstance(op, Add | Cast) else None


def _product(op: Matmul | Conv2d, b: Builder) -> Value | None:
    if (operands := _operands_of(op)) is None:
        return None
    levels, weights, largest_sum = operands
    if isinstance(op, Conv2d):
        is_pointwise = all(window.is_pointwise for window in op.windows(weights.levels.shape))
        if op.result.dtype == FLOAT32 and (
            op.groups > 1 or (levels.keeps_nan and not is_pointwise)
        ):
            return None
        if op.groups > 1:  # few products go into each sum, so float32 is exact too
            filter = b.program.add_constant(weights.levels.astype(FLOAT32), "filter")
            fields = op.fields_with([op.x.astype(FLOAT32), filter])
            is_exact = largest_sum <= _EXACT_IN_FLOAT32
            return b.program.add(type(op), **fields).result.astype(FLOAT64) if is_exact else None
    is_whole = op.result.dtype != FLOAT32
    x, scale, zero = levels.operands(b)
    given: dict[str, Any] = {
        "weights": b.program.add_constant(weights.levels, "levels"),
        "dtype": "int32" if is_whole else "float32",
        "keeps_nan": levels.keeps_nan,
    }
    if isinstance(op, Conv2d):
        given |= {name: getattr(op, name) for name in _WINDOW_FIELDS}
    kind = QuantizedConv2d if isinstance(op, Conv2d) else QuantizedMatmul
    sums = b.program.add(kind, x=x, scale=scale, zero=zero, **given).result
    if is_whole:
        return sums.astype(op.result.dtype)
    steps = (weights.steps * levels.step).astype(FLOAT32).reshape(_per_output(op))
    return sums * b.program.add_constant(steps, "steps")


def _operands_of(op: Matmul | Conv2d) -> _IntegerOperands | None:
    x, y = op.inputs
    is_plain = len(x.shape) == 4 if isinstance(op, Conv2d) else len(y.shape) == 2
    if not is_plain or (isinstance(op, Matmul) and op.transpose_x):
        return None
    outputs = 0 if isinstance(op, Conv2d) or op.transpose_y else 1
    levels = levels_in(x) if x.dtype in (FLOAT32, FLOAT64, INT32) else None
    weights = weights_in(y, outputs) if levels else None
    if levels is None or weights is None:
        return None
    rows = np.moveaxis(weights.levels, outputs, 0).reshape(len(weights.steps), -1)
    largest_sum = 255 * int(np.abs(rows, dtype=INT32).sum(1, np.int64).max())
    steps = np.abs(weights.steps * levels.step)
    if x.dtype == FLOAT32:  # the product of the two steps must stay in float32's range
        is_fit = bool(((steps > 1e-30) & (steps < 1e20)).all())
    else:
        is_fit = bool((steps == 1).all()) and not levels.keeps_nan
    if isinstance(op, Matmul) and op.transpose_y:
        weights = weights._replace(levels=weights.levels.T)
    return (
        _IntegerOperands(levels, weights, largest_sum) if is_fit and largest_sum < 2**30 else None
    )


def _per_output(op: Op) -> tuple[int, ...]:
    """Returns the shape in which one number per output channel broadcasts against the result."""
    is_planar = isinstance(op, Conv2d | QuantizedConv2d) and not op.is_channels_last
    return (-1, 1, 1) if is_planar else (-1,)


def _absorbed(op: Add | Cast, b: Builder) -> Value | None:
    """Folds an added bias, or a cast to float32, into the int32 quantised product before it."""
    sums = op.x
    if isinstance(op, Cast) and isinstance(widening := maker_of(sums), Cast):
        sums = widening.x if sums.dtype == FLOAT64 and sums.has_one_use else sums
    product = maker_of(sums)
    if not (isinstance(product, QuantizedProduct) and sums.dtype == INT32 and sums.has_one_use):
        return None
    if product.parent is not op.parent:
        return None
    changes: dict[str, Any]
    if isinstance(op, Cast):
        if op.result.dtype != FLOAT32:
            return sums if op.result.dtype == INT32 else None
        changes = {"dtype": "float32"}
    elif (bias := _as_bias(constant_of(op.y), product)) is not None:
        changes = {"bias": b.program.add_constant(bias, "bias")}
    else:
        return None
    with b.program.from_origin(product.location):
        return b.program.add(type(product), **product.fields_with(product.inputs) | changes).result


def _as_bias(array: Array | None, product: QuantizedProduct) -> Array | None:
    shape, spread = product.result.shape, _per_output(product)
    if array is None or product.bias is not None or array.ndim > len(shape):
        return None
    wanted = pad_to_rank((shape[-len(spread)], *spread[1:]), len(shape))
    is_small = np.abs(array, dtype=np.int64).max(initial=0) < 2**30
    return array.ravel() if is_small and pad_to_rank(array.shape, len(shape)) == wanted else None
