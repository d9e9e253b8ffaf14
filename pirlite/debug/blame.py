"""`blame` finds the pass or kernel that changes a program's values, and can reduce the program."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pirlite.debug.compare import Tolerance, compare, tolerances
from pirlite.debug.cutting import Case
from pirlite.debug.search import KERNELS, WHOLE_RUN, Fault, Search
from pirlite.debug.shrink import Outcome, shrink_case
from pirlite.debug.tables import Table, page, preformatted
from pirlite.debug.tracing import REFERENCE, Kernels
from pirlite.debug.watch import summary
from pirlite.engines.interface import Engine
from pirlite.engines.registry import using
from pirlite.interpreter.feeds import check_feeds
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.base import Pass
from pirlite.passes.pipeline import Pipeline, for_running, resolve, with_partition
from pirlite.passes.regions import regions_in
from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.progress import showing_progress
from pirlite.runtime.tensor_type import HOST, show_tensor
from pirlite.variants import variant_for

NOTHING_TO_SHRINK = "there is no fault to shrink"


@attrs.frozen(repr=False)
class Verdict:
    """The result of `blame`. Print it for the whole report."""

    _report: str
    stage: str | None = None
    """The faulty stage: a pass's name, "kernels" or "whole run". None if nothing differs."""
    op: str | None = None
    """The name of the first op that differs. None if there is none, or the stage failed."""
    largest_error: float | None = None
    """The largest absolute error in that op's result."""
    program: Program | None = None
    """With `shrink`, the smallest program found that still fails."""
    feeds: dict[str, Array] | None = None
    """With `shrink`, the inputs on which `program` fails."""
    label: str = ""
    """The label of the first op that differs."""
    why_not_smaller: str | None = None
    """With `shrink`, if no op could be removed: the reason."""

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        return self.stage is None

    def __bool__(self) -> bool:
        raise PirliteError("a Verdict is neither true nor false: ask for its `ok`")

    def __repr__(self) -> str:
        return self._report + (f"\nnote: {self.why_not_smaller}" if self.why_not_smaller else "")

    def _repr_html_(self) -> str:
        title, *lines = repr(self).split("\n")
        if self.program is None or self.feeds is None:
            return page(title, preformatted(lines))
        rows = ((name, show_tensor(x), summary(x)) for name, x in self.feeds.items())
        feeds = Table(("feed", "type", "values"), rows, len(self.feeds)).html()
        case = page("The smallest case that fails", feeds, self.program._repr_html_())
        return page(title, preformatted(lines), case)


def blame(
    program: Program,
    feeds: Mapping[str, Any],
    passes: Pipeline | None = None,
    *,
    shrink: bool = False,
    tolerance: Tolerance = None,
    outputs_only: bool = False,
    opt: int = 2,
    place: str = HOST,
    threads: int | None = None,
    engines: Sequence[str | Engine] = (),
    precision: str = "highest",
) -> Verdict:
    """Find the first pass or kernel that changes a program's values.

    The program runs on the NumPy reference kernels before and after each pass, and then on the
    kernels that `compile` would pick. Intermediate values are compared too. Differences that
    rounding alone explains are ignored. All values of two runs are held in memory, so give a
    large model small inputs.

    Args:
        program: The program to check. It is not changed.
        feeds: An array for each input, by name.
        passes: The pipeline to check. By default, the one that `compile` would run.
        shrink: Whether to reduce a failing case to the smallest program and inputs that fail.
        tolerance: A relative tolerance for all float dtypes, or a dict of them by dtype. The
            default depends on the dtype, and is 1e-4 for float32.
        outputs_only: Whether to accept a stage whose outputs agree, even if inner values differ.
        opt: The optimisation level, as for `compile`.
        place: The device to run on, as for `compile`.
        threads: The number of CPU threads, as for `compile`.
        engines: The engines to hand ops to, as for `compile`.
        precision: "highest" or "high", as for `compile`.

    Returns:
        A verdict that prints as a report. It has `ok`, `stage`, `op`, `label` and
        `largest_error`, and with `shrink` also `program`, `feeds` and `why_not_smaller`.

    Raises:
        PirliteError: If an argument is invalid, or the program fails on the reference kernels.
            A pass or kernel that fails is reported in the verdict instead.

    Examples:
        >>> program = pl.load("examples/digits")
        >>> pl.blame(program, pl.random_feeds(program), "cse,dce", opt=1).ok
        True
    """
    verify(program)
    expect(opt in (0, 1, 2), "opt to be 0, 1 or 2", repr(opt))
    arrays = dict(
        zip(program.inputs, map(np.asarray, check_feeds(program.inputs, feeds)), strict=True)
    )
    program = variant_for(program, arrays, engines)
    with using(engines) as names:
        pipeline = resolve([] if passes is None and not opt else passes, place)
        pipeline = with_partition(for_running(pipeline, place), names)
        has_engines = bool(names or regions_in(program))
        kernels = Kernels(max(opt, has_engines), place, threads, precision)
        kernels.run(Program(), {})  # raises for a bad place now, so that no stage is blamed for it
        kernels = REFERENCE if opt < 2 and place == HOST and not has_engines else kernels
        return _verdict(
            program, arrays, pipeline, kernels, tolerances(tolerance), outputs_only, shrink
        )


def _verdict(
    program: Program,
    arrays: dict[str, Array],
    pipeline: list[Pass],
    kernels: Kernels,
    allowed: Mapping[DType, float],
    outputs_only: bool,
    shrink: bool,
) -> Verdict:
    search = Search(program, arrays, allowed, outputs_only)
    fault = search.first_fault(pipeline, kernels)
    if fault is None:
        report = _acquittal(search, len(pipeline), kernels != REFERENCE)
        return Verdict(report, why_not_smaller=NOTHING_TO_SHRINK if shrink else None)

    report = _report(fault, len(pipeline))
    verdict = Verdict(report, fault.stage, fault.op, fault.largest_error, label=fault.label)
    if not shrink:
        return verdict
    if fault.position < len(pipeline):
        pipeline, kernels = pipeline[: fault.position + 1], REFERENCE

    def outcome_of(case: Case) -> Outcome:
        with showing_progress(False):
            smaller = Search(*case, allowed, outputs_only, like=search.first_values)
            again = smaller.first_fault(pipeline, kernels)
        if again is None:
            return Outcome.PASSES
        is_alike = again.stage == fault.stage and (again.op is None) == (fault.op is None)
        return Outcome.FAILS if is_alike else Outcome.FAILS_OTHERWISE

    smallest, why = shrink_case(Case(program.clone(), arrays), outcome_of)
    return attrs.evolve(
        verdict, program=smallest.program, feeds=smallest.feeds, why_not_smaller=why
    )


def _acquittal(search: Search, pass_count: int, has_kernels: bool) -> str:
    """Returns the report for a search that found no fault."""
    checked = f"{pass_count} pass{'es' * (pass_count != 1)}" + " and the kernels" * has_kernels
    lines, outputs = [f"nothing differs: checked {checked} against the reference"], search.outputs()
    if search.never_made:
        lines.append(f"note: {search.never_made} values lie in blocks that these inputs never run")
    for name, expected in search.reference.items():
        if mismatch := compare(outputs[name], expected, search.allowed):
            described = str(mismatch).replace("\n", "\n  ")
            lines.append(f"note: rounding in the stages adds up in output {name!r}: {described}")
    return "\n".join(lines)


def _report(fault: Fault, pass_count: int) -> str:
    guilty = {
        KERNELS: "a kernel or an engine",
        WHOLE_RUN: "the whole run, though each kernel is right alone",
    }.get(fault.stage)
    if fault.position < pass_count:
        guilty = f"pass {fault.stage} (number {fault.position + 1} of {pass_count})"
    return f"guilty: {guilty}\n{fault.description}"
