"""Where the time goes: a table for each kernel, and a trace for Chrome and Perfetto."""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from pirlite.compiler import compile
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


@attrs.frozen
class KernelTime:
    """One kernel op. The figures are for one call of the program."""

    ops: list[str]
    backend: str
    shape: tuple[int, ...]
    """Of its first result, when it last ran."""
    origin: str
    runs: int
    seconds: float
    flops: int
    bytes: int


@attrs.frozen(repr=False)
class Profile:
    """Print it for the table."""

    kernels: list[KernelTime]
    """The slowest first."""
    seconds: float
    """Of a whole call."""
    _spans: Sequence[Span]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace."""
        start = min(each.start for each in self._spans)
        spans = sorted(self._spans, key=lambda each: (each.start, -each.end))
        document = {"traceEvents": [_event(x, start) for x in spans], "displayTimeUnit": "ms"}
        write_together({Path(path): lambda file: file.write(json.dumps(document).encode())})

    def __repr__(self) -> str:
        total = sum(kernel.seconds for kernel in self.kernels)
        rows = [("ms", "share", "rate", "runs", "on", "result", "ops", "from")]
        rows += [_row(kernel, total) for kernel in self.kernels]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        widths[6] = min(widths[6], 40)
        lines = [
            "  ".join(
                cell.rjust(width) if index < 4 else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        summary = f"{total * 1e3:.3f} ms in {len(self.kernels)} kernels"
        return "\n".join([*lines, f"{summary}, of {self.seconds * 1e3:.3f} ms for a timed call"])


def profile(program: Program, feeds: Mapping[str, Any], calls: int = 5, **options: Any) -> Profile:
    """Compile, call once, and take medians over `calls` more. Options are `compile`'s."""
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
    )


def _row(kernel: KernelTime, total: float) -> tuple[str, str, str, str, str, str, str, str]:
    amount, unit = (kernel.flops, "GFLOP/s") if kernel.flops else (kernel.bytes, "GB/s   ")
    return (
        f"{kernel.seconds * 1e3:.3f}",
        f"{kernel.seconds / (total or 1):.1%}",
        f"{amount / (kernel.seconds or 1) / 1e9:.1f} {unit}",
        str(kernel.runs),
        kernel.backend,
        show_shape(kernel.shape),
        "+".join(kernel.ops),
        kernel.origin,
    )


def _event(each: Span, start: float) -> dict[str, Any]:
    subject, details = each.subject, {}
    if isinstance(subject, Execution):
        details["operands"] = ", ".join(map(str, subject.operands))
        details["results"] = ", ".join(map(str, subject.results))
        subject = subject.op
    if isinstance(subject, Op):
        details["from"] = location.brief(subject.location)
        verb = {"compile": "compile ", "prepare": "prepare arguments of "}.get(each.category, "")
        subject = verb + "+".join(short_names(subject))
    times = {"ts": (each.start - start) * 1e6, "dur": (each.end - each.start) * 1e6}
    where = {"pid": os.getpid(), "tid": 0}
    return {"name": subject, "cat": each.category, "ph": "X", **times, **where, "args": details}
