"""This module imports ONNX's sequences of tensors, and its optionals.

ONNX's sequences are immutable. A sequence of known length is kept as a Python tuple of values. Any
other is packed into two tensors, so that it can pass through `if` and `while`.
"""

from typing import Any, NamedTuple, TypeAlias

import attrs

from pirlite.formats.onnx.importers.shapes import reshaped
from pirlite.formats.onnx.known import Entry
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.formats.onnx.tensors import dtype_called
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, DType
from pirlite.runtime.errors import expect


@attrs.frozen
class Listed:
    """A sequence whose length is known at import time."""

    dtype: DType
    tensors: tuple[Value, ...] = ()

    @property
    def rank(self) -> int | None:
        """The rank of the sequence's tensors, or None if the sequence is empty."""
        return self.tensors[0].ndim if self.tensors else None


class Packed(NamedTuple):
    """A sequence whose length is known only at run time, stored as two tensors."""

    elements: Value
    """The elements of all the tensors, flattened and concatenated."""
    shapes: Value
    """The shape of each tensor, one per row."""

    @property
    def dtype(self) -> DType:
        return self.elements.dtype

    @property
    def rank(self) -> int:
        return self.shapes.shape[1] or 0

    def offset(self, position: Entry) -> Value:
        return self.shapes[:position].prod(1).sum()


TensorSequence: TypeAlias = Listed | Packed


def packed(n: Node, sequence: TensorSequence, rank: int | None = None) -> Packed:
    """Converts a sequence to packed form. `rank` is the element rank of an empty sequence."""
    if isinstance(sequence, Packed):
        return sequence
    if not sequence.tensors:
        return Packed(n.b.full([0], 0, sequence.dtype), n.b.full([0, rank or 0], 0, INT64))
    need(len({x.ndim for x in sequence.tensors}) == 1, "of a sequence whose tensors differ in rank")
    shapes = n.b.stack([n.known.listed(n.known.sizes(x)) for x in sequence.tensors])
    return Packed(n.b.concat([x.flatten() for x in sequence.tensors]), shapes)


def _joined(n: Node, *parts: Packed) -> Packed:
    need(len({part.rank for part in parts}) == 1, "of a sequence whose tensors differ in rank")
    return Packed(*(n.b.concat(list(tensors)) for tensors in zip(*parts, strict=True)))


def _around(sequence: Packed, start: Entry, end: Entry) -> tuple[Packed, Packed]:
    """Returns the tensors before `start`, and the tensors from `end` on."""
    elements, shapes = sequence
    return (
        Packed(elements[: sequence.offset(start)], shapes[:start]),
        Packed(elements[sequence.offset(end) :], shapes[end:]),
    )


def _position(n: Node, sequence: Packed, given: Entry, *, may_be_the_end: bool = False) -> Value:
    """Makes a position non-negative, with a gather that fails if it is out of range."""
    length = n.known.size(sequence.shapes, 0)
    positions = n.b.arange(0, length)
    positions = (
        n.b.concat([positions, n.b.arange(length, length + 1), positions])
        if may_be_the_end
        else positions
    )
    result: Value = positions[n.known.scalar(given)]
    return result


@imports("SequenceEmpty", takes_halves=True)
def empty(n: Node) -> Any:
    return Listed(dtype_called(n.get("dtype", 1)))


@imports("SequenceConstruct", takes_halves=True)
def construct(n: Node, *tensors: Value) -> Any:
    return Listed(tensors[0].dtype, tensors)


@imports("SequenceLength", takes_halves=True)
def length(n: Node, sequence: TensorSequence) -> Any:
    return n.known.scalar(
        len(sequence.tensors) if isinstance(sequence, Listed) else n.known.size(sequence.shapes, 0)
    )


@imports("SequenceAt", takes_halves=True)
def at(n: Node, sequence: TensorSequence, position: Value) -> Any:
    index = n.known.entry(position)
    if isinstance(sequence, Listed) and isinstance(index, int):
        count = len(sequence.tensors)
        expect(-count <= index < count, f"a position in a sequence of {count}", index)
        return sequence.tensors[index]
    sequence = packed(n, sequence)
    index = _position(n, sequence, index)
    return _tensor_at(n, sequence, index)


def _tensor_at(n: Node, sequence: Packed, index: Value) -> Any:
    start, shape = sequence.offset(index), sequence.shapes[index]
    elements = sequence.elements[start : start + shape.prod()]
    return elements.reshape(n.known.entries(shape))


@imports("SequenceInsert", takes_halves=True)
def insert(n: Node, sequence: TensorSequence, x: Value, position: Value | None = None) -> Any:
    index = None if position is None else n.known.entry(position)
    if isinstance(sequence, Listed) and not isinstance(index, Value):
        count = len(sequence.tensors)
        index = count if index is None else index
        expect(-count <= index <= count, f"a position in a sequence of {count}", index)
        return Listed(x.dtype, (*sequence.tensors[:index], x, *sequence.tensors[index:]))
    sequence, new = packed(n, sequence, x.ndim), packed(n, Listed(x.dtype, (x,)))
    if index is None:
        return _joined(n, sequence, new)
    index = _position(n, sequence, index, may_be_the_end=True)
    before, after = _around(sequence, index, index)
    return _joined(n, before, new, after)


@imports("SequenceErase", takes_halves=True)
def erase(n: Node, sequence: TensorSequence, position: Value | None = None) -> Any:
    index = -1 if position is None else n.known.entry(position)
    if isinstance(sequence, Listed) and isinstance(index, int):
        count = len(sequence.tensors)
        expect(-count <= index < count, f"a position in a sequence of {count}", index)
        return Listed(
            sequence.dtype,
            sequence.tensors[: index % count] + sequence.tensors[index % count + 1 :],
        )
    sequence = packed(n, sequence)
    index = _position(n, sequence, index)
    return _joined(n, *_around(sequence, index, index + 1))


@imports("SplitToSequence", takes_halves=True)
def split_to_sequence(n: Node, x: Value, split: Value | None = None) -> Any:
    b, axis = n.b, normal_axis(n["axis"], x.ndim)
    size, drops_the_axis = n.known.size(x, axis), not n["keepdims"] and split is None
    if split is None or not split.ndim:
        each = 1 if split is None else n.known.entry(split)
        split = b.minimum(size - b.arange(0, size, each), each)
    assert split is not None

    def part(piece: Value) -> Value:
        return piece.squeeze(axis) if drops_the_axis else piece

    if split.shape[0] is not None:
        pieces = b.split(x, n.known.entries(split), axis) if split.shape[0] else []
        return Listed(x.dtype, tuple(map(part, pieces)))

    def step(turn: Value, start: Value, *so_far: Value) -> list[Value]:
        end = start + split[turn].astype(INT64)
        piece = part(b.slice(x, [axis], [start], [end]))
        return [turn + 1, end, *insert(n, Packed(*so_far), piece)]

    count, none = n.known.size(split, 0), packed(n, Listed(x.dtype), x.ndim - drops_the_axis)
    return Packed(*b.while_(lambda turn, *_: turn < count, step, [0, 0, *none])[2:])


@imports("ConcatFromSequence", takes_halves=True)
def concat_from_sequence(n: Node, sequence: TensorSequence) -> Any:
    b, axis, stacks = n.b, n["axis"], bool(n["new_axis"])
    if isinstance(sequence, Listed):
        return (b.stack if stacks else b.concat)(list(sequence.tensors), axis)
    axis, count = normal_axis(axis, sequence.rank + stacks), n.known.size(sequence.shapes, 0)
    if stacks:
        whole = reshaped(n, sequence.elements, [count, *n.known.entries(sequence.shapes[0])])
        return whole.transpose([*range(1, axis + 1), 0, *range(axis + 1, whole.ndim)])

    def step(turn: Value, so_far: Value) -> list[Value]:
        return [turn + 1, b.concat([so_far, _tensor_at(n, sequence, turn)], axis)]

    first = _tensor_at(n, sequence, n.known.scalar(0))
    return b.while_(lambda turn, _: turn < count, step, [1, first])[1]


@imports("Optional", ignoring="type", takes_halves=True)
@imports("OptionalGetElement", takes_halves=True)
def optional(n: Node, item: Any = None) -> Any:
    """Passes the item through, because an optional is represented by its element or None."""
    expect(item is not None or n.kind == "Optional", "an optional with an element", "an empty one")
    return [item]


@imports("OptionalHasElement", takes_halves=True)
def has_element(n: Node, item: Any = None) -> Any:
    return n.known.scalar(item is not None, "bool")
