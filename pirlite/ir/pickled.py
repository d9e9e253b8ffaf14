"""A program as plain data, for `pickle`: its text, its weights, and where each op came from."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from xdsl.ir import Block

from pirlite.ir import location
from pirlite.ir.op import Op, ops_of
from pirlite.ir.parser import parse_trusted
from pirlite.ir.program import Program

Plain: TypeAlias = tuple[str, dict[str, Any], list[str]]


def as_plain(program: Program) -> Plain:
    origins = [location.brief(op.location) for op in _every_op(program.block)]
    return str(program), dict(program.weights), origins


def from_plain(text: str, weights: dict[str, Any], origins: list[str]) -> Program:
    program = parse_trusted(text, weights)
    for op, origin in zip(_every_op(program.block), origins, strict=True):
        op.location = location.named(origin)
    return program


def _every_op(block: Block) -> Iterator[Op]:
    for op in ops_of(block):
        yield op
        for inner in op.blocks:
            yield from _every_op(inner)
