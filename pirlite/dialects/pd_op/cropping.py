"""This op cuts a rectangular part out of a tensor."""

from typing import Any

from pirlite.dialects.composed import Composed, Tensor
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.fields import IntList
from pirlite.ir.sizes import ensured, select
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Size, TensorType


class Crop(Composed, name="pd_op.crop"):
    """The part of x that starts at `offsets` and has `shape`. A size of -1 reaches the end."""

    x: Value
    shape: IntList
    offsets: IntList

    def infer(self, x: TensorType) -> TensorType:
        is_whole = len(self.shape) == len(self.offsets) == x.rank > 0
        expect(
            is_whole,
            f"a size and an offset for each axis of {x}",
            f"{self.shape} and {self.offsets}",
        )
        return x.with_shape(map(_cropped, x.shape, self.shape, self.offsets))

    def composed(self, b: Any, x: Tensor) -> Tensor | None:
        """Builds a slice, unless a cropped axis is dynamic: a slice would clip, not fail."""
        axes = list(range(len(x.shape)))
        parts = list(zip(self.offsets, self.shape, strict=True))
        if any(size is None and part != (0, -1) for size, part in zip(x.shape, parts, strict=True)):
            return None
        ends = [2**62 if count == -1 else (start or 0) + (count or 0) for start, count in parts]
        return b.slice(x, axes, self.offsets, ends)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 5, 4), "shape": [-1, 2, -1], "offsets": [0, 1, 3]}


def _cropped(size: Size, count: Size, start: Size) -> Size:
    expect(start is None or ensured(start >= 0), "offsets of 0 or more", start)
    expect(count is None or ensured(count >= -1), "sizes of 0 or more, or -1", count)
    if size is None or count is None or start is None:
        return None if count is None else select(count == -1, None, count)
    count = select(count == -1, size - start, count)
    fits = ensured((count >= 0) & (start <= size - count))
    expect(fits, f"a part within an axis of {size}", f"{count} from {start}")
    return count
