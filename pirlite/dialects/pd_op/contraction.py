"""This module decomposes an einsum into transposes, sums and matmuls. `b` is always a builder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pirlite.dialects.decomposing import size_of
from pirlite.ir.value import Value

_TYPICAL_SIZE = 64
"""The size assumed for each dynamic axis when the contraction order is chosen."""


class EinsumOperand(NamedTuple):
    """A tensor and its einsum subscripts."""

    value: Value
    letters: str
    """One letter for each axis, with no letter repeated."""

    def size(self, letter: str) -> int | None:
        return self.value.shape[self.letters.index(letter)]


def contract(b: Any, operands: Sequence[EinsumOperand], result: str) -> Value:
    """Builds the einsum of `operands` whose output subscripts are `result`."""
    remaining = list(operands)
    for positions in _order_of_products(operands, result):
        product, *factors = (remaining[at] for at in positions)
        remaining = [x for at, x in enumerate(remaining) if at not in positions]
        while factors:
            factor = factors.pop(0)
            needed = result + "".join(x.letters for x in remaining + factors)
            product = _product(b, product, factor, needed)
        remaining.append(product)
    (last,) = remaining
    return _arranged(b, _summed(b, last, result), result)


def _order_of_products(operands: Sequence[EinsumOperand], result: str) -> list[tuple[int, ...]]:
    """Returns the contraction order, in the form of NumPy's `einsum_path`.

    Each step removes the operands at some positions, and appends their product.
    """
    if len(operands) < 3:
        return [tuple(range(len(operands)))]
    known = {c: n for x in operands for c in x.letters if (n := x.size(c)) not in (None, 1)}
    shapes = ([x.size(c) or known.get(c) or _TYPICAL_SIZE for c in x.letters] for x in operands)
    equation = f"{','.join(x.letters for x in operands)}->{result}"
    return list(np.einsum_path(equation, *(np.broadcast_to(0, shape) for shape in shapes))[0][1:])


def _product(b: Any, x: EinsumOperand, y: EinsumOperand, needed: str) -> EinsumOperand:
    """Contracts two operands, summing over every letter that is not in `needed`."""
    # An axis of size 1 broadcasts, so the other operand alone is summed along it.
    shared = [c for c in x.letters if c in y.letters and 1 not in (x.size(c), y.size(c))]
    depth = "".join(c for c in shared if c not in needed)
    x, y = (_summed(b, each, needed + depth) for each in (x, y))
    batch = "".join(c for c in x.letters if c in y.letters and c not in depth)
    rows, columns = ("".join(c for c in each.letters if c not in batch + depth) for each in (x, y))
    if not depth:
        letters = batch + rows + columns
        return EinsumOperand(_arranged(b, x, letters) * _arranged(b, y, letters), letters)

    common = {c: _common_size(b, x, y, c) for c in depth}
    x, y = _stretched(b, x, common), _stretched(b, y, common)
    sizes = [y.size(c) for c in columns]
    merged = columns if all(sizes) else columns[-1:]  # only known sizes can be taken apart again
    outer = batch + rows[:-1] + columns.removesuffix(merged)
    y_outer = outer.lstrip(rows[:-1])  # a weight stays one matrix, for all the rows of a batch
    left = _as_matrices(b, x, outer, rows[-1:], depth)
    product = left @ _as_matrices(b, y, y_outer, depth, merged)
    if len(merged) != 1:
        kept = [0] * (len(outer) + 1)
        product = b.reshape(product, kept + sizes) if merged else b.squeeze(product, -1)
    product = product if rows else b.squeeze(product, len(outer))
    return EinsumOperand(product, outer + rows[-1:] + merged)


def _summed(b: Any, x: EinsumOperand, kept: str) -> EinsumOperand:
    """Sums x over the axes whose letters are not in `kept`."""
    axes = [axis for axis, c in enumerate(x.letters) if c not in kept]
    total = b.sum(x.value, axes, x.value.dtype.name) if axes else x.value
    return EinsumOperand(total, "".join(c for c in x.letters if c in kept))


def _common_size(b: Any, x: EinsumOperand, y: EinsumOperand, letter: str) -> Any:
    """Returns the broadcast size of a letter: an int if either size is static, or else a value."""
    known = [size for each in (x, y) if (size := each.size(letter)) is not None]
    if known:
        return known[0]
    first, second = (size_of(b, each.value, each.letters.index(letter)) for each in (x, y))
    return b.where(first == 1, second, first)


def _stretched(b: Any, x: EinsumOperand, sizes: dict[str, Any]) -> EinsumOperand:
    """Expands the dynamic axes of x to `sizes`.

    An einsum broadcasts a contracted axis that turns out to have size 1, but a matmul does not.
    """
    unknown = {c: size for c, size in sizes.items() if x.size(c) is None}
    shape = [unknown.get(c, -1) for c in x.letters]
    return EinsumOperand(b.expand(x.value, shape), x.letters) if unknown else x


def _as_matrices(b: Any, x: EinsumOperand, outer: str, rows: str, columns: str) -> Value:
    """Arranges x with an axis for each `outer` letter, one for `rows` and one for `columns`."""
    value, start = _arranged(b, x, outer + rows + columns), len(outer)
    for axis, letters in enumerate((rows, columns), start):
        if len(letters) != 1:
            last = axis + len(letters) - 1
            value = b.flatten(value, axis, last) if letters else b.unsqueeze(value, axis)
    return value


def _arranged(b: Any, x: EinsumOperand, letters: str) -> Value:
    """Transposes x into the order of `letters`, adding an axis of size 1 for each that x lacks."""
    order = [x.letters.index(c) for c in letters if c in x.letters]
    value: Value = x.value if order == sorted(order) else b.transpose(x.value, order)
    missing = [axis for axis, c in enumerate(letters) if c not in x.letters]
    return b.unsqueeze(value, missing) if missing else value
