"""This op is a convolution whose sampling positions are shifted by computed offsets."""

from typing import Any

import numpy as np

from pirlite.dialects.composed import Composed, Tensor, as_float, positions
from pirlite.dialects.decomposing import size_of, with_size
from pirlite.dialects.pd_op.image import TO_NCHW, TO_NHWC, Window
from pirlite.dialects.samples import Samples, fed, image, weight
from pirlite.ir.attributes import Paddings, Pair
from pirlite.ir.sizes import ensured
from pirlite.ir.types import (
    expect_float,
    expect_one_dtype,
    expect_rank,
    may_equal,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType

_BORDER = 1, 2
"""The zero padding before and after each spatial axis. A tap outside the image is clamped to it."""


class DeformableConv(Composed, name="pd_op.deformable_conv"):
    """A convolution in NCHW whose kernel taps are moved by `offset`, and weighted by `mask`.

    The channels of `offset` are ordered by deformable group, then by tap, and then as the vertical
    and the horizontal offset.
    """

    x: Value
    offset: Value
    filter: Value
    mask: Value | None = None
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0)
    dilations: Pair = (1, 1)
    deformable_groups: int = 1
    groups: int = 1
    im2col_step: int = 1

    def _windows(self, taps: Shape) -> list[Window]:
        sizes = [size or 1 for size in taps]
        return Window.each(sizes, self.strides, self.paddings, dilations=self.dilations)

    def infer(
        self, x: TensorType, offset: TensorType, filter: TensorType, mask: TensorType | None
    ) -> TensorType:
        expect_float(x)
        expect_one_dtype(x, offset, filter, mask or x)
        expect_rank("an image batch", x, 4)
        expect_rank("a filter", filter, 4)
        expect(len(self.paddings) == 2, "2 paddings", list(self.paddings))
        expect(all(n is None or ensured(n > 0) for n in filter.shape), "a filter with taps", filter)
        (outputs, depth, *taps), groups = filter.shape, (self.groups, self.deformable_groups)
        channels = product([depth, self.groups])
        for size, count in zip((outputs, channels), groups, strict=True):
            divides = count > 0 and (size is None or ensured(size % count == 0))
            expect(divides, "groups and deformable_groups that divide the channels", groups)
        expect(may_equal(x.shape[1], channels), f"{channels} channels", x)
        counts = map(Window.positions, self._windows(filter.shape[2:]), x.shape[2:])
        sizes = [None, None] if None in taps else list(counts)
        points = product([self.deformable_groups, *taps])
        wanted = x.shape[0], product([points, 2]), *sizes
        batch, _, *sizes = same_shape("offset and what the filter needs", offset.shape, wanted)
        if mask:
            same_shape("mask and what the filter needs", mask.shape, (batch, points, *sizes))
        return x.with_shape((batch, outputs, *sizes))

    def composed(
        self, b: Any, x: Tensor, offset: Tensor, filter: Tensor, mask: Tensor | None
    ) -> Tensor | None:
        """Lays each window's samples side by side, for an ordinary convolution to read."""
        if None in filter.shape:
            return None
        outputs, depth, *taps = filter.shape
        x, windows = with_size(b, x, 1, depth * self.groups), self._windows(taps)
        count = taps[0] * taps[1]
        moves = self._by_tap(b, offset, x, windows, 2)
        samples = self._read(b, x, [self._places(b, x, moves, windows, axis) for axis in (0, 1)])
        if mask is not None:
            samples = samples * self._by_tap(b, mask, x, windows, 1)
        columns = b.flatten(b.flatten(samples, 4, 5), 2, 3)
        in_a_row = b.reshape(filter, [outputs, depth, 1, count])
        result = b.conv2d(columns, in_a_row, (1, count), groups=self.groups, data_format="NHWC")
        return b.transpose(result, TO_NCHW)

    def _by_tap(
        self, b: Any, given: Tensor, x: Tensor, windows: list[Window], width: int
    ) -> Tensor:
        """Returns `offset` or `mask` as [images, rows, columns, taps, deformable groups, width]."""
        given = with_size(b, given, 0, size_of(b, x, 0))
        for axis, window in enumerate(windows, 2):
            slack = size_of(b, x, axis) + window.slack(0)
            count = slack // window.stride + 1
            if not isinstance(count, int):  # `reshape` refuses -2, but would take 0 and -1
                count = b.where(count > 0, count, -2)
            given = with_size(b, given, axis, count)
        split = self.deformable_groups, windows[0].taps * windows[1].taps, width
        return b.transpose(
            b.reshape(b.transpose(given, TO_NHWC), [0, 0, 0, *split]), [0, 1, 2, 4, 3, 5]
        )

    def _places(self, b: Any, x: Tensor, moves: Tensor, windows: list[Window], axis: int) -> Tensor:
        """Returns the coordinate that each tap reads, vertical (axis 0) or horizontal (axis 1)."""
        window, size = windows[axis], as_float(b, size_of(b, x, 2 + axis), x)
        starts = positions(b, size_of(b, moves, 1 + axis), x) * window.stride - self.paddings[axis]
        taps = np.indices([each.taps for each in windows], x.dtype)[axis].reshape(-1, 1)
        starts = starts[:, None, None] if axis else starts[:, None, None, None]
        return b.minimum(b.maximum(starts + taps * window.dilation + moves[..., axis], -1.0), size)

    def _read(self, b: Any, x: Tensor, places: list[Tensor]) -> Tensor:
        """Samples x bilinearly at `places`.

        The pixels are looked up in a table that has a row for each deformable group of each pixel.
        """
        groups, depth = self.deformable_groups, x.shape[1] // self.deformable_groups
        padded = b.pad(b.transpose(x, TO_NHWC), [0, 0, *_BORDER, *_BORDER, 0, 0])
        table = b.flatten(b.reshape(padded, [0, 0, 0, groups, depth]), 0, 3)
        images, height, width = (size_of(b, padded, axis) for axis in range(3))
        above, left = (b.floor(place) for place in places)
        row, column = (b.cast(each, "int64") + _BORDER[0] for each in (above, left))
        row = b.arange(0, images)[:, None, None, None, None] * height + row
        first = (row * width + column) * groups + np.arange(groups)
        down, across = (places[0] - above)[..., None], (places[1] - left)[..., None]

        def blended(start: Tensor) -> Tensor:
            near, far = b.embedding(start, table), b.embedding(start + groups, table)
            return near * (1 - across) + far * across

        return blended(first) * (1 - down) + blended(first + width * groups) * down

    @staticmethod
    def samples() -> Samples:
        given = {"x": image(4, 4, 5), "offset": image(24, 3, 3), "mask": fed(2, 12, 3, 3)}
        options = {"strides": [2, 1], "paddings": [1, 0], "deformable_groups": 2, "groups": 2}
        yield given | options | {"filter": weight(6, 2, 2, 3)}
