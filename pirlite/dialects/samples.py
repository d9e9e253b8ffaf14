"""Stand-ins for operands in an op's `samples`."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

Samples: TypeAlias = Iterator[dict[str, Any]]


@attrs.frozen
class Sample:
    shape: tuple[int, ...]
    dtype: str = "float32"
    unknown: tuple[int, ...] = ()
    """The axes whose size the program does not state."""
    is_weight: bool = False
    is_positive: bool = False


def fed(*shape: int, unknown: tuple[int, ...] = (0,), dtype: str = "float32") -> Sample:
    return Sample(shape, dtype, unknown)


def weight(*shape: int, positive: bool = False) -> Sample:
    return Sample(shape, is_weight=True, is_positive=positive)


def mask(*shape: int) -> Sample:
    return fed(*shape, dtype="bool")


def image(channels: int, height: int = 9, width: int = 11) -> Sample:
    """A batch of two in NCHW, of which the program knows only the channel count."""
    return fed(2, channels, height, width, unknown=(0, 2, 3))
