"""Makes kernel registry entries for schedules that take no epilogue."""

from collections.abc import Callable
from typing import Any

from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.registry import ANY, Kernel, is_plain_float32, reads_float32
from pirlite.ir.op import Op


def plain(
    family: type[Op],
    schedule: type[PlainSchedule],
    layout: str = ANY,
    accepts: Callable[[Any], bool] = is_plain_float32,
    *,
    late: bool = False,
) -> Kernel:
    """Returns the entry that runs ops of `family` with `schedule`.

    With `late`, the entry also takes ops whose attributes are computed at run time.
    """
    return Kernel(
        family,
        build=lambda op, counter: schedule(op, Compiler(counter)),
        layout=layout,
        accepts=lambda op: isinstance(op, family) and accepts(op),
        takes_late_arguments=late,
    )


def in_any_dtype(schedule: type[PlainSchedule], *families: type[Op]) -> list[Kernel]:
    """Returns an entry for each op family, limited only by the schedule's own `accepts`."""
    return [plain(family, schedule, ANY, schedule.accepts, late=True) for family in families]


def in_float32(accepts: Callable[[Any], bool]) -> Callable[[Op], bool]:
    """Restricts a predicate to ops that read float32."""
    return lambda op: reads_float32(op) and accepts(op)
