"""This module holds the registry of export converters, each of which adds an op's ONNX nodes."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pirlite.formats.onnx.graph import OnnxGraph

Fields: TypeAlias = SimpleNamespace
"""An op's fields by name, and the `op` itself. Operands and computed arguments are `OnnxValue`s."""
Convert: TypeAlias = Callable[[OnnxGraph, Fields], Any]
ConvertT = TypeVar("ConvertT", bound=Convert)


class Inexpressible(Exception):
    """ONNX cannot express an op. The message says which aspect of the op is at fault."""


class Converter(NamedTuple):
    convert: Convert
    computed: Sequence[str]
    """The names of the op's arguments that may be run-time values rather than constants."""


CONVERTERS: dict[str, Converter] = {}


def converts(names: str, computed: str = "") -> Callable[[ConvertT], ConvertT]:
    """Returns a decorator that registers a converter for the space-separated op `names`.

    The converter gets 16-bit floats as float32 and small integers as int32. Its results are cast
    back.
    """

    def register(convert: ConvertT) -> ConvertT:
        for name in names.split():
            CONVERTERS[name if "." in name else f"pd_op.{name}"] = Converter(
                convert, computed.split()
            )
        return convert

    return register


def need(condition: object, what: str) -> None:
    """Raises `Inexpressible` with the message `what` unless `condition` holds."""
    if not condition:
        raise Inexpressible(what)
