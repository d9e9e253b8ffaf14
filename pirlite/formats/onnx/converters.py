"""The table of converters: for each op, a function that adds its ONNX nodes."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pirlite.formats.onnx.graph import OnnxGraph

Fields: TypeAlias = SimpleNamespace
"""An op's fields by name, and the `op` itself. An operand or a computed argument is a term."""
Convert: TypeAlias = Callable[[OnnxGraph, Fields], Any]
ConvertT = TypeVar("ConvertT", bound=Convert)


class Inexpressible(Exception):
    """Its message says what about the op ONNX cannot express."""


class Converter(NamedTuple):
    convert: Convert
    computed: Sequence[str]
    """The arguments that it can take at run time."""


CONVERTERS: dict[str, Converter] = {}


def converts(names: str, computed: str = "") -> Callable[[ConvertT], ConvertT]:
    """It gets 16-bit floats as float32, and small integers as int32. Its results are cast back."""

    def register(convert: ConvertT) -> ConvertT:
        for name in names.split():
            CONVERTERS[name if "." in name else f"pd_op.{name}"] = Converter(
                convert, computed.split()
            )
        return convert

    return register


def need(condition: object, what: str) -> None:
    if not condition:
        raise Inexpressible(what)
