"""This module has the stand-ins for operands that an op's `samples` method yields to tests."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

Samples: TypeAlias = Iterator[dict[str, Any]]


@attrs.frozen
class Sample:
    """Describes an operand for which a test makes up data."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    unknown: tuple[int, ...] = ()
    """The axes whose size is dynamic in the program."""
    is_weight: bool = False
    is_positive: bool = False


def fed(*shape: int, unknown: tuple[int, ...] = (0,), dtype: str = "float32") -> Sample:
    """Describes an operand that is fed as an input. By default its first size is dynamic."""
    return Sample(shape, dtype, unknown)


def weight(*shape: int, positive: bool = False) -> Sample:
    """Describes a float32 operand that is a weight."""
    return Sample(shape, is_weight=True, is_positive=positive)


def mask(*shape: int) -> Sample:
    """Describes a bool operand that is fed as an input."""
    return fed(*shape, dtype="bool")


def image(channels: int, height: int = 9, width: int = 11) -> Sample:
    """Describes a batch of two NCHW images, in which only the channel count is static."""
    return fed(2, channels, height, width, unknown=(0, 2, 3))
