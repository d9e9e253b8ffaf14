"""This module imports ONNX's `Pad`. Widths may be computed, and negative widths crop."""

from collections.abc import Sequence
from typing import Any

from pirlite.formats.onnx.importers.shapes import listed, per_axis
from pirlite.formats.onnx.known import Entry, are_constant, is_number
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect

Sides = Sequence[tuple[Entry, Entry]]
"""For each of the last axes, the widths before and after."""


@imports("Pad")
def pad(
    n: Node,
    x: Value,
    pads: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
) -> Any:
    widths, mode = listed(n, "pads", pads) or [], n["mode"]
    need(mode in ("constant", "reflect", "edge", "wrap"), f"with mode {mode!r}")
    chosen = list(range(x.ndim)) if axes is None else n.known.entries(axes)
    expect(len(widths) == 2 * len(chosen), f"{2 * len(chosen)} pads", len(widths))
    halves = widths[: len(chosen)], widths[len(chosen) :]
    sides = list(zip(*(per_axis(n, chosen, half, x.ndim, 0) for half in halves), strict=True))
    if fill is None or 0 in fill.shape:
        return padded(n, x, sides, mode, n.get("value", 0))
    number = n.known.number(fill)
    return padded(n, x, sides, mode, fill.reshape(()) if number is None else number)


def padded(n: Node, x: Value, sides: Sides, mode: str = "constant", fill: Any = 0) -> Value:
    """Pads the trailing axes of `x` by `sides`, in one of ONNX's modes."""
    widths = [0, 0] * (x.ndim - len(sides)) + [width for pair in sides for width in pair]
    if mode == "constant" and are_constant(widths):
        result: Value = n.b.pad(x, widths, fill) if any(widths) else x
        return result
    for axis, (before, after) in enumerate(sides, x.ndim - len(sides)):
        if not (is_number(before, 0) and is_number(after, 0)):
            cuts = n.known.most(-before, 0), n.known.most(-after, 0)
            grown = n.known.most(before, 0), n.known.most(after, 0)
            if mode == "constant":
                x = _cropped(n, _bordered(n, x, axis, grown, fill), axis, *cuts)
            else:
                x = _mirrored(n, _cropped(n, x, axis, *cuts), axis, grown, mode)
    return x


def _cropped(n: Node, x: Value, axis: int, before: Entry, after: Entry) -> Any:
    if is_number(before, 0) and is_number(after, 0):
        return x
    return n.b.slice(x, [axis], [before], [n.known.size(x, axis) - after])


def _bordered(n: Node, x: Value, axis: int, widths: tuple[Entry, Entry], fill: Any) -> Any:
    sizes, number = n.known.sizes(x), n.known.scalar(fill, x.dtype)
    first, last = (
        n.b.expand(number, [*sizes[:axis], width, *sizes[axis + 1 :]]) for width in widths
    )
    return n.b.concat([first, x, last], axis)


def _mirrored(n: Node, x: Value, axis: int, widths: tuple[Entry, Entry], mode: str) -> Any:
    """Pads one axis in the `edge`, `wrap` or `reflect` mode, by gathering from `x`."""
    size = n.known.size(x, axis)
    positions = n.b.arange(-widths[0], size + widths[1])
    if mode == "edge":
        return n.b.gather(x, positions.clip(0, size - 1), axis)
    if mode == "wrap":
        return n.b.gather(x, positions % size, axis)
    phase = positions % n.known.most(2 * size - 2, 1)
    return n.b.gather(x, n.b.minimum(phase, 2 * size - 2 - phase), axis)
