"""The rules of `canonicalize` share these types and helpers."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pirlite.builder.builder import Builder
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64

Rules: TypeAlias = list[tuple[Any, Callable[[Any, Builder], Value | None]]]
"""Pairs of the op classes that a rule is for, and the rule, which gives a replacement or None."""


def maker_of(value: Value) -> Op | None:
    """Returns the value's defining op, or None unless it is safe for built-in rules to match.

    The op must be built in, work on real numbers, and have only constant arguments.
    """
    op = value.producer
    return op if op and op.is_built_in and not (op.late_arguments or op.is_complex) else None


def number_in(value: Value) -> float | None:
    """Returns the value as a Python number, if it is a constant of one element."""
    constant = value.constant
    return None if constant is None or constant.size != 1 else constant.item()


def is_wide_float(value: Value) -> bool:
    """Whether the value is float32 or float64, whose ops may be reassociated.

    A 16-bit float must round after every op, so its ops cannot be regrouped.
    """
    return value.dtype in (FLOAT32, FLOAT64)
