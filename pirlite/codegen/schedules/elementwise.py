"""Elementwise formulas, with broadcasting."""

import math
from collections.abc import Iterator, Sequence

from pirlite.codegen.formula import Formula, Parts
from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.math import VectorMath
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import (
    TASK_ELEMENTS,
    Plain,
    ceil_div,
    dot,
    merge_axes,
    strides_of,
)
from pirlite.codegen.values import Floats, Index
from pirlite.ir.op import Op
from pirlite.ir.types import Shape, product
from pirlite.kernels.launch import Buffer, Call, Launch


def _elementwise(
    k: KernelBuilder, formula: Formula, is_scalar: tuple[bool, ...], rank: int
) -> None:
    """A task is a block of rows and columns. The axes before those are walked by strides."""
    (out,) = k.buffers("out")
    inputs = k.buffer_list("inputs", len(is_scalar))
    *outer, rows, columns = k.size_list("shape", rank)
    all_strides = k.size_list("strides", rank * len(inputs))
    strides = [all_strides[start : start + rank] for start in range(0, len(all_strides), rank)]
    block_rows, block_columns, down, across = k.sizes(
        "block_rows", "block_columns", "down", "across"
    )
    repeats = [Floats(k.builder, k.on_stack(k.vector_type)) for _ in inputs]

    for task in k.tasks():
        plane, block_row, block_column = k.unravel(task, [0, down, across])
        coordinates = k.unravel(plane, outer)
        left, top = block_column * block_columns, block_row * block_rows
        width = k.min(block_columns, columns - left)
        for row in k.range(top, k.min(top + block_rows, rows)):
            sources: list[tuple[Floats, Index]] = []
            for input, steps, repeat in zip(inputs, strides, repeats, strict=True):
                start, step = input + dot([*coordinates, row, left], steps), steps[-1]
                if not is_scalar[len(sources)]:
                    # An input that is broadcast along the row is read from a repeated copy.
                    k.store(repeat, k.broadcast(start))
                    start = k.select(step.equals(0), repeat, start)
                sources.append((start, step))
            target = out + (plane * rows + row) * columns + left
            for at, count in k.vectors(width):
                elements = [
                    k.broadcast(input) if scalar else k.load(start + at * step, count)
                    for input, scalar, (start, step) in zip(inputs, is_scalar, sources, strict=True)
                ]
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
        strides = [strides_of(input.shape, len(out.shape)) for input in inputs]
        shape, strides = merge_axes(out.shape, strides, self.rank)
        *outer, rows, columns = shape
        block_columns = min(columns, TASK_ELEMENTS)
        block_rows = min(rows, TASK_ELEMENTS // block_columns)
        down, across = ceil_div(rows, block_rows), ceil_div(columns, block_columns)
        return self.kernel.launch(
            math.prod(outer) * down * across,
            block_rows * ceil_div(block_columns, self.lanes) * self.cycles_per_vector,
            out=out,
            inputs=inputs,
            shape=shape,
            strides=[stride for steps in strides for stride in steps],
            block_rows=block_rows,
            block_columns=block_columns,
            down=down,
            across=across,
        )


class Map(Plain):
    def __init__(self, op: Op, compile: Compiler) -> None:
        parts, operands = Parts.of(op), op.inputs
        self.read = parts.formula_operands
        self.mapper = Mapper(parts.formula, [operands[index].shape for index in self.read], compile)

    def launches(self, call: Call) -> Iterator[Launch]:
        yield self.mapper.launch([call.inputs[index] for index in self.read], call.output)
