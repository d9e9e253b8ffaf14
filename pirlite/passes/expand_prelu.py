"""This pass expands `prelu` into a comparison, a product and a `where`."""

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.activations import Prelu
from pirlite.ir.value import Value
from pirlite.passes.rewrite import require, rewrite


@rewrite(Prelu)
def expand_prelu(op: Prelu, b: Builder) -> Value:
    """Write `prelu` as elementwise ops, which take any layout and fuse."""
    shape = op.alpha_shape(op.x.shape)
    require(None not in shape + op.alpha.shape and 0 not in shape, "a size is unknown or 0")
    return b.where(op.x < b.full([], 0, op.x.dtype.name), op.x * b.reshape(op.alpha, shape), op.x)
