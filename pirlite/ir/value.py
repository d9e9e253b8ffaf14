"""A value of a program, as users and passes handle it."""

from typing import TYPE_CHECKING, Any, cast

import attrs
from xdsl.ir import OpResult, SSAValue

from pirlite.ir.dtypes import BOOL, Array, DType
from pirlite.ir.errors import PirliteError, mismatch
from pirlite.ir.types import IRType, Shape, TensorType, Type

if TYPE_CHECKING:
    from pirlite.ir.op import Op
    from pirlite.ir.program import Program


@attrs.frozen(repr=False, eq=False)
class Value:
    """The result of an op. Arithmetic on it adds ops to its program."""

    ssa: SSAValue

    # Makes `array + value` come here, instead of NumPy treating the value as an element.
    __array_ufunc__ = None

    # Values key many dicts, so these are written out: those of attrs build a tuple each time.
    def __hash__(self) -> int:
        return id(self.ssa) >> 4

    def __eq__(self, other: object) -> bool:
        return type(other) is Value and other.ssa is self.ssa

    @property
    def type(self) -> Type:
        return cast(IRType, self.ssa.type).data

    @property
    def tensor_type(self) -> TensorType:
        if not isinstance(type := self.type, TensorType):
            raise mismatch("a tensor", type)
        return type

    @property
    def shape(self) -> Shape:
        return self.tensor_type.shape

    @property
    def dtype(self) -> DType:
        return self.tensor_type.dtype

    @property
    def producer(self) -> "Op | None":
        """None for the argument of a region."""
        return cast("Op", self.ssa.op) if isinstance(self.ssa, OpResult) else None

    @property
    def users(self) -> "list[Op]":
        return [cast("Op", use.operation) for use in self.ssa.uses]

    @property
    def has_one_use(self) -> bool:
        return self.ssa.has_one_use()

    @property
    def constant(self) -> Array | None:
        """The contents, if this is a literal or a parameter with weights."""
        return self.producer.constant() if self.producer else None

    @property
    def literal(self) -> Array | None:
        """The contents, if they are written in the program itself. Weights can be replaced."""
        return None if self.producer is None or self.producer.declares() else self.constant

    @property
    def program(self) -> "Program":
        if (program := getattr(self.ssa.owner.get_toplevel_object(), "program", None)) is None:
            raise PirliteError("this value is no longer part of a program")
        return cast("Program", program)

    def _apply(self, name: str, *operands: object) -> "Value":
        return self.program.add(f"pd_op.{name}", *operands).result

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
        """NumPy's basic indexing. An integer or a bound may be a value without axes."""
        from pirlite.ir.indexing import indexed  # it builds on this module

        return indexed(self, key)

    __iter__ = None  # or Python would index until there is an error

    def __bool__(self) -> bool:
        if isinstance(self.type, TensorType) and self.dtype == BOOL:
            raise PirliteError("a condition is known only at run time: use `if_`, `while_` or `&`")
        return True

    def __repr__(self) -> str:
        return f"<Value {self.type}>"
