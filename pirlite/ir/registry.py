"""The op registry maps op names to op classes."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from pirlite.ir.reserved import is_reserved
from pirlite.runtime.errors import expect, unknown

if TYPE_CHECKING:
    from pirlite.ir.op import Op

OPS: dict[str, type["Op"]] = {}
"""Every op class, by its full name."""
DERIVED_DIALECTS: dict[str, Callable[[str], type["Op"] | None]] = {}
"""Dialects whose op classes are made on demand, by a function of the name after the dialect."""

_OP_NAME = re.compile(r"[A-Za-z_]\w*(\.\w+)+", re.ASCII)


def register(name: str, cls: type["Op"]) -> None:
    expect(_OP_NAME.fullmatch(name), "an op name such as 'my_dialect.my_op'", repr(name))
    is_free = is_built_in(cls) or not _names_a_reserved_op(name)
    expect(is_free, "a name for the op that pirlite does not use", repr(name))
    OPS[name] = cls


def op_class(name: str) -> type["Op"]:
    """Returns the class of an op. Calling the class takes the op's operands and attributes.

    Args:
        name: The op's full name, as in the text format.

    Raises:
        PirliteError: If no op has that name.

    Examples:
        >>> from pirlite.mlir import op_class
        >>> op_class("pd_op.relu").name
        'pd_op.relu'
    """
    dialect, _, rest = name.partition(".")
    derive = DERIVED_DIALECTS.get(dialect)
    if cls := (derive and derive(rest)) or OPS.get(name):
        return cls
    raise unknown("op", name, OPS)


def op_called(name: str) -> type["Op"]:
    """Returns an op class by its full name, or by the name of its builder method."""
    if "." in name:
        return op_class(name)
    names = (f"{dialect}.{name}" for dialect in ("pd_op", "builtin", "pirlite"))
    for full in (*names, f"pd_op.{name.removesuffix('_')}"):
        if full in OPS:
            return OPS[full]
    raise unknown("op", name, (known.removeprefix("pd_op.") for known in OPS))


def is_built_in(cls: type["Op"]) -> bool:
    return cls.__module__.startswith("pirlite.")


def _names_a_reserved_op(name: str) -> bool:
    """Whether the name is that of a reserved op, or of its in-place or lowered form."""
    dialect, _, rest = name.partition(".")
    derive = DERIVED_DIALECTS.get(dialect)
    found = OPS.get(name), OPS.get(name.removesuffix("_")), derive(rest) if derive else None
    return any(cls and is_built_in(cls) and is_reserved(cls.name) for cls in found)
