"""This module imports ONNX's `Loop` and `Scan` as `while` ops."""

from collections.abc import Callable, Sequence
from typing import Any

from pirlite.formats.onnx.importers.control_flow import ValueKind, as_items, as_values
from pirlite.formats.onnx.importers.indexing import taken
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect

_Body = Callable[[Value, Value, list[Any]], list[Any]]
"""Maps the iteration number, condition and state to the next condition, state and outputs."""


class _Probed(Exception):
    """Raised to roll back a trial trace of a loop's body."""


def _forms_of_the_state(n: Node, state: list[Any], body: _Body) -> list[ValueKind]:
    """Returns the kind of each loop value.

    A sequence that starts empty gets the rank of the tensors that the first iteration inserts.
    """
    forms = list(map(ValueKind.of, state))
    if all(form.rank is not None for form in forms):
        return forms
    try:
        with n.b.program.attempt(), n.b.program.new_block([n.known.scalar(0).type]) as block:
            after = body(Value(block.args[0]), n.known.scalar(True, "bool"), state)[1:]
            forms = [
                ValueKind.of(new) if old.rank is None else old
                for old, new in zip(forms, after, strict=False)
            ]
            raise _Probed
    except _Probed:
        return forms


def _looped(n: Node, most: Any, condition: Value, state: list[Any], body: _Body) -> list[Any]:
    """Builds the loop. Returns the final state, then each scan output stacked over iterations."""
    b, forms = n.b, _forms_of_the_state(n, state, body)
    zero = n.known.scalar(0)
    arrays: dict[int, Value] = {}
    shapes: dict[int, Any] = {}

    def step(turn: Value, holds: Value, *values: Value) -> list[Value]:
        holds, *results = body(turn, holds, as_items(values, forms))
        expect(len(results) >= len(forms), f"{len(forms)} loop values from the body", len(results))
        for at, output in enumerate(results[len(forms) :]):
            with b.program.in_the_block_of(zero):  # each trace of the body makes its own
                arrays[at] = b.create_array([None] * output.ndim, output.dtype)
            b.array_write_(arrays[at], output, turn)
            shapes[at] = output.shape
        return [turn + 1, holds.reshape(()), *as_values(n, results[: len(forms)], forms)]

    def goes_on(turn: Value, holds: Value, *_: Value) -> Value:
        return holds if most is None else holds & (turn < most)

    turns, _, *last = b.while_(
        goes_on, step, [zero, condition.reshape(()), *as_values(n, state, forms)]
    )
    return as_items(last, forms) + [_stacked(n, arrays[at], shapes[at], turns) for at in arrays]


def _stacked(n: Node, array: Any, shape: Sequence[int | None], turns: Value) -> Any:
    b, known = n.b, [size or 0 for size in shape]

    def joined() -> Any:
        return b.array_to_tensor(array, 0, True)[0].reshape(0, *known)

    return b.if_(turns > 0, joined, lambda: b.full([0, *known], 0, array.type.element.dtype))


def _as_declared(number: Value, port: Any) -> Value:
    """Reshapes the iteration number or condition to [1] if so declared, like ONNX Runtime."""
    return number[None] if len(port.type.tensor_type.shape.dim) == 1 else number


@imports("Loop", takes_halves=True)
def loop(n: Node, most: Value | None = None, condition: Value | None = None, *state: Any) -> Any:
    """Imports `Loop`.

    As in ONNX Runtime, the body's condition applies even with no initial condition.
    """
    always = n.known.scalar(True, "bool")

    def body(turn: Value, holds: Value, items: list[Any]) -> list[Any]:
        counters = map(_as_declared, (turn, holds), n["body"].input)
        return n.run(n["body"], [*counters, *items])

    count = None if most is None else n.known.entry(most)
    return _looped(n, count, always if condition is None else condition, list(state), body)


@imports("Scan", takes_halves=True)
def scan(n: Node, *inputs: Any) -> Any:
    count = n["num_scan_inputs"]
    expect(0 < count <= len(inputs), f"from 1 to {len(inputs)} scan inputs", count)
    if n.opset >= 9:
        return _scanned(n, list(inputs[:-count]), inputs[-count:], n.get("scan_input_directions"))
    lengths, *batched = inputs
    need(lengths is None, "with sequence_lens")

    def body(turn: Value, holds: Value, _: list[Any]) -> list[Any]:
        rows = [x[turn] for x in batched]
        return [holds, *_scanned(n, rows[:-count], rows[-count:], n.get("directions"))]

    return _looped(n, n.known.size(batched[0], 0), n.known.scalar(True, "bool"), [], body)


def _scanned(
    n: Node, state: list[Any], inputs: Sequence[Value], reversals: list[int] | None
) -> list[Any]:
    axes, reversals = n.get("scan_input_axes") or [0] * len(inputs), reversals or [0] * len(inputs)
    length = n.known.size(inputs[0], axes[0])

    def body(turn: Value, holds: Value, items: list[Any]) -> list[Any]:
        positions = [length - 1 - turn if is_reversed else turn for is_reversed in reversals]
        return [holds, *n.run(n["body"], [*items, *map(taken, inputs, positions, axes)])]

    results = _looped(n, length, n.known.scalar(True, "bool"), state, body)
    for at, is_reversed in enumerate(n.get("scan_output_directions", ()), len(state)):
        results[at] = results[at][::-1] if is_reversed else results[at]
    for at, axis in enumerate(n.get("scan_output_axes", ()), len(state)):
        rank = results[at].ndim
        axis = normal_axis(axis, rank)
        results[at] = results[at].transpose([*range(1, axis + 1), 0, *range(axis + 1, rank)])
    return results
