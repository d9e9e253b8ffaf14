"""Supports stream compaction: kernels whose tasks each give a data-dependent number of rows.

The tasks first count their rows. A prefix sum turns the counts into each task's first row, so the
tasks can then write their rows in parallel.
"""

from collections.abc import Sequence
from typing import Any

from pirlite.codegen.launch import Buffer, Count, CountingSchedule, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.runtime.dtypes import INT64


def _prefix_sum(k: KernelBuilder) -> None:
    (counts, starts, total), (length,) = k.tables("counts", "starts", "total"), k.sizes("length")
    starts[0] = 0
    for at in k.range(0, length):
        starts[at + 1] = starts[at] + counts[at]
    total[0] = starts[length]


class CompactingSchedule(PlainSchedule, CountingSchedule):
    """The base class of schedules that count rows, take a prefix sum, and then write the rows."""

    def __init__(self, op: Any, compile: Compiler) -> None:
        self.prefix_sum = compile(_prefix_sum)

    def summed(
        self, call: KernelCall, launches: Sequence[Launch], counts: Buffer, **arguments: Any
    ) -> Count:
        """Returns the `Count` that runs `launches`, which fill `counts`, and then the prefix sum.

        `arguments` and the resulting `starts` reach the writing phase as `call.counted`.
        """
        length = counts.size
        starts, total = call.scratch((length + 1,), INT64), call.scratch((), INT64)
        last = self.prefix_sum.launch(
            1, length, counts=counts, starts=starts, total=total, length=length
        )
        return Count([*launches, last], total, arguments | {"starts": starts})
