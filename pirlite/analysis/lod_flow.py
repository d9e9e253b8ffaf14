"""This analysis finds which input's LoD each value carries.

It is static, so no kernel sees a LoD.
"""

from collections.abc import Sequence

from xdsl.ir import Block

from pirlite.dialects.builtin import Combine, Split
from pirlite.dialects.cf import yielded_by
from pirlite.dialects.kernel import Copy, Feeding, ShadowFeed
from pirlite.dialects.pd_op.control_flow import If, While
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.dialects.pd_op.gathering import Embedding
from pirlite.dialects.pd_op.image import ImageOp
from pirlite.dialects.pd_op.io import Data, PlaceTensor, PlaceTensors
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import AlongAnAxis, BatchNorm, Standardizing
from pirlite.dialects.pd_op.printing import Print
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.value import Value

_Sources = dict[Value, str | None]


def lod_sources(program: Program) -> _Sources:
    """Maps each value to the name of the input whose LoD it carries, or to None."""
    sources: _Sources = {}
    _follow(program.block, [], sources)
    return sources


def lod_sources_of_results(program: Program, kept: Sequence[str] = ()) -> list[str | None]:
    """Returns, for each output and then each kept variable, the input whose LoD it carries."""
    sources = lod_sources(program)
    outputs, variables = (
        {name: sources.get(op.inputs[0]) for name, op in program.declared(kind).items()}
        for kind in ("output", "variable")
    )
    variables = outputs | {name: name for name in program.inputs} | variables
    return [*outputs.values(), *map(variables.get, kept)]


def _follow(block: Block, arguments: list[str | None], sources: _Sources) -> None:
    sources.update(zip(map(Value, block.args), arguments, strict=True))
    for op in ops_of(block):
        sources.update(zip(op.outputs, _of_results(op, sources), strict=False))


def _through(block: Block, arguments: list[str | None], sources: _Sources) -> list[str | None]:
    _follow(block, arguments, sources)
    return list(map(sources.get, yielded_by(block)))


def _of_results(op: Op, sources: _Sources) -> list[str | None]:
    given = list(map(sources.get, op.inputs))
    match op:
        case Data():
            return [op.name_]
        case Split(vector=Value(producer=Feeding() | PlaceTensors() as feeding)):
            return list(map(sources.get, _parts_of(feeding)))
        case FusionGroup():
            return _through(op.body, given, sources)
        case If():
            return _shared(*(_through(block, [], sources) for block in op.blocks))
        case While():
            carried = given[1:]
            while (kept := _shared(carried, _through(op.body, carried, sources)[1:])) != carried:
                carried = kept
            return carried
    return [next(filter(None, map(sources.get, _with_its_rows(op))), None)]


def _parts_of(op: Op | None) -> Sequence[Value]:
    while isinstance(op, Feeding | PlaceTensors):
        op = op.inputs[0].producer
    return op.values if isinstance(op, Combine) else ()


def _shared(first: list[str | None], second: list[str | None]) -> list[str | None]:
    return [a if a == b else None for a, b in zip(first, second, strict=True)]


def _with_its_rows(op: Op) -> list[Value]:
    """Returns the operands whose rows correspond to the rows of the op's first result."""
    match op:
        case Broadcasting():
            tensors, _ = op.split_late(op.inputs)
            rank, is_one_row = len(op.result.shape), op.result.shape[:1] == (1,)
            return [
                x for x in tensors if len(x.shape) == rank and (x.shape[:1] == (1,)) == is_one_row
            ]
        case Matmul(transpose_x=False) if len(op.x.shape) >= max(2, len(op.y.shape)):
            return [op.x]
        case Transpose(order=(0, *_)) | PlaceTensor():
            return [op.x]
    keeps_rows = Print, Copy, ShadowFeed, AlongAnAxis, BatchNorm, Standardizing, ImageOp, Embedding
    return op.inputs[:1] if isinstance(op, keeps_rows) else []
