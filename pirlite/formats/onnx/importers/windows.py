"""This module reads the sliding-window attributes of ONNX's convolutions and pools."""

from collections.abc import Sequence

import attrs

from pirlite.formats.onnx.known import Entry
from pirlite.formats.onnx.node import Node, need
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect


@attrs.frozen
class AxisWindow:
    """A sliding window along one axis. Paddings that depend on an unknown size are values."""

    taps: int
    stride: int
    dilation: int
    before: Entry = 0
    after: Entry = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    def sharing(self, total: Entry, *, is_more_after: bool) -> "AxisWindow":
        """Returns a copy with `total` padding split between the two sides."""
        less, more = total // 2, total - total // 2
        return attrs.evolve(
            self, before=less if is_more_after else more, after=more if is_more_after else less
        )


def stated_windows(n: Node, taps: Sequence[int | None]) -> list[AxisWindow]:
    """Returns the node's windows with its explicit paddings, which `auto_pad` sets to 0."""
    sizes, count, mode = [size or 0 for size in taps], len(taps), n["auto_pad"] or "NOTSET"
    need(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"with auto_pad {mode!r}")
    need(None not in taps, "with a window of unknown size")
    strides, dilations = (n.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = n.get("pads") or [0] * (2 * count)
    is_valid = (
        len(strides) == len(dilations) == count == len(pads) / 2
        and min(*sizes, *strides, *dilations) > 0
    )
    expect(is_valid, f"positive sizes, strides and dilations, and pads, for {count} axes", "others")
    pads = pads if mode == "NOTSET" else [0] * (2 * count)
    return list(map(AxisWindow, sizes, strides, dilations, pads, pads[count:]))


def windows_over(n: Node, x: Value, taps: Sequence[int | None]) -> list[AxisWindow]:
    """Returns the node's windows over `x`, with `auto_pad` resolved to paddings."""
    expect(x.ndim == len(taps) + 2, f"an input with {len(taps)} spatial axes", x.type)
    windows = stated_windows(n, taps)
    if not n["auto_pad"].startswith("SAME"):
        return windows
    totals = (_same_padding(n, x, axis, window) for axis, window in enumerate(windows, 2))
    is_upper = n["auto_pad"] == "SAME_UPPER"
    return [
        x.sharing(total, is_more_after=is_upper) for x, total in zip(windows, totals, strict=True)
    ]


def _same_padding(n: Node, x: Value, axis: int, window: AxisWindow) -> Entry:
    """Returns the total padding that gives ceil(size / stride) outputs."""
    last = 0 if window.stride == 1 else (n.known.size(x, axis) - 1) % window.stride
    return n.known.most(window.span - 1 - last, 0)


def paddings_of(windows: Sequence[AxisWindow]) -> list[Entry]:
    """Lists the paddings in pirlite's order: before and after, for each axis."""
    return [side for window in windows for side in (window.before, window.after)]


def as_images(x: Value, windows: list[AxisWindow]) -> tuple[Value, list[AxisWindow]]:
    """Turns a 1-D input into an image of one row, because pirlite has no 1-D layers."""
    need(len(windows) in (1, 2, 3), f"over {len(windows)} axes")
    return (x[:, :, None], [AxisWindow(1, 1, 1), *windows]) if len(windows) == 1 else (x, windows)
