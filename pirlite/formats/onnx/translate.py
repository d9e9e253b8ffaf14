"""This module walks a program and builds its ONNX graph."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from xdsl.ir import Block

from pirlite.builder.decompositions import expand_all
from pirlite.dialects.builtin import Parameter, Regroup
from pirlite.dialects.cf import WithBody, Yield, yielded_by
from pirlite.dialects.pd_op.control_flow import ControlFlow, If
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.dialects.pd_op.tensor_arrays import ArrayOp
from pirlite.formats.onnx.converters import CONVERTERS, Converter, Fields, Inexpressible, need
from pirlite.formats.onnx.graph import OnnxGraph, OnnxNode, OnnxValue
from pirlite.formats.onnx.ops import arrays, elementwise
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import ArrayType, VectorType, blurred, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT32, is_half
from pirlite.runtime.errors import PirliteError, expect

_MOST_SPELT_OUT = 4096
"""A splat constant with more elements than this is exported as a scalar and an `Expand`."""


def translate(program: Program) -> OnnxGraph:
    """Builds the program's ONNX graph, or raises one error that lists every inexpressible op."""
    names = [*program.inputs, *program.outputs]
    expect(all(names), "a name for each input and output", "an empty one")
    if any(map(_needs_its_decomposition, program.walk())):
        expand_all(program := program.clone(), _needs_its_decomposition)
    translator = Translator(OnnxGraph(set(names)))
    translator.block(program.block)
    if translator.refused:
        listed = ", ".join(
            f"{what} ({count})" for what, count in sorted(translator.refused.items())
        )
        raise PirliteError(f"ONNX cannot express these ops (with their counts): {listed}")
    return translator.g


def _needs_its_decomposition(op: Op) -> bool:
    return op.has_decomposition and not (op.is_built_in and op.name in CONVERTERS)


class Translator:
    """Converts ops to ONNX nodes, and counts the ops that ONNX cannot express."""

    def __init__(self, g: OnnxGraph) -> None:
        self.g, self.refused = g, Counter[str]()
        self.terms: dict[Value, Any] = {}
        """Each value's ONNX value: a tuple for a vector, and the latest one for an array."""

    def block(self, block: Block) -> None:
        for op in ops_of(block):
            try:
                results = self.op(op, [self.terms[value] for value in op.inputs])
            except Inexpressible as refusal:
                self.refused[f"{op.name} {refusal}".strip()] += 1
                results = [self.stand_in(value) for value in op.outputs]
            self.define(op.outputs, results)

    def stand_in(self, value: Value) -> Any:
        terms = tuple(map(self.g.typed, tensors_in(value.type)))
        return terms if isinstance(value.type, VectorType) else terms[0]

    def define(self, values: Sequence[Value], results: Sequence[Any]) -> None:
        for value, result in zip(values, results, strict=True):
            pairs = zip(flatten([result]), tensors_in(value.type), strict=True)
            terms = tuple(attrs.evolve(x.astype(type.dtype), shape=type.shape) for x, type in pairs)
            self.terms[value] = terms if isinstance(result, tuple) else terms[0]

    def op(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        g = self.g
        need(not op.is_complex, "on complex numbers")
        match op:
            case Data():
                term = OnnxValue(g, op.name_, op.result.dtype)
                g.body.inputs.append((term, op.result.type))
                g.size_names[op.name_] = op.size_names
                return [term]
            case Fetch():
                return self.output(op, operands[0])
            case Regroup():
                return op.regroup(operands)
            case ControlFlow():
                return self.control_flow(op, operands)
            case WithBody():
                need(op.body_ops, "without a body")
                results = self.through(op.body, flatten(operands))
                return [tuple(results)] if isinstance(op.outputs[0].type, VectorType) else results
            case ArrayOp():
                return self.array_op(op, operands)
            case Yield():
                return []
            case _ if op.is_constant:
                return [self.constant(op)]
        need(not isinstance(op, Parameter), "that the program stores into")
        return self.computing(op, operands)

    def output(self, op: Fetch, term: OnnxValue) -> list[Any]:
        named = OnnxValue(self.g, op.name_, term.dtype)
        if term.name != op.name_:
            need(op.name_ not in op.x.program.inputs, "that has the name of an input")
            self.g.body.nodes.append(OnnxNode("Identity", [term], [named], {}))
        self.g.body.outputs.append((named, op.x.type))
        return []

    def constant(self, op: Op) -> OnnxValue:
        if (array := op.constant()) is None:
            raise PirliteError(f"no weights for {op.declares()}; give them to `parse`")
        if array.size > _MOST_SPELT_OUT and not any(array.strides):
            return self.g.constant(np.array(array.flat[0])).expand(array.shape)
        return self.g.constant(array)

    def computing(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        by_formula = Converter(elementwise.by_formula, ()) if isinstance(op, Broadcasting) else None
        converter = CONVERTERS.get(op.name, by_formula) if op.is_built_in else by_formula
        if converter is None or op.name.startswith("extern."):
            raise Inexpressible("")
        for name in op.late_arguments:
            need(name in converter.computed, f"with a computed {name}")
        given = op.by_field(map_nested(_widened, operands))
        results = converter.convert(self.g, Fields(**op.settings | given, op=op))
        return results if isinstance(results, list) else [results]

    def array_op(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        fields = Fields(**op.settings | op.by_field(operands), op=op)
        changed, results = arrays.convert(self.g, fields)
        if changed is not None:
            self.terms[op.inputs[0]] = changed
        return results

    def through(self, block: Block, arguments: Sequence[OnnxValue]) -> list[OnnxValue]:
        """Converts a block with the given arguments, and returns the values that it yields."""
        self.define(list(map(Value, block.args)), arguments)
        self.block(block)
        return [self.terms[value] for value in yielded_by(block)]

    def control_flow(self, op: ControlFlow, operands: list[OnnxValue]) -> list[OnnxValue]:
        """Converts an `if` or a `while`.

        ONNX's sequences are immutable, so captured tensor arrays become extra inputs and results.
        """
        lists = [value for value in op.captured if isinstance(value.type, ArrayType)]
        types = [blurred(value.type) for value in op.outputs + lists]
        before, count = [self.terms[value] for value in lists], len(op.results)

        def run(block: Block, given: Sequence[OnnxValue]) -> list[OnnxValue]:
            own = len(block.args)
            self.terms.update(zip(lists, given[own:], strict=True))
            return self.through(block, given[:own]) + [self.terms[value] for value in lists]

        def step(turn: OnnxValue, given: list[OnnxValue]) -> tuple[OnnxValue, list[OnnxValue]]:
            condition, *following = run(op.body, given)
            return condition, following

        if isinstance(op, If):
            then, otherwise = op.blocks
            branches = [lambda: run(then, before), lambda: run(otherwise, before)]
            results = self.g.if_(operands[0], branches, types)
        else:
            results = self.g.loop(None, operands[0], operands[1:] + before, types, step)
        self.terms.update(zip(lists, results[count:], strict=True))
        return results[:count]


def _widened(term: OnnxValue) -> OnnxValue:
    """Widens 16-bit floats to float32, and small integers to int32.

    Rounding then follows pirlite's numeric rules, and runtimes have few kernels for narrow dtypes.
    """
    is_small = term.dtype.kind in "iu" and term.dtype.itemsize < 4
    return term.astype(FLOAT32 if is_half(term.dtype) else INT32 if is_small else term.dtype)
