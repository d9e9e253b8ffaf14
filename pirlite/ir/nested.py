"""Lists with an item for each operand or result, in which a vector is a tuple of items."""

from collections.abc import Callable, Iterable
from typing import Any


def flatten(nested: Iterable[Any]) -> list[Any]:
    return [item for part in nested for item in (part if isinstance(part, tuple) else (part,))]


def map_nested(function: Callable[[Any], Any], nested: Iterable[Any]) -> list[Any]:
    return [tuple(map(function, x)) if isinstance(x, tuple) else function(x) for x in nested]
