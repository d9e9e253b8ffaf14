"""This module imports ONNX's quantised ops. Weights stay integers, and products are exact."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from pirlite.formats.onnx.importers.convolution import conv
from pirlite.formats.onnx.importers.indexing import along, taken
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.formats.onnx.tensors import dtype_called, numpy_dtype, supported
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, DType

_CARRIERS = {"int2": "int8", "uint2": "uint8", "int4": "int8", "uint4": "uint8", "uint16": "int32"}
"""Maps each integer dtype that pirlite lacks to a wider dtype that holds its values."""


class QuantizedValue(NamedTuple):
    """Integers of a dtype that pirlite lacks, stored in a wider dtype.

    Ordinary ops refuse them, because overflow would not wrap as the narrow dtype requires.
    """

    quantised: Value
    dtype: DType


def as_value(n: Node, item: Any) -> Value:
    """Converts a value, a constant array or a `QuantizedValue` to a plain value."""
    if isinstance(item, np.ndarray):
        carrier = _CARRIERS.get(item.dtype.name) or supported(item.dtype)
        return n.known.value(item.astype(carrier, copy=False))
    value: Value = item.quantised if isinstance(item, QuantizedValue) else item
    return value


def _spread(n: Node, numbers: Value, x: Value) -> Value:
    """Shapes per-tensor, per-axis or per-block scales or zero points to broadcast with `x`."""
    block, axis = n.get("block_size"), n.get("axis", 1)
    if block and numbers.ndim == x.ndim:
        return taken(numbers, n.b.arange(0, n.known.size(x, axis)) // block, axis)
    return (
        numbers.reshape(())
        if set(numbers.shape) <= {1}
        else along(numbers, normal_axis(axis, x.ndim), x.ndim)
    )


def _rounded(n: Node, steps: Value, zero: Value | None, dtype: DType) -> Any:
    """Rounds `steps` to the nearest integers, adds the zero point and saturates to `dtype`."""
    need(dtype.name in _CARRIERS or dtype.name in ("int8", "uint8", "int16"), f"to {dtype.name}")
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    whole = n.b.round(steps).astype(FLOAT32)
    whole = n.b.clip(
        whole if zero is None else whole + zero.astype(FLOAT32), int(limits.min), int(limits.max)
    )
    return (
        QuantizedValue(whole.astype(_CARRIERS[dtype.name]), dtype)
        if dtype.name in _CARRIERS
        else whole.astype(dtype)
    )


def _centred(x: Value, zero: Value | None, dtype: DType) -> Value:
    return x.astype(dtype) if zero is None else x.astype(dtype) - zero.astype(dtype)


@imports("QuantizeLinear", ignoring="saturate", takes_arrays=True)
def quantize(n: Node, x: Any, scale: Any, zero: Any = None) -> Any:
    dtype = numpy_dtype(n.get("output_dtype") or 2) if zero is None else zero.dtype
    x, scale = as_value(n, x), as_value(n, scale)
    precision = dtype_called(n["precision"]) if n.get("precision") else scale.dtype
    steps = x.astype(precision) / _spread(n, scale, x).astype(precision)
    return _rounded(n, steps, None if zero is None else _spread(n, as_value(n, zero), x), dtype)


@imports("DequantizeLinear", takes_arrays=True)
def dequantize(n: Node, x: Any, scale: Any, zero: Any = None) -> Any:
    x, scale = as_value(n, x), as_value(n, scale)
    centred = _centred(x, None if zero is None else _spread(n, as_value(n, zero), x), FLOAT32)
    dtype = dtype_called(n["output_dtype"]) if n.get("output_dtype") else scale.dtype
    return (centred * _spread(n, scale, x).astype(FLOAT32)).astype(dtype)


@imports("DynamicQuantizeLinear")
def dynamic_quantize(n: Node, x: Value) -> Any:
    """Imports the op. An input of all zeros gets a scale of 1, as in ONNX Runtime."""
    with_zero = (
        n.b.concat([x.flatten(), n.b.full([1], 0, x.dtype)]) if 0 in x.shape else x.flatten()
    )
    least, most = n.b.minimum(with_zero.min(), 0), n.b.maximum(with_zero.max(), 0)
    scale = n.b.where(most == least, 1, (most - least) / 255)
    zero = _rounded(n, 0 - least / scale, None, np.dtype("uint8"))
    return [_rounded(n, x / scale, zero, np.dtype("uint8")), scale, zero]


def _for_rows(numbers: Value | None) -> Value | None:
    """Turns a vector with an entry for each row of the left matrix into a column."""
    is_list = numbers is not None and numbers.ndim == 1 and numbers.shape != (1,)
    return numbers[:, None] if numbers is not None and is_list else numbers


@imports("MatMulInteger")
def mat_mul_integer(
    n: Node, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Any:
    return _centred(x, _for_rows(x_zero), INT32) @ _centred(y, y_zero, INT32)


@imports("QLinearMatMul")
def q_linear_mat_mul(
    n: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value,
    scale: Value,
    zero: Value,
) -> Any:
    first, second, last = (each.astype(FLOAT32) for each in (x_scale, y_scale, scale))
    product = mat_mul_integer(n, x, y, x_zero, y_zero).astype(FLOAT32)
    return _rounded(n, product * (_for_rows(first) * second / last), zero, zero.dtype)


@imports("ConvInteger")
def conv_integer(
    n: Node, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Any:
    """Convolves in float64, which is exact here, because pirlite's convolutions need floats."""
    w_zero = None if w_zero is None else along(w_zero, 0, w.ndim)
    return conv(n, _centred(x, x_zero, FLOAT64), _centred(w, w_zero, FLOAT64)).astype(INT32)


@imports("QLinearConv")
def q_linear_conv(
    n: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
) -> Any:
    sums = conv_integer(n, x, w, x_zero, w_zero)
    sums = sums if bias is None else sums + along(bias, 1, x.ndim)
    return _rounded(
        n, sums.astype(FLOAT32) * along(x_scale * w_scale / scale, 1, x.ndim), zero, zero.dtype
    )
