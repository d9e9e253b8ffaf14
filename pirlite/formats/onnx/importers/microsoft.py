"""This module imports the fused `com.microsoft` ops, apart from attention.

ONNX Runtime's optimiser leaves these ops in published models.
"""

from typing import Any

from pirlite.formats.onnx.importers.quantisation import dynamic_quantize, mat_mul_integer
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32


def plus(x: Value, bias: Value | None) -> Value:
    """Adds a bias that may be absent."""
    return x if bias is None else x + bias


@imports("com.microsoft.Gelu com.microsoft.BiasGelu com.microsoft.FastGelu")
def gelu(n: Node, x: Value, bias: Value | None = None) -> Any:
    return n.b.gelu(plus(x, bias), n.kind == "FastGelu")


@imports("com.microsoft.QuickGelu")
def quick_gelu(n: Node, x: Value) -> Any:
    return x * n.b.sigmoid(x * n.get("alpha", 1.702))


@imports("com.microsoft.FusedMatMul")
def fused_mat_mul(n: Node, x: Value, y: Value) -> Any:
    """`transBatch` moves the first axis behind the other batch axes."""
    x, y = (
        each.transpose(*range(1, each.ndim - 1), 0, -1) if n.get(f"transBatch{name}") else each
        for each, name in ((x, "A"), (y, "B"))
    )
    product = n.b.matmul(x, y, bool(n.get("transA")), bool(n.get("transB")))
    return product if n.get("alpha", 1) == 1 else product * n["alpha"]


@imports("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    n: Node,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
) -> Any:
    need(not (n.uses(1) or n.uses(2)), "with its statistics as outputs")
    total = plus(x + skip, bias)
    normed = n.b.layer_norm(total, scale, shift, n.get("epsilon", 1e-12))
    return [normed, None, None, total]


@imports("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(n: Node, x: Value, skip: Value, scale: Value, bias: Value | None = None) -> Any:
    need(not (n.uses(1) or n.uses(2)), "with its statistics as outputs")
    total = plus(x + skip, bias)
    normed = n.b.rms_norm(total, scale, n.get("epsilon", 1e-12))
    return [normed, None, None, total]


@imports("com.microsoft.EmbedLayerNormalization", ignoring="mask_index_type")
def embed_layer_norm(
    n: Node,
    ids: Value,
    kinds: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    positions: Value | None = None,
) -> Any:
    """Imports `EmbedLayerNormalization`, whose second result counts each row's tokens."""
    b, (batch, length) = n.b, n.known.sizes(ids)
    total = b.embedding(ids, words)
    total = plus(
        total, b.embedding(b.arange(0, length) if positions is None else positions, places)
    )
    total = total if kinds is None else plus(total, b.embedding(kinds, segments))
    normed = b.layer_norm(total, scale, shift, n.get("epsilon", 1e-12))
    counts = (
        b.full_with_tensor(0, [batch], "int32") if mask is None else (mask == 1).sum(1, "int32")
    )
    return [normed, counts, total]


def _unpacked(n: Node, packed: Value, rows: int, bits: int) -> Any:
    """Unpacks `bits`-wide integers from bytes, low bits first, into `rows` rows."""
    fields = [packed // 2**shift % 2**bits for shift in range(0, 8, bits)] if bits < 8 else [packed]
    return n.b.stack(fields, -1).reshape(rows, -1)


@imports("com.microsoft.MatMulNBits", ignoring="accuracy_level")
def mat_mul_n_bits(
    n: Node,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
) -> Any:
    """Imports `MatMulNBits`. Each weight row has a scale and a zero point per block."""
    depth, columns, bits, block = n["K"], n["N"], n.get("bits", 4), n["block_size"]
    need(bits in (2, 4, 8), f"of {bits} bits")
    need(groups is None, "with group indices")
    count = (depth + block - 1) // block
    numbers = _unpacked(n, packed, columns, bits).reshape(columns, count, block).astype(FLOAT32)
    if zeros is not None and zeros.dtype.kind == "u":
        zeros = _unpacked(n, zeros, columns, bits)[:, :count].astype(FLOAT32)
    numbers -= 2 ** (bits - 1) if zeros is None else zeros.reshape(columns, count, 1)
    weights = (numbers * scales.reshape(columns, count, 1)).reshape(columns, -1)[:, :depth]
    return plus(n.b.matmul(x, weights, transpose_y=True), bias)


@imports("com.microsoft.MatMulIntegerToFloat")
def mat_mul_integer_to_float(
    n: Node,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    x_zero: Value | None = None,
    y_zero: Value | None = None,
    bias: Value | None = None,
) -> Any:
    product = mat_mul_integer(n, x, y, x_zero, y_zero).astype(FLOAT32)
    return plus(product * (x_scale * y_scale), bias)


@imports("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_mat_mul(
    n: Node,
    x: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value | None = None,
    bias: Value | None = None,
) -> Any:
    quantised, x_scale, x_zero = dynamic_quantize(n, x)
    return mat_mul_integer_to_float(n, quantised, y, x_scale, y_scale, x_zero, y_zero, bias)
