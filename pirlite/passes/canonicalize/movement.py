"""These rules simplify ops that only move elements: reshapes, transposes, slices and broadcasts."""

from pirlite.analysis.symbolic_shapes import sizes_of
from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.rearranging import Expand, ExpandAs
from pirlite.dialects.pd_op.shapes import Squeeze, Transpose, View
from pirlite.dialects.pd_op.slicing import Range, Slice, Slicing
from pirlite.ir.op import Op
from pirlite.ir.types import covers, normal_axes
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import Rules, maker_of
from pirlite.passes.rewrite import require
from pirlite.runtime.tensor_type import Size

_END = 2**63 - 1


def _have_one_shape(result: Value, x: Value) -> bool:
    if not covers(result.type, x.type):
        return False
    return None not in result.shape or sizes_of(result) == sizes_of(x)


def checks_its_rank(op: Op) -> bool:
    """Whether the op is a squeeze that checks an unknown size at run time, and so must stay.

    Without the check, a call for which Paddle's result has another rank would get no error.
    """
    if not isinstance(op, Squeeze):
        return False
    shape = op.x.shape
    return None in shape and (
        bool(op.late_arguments) or not op.axis or any(shape[axis] is None for axis in op.axis)
    )


def drop_if_the_shape_stays(op: View | Expand | ExpandAs, b: Builder) -> Value | None:
    return op.x if _have_one_shape(op.result, op.x) and not checks_its_rank(op) else None


def collapse_views(op: View, b: Builder) -> Value | None:
    if not isinstance(inner := op.x.producer, View) or not inner.is_built_in:
        return None
    require(not any(map(checks_its_rank, (op, inner))), "a squeeze must check an unknown size")
    if _have_one_shape(op.result, x := inner.x):
        return x
    old, new = sizes_of(x), sizes_of(op.result)
    shape = [
        size if isinstance(size, int) else 0 if old[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(new)
    ]
    require(shape.count(-1) < 2 and 0 not in new, "no constant shape does the work of both")
    collapsed = b.reshape(x, shape)
    require(_have_one_shape(op.result, collapsed), "an empty tensor might get another shape")
    return collapsed


def collapse_transposes(op: Transpose, b: Builder) -> Value | None:
    """Merges a transpose with the one before it, and drops an identity transpose."""
    x, order = op.x, op.order
    if isinstance(inner := maker_of(x), Transpose):
        x, order = inner.x, tuple(inner.order[axis] for axis in order)
    if order == tuple(range(len(order))):
        return x
    return None if x is op.x else b.transpose(x, order)


def absorb_transposes(op: Matmul, b: Builder) -> Value | None:
    """Folds an operand's transpose of the last two axes into the matmul's transpose flag."""
    x, y = (_before_the_swap(operand) for operand in (op.x, op.y))
    if x is op.x and y is op.y:
        return None
    return b.matmul(x, y, op.transpose_x != (x is not op.x), op.transpose_y != (y is not op.y))


def _before_the_swap(value: Value) -> Value:
    op = maker_of(value)
    return op.x if isinstance(op, Transpose) and op.swaps_the_last_axes else value


def drop_whole_slice(op: Slicing, b: Builder) -> Value | None:
    is_forward = set(op.step_list()) <= {1}
    return op.x if is_forward and _have_one_shape(op.result, op.x) else None


def collapse_slices(op: Slice, b: Builder) -> Value | None:
    inner = maker_of(op.x)
    if not isinstance(inner, Slice) or op.late_arguments:
        return None
    shape = inner.x.shape
    ranges, dropped = inner.ranges(len(shape)), normal_axes(inner.dropped(), len(shape))
    kept = [axis for axis in range(len(shape)) if axis not in dropped]
    for position, part in op.ranges(len(kept)).items():
        axis = kept[position]
        ranges[axis] = _composed(ranges[axis], part, shape[axis]) if axis in ranges else part
    dropped += tuple(kept[position] for position in normal_axes(op.dropped(), len(kept)))
    axes = sorted(ranges)
    starts, ends = [ranges[axis].start for axis in axes], [ranges[axis].stop for axis in axes]
    collapsed = b.slice(inner.x, axes, starts, ends, decrease_axis=sorted(dropped))
    require(covers(op.result.type, collapsed.type), "the first slice fixes a size")
    return collapsed


def _composed(first: slice, second: slice, size: Size) -> slice:
    """Returns the one slice that equals applying `first` and then `second`."""
    if size is not None:
        outer = Range.of(first, size)
        start, length, _ = Range.of(second, outer.length)
        return slice(outer.start + start, outer.start + start + length)
    bounds = first.start, first.stop, second.start, second.stop
    require(min(bounds) >= 0, "a bound counts from the end of an axis of unknown size")
    start, stop = (min(first.start + bound, _END) for bound in (second.start, second.stop))
    return slice(start, min(stop, first.stop))


RULES: Rules = [
    (View | Expand | ExpandAs, drop_if_the_shape_stays),
    (View, collapse_views),
    (Transpose, collapse_transposes),
    (Matmul, absorb_transposes),
    (Slicing, drop_whole_slice),
    (Slice, collapse_slices),
]
