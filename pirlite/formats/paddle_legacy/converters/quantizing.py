"""This module converts the legacy quantisation ops, ignoring their training statistics."""

from typing import Any

from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.formats.paddle_legacy.renaming import fields_for, renames
from pirlite.ir.registry import op_class
from pirlite.runtime.errors import expect

_STATISTICS = "InAccum InState Iter moving_rate"

renames("fake_dequantize_max_abs fake_channel_wise_dequantize_max_abs")
renames(
    """fake_quantize_abs_max fake_quantize_dequantize_abs_max
    fake_channel_wise_quantize_abs_max fake_channel_wise_quantize_dequantize_abs_max""",
    gives="Out OutScale",
)
renames(
    """fake_quantize_range_abs_max fake_quantize_moving_average_abs_max
    fake_quantize_dequantize_moving_average_abs_max moving_average_abs_max_scale""",
    ignoring=_STATISTICS,
)


@converts("quantize_linear dequantize_linear")
def linear(op: Operation) -> Any:
    """Takes the limits from Paddle 3's attributes, or else from `bit_length` as Paddle 2 does."""
    op.ignore(_STATISTICS)
    bits, cls = op.get("bit_length", 8), op_class(f"pd_op.{op.type}")
    expect(bits in range(2, 32), "2 to 31 bits", bits)
    limits = {"qmin": -(2 ** (bits - 1)), "qmax": 2 ** (bits - 1) - 1}
    return {"Y": op.b.op(cls, **limits | fields_for(op, cls))}
