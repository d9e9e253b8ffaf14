"""This pass moves image ops to NHWC, where a vector register holds neighbouring channels.

A signal, of shape [batch, channels, length], is held as an image of one row.
"""

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine
from pirlite.dialects.builtin import Split as Unpack
from pirlite.dialects.pd_op.arithmetic import Cast
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.image import TO_NCHW, TO_NHWC, ImageOp
from pirlite.dialects.pd_op.joining import Concat, Split, SplitWithNum
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import LayerNorm, Softmax
from pirlite.dialects.pd_op.padding import Pad, Pad3d, Sides
from pirlite.dialects.pd_op.rearranging import Flip
from pirlite.dialects.pd_op.reductions import Max, Mean, Sum
from pirlite.dialects.pd_op.resize import Resize
from pirlite.dialects.pd_op.shapes import Numel, Shape64, Squeeze, Transpose, Unsqueeze
from pirlite.dialects.pd_op.slicing import Slice, StridedSlice
from pirlite.ir.op import Op
from pirlite.ir.types import pad_to_rank
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.movement import absorb_transposes, collapse_transposes
from pirlite.passes.canonicalize.rules import maker_of
from pirlite.passes.rewrite import rewrite
from pirlite.runtime.dtypes import is_half

_SWAP = (0, 2, 1)
"""The permutation that puts a signal's channels last, or first again."""

_NHWC_AXES = {3: (0, 3, 2), 4: (0, 3, 1, 2)}
"""By rank, the NHWC position of each axis of a channels-first signal or image."""


@rewrite(Op, repeat=False)
def channels_last(op: Op, b: Builder) -> Value | list[Value] | None:
    """Run image ops in NHWC.

    Each image op is wrapped in two transposes, and the second is pushed down the program. When it
    meets the first transpose of the next image op, the two cancel.
    """
    if not _may_move(op):
        return None
    match op:
        case ImageOp(is_channels_last=False) if len(op.x.shape) == 4:
            result = _moved(op, b, data_format="NHWC")
        case Cast() if is_half(op.result.dtype):  # a transpose of 16-bit floats would run on NumPy
            return None
        case Broadcasting() if _can_follow(op.inputs):
            operands = [_to_nhwc(value, len(op.result.shape), b) for value in op.inputs]
            result = b.program.add(type(op), **op.fields_with(operands)).result
        case Concat(x=Value(producer=Combine(values=parts))) if _can_follow(list(parts)):
            images = [_to_nhwc(part, len(op.result.shape), b) for part in parts]
            result = b.concat(images, _nhwc_axis(op.axis, op.result))
        case Softmax() if _can_follow([op.x]):
            result = _moved(op, b, axis=_nhwc_axis(op.axis, op.x))
        case Flip() if _can_follow([op.x]):
            result = _moved(op, b, axis=[_nhwc_axis(axis, op.x) for axis in op.axis])
        case Slice(decrease_axis=()) | StridedSlice() if _can_follow([op.x]):
            result = _moved(op, b, axes=[_nhwc_axis(axis, op.x) for axis in op.axes])
        case Pad() if _can_follow([op.x]):
            result = _moved(op, b, paddings=_nhwc_paddings(op.sides(len(op.x.shape))))
        case Sum() | Mean() | Max() if _can_follow([op.x]) and _reduces_channels_or_pixels(op):
            result = _moved(op, b, axis=[_nhwc_axis(n, op.x) for n in op.axes(len(op.x.shape))])
            if not op.keepdim:
                return result if len(op.x.shape) == 4 else b.squeeze(result, [1])
        case Unpack(vector=Value(producer=Split() | SplitWithNum() as cut)):
            if not (_may_move(cut) and _can_follow([cut.x])):
                return None
            pieces = b.program.add(Unpack, _moved(cut, b, axis=_nhwc_axis(cut.axis, cut.x))).outputs
            return [_from_nhwc(piece, len(cut.x.shape), b) for piece in pieces]
        case Squeeze() if _before_squeeze(op.result, 2, rank=4) is not None and _can_follow([op.x]):
            result = _to_nhwc(op.x, 4, b)
        case Unsqueeze(axis=(2,) | (-2,)) if len(op.x.shape) == 3 and _can_follow([op.x]):
            result = _to_nhwc(op.x, 3, b)
        case Squeeze(x=Value(producer=Pad3d() as border)) if _pads_an_image(border, op):
            result = _padded_image(border, b)
        case Shape64() if not isinstance(op, Numel) and _can_follow([op.x]):
            # Otherwise the transpose would run only for its shape to be read.
            axes = _NHWC_AXES[len(op.x.shape)]
            return b.gather(_moved(op, b), b.assign_value([len(axes)], "int64", axes))
        case Transpose() if _can_follow([op.x]):
            return collapse_transposes(op, b)
        case Matmul(transpose_x=True) if _can_follow([op.x]):
            return absorb_transposes(op, b)
        case LayerNorm(begin_norm_axis=2 | -1):  # a signal is transposed for it, and back again
            if (image := _before_squeeze(op.x, 1, rank=4)) is None:
                return None
            fields = op.fields_with([image, *op.inputs[1:]]) | {"begin_norm_axis": -1}
            return b.squeeze(b.program.add(LayerNorm, **fields).result, [1])
        case _:
            return None
    return _from_nhwc(result, len(op.result.shape), b)


def _may_move(op: Op) -> bool:
    """Whether the op's semantics are known well enough to change its layout.

    A user's subclass of a built-in op may compute anything, but `ImageOp` and `Broadcasting`
    guarantee enough.
    """
    if op.late_arguments and not isinstance(op, Resize):
        return False
    return op.is_built_in or (isinstance(op, ImageOp | Broadcasting) and len(op.result.shape) == 4)


def _moved(op: Op, b: Builder, **changes: object) -> Value:
    """Rebuilds the op with its first operand in NHWC, and with the given fields changed."""
    first, *others = op.inputs
    fields = op.fields_with([_to_nhwc(first, len(first.shape), b), *others])
    return b.program.add(type(op), **fields | changes).result


def _nhwc_axis(axis: int, value: Value) -> int:
    return _NHWC_AXES[len(value.shape)][axis]


def _nhwc_paddings(sides: Sides) -> list[int]:
    batch, channels, *pixels = sides
    row = [(0, 0)] if len(pixels) == 1 else []
    return [width or 0 for pair in (batch, *row, *pixels, channels) for width in pair]


def _reduces_channels_or_pixels(op: Sum | Mean | Max) -> bool:
    rank = len(op.x.shape)
    return sorted(op.axes(rank)) in ([1], list(range(2, rank)))


def _pads_an_image(border: Pad3d, squeeze: Squeeze) -> bool:
    """Whether the ops are Paddle's way to pad an image: unsqueeze to depth 1, pad3d, squeeze."""
    grown = maker_of(border.x)
    return (
        _may_move(border)
        and border.data_format == "NCDHW"
        and not any(border.paddings[4:])
        and _before_squeeze(squeeze.result, 2, rank=5) is not None
        and isinstance(grown, Unsqueeze)
        and tuple(grown.axis) == (2,)
        and _can_follow([grown.x])
    )


def _padded_image(border: Pad3d, b: Builder) -> Value:
    assert border.x.producer
    image = _to_nhwc(border.x.producer.inputs[0], 4, b)
    if border.mode == "constant":
        batch, channels, _, *pixels = border.sides(5)
        return b.pad(image, _nhwc_paddings([batch, channels, *pixels]), border.pad_value)
    fields = border.fields_with([b.unsqueeze(image, [1])]) | {"data_format": "NDHWC"}
    return b.squeeze(b.program.add(Pad3d, **fields).result, [1])


def _before_squeeze(value: Value, axis: int, rank: int) -> Value | None:
    """Returns x if the value is x, of that rank, with only `axis` (of known size 1) squeezed."""
    op = maker_of(value)
    if not isinstance(op, Squeeze) or len(op.x.shape) != rank or op.x.shape[axis] != 1:
        return None
    return op.x if tuple(op.axis) in ((axis,), (axis - rank,)) else None


def _nhwc_source(value: Value) -> Value | None:
    """Returns the NHWC image that `_from_nhwc` turned into this value, if there is one."""
    op = value.producer
    if not (isinstance(op, Transpose) and op.is_built_in):
        return None
    if op.order == _SWAP:
        return _before_squeeze(op.x, 1, rank=4)
    return op.x if op.order == TO_NCHW else None


def _can_follow(operands: list[Value]) -> bool:
    """Whether a full-rank operand comes from NHWC, and the others can be converted to NHWC."""
    rank = max(len(value.shape) for value in operands)
    full = [value for value in operands if len(value.shape) == rank]
    can_convert = all(len(value.shape) == rank or all(value.shape) for value in operands)
    return can_convert and any(_nhwc_source(value) is not None for value in full)


def _to_nhwc(value: Value, rank: int, b: Builder) -> Value:
    """Converts to NHWC a signal or an image of that rank, or a value that broadcasts to one."""
    if len(value.shape) < rank:
        if set(value.shape) <= {1}:
            return value
        value = b.reshape(value, pad_to_rank(value.shape, rank))
    if (source := _nhwc_source(value)) is not None:
        return source
    return b.transpose(value if rank == 4 else b.unsqueeze(value, [2]), TO_NHWC)


def _from_nhwc(image: Value, rank: int, b: Builder) -> Value:
    return b.transpose(image, TO_NCHW) if rank == 4 else b.transpose(b.squeeze(image, [1]), _SWAP)
