"""This module imports ONNX Runtime's `Attention` and `MultiHeadAttention` as `attention`."""

from typing import Any

from pirlite.formats.onnx.importers.microsoft import plus
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT64

_LOWEST = -3.4028234663852886e38
"""The score that ONNX Runtime's causal mask gives to later tokens."""


def _heads(n: Node, x: Value) -> Value:
    """Reshapes [batch, length, heads * width] to [batch, heads, length, width]."""
    count = n["num_heads"]
    return x.reshape(0, 0, count, n.known.size(x, 2) // count).swapaxes(1, 2)


def _is_seen(n: Node, mask: Value, batch: Any, count: Any) -> Value:
    """Returns a boolean mask of the keys that may be attended to.

    `mask` holds 0s and 1s, or each row's length, or each row's end and start.
    """
    if mask.ndim > 1:
        need(mask.ndim < 4, "with a mask of 4 axes")
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    bounds, positions = mask.astype(INT64).reshape(-1, batch, 1, 1, 1), n.b.arange(0, count)
    has_starts = n.known.scalar(n.known.size(bounds, 0)) == 2
    is_seen: Value = (positions < bounds[0]) & (positions >= n.b.where(has_starts, bounds[-1], 0))
    return is_seen


def _attended(
    n: Node, queries: Value, keys: Value, values: Value, mask: Value | None, bias: Value | None
) -> Any:
    """Applies attention to operands with a head axis, and merges the heads in the result."""
    b, (batch, _, length, width), count = n.b, n.known.sizes(queries), n.known.size(keys, 2)
    if not n.get("scale") and not isinstance(width, int):
        queries, width = queries * b.rsqrt(width.astype(FLOAT32)), 1
    terms = [] if bias is None else [bias]
    penalty = n.known.scalar(n.get("mask_filter_value", -10000.0), FLOAT32)
    if mask is not None:
        terms.append(b.where(_is_seen(n, mask, batch, count), 0, penalty))
    total = sum(terms[1:], terms[0]) if terms else None
    if n.get("unidirectional"):
        is_earlier = b.arange(0, count) <= b.arange(count - length, count)[:, None]
        total = b.where(is_earlier, n.known.scalar(0, FLOAT32) if total is None else total, _LOWEST)
    mixed = b.attention(queries, keys, values, total, n.get("scale") or width**-0.5)
    return b.flatten(mixed.swapaxes(1, 2), 2)


def _need_no_more(n: Node, rest: tuple[Any, ...]) -> None:
    need(not rest and not n.get("past_present_share_buffer"), "with a shared cache buffer")
    need(not n.get("do_rotary"), "with rotary embeddings")


@imports("com.microsoft.Attention", ignoring="rotary_embedding_dim")
def attention(
    n: Node,
    x: Value,
    w: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    extra: Value | None = None,
    *rest: Any,
) -> Any:
    """Imports `Attention`, whose matrix `w` holds the query, key and value projections."""
    _need_no_more(n, rest)
    widths = n.get("qkv_hidden_sizes") or [n.known.size(w, 1) // 3] * 3
    projected = n.b.split(plus(x @ w, bias), widths, 2)
    queries, keys, values = (_heads(n, part) for part in projected)
    if past is not None:
        keys, values = (n.b.concat([past[at], new], 2) for at, new in enumerate((keys, values)))
    present = n.b.stack([keys, values]) if n.uses(1) else None
    return [_attended(n, queries, keys, values, mask, extra), present]


@imports("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    n: Node,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    extra: Value | None = None,
    past_keys: Value | None = None,
    past_values: Value | None = None,
    *rest: Any,
) -> Any:
    """Imports `MultiHeadAttention`.

    Keys and values are laid out like the queries, or have a head axis, or are packed together.
    """
    _need_no_more(n, rest)
    if key is None:
        parts = [n.b.flatten(query[:, :, :, at], 2) for at in range(3)]
    elif value is None:
        parts = [query, *(n.b.flatten(key[:, :, :, at], 2) for at in range(2))]
    else:
        parts = [query, key, value]
    width = n.known.size(parts[0], 2)
    biases = [None] * 3 if bias is None else n.b.split(bias, [width, width, -1])
    queries, keys, values = (
        part if part.ndim == 4 else _heads(n, plus(part, own))
        for part, own in zip(parts, biases, strict=True)
    )
    if past_keys is not None and past_values is not None:
        keys, values = n.b.concat([past_keys, keys], 2), n.b.concat([past_values, values], 2)
    return [_attended(n, queries, keys, values, mask, extra), keys, values]
