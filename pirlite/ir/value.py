"""This module defines `Value`, the wrapper of an SSA value that users and passes work with."""

import dis
import sys
from collections.abc import Callable
from numbers import Number
from types import FrameType
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from xdsl.ir import OpResult, SSAValue

from pirlite.ir.array_methods import ArrayMethods
from pirlite.ir.types import IRType, Type, VectorType
from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.errors import PirliteError, mismatch
from pirlite.runtime.tensor_type import Shape, TensorType

if TYPE_CHECKING:
    from pirlite.ir.op import Op

_ERASED = "this value is no longer part of a program"
_UNKNOWN_TRUTH = "a condition is known only at run time: use `if_`, `while_` or `&`"


class Value(ArrayMethods):
    """An SSA value of a program: the result of an op, or the argument of a block.

    Values come from a `Builder` or from an op, and are not constructed directly. Python's
    operators, NumPy's indexing and methods such as `reshape` and `sum` add ops to the value's
    program. Python's `if` on a tensor raises `PirliteError`, since the contents are known only at
    run time: use `Builder.if_`.

    Examples:
        >>> x = pl.Builder().data("x", [None, 4])
        >>> y = (x[:, :2] * 2).sum(axis=1)
        >>> y.shape, y.dtype, y.producer.name
        ((None,), dtype('float32'), 'pd_op.sum')
    """

    ssa: SSAValue

    # Makes `array + value` call `__radd__`, instead of NumPy treating the value as an element.
    __array_ufunc__ = None

    def __new__(cls, ssa: SSAValue) -> "Value":
        """Returns the one wrapper of an SSA value, so that dicts find it without a slow `==`."""
        value: Value | None = getattr(ssa, "pirlite_value", None)
        if value is None:
            value = cast(Any, ssa).pirlite_value = object.__new__(Value)
            value.ssa = ssa
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Value, (self.ssa,)

    def __hash__(self) -> int:
        return id(self.ssa) >> 4

    @property
    def type(self) -> Type:
        """The value's type: a `TensorType`, or the type of a vector or of a tensor array."""
        return cast(IRType, self.ssa.type).data

    @property
    def tensor_type(self) -> TensorType:
        """The value's type, which must be a `TensorType`."""
        if not isinstance(type := self.type, TensorType):
            raise mismatch("a tensor", type)
        return type

    @property
    def shape(self) -> Shape:
        """The tensor's shape, with None for each size that is known only at run time."""
        return self.tensor_type.shape

    @property
    def dtype(self) -> DType:
        """The tensor's element type, as a NumPy dtype."""
        return self.tensor_type.dtype

    @property
    def producer(self) -> "Op | None":
        """The op that defines this value, or None for a block argument."""
        return cast("Op", self.ssa.op) if isinstance(self.ssa, OpResult) else None

    @property
    def users(self) -> "list[Op]":
        """The ops that read this value. An op is listed once for each use."""
        return [cast("Op", use.operation) for use in self.ssa.uses]

    @property
    def has_one_use(self) -> bool:
        """Whether exactly one operand in the program is this value."""
        return self.ssa.has_one_use()

    @property
    def constant(self) -> Array | None:
        """The contents of a literal or of a parameter with weights. None for any other value."""
        return self.producer.constant() if self.producer else None

    @property
    def literal(self) -> Array | None:
        """The contents of a literal, or None. Weights do not count, as they can be replaced."""
        return None if self.producer is None or self.producer.declares() else self.constant

    @property
    def program(self) -> Any:
        """The `Program` that holds this value. Raises `PirliteError` if the value was erased."""
        if (program := _program_of(self.ssa)) is None:
            raise PirliteError(_ERASED)
        return program

    @property
    def has_its_op(self) -> bool:
        """Whether the defining op exists. False for an `Equality` that has not been used yet."""
        return True

    def _apply(self, name: str, *operands: object) -> "Value":
        return cast(Value, self.program.add(f"pd_op.{name}", *operands).result)

    def __add__(self, other: object) -> "Value":
        return self._apply("add", self, other)

    def __radd__(self, other: object) -> "Value":
        return self._apply("add", other, self)

    def __sub__(self, other: object) -> "Value":
        return self._apply("subtract", self, other)

    def __rsub__(self, other: object) -> "Value":
        return self._apply("subtract", other, self)

    def __mul__(self, other: object) -> "Value":
        return self._apply("multiply", self, other)

    def __rmul__(self, other: object) -> "Value":
        return self._apply("multiply", other, self)

    def __truediv__(self, other: object) -> "Value":
        return self._apply("divide", self, other)

    def __rtruediv__(self, other: object) -> "Value":
        return self._apply("divide", other, self)

    def __matmul__(self, other: object) -> "Value":
        return self._apply("matmul", self, other)

    def __rmatmul__(self, other: object) -> "Value":
        return self._apply("matmul", other, self)

    def __neg__(self) -> "Value":
        return self._apply("multiply", self, -1)

    def __floordiv__(self, other: object) -> "Value":
        return self._apply("floor_divide", self, other)

    def __rfloordiv__(self, other: object) -> "Value":
        return self._apply("floor_divide", other, self)

    def __mod__(self, other: object) -> "Value":
        return self._apply("remainder", self, other)

    def __rmod__(self, other: object) -> "Value":
        return self._apply("remainder", other, self)

    def __pow__(self, other: object) -> "Value":
        return self._apply("elementwise_pow", self, other)

    def __rpow__(self, other: object) -> "Value":
        return self._apply("elementwise_pow", other, self)

    def __eq__(self, other: object) -> "Value":  # type: ignore[override]
        return Equality("equal", self, other)

    def __ne__(self, other: object) -> "Value":  # type: ignore[override]
        return Equality("not_equal", self, other)

    def __lt__(self, other: object) -> "Value":
        return self._apply("less_than", self, other)

    def __le__(self, other: object) -> "Value":
        return self._apply("less_equal", self, other)

    def __gt__(self, other: object) -> "Value":
        return self._apply("greater_than", self, other)

    def __ge__(self, other: object) -> "Value":
        return self._apply("greater_equal", self, other)

    def __and__(self, other: object) -> "Value":
        return self._apply("bitwise_and", self, other)

    def __or__(self, other: object) -> "Value":
        return self._apply("bitwise_or", self, other)

    def __xor__(self, other: object) -> "Value":
        return self._apply("bitwise_xor", self, other)

    def __abs__(self) -> "Value":
        return self._apply("abs", self)

    def __invert__(self) -> "Value":
        return self._apply("bitwise_not", self)

    def __getitem__(self, key: Any) -> "Value":
        """Indexes by NumPy's rules. An index, a bound or a mask may be a value."""
        return cast(Value, self.program.add_indexing(self, key))

    __iter__ = None  # or Python would index until there is an error

    def __bool__(self) -> bool:
        if not isinstance(self.type, VectorType):
            raise PirliteError(_UNKNOWN_TRUTH)
        return True

    def __repr__(self) -> str:
        return f"<Value {self.type}>"


class FieldValue(Value):
    """A value read from an op's field that could also hold None or a number.

    In a pass, `if op.bias` and `axis == 0` ask what the field holds, so their truth is defined.
    """

    def __new__(cls, ssa: SSAValue) -> Self:
        value = object.__new__(cls)
        value.ssa = ssa
        return value

    def __bool__(self) -> bool:
        return True


class Equality(Value):
    """The result of `==` or `!=`. Its op is added only when the result is used as a value.

    Python also calls `==` to search lists and dicts, which must add no op. So for two values
    `bool()` says whether they are the same SSA value.
    """

    _name: str
    _operands: tuple[Value, object]
    _program: Any
    _add: "Callable[[], Op] | None"
    _written_at: tuple[int, int]
    """The frame and the instruction that called `==`."""
    _result: Value | None = None

    def __new__(cls, name: str, left: Value, right: object) -> Self:
        self = object.__new__(cls)
        self._name, self._operands = name, (left, right)
        self._written_at = _position(sys._getframe(2))
        is_pending = isinstance(left, Equality) and not left.has_its_op
        self._program = cast(Equality, left)._program if is_pending else _program_of(left.ssa)
        self._add = self._program.deferring(f"pd_op.{name}", left, right) if self._program else None
        return self

    @property
    def has_its_op(self) -> bool:
        # The op is erased when a builder call fails or a loop is traced again.
        return self._result is not None and self._result.ssa.owner.parent is not None

    @property
    def ssa(self) -> SSAValue:  # type: ignore[override]
        if self._result is None or not self.has_its_op:
            if self._add is None:
                raise PirliteError(_ERASED)
            self._result = self._add().result
        return self._result.ssa

    def __bool__(self) -> bool:
        left, right = self._operands
        if isinstance(left, Equality) and isinstance(right, Equality | bool):
            is_equal = bool(left) == bool(right)
        elif isinstance(right, Value):
            is_equal = left.has_its_op and right.has_its_op and left.ssa is right.ssa
        else:
            tests_elements = is_numeric(right) and not isinstance(left, FieldValue)
            if tests_elements and not self._is_in_a_search(sys._getframe(1)):
                raise PirliteError(_UNKNOWN_TRUTH)
            is_equal = False
        return is_equal == (self._name == "equal")

    def _is_in_a_search(self, caller: FrameType) -> bool:
        """Whether one bytecode other than `==` both compared and tested, as in `-1 in shape`."""
        instruction = dis.opname[caller.f_code.co_code[caller.f_lasti]]
        return _position(caller) == self._written_at and instruction != "COMPARE_OP"

    def __repr__(self) -> str:
        return f"<Value of {self._name}{self._operands}>"


def _position(frame: FrameType) -> tuple[int, int]:
    return id(frame), frame.f_lasti


def _program_of(ssa: SSAValue) -> Any:
    return getattr(ssa.owner.get_toplevel_object(), "program", None)


def is_numeric(operand: object) -> bool:
    """Whether the operand is a number, an array, or a non-empty list of those."""
    if isinstance(operand, list | tuple):
        return bool(operand) and all(map(is_numeric, operand))
    return isinstance(operand, Number | np.ndarray | np.generic)
