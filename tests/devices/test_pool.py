import pytest

import pirlite as pl
from pirlite.devices.pool import MemoryPool, size_class


class Budget:
    def __init__(self, limit):
        self.limit, self.sizes = limit, []
        self.pool = MemoryPool(self.allocate, self.free)

    def allocate(self, size):
        if sum(self.sizes) + size > self.limit:
            raise pl.PirliteError("full")
        self.sizes.append(size)
        return size

    def free(self, buffers):
        for size in buffers:
            self.sizes.remove(size)


def test_size_classes():
    for size in (0, 1, 256, 257, 1025, 10**6, 2**30, 2**30 + 1):
        assert size <= size_class(size) <= max(size + 256, 1.25 * size)


def test_the_same_requests_get_the_same_blocks_however_they_came_back():
    pool = Budget(10**6).pool
    blocks = [pool.take(1000) for _ in range(3)]
    for block in blocks[::-1]:
        pool.give_back(block)
    assert [pool.take(999) for _ in range(3)] == blocks


def test_idle_blocks_make_room():
    pool = Budget(4096).pool
    pool.give_back(pool.take(3000))
    pool.take(2000)
    with pytest.raises(pl.PirliteError, match="full"):
        pool.take(3000)


def test_changing_sizes_do_not_pile_up():
    budget = Budget(2**60)
    for megabytes in range(1, 400):
        budget.pool.give_back(budget.pool.take(megabytes * 2**20))
        assert sum(budget.sizes) <= max(64 + 2 * megabytes, 5 * megabytes) * 2**20
