"""Elementwise formulas, with broadcasting."""

from collections.abc import Callable, Iterator, Sequence

from pirlite.codegen.formula import Formula, Parts
from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.math import VectorMath
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import Plain, ceil_div, dot, strides_of
from pirlite.codegen.schedules.strided import Rows, merge_axes
from pirlite.codegen.values import Floats, Index, Int, Vector
from pirlite.ir.op import Op
from pirlite.ir.types import Shape, product
from pirlite.kernels.launch import Buffer, Call, Launch


def _elementwise(
    k: KernelBuilder, formula: Formula, is_scalar: tuple[bool, ...], rank: int
) -> None:
    (out,) = k.buffers("out")
    inputs = k.buffer_list("inputs", len(is_scalar))
    rows, writes = Rows(k, rank), k.size_list("writes", rank)
    reads = [k.size_list(f"reads_{index}", rank) for index in range(len(inputs))]

    def reader(index: int, start: list[Int]) -> Callable[[Index, Index], Vector]:
        if is_scalar[index]:
            return lambda at, count: k.broadcast(inputs[index])
        first, step = inputs[index] + dot(start, reads[index]), reads[index][-1]
        # An input that is broadcast along the row is read from a repeated copy, with no branch.
        repeated = Floats(k.builder, k.on_stack(k.vector_type))
        k.store(repeated, k.broadcast(first))
        source = k.select(step.equals(0), repeated, first)
        return lambda at, count: k.load(source + at * step, count)

    for start, width in rows:
        readers = [reader(index, start) for index in range(len(inputs))]
        target = out + dot(start, writes)
        for at, count in k.vectors(width):
            elements = [read(at, count) for read in readers]
            k.store(target + at, formula.apply(VectorMath(k), elements), count)


class Mapper:
    """Applies a formula to inputs whose shapes, as far as the program knows them, are given."""

    def __init__(self, formula: Formula, shapes: Sequence[Shape], compile: Compiler) -> None:
        self.rank = max(2, *map(len, shapes))
        self.cycles_per_vector = len(formula.steps) + len(shapes)
        self.lanes = compile.target.lanes
        is_scalar = tuple(product(shape) == 1 for shape in shapes)
        self.kernel = compile(_elementwise, formula, is_scalar, self.rank)

    def launch(self, inputs: Sequence[Buffer], out: Buffer) -> Launch:
        strides = [strides_of(buffer.shape, len(out.shape)) for buffer in [out, *inputs]]
        shape, (writes, *reads) = merge_axes(out.shape, strides, self.rank)
        tasks, elements, arguments = Rows.divide(shape)
        arguments |= {f"reads_{index}": steps for index, steps in enumerate(reads)}
        cycles = ceil_div(elements, self.lanes) * self.cycles_per_vector
        return self.kernel.launch(tasks, cycles, out=out, inputs=inputs, writes=writes, **arguments)


class ElementwiseSchedule(Plain):
    def __init__(self, op: Op, compile: Compiler) -> None:
        parts, operands = Parts.of(op), op.inputs
        self.read = parts.formula_operands
        self.mapper = Mapper(parts.formula, [operands[index].shape for index in self.read], compile)

    def launches(self, call: Call) -> Iterator[Launch]:
        yield self.mapper.launch([call.inputs[index] for index in self.read], call.output)
