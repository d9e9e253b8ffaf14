from pirlite.dialects.builder import Builder
from pirlite.dialects.pd_op.normalization import BatchNorm
from pirlite.ir.dtypes import is_half
from pirlite.ir.value import Value
from pirlite.passes.rewrite import rewrite


@rewrite(BatchNorm)
def expand_batch_norm(op: BatchNorm, b: Builder) -> Value | None:
    """Write batch norm as arithmetic, which the later passes can fold and fuse."""
    x, *statistics = op.inputs
    shape = op.channel_shape(len(x.shape))
    # A 16-bit float must round only once, and a channel count that is unknown must not broadcast.
    if op.measures_the_batch or is_half(x.dtype) or x.shape[-len(shape)] is None:
        return None
    if any(vector.dtype != x.dtype or None in vector.shape for vector in statistics):
        return None
    gains = b.reshape(op.scale / b.sqrt(op.variance + op.epsilon), shape)
    return (x - b.reshape(op.mean, shape)) * gains + b.reshape(op.bias, shape)
