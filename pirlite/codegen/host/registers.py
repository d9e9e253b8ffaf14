"""Gives registers to a host function's values, and writes the code that computes its sizes.

An expression is computed once, in the outermost block that knows its symbols. That is safe because
no expression can trap, and it hoists invariant expressions out of loops.
"""

import functools
import math
import struct
from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from pirlite.codegen.host.statements import Memory
from pirlite.ir.sizes import SizeExpression, broadcast_size, is_symbolic
from pirlite.ir.weights import is_same
from pirlite.runtime.bytecode import Opcode
from pirlite.runtime.dtypes import Array
from pirlite.runtime.host_memory import dense

_OPCODES = {
    "wrapping +": Opcode.WRAPPING_ADD,
    "wrapping *": Opcode.WRAPPING_MULTIPLY,
    "//": Opcode.FLOOR_DIVIDE,
    "%": Opcode.REMAINDER,
    "truncating /": Opcode.TRUNCATING_DIVIDE,
    "min": Opcode.MINIMUM,
    "max": Opcode.MAXIMUM,
    "gcd": Opcode.GCD,
    "scale": Opcode.SCALE,
    "narrow": Opcode.NARROW,
    "<": Opcode.LESS,
    "<=": Opcode.AT_MOST,
    "==": Opcode.EQUAL,
    "!=": Opcode.DIFFERENT,
    "&": Opcode.AND,
    "|": Opcode.OR,
    "^": Opcode.XOR,
    "select": Opcode.SELECT,
}


@attrs.define(eq=False)
class BlockScope:
    """The bytecode of one block so far, and the checks that it has already made."""

    depth: int = 0
    code: list[int] = attrs.Factory(list)
    checked: set[tuple[Any, Any]] = attrs.Factory(set)


class Registers:
    def __init__(self, reserved: int) -> None:
        self.initial = [0] * reserved
        self.constants: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._of: dict[Memory | SizeExpression, int] = {}
        self._scopes: dict[SizeExpression, BlockScope] = {}
        self._arrays: dict[Hashable, list[int]] = {}

    def new(self) -> int:
        self.initial.append(0)
        return len(self.initial) - 1

    def variable(self, variable: Any) -> int:
        """Returns the register of a memory or a symbol, even before it is set."""
        if variable not in self._of:
            is_constant = isinstance(variable, Memory) and variable.constant is not None
            self._of[variable] = self.array(variable.constant) if is_constant else self.new()
        return self._of[variable]

    def define(self, variable: Any, scope: BlockScope, register: int | None = None) -> int:
        if register is not None:
            self._of[variable] = register
        if is_symbolic(variable):
            self._scopes[variable] = scope
        return self.variable(variable)

    def array(self, constant: Array) -> int:
        """Returns a constant's register.

        Equal constants share a register, as when two kernels pack one filter in the same way.
        """
        if isinstance(constant, np.ndarray):
            constant = dense(constant)
            alike = self._arrays.setdefault((constant.shape, constant.flat[:16].tobytes()), [])
            for register in alike:
                if is_same(self.constants[register], constant):
                    return register
            alike.append(len(self.initial))
        self.constants[register := self.new()] = constant
        return register

    def number(self, number: Any) -> int:
        if isinstance(number, float):
            (number,) = struct.unpack("q", struct.pack("d", number))
        number = min(max(int(number), -(2**63)), 2**63 - 1)
        if number not in self._numbers:
            self._numbers[number] = len(self.initial)
            self.initial.append(number)
        return self._numbers[number]

    def size(self, size: Any) -> int:
        """Returns the register that holds a size, and emits the code to compute it if needed."""
        waiting = [size] if is_symbolic(size) else []
        while waiting:  # a long chain of layers would meet the recursion limit
            if (expression := waiting[-1]) in self._scopes:
                waiting.pop()
                continue
            opcode, *operands = _instruction(expression)
            inner = list(filter(is_symbolic, operands))
            if missing := [x for x in inner if x not in self._scopes]:
                waiting += missing
                continue
            scope = max(map(self._scopes.__getitem__, inner), key=lambda each: each.depth)
            scope.code += opcode, self.define(expression, scope), *map(self.size, operands)
        return self._of[size] if is_symbolic(size) else self.number(size)


def _instruction(expression: Any) -> tuple[Any, ...]:
    """Returns the last opcode in an expression's computation, followed by its operands."""
    *others, last = expression.operands
    if expression.operator == "product":
        return Opcode.MULTIPLY, math.prod(others), last
    if expression.operator == "broadcast":
        rest = functools.reduce(broadcast_size, others)
        return Opcode.SELECT, rest == 1, last, rest
    if expression.operator != "sum":
        return _OPCODES[expression.operator], *expression.operands
    (constant, *earlier), (term, factor) = others, last
    if constant:
        return Opcode.ADD, expression - constant, constant
    if not earlier:
        return Opcode.MULTIPLY, term, factor
    return (
        Opcode.ADD if factor > 0 else Opcode.SUBTRACT,
        expression - term * factor,
        term * abs(factor),
    )
