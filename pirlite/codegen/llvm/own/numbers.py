"""The values in a user's kernel: int64, float32 and bool scalars, and float32 and bool vectors."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from llvmlite import ir

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.graph import Graph, Term
from pirlite.codegen.llvm.emitter import Emitter, scalar_type
from pirlite.codegen.llvm.own.trace import KernelTrace
from pirlite.codegen.llvm.values import F32, I32, I64, Int
from pirlite.ir.attributes import to_float32
from pirlite.runtime.dtypes import BOOL, FLOAT32, INT64, DType
from pirlite.runtime.errors import PirliteError, expect, mismatch

_Operator = Callable[["Number", Any], "Number"]


def _both_ways(apply: Callable[..., "Number"], name: str) -> tuple[_Operator, _Operator]:
    return lambda x, y: apply(x._trace, name, x, y), lambda x, y: apply(x._trace, name, y, x)


def _arithmetic(trace: KernelTrace, primitive: str, x: Any, y: Any) -> "Number":
    dtype, operands = promoted(trace, x, y, floats=primitive == "div")
    return Number(trace, trace.lanes.instruction(primitive, dtype, *operands), dtype)


def _compared(trace: KernelTrace, relation: str, x: Any, y: Any) -> "Number":
    dtype, operands = promoted(trace, x, y)
    return Number(trace, trace.lanes.compare(relation, dtype, *operands), BOOL)


def _logic(trace: KernelTrace, primitive: str, x: Any, y: Any) -> "Number":
    operands = _equally_wide(trace, [condition(trace, each)._ir for each in (x, y)])
    return Number(trace, trace.lanes.instruction(primitive, BOOL, *operands), BOOL)


def _floor_divided(trace: KernelTrace, part: str, x: Any, y: Any) -> "Number":
    """Emits `x // y` or `x % y`. As in NumPy, a divisor of 0 gives 0.

    The processor would trap on a divisor of 0, and may on -1, so neither reaches the division.
    """
    x, y = integer(trace, x), integer(trace, y)
    safe = where(trace, (y == 0) | (y == -1), 1, y)
    truncated = Number(trace, trace.emit.sdiv(x._ir, safe._ir), INT64)
    left = x - truncated * safe
    is_over = (left != 0) & ((left < 0) ^ (y < 0))
    if part == "remainder":
        return where(trace, is_over, left + y, left)
    return where(trace, safe == y, where(trace, is_over, truncated - 1, truncated), x * y)


class Number:
    """A scalar or vector known only when the kernel runs. Python's operators on it emit code."""

    __slots__ = ("_dtype", "_ir", "_region", "_trace")
    __array_ufunc__ = None  # makes a NumPy scalar on the left defer to the reflected operator

    def __init__(self, trace: KernelTrace, value: Any, dtype: DType) -> None:
        self._trace, self._ir, self._dtype, self._region = trace, value, dtype, trace.regions[-1]

    __add__, __radd__ = _both_ways(_arithmetic, "add")
    __sub__, __rsub__ = _both_ways(_arithmetic, "sub")
    __mul__, __rmul__ = _both_ways(_arithmetic, "mul")
    __truediv__, __rtruediv__ = _both_ways(_arithmetic, "div")
    __floordiv__, __rfloordiv__ = _both_ways(_floor_divided, "quotient")
    __mod__, __rmod__ = _both_ways(_floor_divided, "remainder")
    __and__, __rand__ = _both_ways(_logic, "and")
    __or__, __ror__ = _both_ways(_logic, "or")
    __xor__, __rxor__ = _both_ways(_logic, "xor")
    __lt__, __gt__ = _both_ways(_compared, "<")
    __le__, __ge__ = _both_ways(_compared, "<=")
    __eq__: Any = _both_ways(_compared, "==")[0]
    __ne__: Any = _both_ways(_compared, "!=")[0]

    def __neg__(self) -> "Number":
        dtype, (x,) = promoted(self._trace, self)
        return Number(self._trace, self._trace.lanes.instruction("neg", dtype, x), dtype)

    def __invert__(self) -> "Number":
        return self ^ True

    def __abs__(self) -> "Number":
        if self._dtype == FLOAT32:
            return applied(self._trace, abs, self)
        return where(self._trace, self < 0, -self, self)

    def __bool__(self) -> NoReturn:
        raise PirliteError(
            "this value is known only when the kernel runs: use `k.when`, `k.where`, `k.maximum`, "
            "`&` or `|` in place of `if`, `max`, `and` or `or`"
        )

    def __index__(self) -> NoReturn:
        raise PirliteError(
            "this value is known only when the kernel runs: use `k.range` or `k.sqrt` and "
            "their like in place of Python's"
        )

    def __repr__(self) -> str:
        if is_vector(self):
            return f"a vector of {self._dtype}"
        return f"{'an' if self._dtype == INT64 else 'a'} {self._dtype}"


def is_vector(x: Number) -> bool:
    return isinstance(x._ir.type, ir.VectorType)


def number(trace: KernelTrace, x: Any) -> Number:
    """Converts a Python or NumPy scalar to a `Number`, or checks that a `Number` is in scope."""
    if isinstance(x, Number):
        expect(x._trace is trace, "a value of this kernel", "one kept from an earlier compilation")
        trace.expect_open(x._region)
        return x
    if isinstance(x, bool | np.bool_):
        return Number(trace, scalar_type(BOOL)(int(x)), BOOL)
    if isinstance(x, int | np.integer):
        expect(-(2**63) <= x < 2**63, "an integer of at most 64 bits", x)
        return Number(trace, I64(int(x)), INT64)
    if isinstance(x, float | np.floating):
        return Number(trace, F32(to_float32(x)), FLOAT32)
    raise mismatch("a number", repr(x))


def integer(trace: KernelTrace, x: Any) -> Number:
    expect((found := number(trace, x))._dtype == INT64, "an integer", repr(x))
    return found


def as_int(trace: KernelTrace, x: Any) -> Int:
    return Int(trace.emit, integer(trace, x)._ir)


def condition(trace: KernelTrace, x: Any) -> Number:
    expect((found := number(trace, x))._dtype == BOOL, "a condition, such as x > 0", repr(x))
    return found


def promoted(trace: KernelTrace, *given: Any, floats: bool = False) -> tuple[DType, list[Any]]:
    """Returns the operands' common dtype, and their LLVM values converted to it.

    Integers become float32 beside a float or with `floats`. Scalars are broadcast beside a vector.
    """
    numbers = [number(trace, x) for x in given]
    for x in numbers:
        expect(x._dtype != BOOL, "a number, such as `k.where` gives", "a condition")
    if not floats and all(x._dtype == INT64 for x in numbers):
        return INT64, [x._ir for x in numbers]
    values = [trace.emit.sitofp(x._ir, F32) if x._dtype == INT64 else x._ir for x in numbers]
    return FLOAT32, _equally_wide(trace, values)


def as_vector(trace: KernelTrace, value: Any) -> Any:
    return value if isinstance(value.type, ir.VectorType) else trace.lanes.spread(value)


def _equally_wide(trace: KernelTrace, values: list[Any]) -> list[Any]:
    has_vectors = any(isinstance(x.type, ir.VectorType) for x in values)
    return [as_vector(trace, x) for x in values] if has_vectors else values


def where(trace: KernelTrace, holds: Any, x: Any, y: Any) -> Number:
    holds = condition(trace, holds)
    dtype, values = promoted(trace, x, y, floats=is_vector(holds))
    return Number(trace, trace.emit.select(*_equally_wide(trace, [holds._ir, *values])), dtype)


def applied(trace: KernelTrace, formula: Callable[..., Term], *given: Any) -> Number:
    """Emits a function of floats, with the same code as in fused kernels."""
    _, values = promoted(trace, *given, floats=True)
    has_lanes = isinstance(values[0].type, ir.VectorType)
    vectors, graph = [as_vector(trace, x) for x in values], Graph()
    term = formula(*(graph.add("input", FLOAT32, detail=at) for at in range(len(values))))
    description = Description(tuple(graph.positions), (), ())
    count = trace.k.lanes if has_lanes else 1
    result = Emitter(trace.lanes, description, vectors.__getitem__, count)(term.position)
    return Number(trace, result if has_lanes else _first_lane(trace, result), FLOAT32)


def reduced(trace: KernelTrace, x: Any, combine: _Operator, neutral: float) -> Number:
    """Reduces the active lanes of a vector to a scalar with `combine`."""
    region, lanes = trace.enclosing("vectors"), trace.lanes
    if not (is_vector(x := number(trace, x)) and region and region.count is not None):
        raise mismatch("a vector, such as x[lanes] inside `k.vectors`", repr(x))
    total = where(trace, Number(trace, lanes.first(region.count), BOOL), x, neutral)
    step = lanes.width
    while step := step // 2:
        others = lanes.shuffle(total._ir, functools.partial(int.__xor__, step))
        total = combine(total, Number(trace, others, FLOAT32))
    return Number(trace, _first_lane(trace, total._ir), FLOAT32)


def _first_lane(trace: KernelTrace, vector: Any) -> Any:
    return trace.emit.extract_element(vector, I32(0))


class NumberVariable:
    """A number that loops and branches may change."""

    __slots__ = ("_dtype", "_region", "_slot", "_trace", "_type")

    def __init__(self, trace: KernelTrace, initial: Any) -> None:
        self._trace, self._region = trace, trace.regions[-1]
        self._dtype = number(trace, initial)._dtype
        has_lanes = self._dtype != INT64 and trace.enclosing("vectors")
        self._type = trace.lanes.type(self._dtype) if has_lanes else scalar_type(self._dtype)
        self._slot = trace.k.on_stack(self._type)
        self.value = initial

    @property
    def value(self) -> Number:
        self._trace.expect_open(self._region)
        return Number(self._trace, self._trace.emit.load(self._slot, typ=self._type), self._dtype)

    @value.setter
    def value(self, new: Any) -> None:
        trace = self._trace
        trace.expect_open(self._region)
        shared = trace.enclosing("parallel")
        if shared and trace.regions.index(self._region) < trace.regions.index(shared):
            raise PirliteError(
                "the turns of `k.parallel` run on several threads, so they cannot change a "
                "variable from outside it; make it inside, or use `k.range`"
            )
        value = converted(trace, new, self._dtype, isinstance(self._type, ir.VectorType))
        trace.emit.store(value, self._slot)

    def __repr__(self) -> str:
        return "a variable, whose number is its `value`"


def converted(trace: KernelTrace, x: Any, dtype: DType, has_lanes: bool) -> Any:
    """Returns the LLVM value of `x` for storing as `dtype`: a vector if `has_lanes`."""
    x = number(trace, x)
    expect(has_lanes or not is_vector(x), "one number, such as `k.sum` gives", repr(x))
    if dtype == FLOAT32:
        (value,) = promoted(trace, x, floats=True)[1]
    else:
        value = (integer if dtype == INT64 else condition)(trace, x)._ir
    return as_vector(trace, value) if has_lanes else value
