"""Emits the formula nodes of a kernel description as LLVM vector instructions."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from llvmlite import ir

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.graph import FormulaNode
from pirlite.codegen.llvm.function import FunctionBuilder
from pirlite.codegen.llvm.values import I32, Index, Int, as_ir, splat
from pirlite.runtime.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from pirlite.runtime.target import Target

_INSTRUCTIONS = {
    # For floats, signed integers and unsigned ones.
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "neg": ("fneg", "neg", "neg"),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "select": ("select",) * 3,
}
_INTRINSICS = {"fma": "fmuladd", "abs": "fabs"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint")
}
_RELATIONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}


def scalar_type(dtype: DType, *, in_memory: bool = False) -> Any:
    """Returns the LLVM type of a dtype. A bool is `i1` in a register and `i8` in memory."""
    if dtype.kind == "f":
        return ir.FloatType() if dtype == FLOAT32 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL and not in_memory else 8 * dtype.itemsize)


def _may_miscompile(node: FormulaNode, target: Target) -> bool:
    """Whether the node may combine the bits of two words, as `copysign` does, under AVX-512.

    There, LLVM 22.1 merges such a node and a `select` of its result into one masked `vpternlog`,
    and gives it the wrong truth table (llvm-project issue 157929).
    """
    joins_bits = node.primitive in ("or", "xor", "add") and node.dtype in (INT32, INT64)
    return joins_bits and target.has("avx512f")


@attrs.frozen
class Lanes:
    """Emits operations on vectors of one width, in any dtype.

    Loads and stores with a run-time `count` are masked, and touch no memory past that many lanes.
    """

    f: FunctionBuilder
    width: int

    def type(self, dtype: DType, *, in_memory: bool = False) -> Any:
        return ir.VectorType(scalar_type(dtype, in_memory=in_memory), self.width)

    def suffix(self, dtype: DType) -> str:
        return f"v{self.width}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"

    def constant(self, number: Any, dtype: DType) -> Any:
        return splat(self.type(dtype), float(number) if dtype.kind == "f" else int(number))

    def spread(self, scalar: Any) -> Any:
        """Broadcasts a scalar to every lane."""
        empty = ir.Constant(ir.VectorType(scalar.type, self.width), ir.Undefined)
        return self.shuffle(self.f.builder.insert_element(empty, scalar, I32(0)), lambda lane: 0)

    def shuffle(self, vector: Any, source: Callable[[int], int]) -> Any:
        picks = ir.Constant(ir.VectorType(I32, self.width), list(map(source, range(self.width))))
        return self.f.builder.shuffle_vector(vector, vector, picks)

    def first(self, count: Index) -> Any:
        """Returns a mask that is true in the first `count` lanes."""
        numbers = ir.Constant(ir.VectorType(I32, self.width), list(range(self.width)))
        limit = self.spread(self.f.builder.trunc(as_ir(count), I32))
        return self.f.builder.icmp_signed("<", numbers, limit)

    def element(self, pointer: Any, offset: Index, dtype: DType) -> Any:
        stored = scalar_type(dtype, in_memory=True)
        return self.f.builder.gep(pointer, [as_ir(offset)], source_etype=stored)

    def load_one(self, pointer: Any, dtype: DType) -> Any:
        """Loads one element and broadcasts it to every lane."""
        one = self.f.builder.load(pointer, typ=scalar_type(dtype, in_memory=True))
        return self._from_memory(self.spread(one), dtype)

    def load(self, pointer: Any, dtype: DType, count: Index) -> Any:
        type, size = self.type(dtype, in_memory=True), dtype.itemsize
        if isinstance(count, int):
            return self._from_memory(self.f.builder.load(pointer, align=size, typ=type), dtype)
        arguments = pointer, I32(size), self.first(count), ir.Constant(type, None)
        loaded = self.f.intrinsic(f"llvm.masked.load.{self.suffix(dtype)}.p0", type, *arguments)
        return self._from_memory(loaded, dtype)

    def store_one(self, pointer: Any, vector: Any, dtype: DType) -> None:
        one = self.f.builder.extract_element(self._to_memory(vector, dtype), I32(0))
        self.f.builder.store(one, pointer)

    def store(self, pointer: Any, vector: Any, dtype: DType, count: Index) -> None:
        vector, size = self._to_memory(vector, dtype), dtype.itemsize
        if isinstance(count, int):
            self.f.builder.store(vector, pointer, align=size)
        else:
            name = f"llvm.masked.store.{self.suffix(dtype)}.p0"
            self.f.intrinsic(name, ir.VoidType(), vector, pointer, I32(size), self.first(count))

    def _from_memory(self, vector: Any, dtype: DType) -> Any:
        zero = ir.Constant(vector.type, None)
        return self.f.builder.icmp_unsigned("!=", vector, zero) if dtype == BOOL else vector

    def _to_memory(self, vector: Any, dtype: DType) -> Any:
        stored = self.type(dtype, in_memory=True)
        return self.f.builder.zext(vector, stored) if dtype == BOOL else vector

    def compare(self, relation: str, dtype: DType, x: Any, y: Any) -> Any:
        emit = self.f.builder
        if dtype.kind == "f":
            return (emit.fcmp_unordered if relation == "!=" else emit.fcmp_ordered)(relation, x, y)
        return (emit.icmp_signed if dtype.kind == "i" else emit.icmp_unsigned)(relation, x, y)

    def instruction(self, primitive: str, dtype: DType, *operands: Any) -> Any:
        name = _INSTRUCTIONS[primitive]["fiu".index(dtype.kind.replace("b", "u"))]
        return getattr(self.f.builder, name)(*operands)

    def fenced(self, vector: Any, dtype: DType) -> Any:
        """Passes integers through an arithmetic fence, so LLVM merges no instructions across it."""
        emit, floats = self.f.builder, FLOAT32 if dtype == INT32 else FLOAT64
        name, type = f"llvm.arithmetic.fence.{self.suffix(floats)}", self.type(floats)
        return emit.bitcast(self.f.intrinsic(name, type, emit.bitcast(vector, type)), vector.type)

    def convert(self, vector: Any, source: DType, target: DType) -> Any:
        emit, type = self.f.builder, self.type(target)
        if target == BOOL:
            return self.compare("!=", source, vector, self.constant(0, source))
        if source.kind == "f" != target.kind:
            name = f"llvm.fpto{'s' if target.kind == 'i' else 'u'}i.sat"
            suffixes = self.suffix(target), self.suffix(source)
            return self.f.intrinsic(".".join([name, *suffixes]), type, vector)
        if source.kind == "f":
            return (emit.fptrunc if target == FLOAT32 else emit.fpext)(vector, type)
        if target.kind == "f":
            return (emit.sitofp if source.kind == "i" else emit.uitofp)(vector, type)
        if type.element.width <= vector.type.element.width:
            return emit.trunc(vector, type)
        return (emit.sext if source.kind == "i" else emit.zext)(vector, type)


@attrs.define
class Emitter:
    """Emits each node of a description once, when its value is first needed."""

    lanes: Lanes
    description: Description
    read: Callable[[int], Any]
    """Returns the vector of the input with a given index."""
    count: Index
    """The number of active lanes. Scalar functions are called only for these lanes."""
    known: dict[int, Any] = attrs.Factory(dict)
    addresses: Mapping[str, Int] = attrs.Factory(dict)

    def __call__(self, position: int) -> Any:
        for each in self.description.needed_for(position, self.known):
            self.known[each] = self._write(self.description.nodes[each])
        return self.known[position]

    def _write(self, node: FormulaNode) -> Any:
        lanes, primitive, dtype = self.lanes, node.primitive, node.dtype
        operands = [self.known[position] for position in node.operands]
        source = self.description.nodes[node.operands[0]].dtype if operands else dtype
        if primitive in _INSTRUCTIONS:
            result = lanes.instruction(primitive, dtype, *operands)
            return lanes.fenced(result, dtype) if _may_miscompile(node, lanes.f.target) else result
        if primitive in _RELATIONS:
            return lanes.compare(_RELATIONS[primitive], source, *operands)
        if primitive in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[primitive]}.{lanes.suffix(dtype)}"
            return lanes.f.intrinsic(name, lanes.type(dtype), *operands)
        match primitive:
            case "input":
                return self.read(node.detail)
            case "constant":
                return lanes.constant(np.frombuffer(node.detail, dtype)[0], dtype)
            case "convert":
                return lanes.convert(operands[0], source, dtype)
            case "bitcast":
                return lanes.f.builder.bitcast(operands[0], lanes.type(dtype))
        return self._call_for_each_lane(node, operands)

    def _call_for_each_lane(self, node: FormulaNode, operands: list[Any]) -> Any:
        f, emit, result = self.lanes.f, self.lanes.f.builder, scalar_type(node.dtype)
        results = f.on_stack(self.lanes.type(node.dtype))
        emit.store(self.lanes.constant(0, node.dtype), results)
        for lane in f.range(0, self.count):
            arguments = [emit.extract_element(vector, lane.ir) for vector in operands]
            if node.primitive == "libm":
                returned = f.intrinsic(node.detail, result, *arguments)
            else:
                returned = f.call(self.addresses[node.detail], result, *arguments)
            emit.store(returned, self.lanes.element(results, lane, node.dtype))
        vector = emit.load(results, typ=self.lanes.type(node.dtype))
        is_uniform = isinstance(self.count, int) and self.count == 1
        return self.lanes.shuffle(vector, lambda lane: 0) if is_uniform else vector
