"""This module converts legacy loops, branches and tensor arrays.

A legacy block has no arguments and no results: it writes outer variables by name. The variables
that are read later become the results of an `if`, or the loop values of a `while`.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from pirlite.builder.stand_ins import stand_in
from pirlite.builder.tracing import add_while
from pirlite.dialects.rank_guesses import Choose
from pirlite.formats.paddle_legacy.description import BlockDesc, Kind
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.ir.types import ArrayType, either
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, kind_of
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType

if TYPE_CHECKING:
    from pirlite.formats.paddle_legacy.reader import LegacyReader

_MARKS = 1.77113e27, 1.77113e279
"""The sentinel values with which Paddle fills a variable that Python has not set yet."""


def _parts(op: Operation) -> tuple["LegacyReader", BlockDesc]:
    op.ignore("X Input")
    if op.desc.body is None:
        raise PirliteError("the attribute sub_block is missing")
    return cast("LegacyReader", op.variables), op.desc.body


def _results(reader: "LegacyReader", body: BlockDesc) -> list[str]:
    """Returns the variables that the block writes and that are read outside it or on re-entry."""
    inside = Counter(name for op in body.walk() for name in op.own_reads)
    return [x for x in body.writes if x in body.reads or reader.readers[x] > inside[x]]


def _run(
    reader: "LegacyReader", body: BlockDesc, given: dict[str, Value], names: list[str]
) -> list[Value]:
    """Converts the block with `given` bound, and returns the values of `names` after it."""
    outside = reader.values
    reader.values = outside | given
    try:
        reader.read(body)
        return list(map(reader.value, names))
    finally:
        reader.values = outside


def _is_placeholder(reader: "LegacyReader", value: Value) -> bool:
    literal = value.literal if isinstance(value.type, TensorType) else None
    if literal is not None and literal.size == 1 and kind_of(literal.dtype) == "f":
        return any(abs(float(literal.item()) / mark - 1) < 1e-6 for mark in _MARKS)
    return value in reader.placeholders


def _held(reader: "LegacyReader", name: str) -> Value | None:
    value = reader.values.get(name)
    return value if isinstance(value, Value) else None


def _choose(reader: "LegacyReader", condition: Value, x: Value, y: Value) -> Any:
    """Selects `x` if the condition holds and otherwise `y`, even if their ranks differ."""
    b = reader.b
    if not either(x.type, y.type):
        if _is_placeholder(reader, x):
            x = stand_in(b, y.type)
        elif _is_placeholder(reader, y):
            y = stand_in(b, x.type)
        else:
            reader.guesses_ranks = True
            return b.op(Choose, condition, x, y, guess=len(x.shape) >= len(y.shape))
    return b.if_(condition, lambda: x, lambda: y)


@converts("conditional_block conditional_block_infer")
def conditional_block(op: Operation) -> None:
    (reader, body), b, condition = _parts(op), op.b, op.input("Cond")
    expect(op.get("is_scalar_condition", False), "is_scalar_condition = true", "false")
    names = _results(reader, body)
    before = [_held(reader, name) for name in names]
    inside: list[Value] = []

    def run() -> list[Value]:
        inside[:] = _run(reader, body, {}, names)
        return inside

    def fits(old: Value | None, new: Value) -> bool:
        return old is not None and either(old.type, new.type) is not None

    def skip() -> list[Any]:
        pairs = zip(before, inside, strict=True)
        return [old if fits(old, new) else stand_in(b, new.type) for old, new in pairs]

    results = b.if_(condition, run, skip)
    for name, old, new, result in zip(names, before, inside, results, strict=True):
        if old is None and _is_placeholder(reader, new):
            reader.placeholders.add(result)
        elif old is not None and not (fits(old, new) or _is_placeholder(reader, old)):
            result = _choose(reader, condition, result, old)
        reader.values[name] = result


@converts("select_input")
def select_input(op: Operation) -> Any:
    reader, mask, choices = cast("LegacyReader", op.variables), op.input("Mask"), op.inputs("X")
    expect(choices, "some variables to select from", "none")
    result = choices[0]
    for number, choice in enumerate(choices[1:], 1):
        result = _choose(reader, op.b.equal(mask, number), choice, result)
    return result


class _OtherTypes(Exception):
    """A loop's initial values have been replaced, so the loop must be converted again."""


@converts("while")
def while_(op: Operation) -> None:
    (reader, body), condition = _parts(op), op.input("Condition")
    (tested,), names = op.desc.inputs["Condition"], _results(reader, body)
    first = {name: _held(reader, name) for name in names}
    replaced: dict[str, Callable[[], Value]] = {}

    def turn(arguments: list[Value]) -> Sequence[Value]:
        given = {x: y for x, y in zip(names, arguments, strict=True) if x in body.reads}
        holds, *following = _run(reader, body, given, [tested, *names])
        count = len(replaced)
        for name, old, new in zip(names, arguments, following, strict=True):
            if name not in replaced and (start := _first_value(reader, body, name, old, new)):
                replaced[name] = start
        if len(replaced) > count:
            raise _OtherTypes
        return holds, *following

    def initial(name: str) -> Value:
        value = replaced[name]() if name in replaced else first[name]
        return op.b.full([], 0) if value is None else value

    while True:
        try:
            results = add_while(reader.program, condition, list(map(initial, names)), turn)
            return reader.values.update(zip(names, results, strict=True))
        except _OtherTypes:
            continue


def _first_value(
    reader: "LegacyReader", body: BlockDesc, name: str, old: Value, new: Value
) -> Callable[[], Value] | None:
    """Returns a maker of the initial value if the variable is a dummy before the loop, or None."""
    held = _held(reader, name)
    if held is None or _is_placeholder(reader, held):
        return functools.partial(stand_in, reader.b, new.type)
    literal = held.literal if isinstance(held.type, TensorType) else None
    if name in body.reads or either(old.type, new.type) or literal is None or literal.size != 1:
        return None
    return functools.partial(stand_in, reader.b, new.type, literal.item())


# Tensor arrays.


@converts("assign share_data memcpy memcpy_d2h memcpy_h2d")
def assign(op: Operation) -> Any:
    op.ignore("dst_place_type")
    x = op.input()
    is_a_copy = isinstance(x.type, ArrayType) and op.desc.inputs["X"] != op.desc.outputs["Out"]
    return _copy_of_array(op.b, x) if is_a_copy else x


def _copy_of_array(b: Any, array: Value) -> Any:
    copy, length = stand_in(b, array.type), b.array_length(array)

    def append(index: Value) -> Value:
        b.array_write_(copy, b.array_read(array, index), index)
        return index + 1

    b.while_(lambda index: index < length, append, [b.full([1], 0, INT64)])
    return copy


@converts("write_to_array")
def write_to_array(op: Operation) -> Any:
    expect(op.declared("Out").kind == Kind.ARRAY, "a tensor array to write to", "a tensor")
    array = op.variables.value(op.desc.outputs["Out"][0])
    op.b.array_write_(array, op.input(), op.input("I"))
    return array


@converts("read_from_array")
def read_from_array(op: Operation) -> Any:
    return op.b.array_read(op.input(), op.input("I"))


@converts("lod_array_length")
def array_length(op: Operation) -> Any:
    return op.b.array_length(op.input())


@converts("tensor_array_to_tensor")
def array_to_tensor(op: Operation) -> Any:
    settings = op.get("axis", 0), bool(op.get("use_stack", False))
    joined, sizes = op.b.array_to_tensor(op.input(), *settings)
    return {"Out": joined, "OutIndex": sizes}
