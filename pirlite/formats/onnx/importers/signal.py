"""This module imports ONNX's `DFT` and `STFT` as matrix products with the Fourier basis.

The last axis of a signal holds its real and imaginary parts.
"""

import math
from typing import Any

from pirlite.formats.onnx.importers.padding import padded
from pirlite.formats.onnx.known import Entry
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT64


def _transformed(
    n: Node, x: Value, length: Entry, count: Entry, *, is_inverse: bool = False
) -> Any:
    """Returns the first `count` frequencies of [..., samples, 1 or 2], with period `length`."""
    need(x.shape[-1] in (1, 2, None), "without a last axis of 1 or 2")
    x = x if x.shape[-1] else padded(n, x, [(0, 2 - n.known.size(x, -1))])
    turns = n.b.arange(0, n.known.size(x, -2))[:, None] * n.b.arange(0, count) % length
    angles = (
        turns.astype(FLOAT64)
        * (2 * math.pi if is_inverse else -2 * math.pi)
        / n.known.scalar(length, FLOAT64)
    )
    # A half turn must have no imaginary part, or a phase would flip between pi and -pi.
    sines = n.b.where(turns * 2 % length == 0, 0, n.b.sin(angles))
    cos, sin = n.b.cos(angles).astype(x.dtype), sines.astype(x.dtype)
    real = x[..., 0]
    if x.shape[-1] == 1:
        return n.b.stack([real @ cos, real @ sin], -1)
    return n.b.stack([real @ cos - x[..., 1] @ sin, real @ sin + x[..., 1] @ cos], -1)


@imports("DFT")
def dft(n: Node, x: Value, length: Value | None = None, axis: Value | None = None) -> Any:
    number = n.get("axis", -2) if axis is None else n.known.entry(axis)
    need(isinstance(number, int), "with a computed axis")
    number, is_inverse, is_half = (
        normal_axis(number, x.ndim),
        bool(n["inverse"]),
        bool(n["onesided"]),
    )
    rows = x.astype(FLOAT64).swapaxes(number, -2)
    size = n.known.size(rows, -2)
    to_real = is_inverse and is_half
    period = (2 * size - 2 if to_real else size) if length is None else n.known.entry(length)
    read = period // 2 + 1 if to_real else period
    rows = padded(n, rows, [(0, read - size), (0, 0)])
    if to_real:  # each frequency also stands for its mirror image, unless it is its own
        rows *= n.b.where(n.b.arange(0, read) * 2 % period == 0, n.known.scalar(1, FLOAT64), 2)[
            :, None
        ]
    result = _transformed(
        n,
        rows,
        period,
        period // 2 + 1 if is_half and not is_inverse else period,
        is_inverse=is_inverse,
    )
    result = result / n.known.scalar(period, FLOAT64) if is_inverse else result
    return (result[..., :1] if to_real else result).swapaxes(number, -2).astype(x.dtype)


@imports("STFT")
def stft(
    n: Node, signal: Value, step: Value, window: Value | None = None, length: Value | None = None
) -> Any:
    x = signal if signal.ndim == 3 else signal[..., None]
    if length is not None:
        size = n.known.entry(length)
    else:
        size = n.known.size(x, 1) if window is None else n.known.size(window, 0)
    starts = n.b.arange(0, n.known.size(x, 1) - size + 1, n.known.entry(step))
    frames = x[:, starts[:, None] + n.b.arange(0, size)]
    frames = frames if window is None else frames * window[:, None]
    return _transformed(n, frames, size, size // 2 + 1 if n["onesided"] else size)
