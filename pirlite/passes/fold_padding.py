"""This pass folds `pad` into a convolution, whose own padding is free where `pad` makes a copy."""

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.padding import Pad
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import maker_of
from pirlite.passes.rewrite import NoMatch, require, rewrite


@rewrite(Conv2d, repeat=False)
def fold_padding(op: Conv2d, b: Builder) -> Value | None:
    """Fold a `pad` with zeros into the padding of the convolution that reads it."""
    border = maker_of(op.x)
    if not (isinstance(border, Pad) and op.is_built_in and len(op.x.shape) == 4):
        return None
    if (filter := op.filter.constant) is None or not np.isfinite(filter).all():
        raise NoMatch("the filter is not a finite constant")  # a kernel may skip its own padding
    require(border.pad_value == 0 and min(border.paddings) >= 0, "it is no border of zeros")
    sides = list(zip(border.paddings[::2], border.paddings[1::2], strict=True))
    rows, channels = (1, 3) if op.is_channels_last else (2, 1)
    require(sides[0] == sides[channels] == (0, 0), "the batch or the channels are padded")

    paddings: list[int] = []
    for axis, window in enumerate(op.windows(filter.shape), rows):
        if window.explicit_padding is None:
            raise NoMatch("the convolution's padding depends on the size")
        total = [own + more for own, more in zip(window.explicit_padding, sides[axis], strict=True)]
        # A convolution refuses an empty input, which a wide border would have made acceptable.
        is_same = border.x.shape[axis] or sides[axis] == (0, 0) or sum(total) < window.span
        require(is_same and border.x.shape[axis] != 0, "the border alone might hold a window")
        paddings += total
    changes = {"paddings": paddings, "padding_algorithm": "EXPLICIT"}
    return b.program.add(type(op), **op.fields_with([border.x, op.filter]) | changes).result
