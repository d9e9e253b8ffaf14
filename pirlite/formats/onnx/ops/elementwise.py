"""This module exports elementwise ops to ONNX.

Each op's own formula is traced, unless ONNX has an equivalent op that runtimes can fuse.
"""

import functools
from typing import Any

import numpy as np

from pirlite.dialects.formula import clamp
from pirlite.dialects.pd_op.arithmetic import nearest_integer
from pirlite.formats.onnx.converters import Fields, Inexpressible, converts, need
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.formats.onnx.math import OnnxMath
from pirlite.runtime.dtypes import FLOAT32, INT64, converted
from pirlite.runtime.interruptions import reraise_interruption


def by_formula(g: OnnxGraph, a: Fields) -> Any:
    """Exports an op by tracing its formula with `OnnxMath`."""
    operands = [getattr(a, name) for name, field in a.op.FIELDS.items() if field.is_operand]
    try:
        result = a.op.traced(OnnxMath(g), operands)
    except Exception as error:  # a user's formula may do anything that works on arrays
        reraise_interruption(error)
        raise Inexpressible(f"whose formula needs more ({error})") from error
    need(isinstance(result, OnnxValue), "whose formula gives a constant")
    return result


@converts("relu relu6 sigmoid swish silu hardswish hardsigmoid leaky_relu gelu")
def _activation(g: OnnxGraph, a: Fields) -> Any:
    x = a.x
    if x.dtype != FLOAT32:
        return by_formula(g, a)
    match a.op.name.removeprefix("pd_op."):
        case "relu6":
            return g("Clip", x, x.like(0), x.like(6))
        case "swish" | "silu":
            return x * g("Sigmoid", x)
        case "hardswish":
            return x * g("HardSigmoid", x, alpha=1 / 6, beta=0.5)
        case "hardsigmoid":
            return g("HardSigmoid", x, alpha=a.slope, beta=a.offset)
        case "leaky_relu":
            return g("LeakyRelu", x, alpha=a.negative_slope)
        case "gelu":
            return g("Gelu", x, approximate="tanh" if a.approximate else "none")
        case name:
            return g(name.capitalize(), x)


def number_like(g: OnnxGraph, given: Any, x: OnnxValue) -> Any:
    """Converts a constant or computed scalar argument to the dtype of `x`."""
    if isinstance(given, OnnxValue):
        return OnnxMath(g).cast(given.reshape(), x.dtype)
    return x.like(given)


@converts("scale", computed="scale")
def _scale(g: OnnxGraph, a: Fields) -> Any:
    if not a.op.late_arguments:
        return by_formula(g, a)
    scale = number_like(g, a.scale, a.x)
    return a.x * scale + a.bias if a.bias_after_scale else (a.x + a.bias) * scale


def _bound(g: OnnxGraph, given: Any, a: Fields) -> Any:
    """Converts a bound of `clip`, saturating to an integer dtype's range. A cast would wrap."""
    dtype, m = a.op.result.dtype, OnnxMath(g)
    if dtype.kind not in "iu":
        return number_like(g, given, a.x)
    if not isinstance(given, OnnxValue):
        return a.x.like(nearest_integer(given, dtype))
    limits = np.iinfo(dtype)
    return clamp(m, m.cast(given.reshape(), INT64), limits.min, limits.max).astype(a.x.dtype)


@converts("clip", computed="min max")
def _clip(g: OnnxGraph, a: Fields) -> Any:
    return clamp(OnnxMath(g), a.x, _bound(g, a.min, a), _bound(g, a.max, a))


@converts("dropout", computed="p")
def _dropout(g: OnnxGraph, a: Fields) -> Any:
    if a.mode == "upscale_in_train":
        return a.x
    if not a.op.late_arguments:
        return by_formula(g, a)
    return a.x * (1 - number_like(g, a.p, a.x))


@converts("isclose", computed="rtol atol")
def _isclose(g: OnnxGraph, a: Fields) -> Any:
    x, y, (rtol, atol) = a.x, a.y, (number_like(g, each, a.x) for each in (a.rtol, a.atol))
    is_close = (x == y) | (g("Abs", x - y) <= g("Abs", y) * rtol + atol)
    return is_close | ((x != x) & (y != y)) if a.equal_nan else is_close


@converts("pow elementwise_pow")
def _power(g: OnnxGraph, a: Fields) -> Any:
    if a.x.dtype.kind == "f":
        return by_formula(g, a)
    exponent = a.y if isinstance(a.y, OnnxValue) else int(converted(a.y, INT64))
    return OnnxMath(g).whole_power(a.x, exponent)


@converts("prelu")
def _prelu(g: OnnxGraph, a: Fields) -> Any:
    x, is_first = a.x, a.mode == "channel" and a.data_format == "NCHW"
    shape = x.sizes(1) if a.mode == "element" else [-1] + [1] * (x.rank - 2) * is_first
    return g("PRelu", x, a.alpha.reshape([] if a.mode == "all" else shape))


@converts("add_n")
def _add_n(g: OnnxGraph, a: Fields) -> Any:
    return functools.reduce(OnnxValue.__add__, a.inputs)
