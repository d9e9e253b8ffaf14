"""This module evaluates small integer ops symbolically: shape arithmetic, counters, conditions."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.members import Members, has_formula
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.fusion import members_of, operands_inside
from pirlite.dialects.pd_op.gathering import Gather
from pirlite.dialects.pd_op.joining import Concat, Split, SplitWithNum, Stack, Unbind
from pirlite.dialects.pd_op.rearranging import Expand, Flip, Tile
from pirlite.dialects.pd_op.reductions import Prod, Sum
from pirlite.dialects.pd_op.shapes import Transpose, View
from pirlite.dialects.pd_op.slicing import Slicing
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.sizes import Undecided, bounds, is_symbolic, opaque, select
from pirlite.ir.types import product, tensors_in
from pirlite.runtime.dtypes import BOOL, INT32, INT64, Array, DType

SCALAR_DTYPES = (BOOL, INT32, INT64)
MOVING = Slicing, Concat, Stack, Split, SplitWithNum, Unbind, Flip, Tile, Expand, Transpose, Gather
"""Ops whose results are elements of their first operand."""
_EXACT = 2**56
"""Below this magnitude, a sum cannot overflow in any order of its terms."""
_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq, "ne": operator.ne}

Elements = tuple[tuple[int, ...], Sequence[int]]
"""A tensor's shape, and the expression of each element."""


def range_of(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def is_computable(op: Op) -> bool:
    """Whether `computed` supports this kind of op. It may still raise `Undecided`."""
    members = members_of(op)
    values = (x for each in members for x in each.inputs + each.outputs)
    if not all(tensor.dtype in SCALAR_DTYPES for x in values for tensor in tensors_in(x.type)):
        return False
    if isinstance(op, (*MOVING, Prod, Sum)):
        return op.is_built_in
    is_single = all(product(x.shape) in (1, None) for x in operands_inside(op))
    kinds = (Broadcasting, View) if is_single else Broadcasting
    is_plain = all(isinstance(x, kinds) and not x.has_a_users_rule for x in members)
    return is_plain and has_formula(op)


def computed(op: Op, bound: Op, operands: Sequence[Elements], results: Sequence[Any]) -> list[Any]:
    """Returns each result's elements. `bound` is the op with its late arguments as constants."""
    if any(map(is_symbolic, flatten(bound.settings.values()))):
        raise Undecided
    if isinstance(op, MOVING):
        return _moved(op, bound, operands)
    if isinstance(op, Prod | Sum):
        ((_, elements),), (result,) = operands, results
        if math.prod(result.shape) != 1 or op.inputs[0].dtype == BOOL or op.settings.get("dtype"):
            raise Undecided
        total, symbol = (1, "*") if isinstance(op, Prod) else (0, "+")
        for element in elements:
            total = _wrapping(symbol, total, element)
        return [(_narrowed(total, result.dtype),)]
    members, given = Members.of(op), dict(zip(operands_inside(op), operands, strict=True))
    description, inputs = members.describe(), [given[use.value] for use in members.uses]
    found = []
    for port, result in zip(description.outputs, results, strict=True):
        needed = description.needed_for(port.node, ())
        used = [at for at, each in enumerate(description.inputs) if each.node in needed]
        columns = {at: _spread(inputs[at], result.shape) for at in used}
        rows = (
            {at: x[index] for at, x in columns.items()} for index in range(math.prod(result.shape))
        )
        found.append(tuple(_evaluate(description, needed, row) for row in rows))
    return found


def _positions(shape: tuple[int, ...], first: int = 0) -> Array:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def _spread(tensor: Elements, target: tuple[int, ...]) -> list[int]:
    shape, elements = tensor
    positions = np.broadcast_to(_positions(() if len(elements) == 1 else shape), target)
    return [elements[position] for position in positions.flat]


def _moved(op: Op, bound: Op, operands: Sequence[Elements]) -> list[Any]:
    """Evaluates a data-movement op by running its reference kernel on the elements' positions."""
    pool: list[int] = []
    arrays = []
    for index, (shape, elements) in enumerate(operands):
        if index and isinstance(op, Gather):
            arrays.append(np.array(list(map(int, elements)), INT64).reshape(shape))
        else:
            arrays.append(_positions(shape, len(pool)))
            pool += elements
    nested = op.split_late(op.by_operand([*arrays, *op.late_arguments]))[0]
    return [tuple(pool[at] for at in each.flat) for each in flatten(bound.evaluate(nested))]


def _evaluate(description: Description, needed: Sequence[int], inputs: dict[int, int]) -> int:
    known: dict[int, Any] = {}
    for position in needed:
        primitive, dtype, operands, detail = description.nodes[position]
        if dtype not in SCALAR_DTYPES:
            raise Undecided
        if primitive == "input":
            known[position] = inputs[detail]
        elif primitive == "constant":
            known[position] = int(np.frombuffer(detail, dtype)[0])
        else:
            known[position] = _narrowed(
                _applied(primitive, dtype, *map(known.get, operands)), dtype
            )
    result: int = known[needed[-1]]
    return result


def _applied(primitive: str, dtype: DType, x: Any, y: Any = None, z: Any = None) -> Any:
    match primitive:
        case "add" | "mul":
            return _wrapping("+" if primitive == "add" else "*", x, y)
        case "sub":
            return _wrapping("+", x, _wrapping("*", y, -1))
        case "neg":
            return _wrapping("*", x, -1)
        case "div" if bounds(x)[0] >= 0 and bounds(y)[0] > 0:
            return x // y
        case "div" if is_symbolic(x) or is_symbolic(y):
            return opaque("truncating /", x, y, *range_of(INT64))
        case "lt" | "le" | "eq" | "ne":
            return _COMPARISONS[primitive](x, y)
        case "and" | "or" | "xor" if dtype == BOOL:
            return x & y if primitive == "and" else x | y if primitive == "or" else x != y
        case "and" | "or" | "xor" if is_symbolic(x) or is_symbolic(y):
            return opaque({"and": "&", "or": "|", "xor": "^"}[primitive], x, y, *range_of(dtype))
        case "select":
            return select(x, y, z)
        case "convert":
            return x != 0 if dtype == BOOL else x
    raise Undecided


def _wrapping(symbol: str, x: Any, y: Any) -> Any:
    """Adds or multiplies with int64 wraparound. Algebra applies only where nothing can overflow."""
    result = x + y if symbol == "+" else x * y
    if not is_symbolic(result):
        return (result + 2**63) % 2**64 - 2**63
    if all(abs(end) < _EXACT for each in (x, y, result) for end in bounds(each)):
        return result
    return opaque(f"wrapping {symbol}", x, y, *range_of(INT64))


def _narrowed(x: Any, dtype: DType) -> Any:
    """Wraps an int32 result to 32 bits where needed, since registers have 64."""
    (low, high), (least, most) = bounds(x), range_of(dtype)
    if dtype != INT32 or (least <= low and high <= most):
        return x
    return opaque("narrow", x, 32, least, most) if is_symbolic(x) else (x - least) % 2**32 + least
