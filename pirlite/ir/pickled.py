"""A program as plain data, for `pickle`: its text, its weights, and where each op came from."""

from importlib import import_module
from typing import Any, TypeAlias

from pirlite.ir import location
from pirlite.ir.parser import parse_trusted
from pirlite.ir.program import Program

Plain: TypeAlias = tuple[str, dict[str, Any], list[str]]


def as_plain(program: Program) -> Plain:
    origins = [location.brief(op.location) for op in program.block.walk()]
    return str(program), dict(program.weights), origins


def from_plain(text: str, weights: dict[str, Any], origins: list[str]) -> Program:
    import_module("pirlite.dialects")  # `pickle` has imported only this module, which has no ops
    program = parse_trusted(text, weights)
    for op, origin in zip(program.block.walk(), origins, strict=True):
        op.location = location.named(origin)
    return program
