"""This module imports ONNX's matrix products, softmaxes and normalisations."""

from typing import Any

from pirlite.formats.onnx.importers.elementwise import is_float
from pirlite.formats.onnx.importers.indexing import along
from pirlite.formats.onnx.importers.padding import padded
from pirlite.formats.onnx.importers.shapes import reshaped
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64


def in_dtype_of(x: Value, like: Value) -> Value:
    return x if x.dtype == like.dtype else x.astype(like.dtype)


@imports("MatMul")
def mat_mul(n: Node, x: Value, y: Value) -> Any:
    return x @ y


@imports("Gemm")
def gemm(n: Node, x: Value, y: Value, bias: Value | None = None) -> Any:
    alpha, beta = n["alpha"], n["beta"]
    result = n.b.matmul(x, y, bool(n["transA"]), bool(n["transB"]))
    if not is_float(x) and (alpha, beta) != (1, 1):
        result = result.astype(FLOAT64)
    result = result if alpha == 1 else result * alpha
    if bias is not None and beta:
        result += in_dtype_of(bias, result) if beta == 1 else in_dtype_of(bias, result) * beta
    return in_dtype_of(result, x)


@imports("Einsum")
def einsum(n: Node, *operands: Value) -> Any:
    return n.b.einsum(list(operands), n["equation"])


@imports("Softmax LogSoftmax Hardmax")
def softmax(n: Node, x: Value) -> Any:
    """Imports the softmax family. Before opset 13, the axes from `axis` on are flattened."""
    axis = normal_axis(n["axis"], x.ndim)
    rows = n.b.flatten(x, axis) if n.opset < 13 and axis < x.ndim - 1 else x
    if n.kind == "Hardmax":
        positions = along(n.b.arange(0, n.known.size(rows, axis)), axis, rows.ndim)
        result = (positions == rows.argmax(axis, keepdims=True)).astype(x.dtype)
    else:
        apply = n.b.softmax if n.kind == "Softmax" else n.b.log_softmax
        result = apply(rows, -1 if axis == rows.ndim - 1 else axis)
    return result if rows is x else reshaped(n, result, n.known.sizes(x))


@imports("BatchNormalization", ignoring="momentum")
def batch_norm(n: Node, x: Value, scale: Value, bias: Value, mean: Value, variance: Value) -> Any:
    need(not n.get("training_mode"), "in training mode")
    if not n.get("spatial", 1) and scale.ndim > 1:  # before opset 9, each pixel may have its own
        return (x - mean) * n.b.rsqrt(variance + n["epsilon"]) * scale + bias
    rows = x[:, None] if x.ndim == 1 else x
    result = n.b.batch_norm(rows, mean, variance, scale, bias, epsilon=n["epsilon"])
    return result[:, 0] if x.ndim == 1 else result


@imports("InstanceNormalization")
def instance_norm(n: Node, x: Value, scale: Value, bias: Value) -> Any:
    """Imports the op as a layer norm over each channel's pixels, which has a generated kernel."""
    need(x.ndim > 2, "without spatial axes")
    rows = n.b.layer_norm(n.b.flatten(x, 2), epsilon=n["epsilon"])
    result = rows * scale[:, None] + bias[:, None]
    return reshaped(n, result, n.known.sizes(x))


@imports("GroupNormalization", ignoring="stash_type")
def group_norm(n: Node, x: Value, scale: Value, bias: Value) -> Any:
    """Imports `GroupNormalization`. Before opset 21, scale and bias are per group."""
    groups = n["num_groups"]
    if n.opset < 21:
        each = n.known.size(x, 1) // groups
        scale, bias = (n.b.tile(vector[:, None], [1, each]).flatten() for vector in (scale, bias))
    return n.b.group_norm(x, scale, bias, n["epsilon"], groups)


@imports("LayerNormalization", ignoring="stash_type", is_standard=False)
def layer_norm(n: Node, x: Value, scale: Value, bias: Value | None = None) -> Any:
    """Imports `LayerNormalization`, which ONNX Runtime also writes in opsets that predate it."""
    axis, epsilon = normal_axis(n.get("axis", -1), x.ndim), n.get("epsilon", 1e-5)
    if axis == x.ndim - 1 and all(v is None or v.shape == x.shape[-1:] for v in (scale, bias)):
        result = n.b.layer_norm(x, scale, bias, epsilon)
    else:
        rows = n.b.layer_norm(n.b.flatten(x, axis), epsilon=epsilon)
        result = reshaped(n, rows, n.known.sizes(x)) * scale
        result = result if bias is None else result + bias
    if not (n.uses(1) or n.uses(2)):
        return result
    wide, axes = x.astype(FLOAT32), tuple(range(axis, x.ndim))
    return [
        result,
        wide.mean(axes, keepdims=True),
        n.b.rsqrt(wide.var(axes, keepdims=True) + epsilon),
    ]


@imports("RMSNormalization", ignoring="stash_type")
@imports("SimplifiedLayerNormalization", ignoring="stash_type", is_standard=False)
def rms_norm(n: Node, x: Value, scale: Value) -> Any:
    need(normal_axis(n.get("axis", -1), x.ndim) == x.ndim - 1, "over several axes")
    return in_dtype_of(n.b.rms_norm(x, in_dtype_of(scale, x), n.get("epsilon", 1e-5)), scale)


@imports("LpNormalization")
def lp_norm(n: Node, x: Value) -> Any:
    norm = n.b.p_norm(x, n.choice("p", {1: 1, 2: 2}), n["axis"], keepdim=True)
    return n.b.where(norm == 0, 0, x / norm)


@imports("LRN")
def local_response_norm(n: Node, x: Value) -> Any:
    size = n["size"]
    sides = [((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2)
    windows = n.b.arange(0, n.known.size(x, 1))[:, None] + n.b.arange(0, size)
    total = padded(n, x * x, sides)[:, windows].sum(2)
    return x / n.b.pow(total * (n["alpha"] / size) + n["bias"], n["beta"])
