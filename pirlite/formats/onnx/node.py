"""This module defines the view of an ONNX node that converters get, and their registry."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import attrs

from pirlite.formats.onnx.known import Known
from pirlite.runtime.errors import PirliteError

Convert: TypeAlias = Callable[..., Any]
"""Takes the node, then its inputs with None for an absent input. Returns a value or a list."""
ConvertT = TypeVar("ConvertT", bound=Convert)

NEWEST_OPSET = 29
"""The newest opset whose semantics the converters implement."""


class Unsupported(Exception):
    """A node needs a feature that pirlite lacks. The message reads like "with mode 'cubic'"."""


class Importer(NamedTuple):
    """A registered converter from ONNX, with its options."""

    convert: Convert
    ignored: Sequence[str]
    """Attributes that cannot change the result. The converter must read all other given ones."""
    takes_arrays: bool
    """Whether a constant comes as a NumPy array, which may be of a dtype that pirlite lacks."""
    takes_halves: bool
    """Whether the converter gets 16-bit floats unchanged, rather than as float32."""
    is_standard: bool
    """False for an op that ONNX Runtime defines, which needs no schema."""


IMPORTERS: dict[str, Importer] = {}
"""The importers by op name. Names outside the default domain have the domain as a prefix."""


def imports(
    names: str,
    *,
    ignoring: str = "",
    takes_arrays: bool = False,
    takes_halves: bool = False,
    is_standard: bool = True,
) -> Callable[[ConvertT], ConvertT]:
    """Returns a decorator that registers a converter for the space-separated op `names`."""

    def register(convert: ConvertT) -> ConvertT:
        for name in names.split():
            is_own = is_standard and "." not in name
            takes = takes_arrays, takes_arrays or takes_halves
            IMPORTERS[name] = Importer(convert, ignoring.split(), *takes, is_own)
        return convert

    return register


def need(condition: object, what: str) -> None:
    """Raises `Unsupported` unless `condition` holds.

    The reader then inlines the op's function body if there is one, and otherwise refuses the op.
    """
    if not condition:
        raise Unsupported(what)


@attrs.define
class Node:
    """An ONNX node being converted. It records which attributes the converter reads."""

    kind: str
    """The op's name, without its domain."""
    opset: int
    attributes: Mapping[str, Any]
    """The node's attributes, including the schema's defaults."""
    used_outputs: Sequence[bool]
    known: Known
    run: Callable[[Any, Sequence[Any]], list[Any]]
    """Converts a graph attribute with the given arguments, and returns its results."""
    read: set[str] = attrs.Factory(set)

    @property
    def b(self) -> Any:
        """The builder, typed as `Any` because converters mix integers and values freely."""
        return self.known.b

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return self.attributes.get(name, default)

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise PirliteError(f"the attribute {name} is missing")
        return value

    def choice(self, name: str, options: Mapping[Any, Any]) -> Any:
        """Looks up an attribute's value in `options`, raising `Unsupported` if it is absent."""
        need(self[name] in options, f"with {name} {self[name]!r}")
        return options[self[name]]

    def uses(self, output: int) -> bool:
        """Whether anything reads the output at this position."""
        return output < len(self.used_outputs) and self.used_outputs[output]
