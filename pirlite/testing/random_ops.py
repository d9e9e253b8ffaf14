"""`add_op` adds one op to a random program, by varying a sample of the op over existing values."""

from typing import Any

from pirlite.builder.methods import results_of
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.samples import Sample
from pirlite.ir.attributes import Stored
from pirlite.ir.fields import REQUIRED, Field, Role
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, all_dtypes, as_dtype
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType
from pirlite.testing.random_pool import NUMBERS, ValuePool

_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 17)
_TRIES = 16


def add_op(pool: ValuePool, cls: type[Op]) -> None:
    """Tries to add an op of class `cls`, and gives up silently after `_TRIES` attempts."""
    any(pool.attempt(_try_op, cls, left) for left in reversed(range(_TRIES)))


def _try_op(pool: ValuePool, cls: type[Op], tries_left: int) -> list[Value]:
    """Makes one attempt to add the op. Earlier attempts stray further from the op's sample."""
    sample = pool.pick(list(cls.samples()))
    is_as_sampled = tries_left == 0 and (not pool.visible or pool.chance(0.5))
    operands = _OperandPicker(pool, cls, is_as_sampled)
    given = {name: operands.like(item) for name, item in sample.items()}
    for name, field in cls.FIELDS.items() if tries_left > _TRIES // 2 else ():
        if not field.is_operand and pool.chance(0.3):
            given[name] = _varied(pool, field, given.get(name, field.default), operands.first)
    return results_of(pool.b.program, pool.b.program.add(cls, **given))


def _varied(pool: ValuePool, field: Field, value: Any, first: Value | None) -> Any:
    rank = 1 if first is None else len(first.shape)
    if field.stored is Stored.DTYPE:
        return pool.pick([FLOAT32] * 4 + all_dtypes()).name
    if field.name == "perm":
        return pool.random.permutation(rank).tolist()
    if field.name == "shape" and field.role is Role.ARGUMENT and first is not None and rank:
        size = pool.b.shape64(first)[pool.pick(range(rank))]
        return pool.pick([[size, -1], [-1, size], [-1], [0, -1, 1], [1, size, -1]])
    if field.name in ("axis", "dim") and rank:
        axis = pool.pick([-1, pool.pick(range(-rank, rank))])
        return [axis] if field.is_list else axis
    if isinstance(value, bool):
        return not value
    if isinstance(value, float) and field.name != "epsilon":
        return pool.pick(NUMBERS)
    expect(value is not REQUIRED, "a sample with every field", field.name)
    return value


class _OperandPicker:
    """Picks an op's operands. The first is mostly an existing value, and the rest fit its sizes."""

    def __init__(self, pool: ValuePool, cls: type[Op], is_as_sampled: bool) -> None:
        self.pool, self.is_as_sampled = pool, is_as_sampled
        self.broadcasts = issubclass(cls, Broadcasting)
        self.first: Value | None = None
        self.dtype = FLOAT32
        self.sizes: dict[int, list[int]] = {}
        """For each size in the sample, the sizes that the first operand has in its place."""

    def like(self, item: Any) -> Any:
        if isinstance(item, list) and item and isinstance(item[0], Sample):
            return list(map(self.like, item))
        if not isinstance(item, Sample):
            is_size = type(item) is int and item > 3 and item in self.sizes  # such as `groups`
            return self.sizes[item][0] if is_size else item
        if self.first is None:
            self.first = self.choose_first(item)
            return self.first
        pool = self.pool
        dtype = self.dtype if item.dtype == FLOAT32.name else as_dtype(item.dtype)
        shape = item.shape if self.is_as_sampled else self.following_shape(item)
        peer_share = 0.6 if self.broadcasts or not item.is_weight else 0.1
        if not item.is_positive and pool.chance(peer_share):
            wanted = TensorType(shape, dtype)
            peer = pool.recent(lambda x: self.suits(TensorType.of(pool.contents_of(x)), wanted))
            if peer is not None:
                return peer
        if pool.chance(0.85 if self.broadcasts or item.is_weight else 0.5) or item.is_positive:
            return pool.new_constant(shape, dtype, item.is_positive)
        return pool.new_input(shape, dtype)

    def suits(self, found: TensorType, wanted: TensorType) -> bool:
        return found.dtype == wanted.dtype if self.broadcasts else found == wanted

    def choose_first(self, item: Sample) -> Value:
        pool, dtype = self.pool, as_dtype(item.dtype)
        if self.is_as_sampled:
            self.dtype = dtype if item.dtype != "bool" else FLOAT32
            return pool.new_input(item.shape, dtype)
        any_rank = self.broadcasts or pool.chance(0.4)
        value = pool.recent(lambda x: any_rank or len(x.shape) == len(item.shape))
        if value is None and pool.chance(0.8) and (other := pool.recent()) is not None:
            value = pool.at_rank(other, len(item.shape))
        if value is None or pool.chance(0.02):
            rank = pool.pick([0, 1, 2, 2, 3, 4, 4, 4]) if any_rank else len(item.shape)
            shape = [pool.pick(_SIZES) for _ in range(rank)]
            value = pool.new_input(shape, pool.dtype if dtype == FLOAT32 else dtype)
        actual = pool.contents_of(value).shape
        ends = (1 if pool.chance(0.5) else -1) if len(actual) != len(item.shape) else 1
        for sampled, size in zip(item.shape[::ends], actual[::ends], strict=False):
            self.sizes.setdefault(sampled, []).append(size)
        self.dtype = value.dtype if item.dtype != "bool" else pool.dtype
        return value

    def following_shape(self, item: Sample) -> list[int]:
        pool = self.pool
        if not self.broadcasts:
            return [
                pool.pick(self.sizes[n]) if n in self.sizes and pool.chance(0.85) else n
                for n in item.shape
            ]
        whole = [] if self.first is None else list(pool.contents_of(self.first).shape)
        one_axis = pool.pick([1, 1, len(whole) - 1, 0])
        return pool.pick(
            [
                [],
                whole,
                whole[-1:],
                [size if axis == one_axis else 1 for axis, size in enumerate(whole)],
                [pool.pick([1, size]) if size > 1 else pool.pick([1, 3]) for size in whole],
            ]
        )
