"""`optimize` runs a pipeline of passes, and on request reports what each pass did."""

import difflib
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TextIO

from pirlite.ir.names import Journal, LastingNames, heading
from pirlite.ir.printer import print_module
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.base import Pass
from pirlite.passes.pipeline import Pipeline, resolve
from pirlite.passes.xdsl_passes import take_back
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.progress import progress
from pirlite.runtime.timeline import span


def optimize(
    program: Program,
    passes: Pipeline | None = None,
    *,
    verify_each: bool = False,
    print_after: Literal["ir", "diff"] | None = None,
    stats: bool = False,
    explain: bool = False,
    file: TextIO | None = None,
) -> Program:
    """Run passes on a copy of a program.

    Args:
        program: The program to optimise. It is not changed.
        passes: Text such as "default,-fuse", a pass, a function of the program, or a list of
            those. By default, the default pipeline.
        verify_each: Whether to verify after built-in passes too, and not only after your own.
        print_after: Print the program ("ir") or the changed lines ("diff") after each pass.
        stats: Whether to print each pass's time, and how it changed the op counts.
        explain: Whether to print why each rewrite left each candidate op alone.
        file: Where those reports go. By default, standard output.

    Returns:
        The new program.

    Raises:
        PirliteError: If the program or the pipeline is invalid, or a pass fails or leaves an
            invalid program.

    Examples:
        >>> b = pl.Builder()
        >>> x = b.data("x", [2])
        >>> b.fetch(b.exp(x) + b.exp(x), "y")
        >>> [op.name for op in pl.optimize(b.program, "cse").ops]
        ['pd_op.data', 'pd_op.exp', 'pd_op.add', 'pd_op.fetch']
    """
    verify(program)
    expect(print_after in (None, "ir", "diff"), "'ir' or 'diff' as print_after", repr(print_after))
    pipeline = resolve(passes)
    if not (print_after or stats or explain):
        return optimize_verified(program, pipeline, verify_each=verify_each)
    report = _Report(program := program.clone(), file or sys.stdout)
    if stats:
        report.write(f"{'pass':24} {'ms':>8} {'ops':>6}  change")
    for each in pipeline:
        report.run(each, verify_each)
        if stats:
            report.stats(each)
        if explain:
            report.misses()
        if print_after:
            report.diff(each) if print_after == "diff" else report.text(each)
    return program


def optimize_verified(
    program: Program, pipeline: Sequence[Pass], *, verify_each: bool = False
) -> Program:
    """Runs the passes on a copy of an already verified program, and returns the copy."""
    program = program.clone()
    for each in progress(pipeline, "passes"):
        run_pass(each, program, verify_each=verify_each)
    return program


def run_pass(
    each: Pass, program: Program, journal: Journal | None = None, *, verify_each: bool = False
) -> float:
    """Runs one pass in place, and returns the seconds that it took.

    `journal` records replaced values and skipped ops. The program is always verified after a user's
    pass.
    """
    parameters = None if each.is_built_in() else program.declared("parameter").keys()
    program.journal, program.symbolic_shapes, start = journal, None, time.perf_counter()
    try:
        with span("pass", str(each)):
            each(program)
    finally:
        program.journal = program.symbolic_shapes = None
    seconds = time.perf_counter() - start
    try:
        if parameters is not None:
            take_back(program, parameters)
        if verify_each or not each.is_built_in():
            verify(program)
    except PirliteError as error:
        advice = "\nNew ops go last, unless they are built in `with program.inserting(before=op)`"
        advice *= "before it is defined" in str(error)
        raise PirliteError(f"pass {each} left an invalid program: {error}{advice}") from None
    return seconds


class _Report:
    """Runs passes, and prints what each changed.

    Values keep the names that they had at the start, so that only real changes show.
    """

    def __init__(self, program: Program, file: TextIO) -> None:
        self.program, self.file = program, file
        self.lasting = LastingNames(program.block)
        self.lines, self.counts = self._state()

    def _state(self) -> tuple[list[str], Counter[str]]:
        text = print_module(self.program.block, self.lasting.names)
        return text.split("\n"), Counter(op.name.partition(".")[2] for op in self.program.walk())

    def run(self, each: Pass, verify_each: bool) -> None:
        self.journal = Journal()
        self.seconds = run_pass(each, self.program, self.journal, verify_each=verify_each)
        self.lasting.follow(self.journal)
        self.old_lines, self.old_counts = self.lines, self.counts
        self.lines, self.counts = self._state()

    def write(self, *lines: str) -> None:
        print(*lines, sep="\n", file=self.file, flush=True)

    def text(self, each: Pass) -> None:
        self.write(f"// after {each}", *self.lines)

    def diff(self, each: Pass) -> None:
        sides = self.old_lines, self.lines, f"before {each}", f"after {each}"
        lines = list(difflib.unified_diff(*sides, n=1, lineterm=""))
        self.write(*lines or [f"// {each}: no change"])

    def stats(self, each: Pass) -> None:
        change = self.counts.copy()
        change.subtract(self.old_counts)
        largest = sorted(change.items(), key=lambda item: (-abs(item[1]), item[0]))
        listed = ", ".join(f"{count:+} {name}" for name, count in largest if count) or "none"
        self.write(f"{each!s:24} {self.seconds * 1e3:8.1f} {self.counts.total():6}  {listed}")

    def misses(self) -> None:
        for (name, op), reason in self.journal.misses.items():
            if op.parent:
                self.write(f"{name} skipped {heading(op, self.lasting.names)}: {reason}")
