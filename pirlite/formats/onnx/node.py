"""A node of an ONNX graph as its converter sees it, and the table of converters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import attrs

from pirlite.formats.onnx.known import Known
from pirlite.runtime.errors import PirliteError

Convert: TypeAlias = Callable[..., Any]
"""Takes the node and then its inputs, with None for an absent one. Gives a value or a list."""
ConvertT = TypeVar("ConvertT", bound=Convert)

NEWEST_OPSET = 29
"""The converters follow the rules up to this one."""


class Unsupported(Exception):
    """Its message says what about the node pirlite lacks, such as "with mode 'cubic'"."""


class Importer(NamedTuple):
    convert: Convert
    ignored: Sequence[str]
    """Attributes that cannot change the result. Any other that is given must be read."""
    takes_arrays: bool
    """Whether a constant comes as a NumPy array, which may be of a dtype that pirlite lacks."""
    takes_halves: bool
    """Whether it gets 16-bit floats as they are. Any other converter gets them as float32."""
    is_standard: bool
    """False for an op that ONNX Runtime defines, which needs no schema."""


IMPORTERS: dict[str, Importer] = {}
"""By the op's name, which has its domain in front unless that is ONNX's own."""


def imports(
    names: str,
    *,
    ignoring: str = "",
    takes_arrays: bool = False,
    takes_halves: bool = False,
    is_standard: bool = True,
) -> Callable[[ConvertT], ConvertT]:
    def register(convert: ConvertT) -> ConvertT:
        for name in names.split():
            is_own = is_standard and "." not in name
            takes = takes_arrays, takes_arrays or takes_halves
            IMPORTERS[name] = Importer(convert, ignoring.split(), *takes, is_own)
        return convert

    return register


def need(condition: object, what: str) -> None:
    """Unless it holds, the op's function body is used if it has one, and else the op is refused."""
    if not condition:
        raise Unsupported(what)


@attrs.define
class Node:
    kind: str
    """The op's name, without its domain."""
    opset: int
    attributes: Mapping[str, Any]
    """With the schema's defaults."""
    used_outputs: Sequence[bool]
    known: Known
    run: Callable[[Any, Sequence[Any]], list[Any]]
    """Converts a graph that is an attribute, given its arguments, and gives its results."""
    read: set[str] = attrs.Factory(set)

    @property
    def b(self) -> Any:
        """The builder. Converters mix integers and values freely, which its types do not say."""
        return self.known.b

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return self.attributes.get(name, default)

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise PirliteError(f"the attribute {name} is missing")
        return value

    def choice(self, name: str, options: Mapping[Any, Any]) -> Any:
        """What the options make of an attribute's value."""
        need(self[name] in options, f"with {name} {self[name]!r}")
        return options[self[name]]

    def uses(self, output: int) -> bool:
        return output < len(self.used_outputs) and self.used_outputs[output]
