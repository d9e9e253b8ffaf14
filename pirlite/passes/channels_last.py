"""Moves image ops to NHWC, where a vector register holds neighbouring channels."""

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine
from pirlite.dialects.builtin import Split as Unpack
from pirlite.dialects.pd_op.arithmetic import Cast
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.image import TO_NCHW, TO_NHWC, ImageOp
from pirlite.dialects.pd_op.joining import Concat, Split, SplitWithNum
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.reductions import Max, Mean, Sum
from pirlite.dialects.pd_op.resize import Resize
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.dialects.pd_op.slicing import Slice, StridedSlice
from pirlite.ir.op import Op
from pirlite.ir.types import pad_to_rank
from pirlite.ir.value import Value
from pirlite.passes.rewrite import rewrite
from pirlite.runtime.dtypes import is_half


@rewrite(Op, repeat=False)
def channels_last(op: Op, b: Builder) -> Value | list[Value] | None:
    """Run image ops in NHWC.

    Each goes between two transposes, and the second is pushed down the program. When it meets the
    first transpose of the next image op, the two cancel.
    """
    if op.late_arguments and not isinstance(op, Resize):
        return None
    match op:
        case ImageOp(is_channels_last=False) if len(op.x.shape) == 4:
            result = _moved(op, b, data_format="NHWC")
        case Cast() if is_half(op.result.dtype):  # a transpose of 16-bit floats would run on NumPy
            return None
        case Broadcasting() if _can_follow(op.inputs):
            operands = [_to_nhwc(value, b) for value in op.inputs]
            result = b.program.add(type(op), **op.fields_with(operands)).result
        case Concat(x=Value(producer=Combine(values=parts))) if _can_follow(list(parts)):
            result = b.concat([_to_nhwc(part, b) for part in parts], _nhwc_axis(op.axis))
        case Softmax() if _can_follow([op.x]):
            result = b.softmax(_to_nhwc(op.x, b), _nhwc_axis(op.axis))
        case Slice(decrease_axis=()) | StridedSlice() if _can_follow([op.x]):
            result = _moved(op, b, axes=list(map(_nhwc_axis, op.axes)))
        case Sum() | Mean() | Max() if _can_follow([op.x]) and sorted(op.axes(4)) in ([1], [2, 3]):
            result = _moved(op, b, axis=list(map(_nhwc_axis, op.axes(4))))
            if not op.keepdim:
                return result
        case Unpack(vector=Value(producer=Split() | SplitWithNum() as cut)):
            if cut.late_arguments or not _can_follow([cut.x]):
                return None
            pieces = b.program.add(Unpack, _moved(cut, b, axis=_nhwc_axis(cut.axis))).outputs
            return [b.transpose(piece, TO_NCHW) for piece in pieces]
        case _:
            return None
    return b.transpose(result, TO_NCHW)


def _moved(op: Op, b: Builder, **changes: object) -> Value:
    """The op again, with its first operand in NHWC."""
    fields = op.fields_with([_to_nhwc(op.inputs[0], b), *op.inputs[1:]])
    return b.program.add(type(op), **fields | changes).result


def _nhwc_axis(axis: int) -> int:
    return TO_NHWC.index(axis % 4)


def _nhwc_source(value: Value) -> Value | None:
    op = value.producer
    return op.x if isinstance(op, Transpose) and op.order == TO_NCHW else None


def _can_follow(operands: list[Value]) -> bool:
    """One operand is in NHWC already, and the others can be put in it."""
    shapes = [value.shape for value in operands]
    can_convert = all(len(shape) == 4 or (len(shape) < 4 and all(shape)) for shape in shapes)
    return can_convert and any(_nhwc_source(value) is not None for value in operands)


def _to_nhwc(value: Value, b: Builder) -> Value:
    if (source := _nhwc_source(value)) is not None:
        return source
    if set(value.shape) <= {1} and len(value.shape) < 4:
        return value
    if len(value.shape) < 4:
        value = b.reshape(value, pad_to_rank(value.shape, 4))
    return b.transpose(value, TO_NHWC)
