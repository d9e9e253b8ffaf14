"""This module imports ONNX's arithmetic, logic, mathematical functions and activations.

The elementwise ops that have no converter here are imported through their function bodies.
"""

import functools
from typing import Any

import numpy as np

from pirlite.formats.onnx.importers.quantisation import as_value
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.formats.onnx.tensors import dtype_called, supported
from pirlite.ir.registry import op_called
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT64, INT64, SHORT_DTYPE_NAMES, DType, converted, kind_of

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Exp Expm1 Floor
    HardSwish Log Log1p Mish Reciprocal Round Sigmoid Sign Sin Sinh Softsign Sqrt Tan Tanh Where"""
_RENAMED = {
    "Sub": "subtract",
    "Mul": "multiply",
    "Less": "less_than",
    "LessOrEqual": "less_equal",
    "Greater": "greater_than",
    "GreaterOrEqual": "greater_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "Not": "logical_not",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "BitwiseNot": "bitwise_not",
    "IsNaN": "isnan",
}


@imports(" ".join([_SAME_NAME, *_RENAMED]))
def same_op(n: Node, *operands: Value) -> Any:
    name = _RENAMED.get(n.kind, n.kind.lower())
    count = sum(field.is_operand for field in op_called(name).FIELDS.values())
    need(len(operands) == count, f"with {len(operands)} inputs")
    return getattr(n.b, name)(*operands)


def is_float(x: Value) -> bool:
    return kind_of(x.dtype) == "f"


@imports("Identity", takes_arrays=True)
def identity(n: Node, x: Any = None) -> Any:
    return x


@imports("Cast", ignoring="saturate round_mode", takes_arrays=True)
def cast(n: Node, x: Any) -> Any:
    """Imports `Cast`. The ignored attributes apply only to 8-bit floats, which pirlite lacks."""
    return _in_dtype(n, x, dtype_called(n["to"]))


@imports("CastLike", ignoring="saturate round_mode", takes_arrays=True)
def cast_like(n: Node, x: Any, target: Any) -> Any:
    return _in_dtype(n, x, supported(target.dtype))


def _in_dtype(n: Node, x: Any, dtype: DType) -> Any:
    if x.dtype == dtype:
        return x
    if isinstance(x, np.ndarray) and x.dtype.name not in SHORT_DTYPE_NAMES:
        need(x.dtype.kind not in "Oc", "of strings or complex numbers")
        return converted(x if x.dtype.kind == "u" else x.astype(FLOAT64), dtype)
    return as_value(n, x).astype(dtype)


@imports("Neg")
def neg(n: Node, x: Value) -> Any:
    return -x


@imports("Erf")
def erf(n: Node, x: Value) -> Any:
    return n.b.erf(x) if is_float(x) else n.b.erf(x).astype(x.dtype)


@imports("Div")
def div(n: Node, x: Value, y: Value) -> Any:
    """Imports `Div`, which truncates integers, whereas pirlite's division rounds down."""
    if is_float(x):
        return x / y
    if x.dtype.kind == "u" or all(map(n.known.is_never_negative, (x, y))):
        return x // y
    quotient = x // y
    return quotient + ((quotient < 0) & (quotient * y != x)).astype(x.dtype)


@imports("Mod")
def mod(n: Node, x: Value, y: Value) -> Any:
    """Imports `Mod`. With `fmod`, the result has the sign of `x`."""
    if not n["fmod"] or x.dtype.kind == "u":
        return x % y
    if not is_float(x):
        return x - div(n, x, y) * y
    size = abs(x) % abs(y)
    return n.b.where(x == 0, x + size * x, n.b.where(x < 0, -size, size))


@imports("Pow")
def power(n: Node, x: Value, y: Value) -> Any:
    exponent = n.known.number(y)
    if is_float(x) and exponent is not None and y.ndim <= x.ndim:
        return n.b.pow(x, float(exponent))
    if x.dtype == y.dtype:
        return x**y
    wide = FLOAT64 if is_float(x) or is_float(y) else INT64
    return (x.astype(wide) ** y.astype(wide)).astype(x.dtype)


@imports("BitShift")
def bit_shift(n: Node, x: Value, y: Value) -> Any:
    """Multiplies or divides by powers of two, in two steps because 2**63 overflows int64."""
    is_left, bits = n.choice("direction", {"LEFT": True, "RIGHT": False}), 8 * x.dtype.itemsize
    count, wide = y.astype(INT64), x.astype(INT64)
    count = n.b.where((count < 0) | (count > bits), bits, count)
    powers = n.known.value(2 ** np.arange(33, dtype=INT64))
    for part in (count // 2, count - count // 2):
        wide = wide * powers[part] if is_left else wide // powers[part]
    return wide.astype(x.dtype)


@imports("Max Min Sum Mean")
def of_several(n: Node, first: Value, *rest: Value) -> Any:
    combine = {"Max": n.b.maximum, "Min": n.b.minimum}.get(n.kind, n.b.add)
    result = functools.reduce(combine, rest, first)
    return result / (len(rest) + 1) if n.kind == "Mean" else result


@imports("IsInf")
def is_inf(n: Node, x: Value) -> Any:
    signs = ((x > 0) & bool(n["detect_positive"])) | ((x < 0) & bool(n["detect_negative"]))
    return n.b.isinf(x) & signs


@imports("Clip")
def clip(n: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Any:
    """Imports `Clip`. If the bounds cross, the upper bound wins."""
    if n.opset < 11:
        return n.b.clip(x, min(n["min"], n["max"]), n["max"])
    least = -np.inf if low is None else n.known.number(low)
    most = np.inf if high is None else n.known.number(high)
    if is_float(x) and None not in (least, most) and least <= most:
        return n.b.clip(x, least, most)
    return x.clip(*(None if bound is None else bound.reshape(()) for bound in (low, high)))


@imports("Relu")
def relu(n: Node, x: Value) -> Any:
    return n.b.relu(x) if is_float(x) else n.b.maximum(x, 0)


@imports("PRelu")
def prelu(n: Node, x: Value, slope: Value) -> Any:
    return n.b.where(x < 0, x * slope, x)


@imports("LeakyRelu Elu Celu")
def with_alpha(n: Node, x: Value) -> Any:
    return getattr(n.b, "leaky_relu" if n.kind == "LeakyRelu" else n.kind.lower())(x, n["alpha"])


@imports("ThresholdedRelu")
def thresholded_relu(n: Node, x: Value) -> Any:
    """Uses `where`, because ONNX maps NaN to 0 and pirlite's own op propagates NaN."""
    return n.b.where(x > n["alpha"], x, 0)


@imports("Selu")
def selu(n: Node, x: Value) -> Any:
    return n.b.selu(x, n["gamma"], n["alpha"])


@imports("HardSigmoid")
def hard_sigmoid(n: Node, x: Value) -> Any:
    return n.b.hardsigmoid(x, n["alpha"], n["beta"])


@imports("Softplus")
def softplus(n: Node, x: Value) -> Any:
    """Uses a threshold of 40, above which softplus(x) equals x exactly in float64."""
    return n.b.softplus(x, threshold=40.0)


@imports("Gelu")
def gelu(n: Node, x: Value) -> Any:
    return n.b.gelu(x, n.choice("approximate", {"none": False, "tanh": True}))


@imports("Dropout", ignoring="ratio seed")
def dropout(n: Node, x: Value, ratio: Value | None = None, training: Value | None = None) -> Any:
    is_off = training is None or n.known.number(training) is False or n.known.number(ratio) == 0
    need(is_off, "in training mode")
    return [x, n.b.full_like(x, 1, "bool" if n.opset >= 10 else None)]
