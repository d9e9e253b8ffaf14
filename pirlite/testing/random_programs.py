"""`random_program` generates seeded random programs, from every op that declares samples.

A program grows one op at a time. Each value's contents are computed as it is made, so an op that
does not suit its operands fails at once, and another is tried.
"""

import contextlib
from collections.abc import Sequence

import attrs

from pirlite.builder.methods import results_of
from pirlite.compiler import compile
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.registry import OPS, op_called
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.random_stream import seeded
from pirlite.runtime.tensor_type import TensorType
from pirlite.testing.random_ops import add_op
from pirlite.testing.random_pool import ValuePool

_COMMON_OPS = (
    *("add", "subtract", "multiply", "divide", "scale", "relu", "cast", "softmax", "layer_norm"),
    *("conv2d", "depthwise_conv2d", "conv2d_transpose", "batch_norm", "pool2d", "nearest_interp"),
    *("matmul", "concat", "transpose", "reshape", "unsqueeze", "flatten", "sum", "mean", "max"),
)
"""Models mostly use these ops, and passes match combinations of them, so they are drawn often."""
_MOST_NESTING = 2


def random_program(
    seed: int,
    size: int = 12,
    *,
    ops: Sequence[str] | None = None,
    control_flow: bool = True,
    special_values: bool = True,
) -> tuple[Program, dict[str, Array]]:
    """Generate a valid random program and inputs for it, to fuzz passes and kernels.

    A seed gives the same program while the registered ops and the versions of pirlite and NumPy
    stay the same.

    Args:
        seed: The seed.
        size: Roughly how many ops the program has.
        ops: The names of the ops to draw from; ops that connect them are added as needed. By
            default, every op that has samples and no side effect.
        control_flow: Whether `if` and `while` may appear.
        special_values: Whether the data may hold NaN, infinities and extreme integers.

    Returns:
        The program, and a dict of inputs that it runs on.

    Raises:
        PirliteError: If an argument is invalid, or no valid program can be made of `ops`.

    Examples:
        >>> program, feeds = pl.random_program(0, ops=["add", "relu"])
        >>> pl.blame(program, feeds, "cse", opt=1).ok
        True
    """
    expect(isinstance(size, int) and size >= 1, "a size of 1 or more", repr(size))
    random, kinds = seeded(seed), _kinds(ops)
    for _ in range(100):
        pool = ValuePool(random, special_values)
        # A later loop iteration may still fail, for example on an index that is out of range.
        with contextlib.suppress(PirliteError):
            _Grower(kinds, _MOST_NESTING if control_flow else 0).grow(pool, size)
            _add_outputs(pool)
            compile(pool.b.program, opt=0)(pool.feeds)
            return pool.b.program, pool.feeds
    raise PirliteError(f"cannot make a valid program of the ops {ops}")


def _kinds(names: Sequence[str] | None) -> list[list[type[Op]]]:
    """Returns lists of ops to draw from. Each list is equally likely, so repeats add weight."""
    if names is not None:
        expect(isinstance(names, list | tuple) and names, "a list of op names", repr(names))
        for cls in (chosen := list(map(op_called, names))):
            expect(_is_usable(cls), "ops that have samples and no effect", cls.name)
        return [chosen]
    every = [cls for _, cls in sorted(OPS.items()) if _is_usable(cls)]
    elementwise: list[type[Op]] = [cls for cls in every if issubclass(cls, Broadcasting)]
    common = list(map(op_called, _COMMON_OPS))
    return [every, every, elementwise, common, common, common]


def _is_usable(cls: type[Op]) -> bool:
    return not cls.HAS_EFFECT and any(True for _ in cls.samples())


def _add_outputs(pool: ValuePool) -> None:
    """Fetches most of the unused values, and a few values that other ops read too."""
    made = [x for x in pool.visible if not (x.producer and x.producer.declares())]
    expect(made, "some ops", "none")
    wanted = [x for x in made if pool.chance(0.1 if x.users else 0.9) or x == made[-1]]
    for index, value in enumerate(wanted):
        pool.b.fetch(value, f"y{index}")


def _add_twin(pool: ValuePool) -> list[Value]:
    """Adds a duplicate of a recent op, with the same operands."""
    op, program = pool.pick(pool.visible[-4:]).producer, pool.b.program
    if op is None or op.regions or op.declares():
        return []
    return results_of(program, program.add(type(op), **op.fields_with(op.inputs)))


@attrs.frozen
class _Grower:
    """Adds random ops to a program, including `if` and `while` up to `nesting_left` deep."""

    kinds: list[list[type[Op]]]
    nesting_left: int

    def grow(self, pool: ValuePool, count: int) -> None:
        for _ in range(count):
            if self.nesting_left and pool.visible and pool.chance(0.05):
                pool.attempt(pool.pick([self.add_if, self.add_while]))
            elif pool.visible and pool.chance(0.04):
                pool.attempt(_add_twin)
            else:
                add_op(pool, pool.pick(pool.pick(self.kinds)))

    def add_if(self, pool: ValuePool) -> list[Value]:
        b, x, seed, yielded = pool.b, pool.visible[-1], pool.pick(range(2**31)), []
        condition = b.greater_than(
            b.sum(b.cast(pool.pick(pool.visible), "float32")), b.full([], 0.125)
        )

        def branch(seed: int) -> Value:
            yielded.append(self.block(pool, seed, x, pool.contents[x]))
            return yielded[-1]

        result = b.if_(condition, lambda: branch(seed), lambda: branch(seed + 1))
        pool.contents[result] = pool.contents[yielded[0 if pool.contents_of(condition) else 1]]
        return [result]

    def add_while(self, pool: ValuePool) -> list[Value]:
        x, turns, seed = pool.visible[-1], pool.pick([0, 1, 2, 2, 3]), pool.pick(range(2**31))
        _, result = pool.b.while_(
            lambda turn, _: turn < turns,
            lambda turn, value: (turn + 1, self.block(pool, seed, value, pool.contents[x])),
            [0, x],
        )
        pool.contents[result] = pool.contents[x]  # only a stand-in, but of the right shape
        return [result]

    def block(self, pool: ValuePool, seed: int, start: Value, contents: Array) -> Value:
        """Builds the body of a branch or loop, and returns a value of the same type as `start`.

        The builder may build a block several times. The seed makes it the same each time.
        """
        b, saved = pool.b, (pool.random, pool.visible)
        pool.random, pool.visible = seeded(seed), [*pool.visible, start]
        pool.contents[start] = contents
        try:
            _Grower(self.kinds, self.nesting_left - 1).grow(pool, pool.pick([1, 2, 3, 4]))
            like, last = TensorType.of(contents), pool.visible[-1]
            result = next(x for x in pool.visible[::-1] if TensorType.of(pool.contents[x]) == like)
            if result != last and result.dtype.kind != "b":  # or the last ops would be dead
                result += b.cast(b.mean(b.cast(last, "float32")), result.dtype.name)
                pool.contents_of(result)
            return result
        finally:
            pool.random, pool.visible = saved
