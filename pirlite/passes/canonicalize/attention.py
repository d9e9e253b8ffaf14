"""This rule recognises scaled dot-product attention, with or without a mask."""

import math

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add
from pirlite.dialects.pd_op.logic import MaskedFill, Where
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.polynomials import Polynomial
from pirlite.passes.canonicalize.rules import Rules, is_wide_float, maker_of, number_in

_LEAST_MOVED_SCALE = 2**-8
"""A smaller scale may be what keeps the product from overflowing, so it stays on its operand."""


def recognise_attention(op: Matmul, b: Builder) -> Value | None:
    softmax = maker_of(op.x)
    if not (isinstance(softmax, Softmax) and op.x.has_one_use and softmax.x.has_one_use):
        return None
    if not (_is_plain(op) and not op.transpose_y and softmax.axis in (-1, len(op.x.shape) - 1)):
        return None
    for scores, mask, fill, is_inverted in _maskings(softmax.x):
        products, scale = Polynomial(scores, is_shared_too=False).as_multiple() or (scores, 1.0)
        product = maker_of(products)
        if not (isinstance(product, Matmul) and _is_plain(product) and products.has_one_use):
            continue
        if product.y.constant is not None or not 1e-30 < abs(scale) < 1e30:
            return None
        (queries, first), (keys, second) = map(_without_its_scale, product.inputs)
        keys = keys if product.transpose_y else keys.mT
        mask = ~mask if mask is not None and is_inverted else mask
        return b.attention(queries, keys, op.y, mask, scale * first * second, fill)
    return None


def _is_plain(op: Matmul) -> bool:
    return is_wide_float(op.x) and not op.transpose_x and min(len(x.shape) for x in op.inputs) > 1


def _maskings(masked: Value) -> list[tuple[Value, Value | None, float, bool]]:
    """Lists the ways to read a softmax's input as masked scores.

    Each has the scores, the mask, the fill value, and whether true in the mask means masked out.
    """
    ways: list[tuple[Value, Value | None, float, bool]] = [(masked, None, -math.inf, False)]
    match op := maker_of(masked):
        case Add():
            ways += [(op.x, op.y, -math.inf, False), (op.y, op.x, -math.inf, False)]
        case Where() | MaskedFill():
            mask, chosen, other = op.inputs if isinstance(op, Where) else (op.mask, op.value, op.x)
            for scores, filler, is_inverted in ((chosen, other, False), (other, chosen, True)):
                fill = number_in(filler)
                if fill is not None and len(filler.shape) <= len(scores.shape):
                    ways.append((scores, mask, fill, is_inverted))
    return ways


def _without_its_scale(operand: Value) -> tuple[Value, float]:
    x, scale = Polynomial(operand, is_shared_too=False).as_multiple() or (operand, 1.0)
    return (x, scale) if _LEAST_MOVED_SCALE <= scale <= 1 else (operand, 1.0)


RULES: Rules = [(Matmul, recognise_attention)]
