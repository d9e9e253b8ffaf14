"""This module converts the legacy reshaping, splitting and indexing ops unlike `pd_op`'s."""

from typing import Any

from pirlite.dialects.decomposing import size_of, with_size
from pirlite.dialects.pd_op.shapes import squeezable
from pirlite.dialects.pd_op.sorting import Unique
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.formats.paddle_legacy.renaming import fields_for
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect

_ON_A_SERVER = """is_sparse is_distributed remote_prefetch grad_inplace epmap height_sections
    table_names table_class trainer_id slot entry entry_config"""


@converts("squeeze squeeze2")
def squeeze(op: Operation) -> Any:
    """Converts `squeeze`, guessing each unknown size from the shape that the file declares."""
    x, axes, declared = op.input(), op.get("axes", []), op.declared("X").shape
    if isinstance(axes, Value) or any(isinstance(axis, Value) for axis in axes):
        return op.b.squeeze(x, axes)
    unsure = [axis for axis in squeezable(axes, x.ndim) if x.shape[axis] is None]
    op.variables.guesses_ranks |= bool(unsure)  # after one guess, any size may turn out unknown
    if not op.variables.guesses_ranks:
        return op.b.squeeze(x, axes)
    hints = declared if len(declared) == x.ndim else x.shape
    likely_ones = (1, None) if axes else (1,)
    return op.b.squeeze(x, axes, guess=[axis for axis in unsure if hints[axis] in likely_ones])


@converts("flatten flatten2")
def flatten_to_a_matrix(op: Operation) -> Any:
    b, x, axis = op.b, op.ranked(), op.get("axis", 1)
    expect(0 <= axis <= x.ndim, f"an axis from 0 to {x.ndim}", axis)
    x = b.flatten(x, axis) if axis < x.ndim else b.unsqueeze(x, -1)
    return x if axis == 1 else b.flatten(x, 0, axis - 1) if axis else b.unsqueeze(x, 0)


@converts("expand_as")
def tile_to_a_shape(op: Operation) -> Any:
    b, x, target = op.b, op.ranked(), op.ranked("target_tensor")
    expect(x.ndim == target.ndim, "operands of one rank", f"{x.ndim} and {target.ndim}")
    return b.tile(x, [size_of(b, target, axis) // size_of(b, x, axis) for axis in range(x.ndim)])


@converts("split")
def split(op: Operation) -> Any:
    x, axis = op.input(), op.argument("AxisTensor axis", 0)
    count, sections = op.get("num", 0), op.argument("SectionsTensorList[] sections", [])
    return op.b.split_with_num(x, count, axis) if count > 0 else op.b.split(x, sections, axis)


@converts("unbind")
def unbind(op: Operation) -> Any:
    return op.b.unstack(op.input(), op.get("axis", 0), op.count("Out"))


@converts("tril_triu")
def triangle(op: Operation) -> Any:
    keep = op.b.tril if op.get("lower", False) else op.b.triu
    return keep(op.input(), op.get("diagonal", 0))


@converts("repeat_interleave")
def repeat_interleave(op: Operation) -> Any:
    x, repeats, axis = op.input(), op.argument("RepeatsTensor Repeats"), op.get("dim", 0)
    op.ignore("output_size")
    if isinstance(repeats, Value):
        return op.b.repeat_interleave_with_tensor_index(x, op.input("RepeatsTensor"), axis)
    return op.b.repeat_interleave(x, repeats, axis)


@converts("unique")
def unique(op: Operation) -> Any:
    added = op.b.program.add(Unique, **{"is_sorted": False} | fields_for(op, Unique))
    slots = zip(("Out", "Indices", "Index", "Counts"), added.asked, strict=True)
    return dict(zip((slot for slot, is_asked in slots if is_asked), added.outputs, strict=True))


# Indices.


def _indices(op: Operation, slot: str) -> Value:
    """Returns the indices, without the last axis of size 1 that version 1 of these ops has."""
    indices = op.input(slot)
    if op.type.endswith("_v2"):
        return indices
    column = op.ranked(slot)
    squeezed: Value = op.b.squeeze(with_size(op.b, column, normal_axis(-1, column.ndim), 1), -1)
    return squeezed


@converts("lookup_table lookup_table_v2")
def embedding(op: Operation) -> Any:
    op.ignore(_ON_A_SERVER)
    return op.b.embedding(_indices(op, "Ids"), op.input("W"), op.get("padding_idx", -1))


@converts("one_hot one_hot_v2")
def one_hot(op: Operation) -> Any:
    b, indices, depth = op.b, _indices(op, "X"), op.argument("depth_tensor depth")
    if op.get("allow_out_of_range", False):
        rows = b.equal(b.unsqueeze(indices, -1), b.arange(0, depth, 1, indices.dtype))
    else:
        rows = b.one_hot(indices, depth)
    dtype = op.dtype("dtype") or op.declared("Out").type.dtype
    return rows if rows.dtype == dtype else rows.astype(dtype)
