"""This module has what ops on image batches share: the two layouts, and sliding windows."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import attrs
import numpy as np

from pirlite.ir.op import Op
from pirlite.ir.sizes import ceil_div, ensured, maximum
from pirlite.ir.types import expect_float
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Size, TensorType

T = TypeVar("T")
DataFormat: TypeAlias = Literal["NCHW", "NHWC"]
DataFormat3d: TypeAlias = Literal["NCDHW", "NDHWC"]
PaddingAlgorithm: TypeAlias = Literal["EXPLICIT", "SAME", "VALID"]

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def permuted(items: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    return tuple(items[axis] for axis in order)


def expect_pixels(*sizes: Size) -> None:
    """Raises an error if any of the spatial sizes is 0."""
    expect(
        all(size is None or ensured(size != 0) for size in sizes),
        "an image with rows and columns",
        "a size of 0",
    )


class ImageOp(Op):
    """Base of ops on image batches, which declare a `data_format` attribute.

    A subclass writes its shape rule and reference kernel for channels last, and this class adapts
    them to channels first.
    """

    RANKS: ClassVar[tuple[int, ...]] = (4,)
    TAKES_INTEGERS: ClassVar[bool] = False

    x: Value

    def infer_nhwc(self, *operands: Any, **_: Any) -> tuple[Size, ...]:
        raise NotImplementedError

    def reference_nhwc(self, *operands: Any, **_: Any) -> Array:
        raise NotImplementedError

    @property
    def is_channels_last(self) -> bool:
        return str(self.properties["data_format"].data).endswith("C")

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        if x.rank not in self.RANKS:
            raise mismatch(f"an image batch of rank {' or '.join(map(str, self.RANKS))}", x)
        if not self.TAKES_INTEGERS:
            expect_float(x)
        if self.is_channels_last:
            return x.with_shape(self.infer_nhwc(x, *others))
        batch, channels, *sizes = x.shape
        batch, *sizes, channels = self.infer_nhwc(x.with_shape((batch, *sizes, channels)), *others)
        return x.with_shape((batch, channels, *sizes))

    def reference(self, x: Array, *others: Array) -> Array:
        if self.is_channels_last:
            return self.reference_nhwc(x, *others).astype(x.dtype, copy=False)
        result = self.reference_nhwc(np.moveaxis(x, 1, -1), *others)
        return np.moveaxis(result, -1, 1).astype(x.dtype, copy=False)


@attrs.frozen
class Window:
    """How a window slides along one axis."""

    taps: int
    """The kernel size: how many input positions the window reads."""
    stride: int
    dilation: int
    explicit_padding: tuple[int, int] | None
    """The padding before and after. None means SAME padding, which depends on the input size."""

    @staticmethod
    def each(
        taps: Sequence[int],
        strides: Sequence[int],
        paddings: Sequence[int],
        algorithm: str = "EXPLICIT",
        dilations: Sequence[int] = (1, 1, 1),
    ) -> "list[Window]":
        """Returns the window of each spatial axis, from Paddle's attributes."""
        sides = paddings if len(paddings) > len(taps) else [n for n in paddings for _ in range(2)]

        def along(axis: int) -> Window:
            if algorithm == "SAME":  # Paddle then ignores the dilation
                return Window(taps[axis], strides[axis], 1, None)
            padding = (0, 0) if algorithm == "VALID" else (sides[2 * axis], sides[2 * axis + 1])
            return Window(taps[axis], strides[axis], dilations[axis], padding)

        return list(map(along, range(len(taps))))

    @property
    def span(self) -> int:
        """The window's extent in the input, including the gaps from dilation."""
        return self.dilation * (self.taps - 1) + 1

    @property
    def is_pointwise(self) -> bool:
        """Whether the window has size 1, stride 1 and no padding."""
        return (self.taps, self.stride, *self.padding(1)) == (1, 1, 0, 0)

    def padding(self, size: int) -> tuple[int, int]:
        if self.explicit_padding:
            return self.explicit_padding
        total = maximum((ceil_div(size, self.stride) - 1) * self.stride + self.span - size, 0)
        return total // 2, total - total // 2

    def slack(self, size: int) -> int:
        """Returns the padded size less the window's span. Negative if the window does not fit."""
        return size + sum(self.padding(size)) - self.span

    def positions(self, size: Size, *, overhang: int = 0) -> Size:
        """Returns the output size, if the window may reach `overhang` past the padded image."""
        if size is None:
            return None
        expect_pixels(size)
        slack = self.slack(size)
        if not ensured(slack + overhang >= 0):
            wanted = f"a padded image that holds a window of {self.span}"
            raise mismatch(wanted, f"size {slack + self.span}")
        return (slack + overhang) // self.stride + 1

    def tap(self, tap: int, count: int) -> slice:
        """Returns the slice of the padded image that one tap reads for `count` output positions."""
        start = tap * self.dilation
        return slice(start, start + (count - 1) * self.stride + 1, self.stride)
