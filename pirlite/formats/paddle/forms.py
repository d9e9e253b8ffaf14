"""Where the operands and results in Paddle's files are not simply those that an op declares."""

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
    """A vector, like the first operand."""
    FIRST_OPERAND = enum.auto()
    """A result that is the first operand again."""
    SECOND_OPERAND = enum.auto()


OWN = None
"""Among results: the op's own next one."""

_STATE, _STATISTICS = Extra.TRAINING_STATE, Extra.TRAINING_STATISTICS
_UNREAD = Extra.UNREAD
_LINEAR = "pd_op.quantize_linear", "pd_op.dequantize_linear"
_AVERAGED = (
    "pd_op.fake_quantize_moving_average_abs_max",
    "pd_op.fake_quantize_dequantize_moving_average_abs_max",
)
_RANGED, _OBSERVED = "pd_op.fake_quantize_range_abs_max", "pd_op.moving_average_abs_max_scale"

UPDATED_IN_TRAINING = (*_LINEAR, *_AVERAGED, _RANGED, _OBSERVED)
"""The in-place forms of these write a scale, and only in training."""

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
    declared = [name for name, field in cls.FIELDS.items() if field.role is not Role.ATTRIBUTE]
    return (_OPERANDS.get(cls.name) if is_built_in(cls) else None) or list(declared)


def results_of(op: Op) -> list[Extra | None]:
    if isinstance(op, Unique):
        return [OWN if is_asked else Extra.ABSENT for is_asked in op.asked]
    if isinstance(op, FusedNorm):
        statistics = [_STATISTICS] * (2 if isinstance(op, FusedLayerNorm) else 1)
        return [OWN, Extra.ABSENT if op.residual is None else OWN, *statistics]
    return (_RESULTS.get(op.name) if op.is_built_in else None) or [OWN] * len(op.results)
