"""This pass expands inference-mode batch norm into elementwise arithmetic."""

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.normalization import BatchNorm
from pirlite.ir.value import Value
from pirlite.passes.rewrite import require, rewrite
from pirlite.runtime.dtypes import is_half


@rewrite(BatchNorm)
def expand_batch_norm(op: BatchNorm, b: Builder) -> Value:
    """Write batch norm as arithmetic, which the later passes can fold and fuse."""
    x, *statistics = op.inputs
    shape = op.channel_shape(len(x.shape))
    require(not op.measures_the_batch, "it uses the batch's own statistics")
    require(not is_half(x.dtype), "a 16-bit float must round only once")
    require(all(vector.dtype == x.dtype for vector in statistics), "its dtypes differ")
    sizes = [x.shape[-len(shape)], *(size for vector in statistics for size in vector.shape)]
    require(None not in sizes, "a channel count that is unknown might broadcast")
    gains = b.reshape(op.scale / b.sqrt(op.variance + op.epsilon), shape)
    return (x - b.reshape(op.mean, shape)) * gains + b.reshape(op.bias, shape)
