"""Splits a list of small, independent work items into tasks, each a run of items."""

from collections.abc import Iterator

from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import Int
from pirlite.ir.sizes import ceil_div, minimum

_TASK_CYCLES = 2000


def each_item(k: KernelBuilder) -> Iterator[Int]:
    """Emits the loop over the items of the kernel's tasks, and yields the item's index."""
    items, run = k.sizes("items", "run")
    for task in k.tasks():
        yield from k.range(task * run, k.min((task + 1) * run, items))


def each_item_in_rows(k: KernelBuilder, width: Int) -> Iterator[tuple[Int, Int, Int]]:
    """Like `each_item`, but yields (item, row, column) with no division per item."""
    items, run = k.sizes("items", "run")
    for task in k.tasks():
        start, end = task * run, k.min((task + 1) * run, items)
        for row in k.range(start // width, (end - 1) // width + 1):
            first = row * width
            for item in k.range(k.max(start, first), k.min(end, first + width)):
                yield item, row, item - first


def share_items(count: int, cycles: int) -> tuple[int, int, dict[str, int]]:
    """Returns the task count, task cost and kernel arguments for `count` items of `cycles` each."""
    run = ceil_div(_TASK_CYCLES, cycles)
    return ceil_div(count, run), minimum(run, count) * cycles, {"items": count, "run": run}
