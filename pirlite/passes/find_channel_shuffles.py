"""This pass recognises a channel shuffle that a model spells out as reshapes and a transpose."""

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.shapes import Reshape, Transpose
from pirlite.ir.value import Value
from pirlite.passes.rewrite import require, rewrite


@rewrite(Reshape)
def find_channel_shuffles(op: Reshape, b: Builder) -> Value | None:
    """Replace a reshape, transpose and reshape that shuffle channels by one `channel_shuffle`."""
    match op.x.producer:
        case Transpose(order=(0, 2, 1, 3, 4), x=Value(producer=Reshape(x=image)) as grouped):
            _, groups, each, *sizes = grouped.shape
        case _:
            return None
    require(groups and each and all(sizes), "a size is unknown or 0")
    shape = (groups or 0) * (each or 0), *sizes
    require(image.shape[1:] == shape == op.result.shape[1:], "it moves more than channels")
    require(op.result.shape[0] in (None, image.shape[0]), "it fixes the batch")
    return b.channel_shuffle(image, groups or 0)
