"""Wraps LLVM values in typed classes whose Python operators emit instructions."""

from typing import Any, NoReturn, Self, TypeAlias

import attrs
from llvmlite import ir

from pirlite.codegen.arithmetic import Arithmetic, is_constant
from pirlite.ir.attributes import to_float32
from pirlite.runtime.dtypes import DType

I32, I64 = ir.IntType(32), ir.IntType(64)
F32 = ir.FloatType()
POINTER = ir.PointerType()
_INSTRUCTIONS = {"+": "add", "-": "sub", "*": "mul", "/": "udiv", "%": "urem"}


@attrs.frozen(eq=False)
class Emitted:
    """An LLVM value, with the IR builder that emits operations on it."""

    builder: Any
    ir: Any

    def __bool__(self) -> NoReturn:
        raise TypeError("this value is known only at run time: branch with `when` or `either`")


class Condition(Emitted):
    """One truth value, or one for each lane of a vector."""

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(self.builder, self.builder.and_(self.ir, other.ir))

    def __or__(self, other: "Condition") -> "Condition":
        return Condition(self.builder, self.builder.or_(self.ir, other.ir))


class Int(Emitted, Arithmetic[Condition]):
    """A signed 64-bit integer."""

    def _compute(self, symbol: str, left: "Index", right: "Index") -> Self:
        emit = getattr(self.builder, _INSTRUCTIONS[symbol])
        return type(self)(self.builder, emit(as_ir(left), as_ir(right)))

    def _compare(self, relation: str, other: "Index") -> Condition:
        return Condition(self.builder, self.builder.icmp_signed(relation, self.ir, as_ir(other)))

    def is_within(self, size: "Index") -> Condition:
        """Tests `0 <= self < size` in one unsigned comparison."""
        return Condition(self.builder, self.builder.icmp_unsigned("<", self.ir, as_ir(size)))


Index: TypeAlias = int | Int
"""A Python integer is fixed when the kernel is generated; an `Int` is known at run time."""


def as_ir(value: "int | Emitted") -> Any:
    return ir.Constant(I64, value) if isinstance(value, int) else value.ir


class Floats(Emitted):
    """A pointer to float32."""

    def __add__(self, offset: Index) -> "Floats":
        if is_constant(offset, 0):
            return self
        return Floats(self.builder, self.builder.gep(self.ir, [as_ir(offset)], source_etype=F32))


class Words(Emitted):
    """A pointer to 64-bit words, each an integer or a pointer."""

    def __add__(self, offset: Index) -> "Words":
        return Words(self.builder, self.builder.gep(self.ir, [as_ir(offset)], source_etype=I64))

    def __getitem__(self, index: Index) -> Int:
        return Int(self.builder, self.builder.load((self + index).ir, typ=I64))

    def __setitem__(self, index: Index, value: "int | Emitted") -> None:
        self.builder.store(as_ir(value), (self + index).ir)

    def floats(self, index: Index) -> Floats:
        return Floats(self.builder, self.builder.load((self + index).ir, typ=POINTER))

    def words(self, index: Index) -> "Words":
        return Words(self.builder, self.builder.load((self + index).ir, typ=POINTER))


class Vector(Emitted):
    """A register of float32. Its arithmetic is strict IEEE: nothing is fused or reordered."""

    def like(self, value: "Vector | float") -> "Vector":
        """Returns `value` as a vector of this type, splatting a Python number."""
        if isinstance(value, Vector):
            return value
        if not isinstance(value, int | float):
            raise TypeError(f"arithmetic on a {type(value).__name__}: choose values with `where`")
        return Vector(self.builder, splat(self.ir.type, to_float32(value)))

    def _apply(self, operation: str, left: "Vector | float", right: "Vector | float") -> "Vector":
        emit = getattr(self.builder, operation)
        return Vector(self.builder, emit(self.like(left).ir, self.like(right).ir))

    def _compare(self, relation: str, other: "Vector | float") -> Condition:
        """Emits an ordered comparison, which is false in lanes where either side is NaN."""
        compared = self.builder.fcmp_ordered(relation, self.ir, self.like(other).ir)
        return Condition(self.builder, compared)

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd", self, other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub", self, other)

    def __rsub__(self, other: float) -> "Vector":
        return self._apply("fsub", other, self)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", self, other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._apply("fdiv", self, other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self._apply("fdiv", other, self)

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.ir))

    def __lt__(self, other: "Vector | float") -> Condition:
        return self._compare("<", other)

    def __le__(self, other: "Vector | float") -> Condition:
        return self._compare("<=", other)

    def __gt__(self, other: "Vector | float") -> Condition:
        return self._compare(">", other)

    def __ge__(self, other: "Vector | float") -> Condition:
        return self._compare(">=", other)

    def __eq__(self, other: "Vector | float") -> Condition:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: "Vector | float") -> Condition:  # type: ignore[override]
        differs = self.builder.fcmp_unordered("!=", self.ir, self.like(other).ir)
        return Condition(self.builder, differs)

    __radd__ = __add__
    __rmul__ = __mul__


def splat(vector_type: Any, value: float) -> Any:
    return ir.Constant(vector_type, [ir.Constant(vector_type.element, value)] * vector_type.count)


class Bytes(Emitted):
    """A pointer to elements of any dtype. Pointer arithmetic is in bytes."""

    def __add__(self, offset: Index) -> "Bytes":
        moved = self.builder.gep(self.ir, [as_ir(offset)], source_etype=ir.IntType(8))
        return Bytes(self.builder, moved)

    def integer(self, index: Index, dtype: DType) -> Int:
        """Loads element `index` of an integer or bool dtype, extended to 64 bits."""
        emit, type = self.builder, ir.IntType(8 * dtype.itemsize)
        loaded = emit.load((self + index * dtype.itemsize).ir, typ=type)
        return Int(emit, (emit.sext if dtype.kind == "i" else emit.zext)(loaded, I64))

    def set_integer(self, index: Index, value: Int, dtype: DType) -> None:
        """Stores `value` as element `index`, truncated to the dtype's width."""
        narrowed = self.builder.trunc(value.ir, ir.IntType(8 * dtype.itemsize))
        self.builder.store(narrowed, (self + index * dtype.itemsize).ir)
