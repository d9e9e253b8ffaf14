"""These helpers work on lists with an item per operand or result, where a vector is a tuple."""

from collections.abc import Callable, Iterable
from typing import Any


def flatten(nested: Iterable[Any]) -> list[Any]:
    return [item for part in nested for item in (part if isinstance(part, tuple) else (part,))]


def map_nested(function: Callable[[Any], Any], nested: Iterable[Any]) -> list[Any]:
    return [tuple(map(function, x)) if isinstance(x, tuple) else function(x) for x in nested]
