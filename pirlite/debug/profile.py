"""`profile` times each kernel of a program, for a table and for a Chrome or Perfetto trace."""

import functools
import json
import os
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from pirlite.compiler import compile
from pirlite.debug.tables import Table, page
from pirlite.debug.work import bytes_moved, flops
from pirlite.dialects.kernel import KernelOp, backend_of, short_names
from pirlite.formats.atomic import write_together
from pirlite.interpreter.printing import prints_muted
from pirlite.interpreter.timing import Execution
from pirlite.ir import location
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.runtime.errors import expect
from pirlite.runtime.progress import progress
from pirlite.runtime.tensor_type import show_shape
from pirlite.runtime.timeline import Span, recording, span

_FIGURES = ("ms", "share", "rate", "runs")


@attrs.frozen
class KernelTime:
    """The measurements of one kernel op, for one call of the program."""

    ops: list[str]
    backend: str
    shape: tuple[int, ...]
    """The shape of the kernel's first result, when it last ran."""
    origin: str
    runs: int
    seconds: float
    flops: int
    bytes: int
    label: str = ""


@attrs.frozen
class LabelTime:
    """The sums over the kernels under one label."""

    kernels: int
    runs: int
    seconds: float
    flops: int
    bytes: int


class LabelTimes(dict[str, LabelTime]):
    """The summed measurements by label, slowest first. Print it for a table."""

    def _table(self) -> Table:
        total = sum(each.seconds for each in self.values())
        rows = (
            (*_figures(each, total), str(each.kernels), location.printable(label) or "(no label)")
            for label, each in self.items()
        )
        return Table((*_FIGURES, "kernels", "label"), rows, len(self), numeric=5)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


@attrs.frozen(repr=False)
class Profile:
    """The result of `profile`. Print it for a table of the kernels."""

    kernels: list[KernelTime]
    """The measurements of each kernel, slowest first."""
    seconds: float
    """The median time of a whole call."""
    _spans: Sequence[Span]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace."""
        start = min(each.start for each in self._spans)
        spans = sorted(self._spans, key=lambda each: (each.start, -each.end))
        document = {"traceEvents": [_event(x, start) for x in spans], "displayTimeUnit": "ms"}
        write_together({Path(path): lambda file: file.write(json.dumps(document).encode())})

    def by_label(self, depth: int | None = None) -> LabelTimes:
        """Add up the kernels whose labels share their first `depth` scopes (by default, all)."""
        is_valid = depth is None or (isinstance(depth, int) and depth >= 1)
        expect(is_valid, "a depth of 1 or more", repr(depth))
        fold = functools.cache(lambda label: "/".join(location.scopes_in(label)[:depth]))
        groups = defaultdict(list)
        for kernel in self.kernels:
            groups[fold(kernel.label)].append(kernel)
        sums = {label: _summed(kernels) for label, kernels in groups.items()}
        return LabelTimes(sorted(sums.items(), key=lambda item: -item[1].seconds))

    def _table(self) -> Table:
        total = sum(kernel.seconds for kernel in self.kernels)
        has_labels = any(kernel.label for kernel in self.kernels)
        header = (*_FIGURES, "on", "result", "ops", *["label"] * has_labels, "from")
        rows = (_row(kernel, total, has_labels) for kernel in self.kernels)
        return Table(header, rows, len(self.kernels), numeric=len(_FIGURES))

    def _summary(self) -> str:
        total = sum(kernel.seconds for kernel in self.kernels)
        summary = f"{total * 1e3:.3f} ms in {len(self.kernels)} kernels"
        return f"{summary}, of {self.seconds * 1e3:.3f} ms for a timed call"

    def __repr__(self) -> str:
        return f"{self._table().text()}\n{self._summary()}"

    def _repr_html_(self) -> str:
        return page(self._summary(), self._table().html())


def profile(program: Program, feeds: Mapping[str, Any], calls: int = 5, **options: Any) -> Profile:
    """Compile a program, and time each of its kernels.

    Args:
        program: The program to time.
        feeds: An array for each input, by name.
        calls: How many calls to take medians over, after one warm-up call.
        **options: Further arguments for `compile`.

    Returns:
        A profile that prints as a table. It has `kernels` (slowest first), the `seconds` of a
        whole call, `by_label(depth)` for sums, and `save(path)` for a Chrome trace.

    Raises:
        PirliteError: If an argument is invalid, or the program fails to compile or run.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.data("x", [2])), "y")
        >>> [kernel.ops for kernel in pl.profile(b.program, {"x": [1, -1]}, opt=0).kernels]
        [['relu']]
    """
    expect(isinstance(calls, int) and calls >= 1, "1 or more calls", repr(calls))
    ends = []
    with recording() as timeline, prints_muted():
        run = compile(program, **options)
        for number in progress(range(1 + calls), "profiling"):
            with span("call", "call" if number else "first call"):
                run(feeds)
            ends.append(len(timeline))
    by_op: defaultdict[Op, list[list[Span]]] = defaultdict(lambda: [[] for _ in range(calls)])
    for number in range(calls):
        for each in timeline[ends[number] : ends[number + 1]]:
            if each.category == "launch":
                by_op[each.subject.op][number].append(each)
    kernels = sorted(map(_kernel_time, by_op.values()), key=lambda kernel: -kernel.seconds)
    whole = statistics.median(_seconds([timeline[end - 1]]) for end in ends[1:])
    return Profile(kernels, whole, timeline)


def _seconds(spans: Sequence[Span]) -> float:
    return sum(each.end - each.start for each in spans)


def _kernel_time(calls: list[list[Span]]) -> KernelTime:
    ran = sorted(filter(None, calls), key=_seconds)
    median = ran[(len(ran) - 1) // 2]
    executions: list[Execution] = [each.subject for each in median]
    op, _, results = executions[-1]
    return KernelTime(
        short_names(op),
        backend_of(op) if isinstance(op, KernelOp) else "",
        results[0].sizes if results else (),
        location.brief(op.location),
        len(executions),
        _seconds(median),
        sum(map(flops, executions)),
        sum(map(bytes_moved, executions)),
        location.label_of(op.location),
    )


def _summed(kernels: Sequence[KernelTime]) -> LabelTime:
    return LabelTime(
        len(kernels),
        sum(kernel.runs for kernel in kernels),
        sum(kernel.seconds for kernel in kernels),
        sum(kernel.flops for kernel in kernels),
        sum(kernel.bytes for kernel in kernels),
    )


def _figures(timed: KernelTime | LabelTime, total: float) -> tuple[str, str, str, str]:
    amount, unit = (timed.flops, "GFLOP/s") if timed.flops else (timed.bytes, "GB/s   ")
    return (
        f"{timed.seconds * 1e3:.3f}",
        f"{timed.seconds / (total or 1):.1%}",
        f"{amount / (timed.seconds or 1) / 1e9:.1f} {unit}",
        str(timed.runs),
    )


def _row(kernel: KernelTime, total: float, has_labels: bool) -> tuple[str, ...]:
    what = kernel.backend, show_shape(kernel.shape), "+".join(kernel.ops)
    label = [location.printable(kernel.label)] * has_labels
    return (*_figures(kernel, total), *what, *label, kernel.origin)


def _event(each: Span, start: float) -> dict[str, Any]:
    subject, details = each.subject, {}
    if isinstance(subject, Execution):
        details["operands"] = ", ".join(map(str, subject.operands))
        details["results"] = ", ".join(map(str, subject.results))
        subject = subject.op
    if isinstance(subject, Op):
        details["from"] = location.brief(subject.location)
        if label := location.label_of(subject.location):
            details["label"] = location.printable(label)
        verb = {"compile": "compile ", "prepare": "prepare arguments of "}.get(each.category, "")
        subject = verb + "+".join(short_names(subject))
    times = {"ts": (each.start - start) * 1e6, "dur": (each.end - each.start) * 1e6}
    where = {"pid": os.getpid(), "tid": 0}
    return {"name": subject, "cat": each.category, "ph": "X", **times, **where, "args": details}
