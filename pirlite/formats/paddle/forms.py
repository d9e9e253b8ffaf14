"""This module lists where an op's operands and results in Paddle's files differ from pirlite's."""

import enum

from pirlite.dialects.pd_op.fused_norms import FusedLayerNorm, FusedNorm
from pirlite.dialects.pd_op.sorting import Unique
from pirlite.ir.fields import Role
from pirlite.ir.op import Op
from pirlite.ir.registry import is_built_in


class Extra(enum.Enum):
    """An operand or a result that only Paddle's form of an op has."""

    ABSENT = enum.auto()
    UNREAD = enum.auto()
    """A number that only training reads."""
    TRAINING_STATE = enum.auto()
    """Bytes that inference neither reads nor writes."""
    TRAINING_STATISTICS = enum.auto()
    TRAINING_OPERANDS = enum.auto()
    """A vector with the type of the first operand."""
    FIRST_OPERAND = enum.auto()
    """A result that aliases the first operand."""
    SECOND_OPERAND = enum.auto()


OWN = None
"""In a list of results, stands for the next result that pirlite's op has too."""

_STATE, _STATISTICS = Extra.TRAINING_STATE, Extra.TRAINING_STATISTICS
_UNREAD = Extra.UNREAD
_LINEAR = "pd_op.quantize_linear", "pd_op.dequantize_linear"
_AVERAGED = (
    "pd_op.fake_quantize_moving_average_abs_max",
    "pd_op.fake_quantize_dequantize_moving_average_abs_max",
)
_RANGED, _OBSERVED = "pd_op.fake_quantize_range_abs_max", "pd_op.moving_average_abs_max_scale"

UPDATED_IN_TRAINING = (*_LINEAR, *_AVERAGED, _RANGED, _OBSERVED)
"""The ops whose in-place forms write only a scale, and only in training."""

_OPERANDS: dict[str, list[str | Extra]] = {
    "pd_op.box_coder": ["prior_box", "prior_box_var", "target_box"],
    "pd_op.dropout": ["x", Extra.ABSENT, "p"],
    "pd_op.rnn": ["x", "pre_state", "weight_list", "sequence_length", _STATE],
    **{name: ["x", "scale", "zero_point", _UNREAD, _UNREAD] for name in _LINEAR},
    **{name: ["x", "in_scale", _UNREAD, _UNREAD] for name in _AVERAGED},
    _RANGED: ["x", "in_scale", _UNREAD],
    _OBSERVED: ["x", _UNREAD, _UNREAD],
}
_RESULTS: dict[str, list[Extra | None]] = {
    "pd_op.array_pop": [Extra.FIRST_OPERAND, OWN],
    "pd_op.array_write_": [Extra.FIRST_OPERAND],
    "pd_op.batch_norm": [OWN, *[_STATISTICS] * 4, _STATE],
    "pd_op.dropout": [OWN, _STATE],
    "pd_op.einsum": [OWN, Extra.TRAINING_OPERANDS, Extra.TRAINING_OPERANDS],
    "pd_op.fetch": [Extra.FIRST_OPERAND],
    "pd_op.group_norm": [OWN, _STATISTICS, _STATISTICS],
    "pd_op.instance_norm": [OWN, _STATISTICS, _STATISTICS],
    "pd_op.layer_norm": [OWN, _STATISTICS, _STATISTICS],
    "pd_op.rnn": [OWN, _STATE, OWN, _STATE],
    "pd_op.roi_pool": [OWN, _STATE],
    "pd_op.rrelu": [OWN, _STATISTICS],
    **{name: [OWN, *[_STATISTICS] * 3] for name in (*_LINEAR, _OBSERVED)},
    **{name: [OWN, Extra.SECOND_OPERAND, _STATISTICS, _STATISTICS] for name in _AVERAGED},
    _RANGED: [OWN, Extra.SECOND_OPERAND, _STATISTICS],
}


def operands_of(cls: type[Op]) -> list[str | Extra]:
    """Lists the op's operands in Paddle's order, each as a field name or an `Extra`."""
    declared = [name for name, field in cls.FIELDS.items() if field.role is not Role.ATTRIBUTE]
    return (_OPERANDS.get(cls.name) if is_built_in(cls) else None) or list(declared)


def results_of(op: Op) -> list[Extra | None]:
    """Lists the op's results in Paddle's order, each as `OWN` or an `Extra`."""
    if isinstance(op, Unique):
        return [OWN if is_asked else Extra.ABSENT for is_asked in op.asked]
    if isinstance(op, FusedNorm):
        statistics = [_STATISTICS] * (2 if isinstance(op, FusedLayerNorm) else 1)
        return [OWN, Extra.ABSENT if op.residual is None else OWN, *statistics]
    return (_RESULTS.get(op.name) if op.is_built_in else None) or [OWN] * len(op.results)
