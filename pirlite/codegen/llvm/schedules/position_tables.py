"""Fills, on each call, the tables of input positions that a resize or a mirrored border reads.

The op's own formula is traced for them, so the kernel and the reference cannot disagree.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from pirlite.codegen.formulas.description import Description, Extent, Port
from pirlite.codegen.formulas.graph import Graph, Term
from pirlite.codegen.formulas.traced_math import TracedMath
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Emitter, Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import I32, Int
from pirlite.dialects.pd_op.resize import Blending
from pirlite.ir.sizes import round_up
from pirlite.runtime.dtypes import FLOAT32, INT64

Formula: TypeAlias = Callable[[TracedMath, Term, Term, Term, Term], list[Any]]
"""Maps (output position, input size, output size, an extra integer) to the positions to read.

It returns the one position to copy, or else the positions to blend followed by their weights.
"""


def _fill_table(k: KernelBuilder, description: Description) -> None:
    """Emits the kernel that fills a table, with a task per entry.

    Each position has `each` consecutive entries, which point to neighbouring elements.
    """
    (offsets,), (weights,) = k.tables("offsets"), k.buffers("weights")
    size, count, extra, inner = k.sizes("size", "count", "extra", "inner")
    each, entries = k.sizes("each", "entries")
    one, taps = Lanes(k, 1), _taps_of(description)
    for entry in k.tasks():
        given = [one.spread(x.ir) for x in (k.min(entry // each, count - 1), size, count, extra)]
        emit = Emitter(one, description, given.__getitem__, 1)
        results = [emit(port.node) for port in description.outputs]
        for tap, result in enumerate(results[:taps]):
            position = Int(k.builder, k.builder.extract_element(result, I32(0)))
            start = k.min(k.max(position, 0), size - 1) * inner
            offsets[entries * tap + entry] = start + entry % each
        for tap, weight in enumerate(results[taps:]):
            one.store_one((weights + (entries * tap + entry)).ir, weight, FLOAT32)


def _taps_of(description: Description) -> int:
    return (len(description.outputs) + 1) // 2


class PositionTable(NamedTuple):
    """The input offsets and blend weights along one axis, and the launch that fills them."""

    fill: Launch
    offsets: Buffer
    weights: Buffer
    """Shaped [taps, entries], like `offsets`. A single tap has no weights."""

    @staticmethod
    def of(
        formula: Formula,
        sizes: tuple[int, int, int],
        call: KernelCall,
        compile: Compiler,
        inner: int = 1,
        each: int = 1,
    ) -> "PositionTable":
        """Plans the table of a formula, for `sizes` of (input size, output size, extra integer).

        An input position spans `inner` elements, and an output position gets `each` entries.
        """
        graph, (size, count, extra) = Graph(), sizes
        inputs = [graph.add("input", INT64, detail=index) for index in range(4)]
        terms = formula(TracedMath(graph, FLOAT32), *inputs)
        ports = tuple(Port(term.position, Extent.ELEMENT) for term in terms)
        description = Description(tuple(graph.positions), (), ports)
        shape = _taps_of(description), round_up(count * each, compile.target.lanes)
        tables = {"offsets": call.scratch(shape, INT64), "weights": call.scratch(shape, FLOAT32)}
        given = {"size": size, "count": count, "extra": extra, "inner": inner, "each": each}
        fill = compile(_fill_table, description).launch(
            shape[1], 20, **tables, **given, entries=shape[1]
        )
        return PositionTable(fill, **tables)


def resize_formula(op: Any, axis: int, axes: int) -> Formula:
    """Returns a resize's formula along one axis.

    The formula's extra integer says whether the whole image keeps its size.
    """
    factor = (op.factors(axes) or [None] * axes)[axis]

    def formula(m: TracedMath, at: Term, size: Term, count: Term, is_copy: Term) -> list[Any]:
        positions = m.cast(at, FLOAT32)
        step = m.where(is_copy != 0, 1.0, op.step(m, size, count, factor))
        if not isinstance(op, Blending):
            return [op.source(m, positions, step)]
        places, weights = zip(*op.neighbours(m, positions, step), strict=True)
        return [*(m.cast(place, INT64) for place in places), *weights]

    return formula
