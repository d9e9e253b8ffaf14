import operator
import random

import pytest

from pirlite.dialects.pd_op.slicing import Range
from pirlite.ir import sizes
from pirlite.ir.sizes import SizeGraph, Undecided, bounds, ensured, is_symbolic, select


def safely(operation):
    """The host function's division, on plain integers."""
    return lambda a, b: 0 if not is_symbolic(b) and b == 0 else operation(a, b)


OPERATIONS = {
    "//": safely(operator.floordiv),
    "%": safely(operator.mod),
    "min": sizes.minimum,
    "max": sizes.maximum,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "&": lambda a, b: (a != 0) & (b != 0),
    "|": lambda a, b: (a != 0) | (b != 0),
    "select": lambda a, b, c=7: select(a != 0, b, c),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


def value_of(size, given):
    if not is_symbolic(size):
        return size
    if size.operator == "symbol":
        return given[size]
    if size.operator == "sum":
        return size.operands[0] + sum(value_of(x, given) * n for x, n in size.operands[1:])
    operands = [value_of(x, given) for x in size.operands]
    if size.operator == "product":
        return sizes.math.prod(operands)
    return OPERATIONS[size.operator](*operands)


@pytest.mark.parametrize("seed", range(20))
def test_simplifying_changes_no_value_and_bounds_hold(seed):
    r, graph = random.Random(seed), SizeGraph()
    symbols = [graph.symbol(0, 9), graph.symbol(1, 9), graph.symbol(-9, 9)]
    points = [{x: r.randint(*bounds(x)) for x in symbols} for _ in range(12)]
    pool = [(x, [value_of(x, point) for point in points]) for x in (*symbols, -2, 0, 1, 2, 4)]
    for _ in range(400):
        operation = r.choice([*OPERATIONS.values(), *[operator.add, operator.mul] * 2])
        (a, firsts), (b, seconds) = (r.choice(pool[: r.choice([8, 30, 999])]) for _ in range(2))
        result, expected = operation(a, b), list(map(operation, firsts, seconds))
        assert [value_of(result, point) for point in points] == expected
        assert bounds(result)[0] <= min(expected) <= max(expected) <= bounds(result)[1]
        if is_symbolic(result) and bounds(result)[1] < 10**9:
            pool.append((result, expected))


def test_equal_sizes_are_one_expression():
    graph = SizeGraph()
    height, width = graph.symbol(), graph.symbol()
    assert (height + 2 - 3) // 2 + 1 is sizes.ceil_div(height, 2)
    assert (2 * height + 2) * width is width * (height + 1) * 2
    assert sizes.exact_quotient(6 * (height + 1) * width, 2 * height + 2) is 3 * width
    both = sizes.broadcast_size(height, width)
    assert sizes.broadcast_size(both, height) is both


def test_python_cannot_branch_on_an_open_size():
    width = SizeGraph().symbol()
    assert width + 1 > width
    for hidden_guard in (lambda: width > 8 and 1, lambda: min(width, 8), lambda: range(width)):
        with pytest.raises(Undecided):
            hidden_guard()


def test_an_open_demand_is_noted():
    width = (graph := SizeGraph()).symbol()
    assert [ensured(width >= 0), ensured(width < 0), ensured(width >= 3)] == [True, False, True]
    assert [id(x) for x in graph.demands] == [id(width >= 3)]


def test_a_range_is_pythons():
    r, ends = random.Random(0), [None, *range(-7, 8), 2**63 - 1, -(2**63)]
    for _ in range(3000):
        part = slice(r.choice(ends), r.choice(ends), r.choice([None, 1, 2, 5, -1, -3, 2**62]))
        start, length, step = Range.of(part, size := r.randrange(7))
        assert [start + step * n for n in range(length)] == list(range(size)[part])
