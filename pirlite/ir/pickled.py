"""Opens a pickled program. Stored pickles name this function; `Program` writes its arguments."""

from importlib import import_module
from typing import Any

from pirlite.ir import location
from pirlite.ir.parser import parse_trusted
from pirlite.ir.program import Program


def from_plain(text: str, weights: dict[str, Any], origins: list[str]) -> Program:
    import_module("pirlite.dialects")  # `pickle` has imported only this module, which has no ops
    program = parse_trusted(text, weights)
    for op, origin in zip(program.block.walk(), origins, strict=True):
        op.location = location.named(origin)
    return program
