"""This pass cancels two transposes with a reshape between them, as where pixels become tokens."""

from collections.abc import Sequence

from pirlite.analysis.symbolic_shapes import sizes_of
from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.shapes import Transpose, View
from pirlite.ir.types import covers
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.movement import checks_its_rank, collapse_transposes
from pirlite.passes.canonicalize.rules import maker_of
from pirlite.passes.rewrite import require, rewrite


@rewrite(Transpose, repeat=False)
def cancel_transposes(op: Transpose, b: Builder) -> Value | None:
    """Drop a transpose that undoes an earlier one, also if axes were merged or split in between."""
    if not op.is_built_in:
        return None
    view = op.x.producer
    if not (isinstance(view, View) and view.is_built_in):
        return collapse_transposes(op, b)
    if not isinstance(first := maker_of(view.x), Transpose):
        return None
    require(not checks_its_rank(view), "a squeeze must check an unknown size")
    old, new = sizes_of(view.x), sizes_of(view.result)
    for axis in range(min(len(old), len(new))):
        # The view must merge a run of axes into one, or split one into a run, and keep the rest.
        old_end, new_end = (
            axis + 1 + max(n, 0) for n in (len(old) - len(new), len(new) - len(old))
        )
        if old[:axis] != new[:axis] or old[old_end:] != new[new_end:]:
            continue
        before = _with_a_run_as_one(_inverse(first.order), axis, old_end)
        if before is not None and before == _with_a_run_as_one(op.order, axis, new_end):
            result = _regrouped(first.x, first.order[axis], old_end - axis, new[axis:new_end], b)
            require(covers(op.result.type, result.type), "the reshape fixes a size")
            require(sizes_of(result) == sizes_of(op.result), "the reshape checks a size")
            return result
    return None


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _with_a_run_as_one(order: Sequence[int], start: int, end: int) -> list[int] | None:
    """Returns the permutation with axes [start, end) merged, or None if it separates them."""
    at = order.index(start)
    if list(order[at : at + end - start]) != list(range(start, end)):
        return None
    return [n if n <= start else n - (end - start - 1) for n in order if not start < n < end]


def _regrouped(x: Value, axis: int, count: int, sizes: Sequence[int | str], b: Builder) -> Value:
    """Reshapes x, replacing the `count` axes from `axis` on by axes of the given sizes."""
    if len(sizes) == 1:
        return b.flatten(x, axis, axis + count - 1)
    if len(sizes) == 2 and 1 in sizes:
        return b.unsqueeze(x, [axis + sizes.index(1)])
    rest = [n for n in (*sizes, *x.shape[axis + 1 :]) if isinstance(n, int) and n > 0]
    require(len(rest) == len(sizes) + len(x.shape) - axis - 1, "the new sizes are not all known")
    return b.reshape(x, [0] * axis + rest)
