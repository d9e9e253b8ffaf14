"""What the rules of `canonicalize` share."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pirlite.builder.builder import Builder
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64

Rules: TypeAlias = list[tuple[Any, Callable[[Any, Builder], Value | None]]]
"""Each has the families of op that it is for, and gives a replacement or None."""


def maker_of(value: Value) -> Op | None:
    """The value's op, if that is pirlite's own, on real numbers and with constant arguments."""
    op = value.producer
    return op if op and op.is_built_in and not (op.late_arguments or op.is_complex) else None


def number_in(value: Value) -> float | None:
    """The value, if it is a constant of one element."""
    constant = value.constant
    return None if constant is None or constant.size != 1 else constant.item()


def is_wide_float(value: Value) -> bool:
    """A 16-bit float rounds after every op, so there its ops cannot be regrouped."""
    return value.dtype in (FLOAT32, FLOAT64)
