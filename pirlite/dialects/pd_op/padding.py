"""These ops pad a tensor with a border."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pirlite.dialects.formula import Element, Math, clamp
from pirlite.dialects.pd_op.creation import as_element
from pirlite.dialects.pd_op.image import DataFormat3d
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import Number
from pirlite.ir.fields import Argument, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured, maximum
from pirlite.ir.types import expect_rank, total
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Size, TensorType

Sides = Sequence[tuple[Size, Size]]


def _pairs(paddings: Sequence[Size], count: int) -> list[tuple[Size, Size]]:
    expect(len(paddings) == 2 * count, f"{2 * count} paddings", list(paddings))
    return list(zip(paddings[::2], paddings[1::2], strict=True))


def _grown(x: TensorType, sides: Sides) -> TensorType:
    return x.with_shape(total([size, *pair]) for size, pair in zip(x.shape, sides, strict=True))


def _bordered(x: Array, sides: Sides, number: float) -> Array:
    """Pads x with a constant. A negative padding removes elements."""
    pairs = [(before or 0, after or 0) for before, after in sides]
    grown = [(max(before, 0), max(after, 0)) for before, after in pairs]
    result = np.full(_grown(TensorType.of(x), grown).sizes, as_element(number, x.dtype))
    result[tuple(slice(a, a + size) for (a, _), size in zip(grown, x.shape, strict=True))] = x
    kept = zip(pairs, result.shape, strict=True)
    return np.asarray(result[tuple(slice(max(-a, 0), n + min(b, 0)) for (a, b), n in kept)])


class Pad(Op, name="pd_op.pad"):
    """Pads with `pad_value`. `paddings` is the width before and after, for each axis in order."""

    x: Value
    paddings: Sequence[int]
    pad_value: Argument[Number] = 0.0

    def sides(self, rank: int) -> Sides:
        return _pairs(self.paddings, rank)

    def infer(self, x: TensorType) -> TensorType:
        return _grown(x, self.sides(x.rank))

    def reference(self, x: Array) -> Array:
        return _bordered(x, self.sides(x.ndim), self.pad_value)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "paddings": [1, 0, 2, 3], "pad_value": 2.0}


class Pad3d(Op, name="pd_op.pad3d"):
    """Pads a batch of volumes. `paddings` is [left, right, top, bottom, front, back]."""

    x: Value
    paddings: IntList
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant"
    pad_value: float = 0.0
    data_format: DataFormat3d = "NCDHW"

    def sides(self, rank: int) -> Sides:
        spatial = _pairs(self.paddings, 3)[::-1]
        if self.data_format == "NCDHW":
            return [(0, 0), (0, 0), *spatial]
        return [(0, 0), *spatial, (0, 0)]

    def infer(self, x: TensorType) -> TensorType:
        expect_rank("a batch of volumes", x, 5)
        for size, sides in zip(x.shape, self.sides(5), strict=True):
            widest = maximum(*(0 if side is None else side for side in sides))
            if size is not None and self.mode != "constant":
                least = widest + 1 if self.mode == "reflect" else 1
                is_enough = ensured((widest == 0) | (size >= least))
                expect(is_enough, f"a size of {least} or more for {self.mode} padding", size)
        return _grown(x, self.sides(5))

    def reference(self, x: Array) -> Array:
        if self.mode == "constant":
            return _bordered(x, self.sides(5), self.pad_value)
        for axis, (before, after) in enumerate(self.sides(5)):
            if before or after:
                size = x.shape[axis]
                x = x.take(
                    self.sources(np, np.arange(-(before or 0), size + (after or 0)), size), axis
                )
        return x

    def sources(self, m: Math, positions: Element, size: Element) -> Element:
        """Returns the input position that each position reads, in the modes other than constant."""
        if self.mode == "reflect":
            return size - 1 - m.abs(size - 1 - m.abs(positions))
        if self.mode == "circular":
            return m.remainder(positions, size)
        return clamp(m, positions, 0, size - 1)

    @staticmethod
    def samples() -> Samples:
        for mode in ("constant", "reflect", "replicate", "circular"):
            yield {"x": fed(2, 2, 3, 4, 5), "paddings": [2, 1, 0, 3, 1, 0], "mode": mode}
        yield {"x": fed(1, 2, 3, 4, 2), "paddings": [1] * 6, "pad_value": 3, "data_format": "NDHWC"}
