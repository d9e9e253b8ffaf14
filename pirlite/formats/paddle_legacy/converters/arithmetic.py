"""This module converts the legacy elementwise ops, reductions and products unlike `pd_op`'s."""

import math
from typing import Any

from pirlite.dialects.decomposing import size_of
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, kind_of
from pirlite.runtime.errors import expect

_BINARY = {
    "elementwise_add": "add",
    "elementwise_sub": "subtract",
    "elementwise_mul": "multiply",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_fmax": "fmax",
    "elementwise_fmin": "fmin",
    "elementwise_heaviside": "heaviside",
}


def _aligned(op: Operation) -> tuple[Value, Value]:
    """Returns X and Y, reshaped for NumPy's broadcasting.

    The lower-rank operand lines up from `axis` of the other, or with its last axes if `axis` is -1.
    """
    if (axis := op.get("axis", -1)) == -1:
        return op.input("X"), op.input("Y")
    x, y = op.ranked("X"), op.ranked("Y")
    long, short = (x, y) if x.ndim >= y.ndim else (y, x)
    expect(0 <= axis <= long.ndim, f"an axis from -1 to {long.ndim}", axis)
    missing = long.ndim - axis - short.ndim
    if missing > 0:
        short = op.b.unsqueeze(short, [-1] * missing)
    elif missing < 0:  # Paddle 1 drops trailing axes of size 1
        is_spare = set(short.shape[missing:]) == {1}
        expect(is_spare, f"an operand that fits {long.type} from axis {axis}", short.type)
        short = op.b.squeeze(short, range(missing, 0))
    return (long, short) if x.ndim >= y.ndim else (short, long)


@converts(" ".join(_BINARY))
@converts("elementwise_pow logical_and logical_or logical_xor")
@converts("equal not_equal less_than less_equal greater_than greater_equal")
def binary(op: Operation) -> Any:
    return op.b.op(f"pd_op.{_BINARY.get(op.type, op.type)}", *_aligned(op))


@converts("elementwise_div")
def divide(op: Operation) -> Any:
    x, y = _aligned(op)
    return op.b.divide(x, y) if kind_of(x.dtype) in "fc" else op.b.trunc_divide(x, y)


@converts("elementwise_floordiv")
def floor_divide(op: Operation) -> Any:
    x, y = _aligned(op)
    return op.b.trunc_divide(x, y) if op.release < (2, 5) else op.b.floor_divide(x, y)


@converts("elementwise_mod")
def remainder(op: Operation) -> Any:
    x, y = _aligned(op)
    truncates = op.release.major == 1 and kind_of(x.dtype) != "f"
    return x - op.b.trunc_divide(x, y) * y if truncates else op.b.remainder(x, y)


@converts("scale")
def scale(op: Operation) -> Any:
    x, factor = op.input(), op.argument("ScaleTensor scale", 1.0)
    bias, is_after = op.argument("BiasTensor bias", 0.0), bool(op.get("bias_after_scale", True))
    if not isinstance(bias, Value):
        if x.dtype == BOOL and not isinstance(factor, Value) and (factor, bias) == (1, 0):
            return x  # an export passes each output through such a scale
        return op.b.scale(x, factor, bias, is_after)
    bias = bias.reshape([]).astype(x.dtype)
    return op.b.scale(x, factor) + bias if is_after else op.b.scale(x + bias, factor)


@converts("pow")
def power(op: Operation) -> Any:
    x, exponent = op.input(), op.argument("FactorTensor factor", 1.0)
    if isinstance(exponent, Value):
        return op.b.elementwise_pow(x, exponent.reshape([]).astype(x.dtype))
    return op.b.pow(x, exponent)


@converts("round")
def round_(op: Operation) -> Any:
    b, x = op.b, op.input()
    if (decimals := op.get("decimals", None)) is not None:  # only Paddle 3 has it
        return b.round(x, decimals)
    whole = b.trunc(x)  # adding a half first would round the number below 0.5 up
    return b.where(abs(x - whole) >= 0.5, whole + b.sign(x), whole)


@converts("isclose allclose")
def closeness(op: Operation) -> Any:
    given = op.argument("Rtol rtol", 1e-5), op.argument("Atol atol", 1e-8)
    tolerances = (float(x) if isinstance(x, str) else x for x in given)
    operands = op.input("Input"), op.input("Other")
    return op.b.op(f"pd_op.{op.type}", *operands, *tolerances, op.get("equal_nan", False))


# Activations.


@converts("relu6")
def relu6(op: Operation) -> Any:
    x, threshold = op.input(), op.get("threshold", 6)
    return op.b.relu6(x) if threshold == 6 else op.b.clip(x, 0, threshold)


@converts("swish")
def swish(op: Operation) -> Any:
    x, beta = op.input(), op.get("beta", 1)
    return op.b.swish(x) if beta == 1 else x * op.b.sigmoid(x * beta)


@converts("hard_swish")
def hard_swish(op: Operation) -> Any:
    x = op.input()
    offset, threshold, scale = op.get("offset", 3), op.get("threshold", 6), op.get("scale", 6)
    if (offset, threshold, scale) == (3, 6, 6):
        return op.b.hardswish(x)
    return x * op.b.clip(x + offset, 0, threshold) / scale


@converts("hard_shrink")
def hard_shrink(op: Operation) -> Any:
    x, threshold = op.input(), op.get("threshold", 0.5)
    if op.release.major > 2:  # Paddle 3 keeps a value equal to the threshold
        return op.b.hardshrink(x, threshold)
    return op.b.where(abs(x) <= threshold, 0, x)


# Reductions.


@converts("reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_all reduce_any")
@converts("reduce_amax reduce_amin frobenius_norm")
def reduce(op: Operation) -> Any:
    x, axes = op.input(), op.argument("AxisTensor AxisTensorList[] dim", [0])
    if (dtype := op.dtype("out_dtype")) and dtype != x.dtype:
        x = x.astype(dtype)
    axes = [] if op.get("reduce_all", False) else axes
    name = op.type.removeprefix("reduce_")
    keeping = "keep_dim" if name == "frobenius_norm" else "keepdim"
    result = op.b.op(f"pd_op.{name}", x, axes, **{keeping: bool(op.get("keep_dim", False))})
    if name != "sum" or result.dtype == x.dtype:
        return result
    return result.astype(dtype or op.declared("Out").type.dtype)  # not every release widens a sum


@converts("norm")
def normalize(op: Operation) -> Any:
    x = op.input()
    norm = op.b.sqrt(op.b.sum(x * x, op.get("axis"), keepdim=True) + op.get("epsilon", 1e-10))
    return {"Out": x / norm, "Norm": norm}


# Products.


@converts("matmul")
def matmul(op: Operation) -> Any:
    transposes = (bool(op.get(name, False)) for name in ("transpose_X", "transpose_Y"))
    product, alpha = op.b.matmul(op.input("X"), op.input("Y"), *transposes), op.get("alpha", 1)
    return product if alpha == 1 else op.b.scale(product, alpha)


@converts("mul")
def mul(op: Operation) -> Any:
    """Contracts the axes of X from `x_num_col_dims` on with those of Y before `y_num_col_dims`."""
    b, x, y = op.b, op.ranked("X"), op.ranked("Y")
    x_split = normal_axis(op.get("x_num_col_dims", 1), x.ndim)
    y_split = normal_axis(op.get("y_num_col_dims", 1), y.ndim)
    rows = x if x_split == x.ndim - 1 else b.flatten(x, x_split)
    if (y.ndim, y_split) == (2, 1):
        return b.matmul(rows, y)
    trailing = [size_of(b, y, axis) for axis in range(y_split, y.ndim)]
    product = b.matmul(rows, b.reshape(y, [-1, math.prod(trailing)]))
    return b.reshape(product, [0] * x_split + trailing)


@converts("affine_channel")
def affine_channel(op: Operation) -> Any:
    x = op.ranked()
    shape = [-1] + [1] * (x.ndim - 2 if op.layout("data_layout") == "NCHW" else 0)
    return x * op.input("Scale").reshape(shape) + op.input("Bias").reshape(shape)
