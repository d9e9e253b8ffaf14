"""`bench` times two pipelines on one program, alternately, so that noise affects both alike."""

import statistics
import time
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from pirlite.compiler import compile
from pirlite.debug.compare import compare, tolerances
from pirlite.debug.tables import page, preformatted
from pirlite.interpreter.printing import prints_muted
from pirlite.ir.program import Program
from pirlite.passes.base import DEFAULT
from pirlite.passes.pipeline import Pipeline, resolve
from pirlite.runtime.errors import expect
from pirlite.runtime.progress import progress
from pirlite.runtime.random_stream import repeatable_draws

_ROUNDS = 10


@attrs.frozen(repr=False)
class Comparison:
    """The result of `bench`. Print it for a table of timings."""

    speedup: float
    """How many times as fast the passes are as the baseline: the median over the rounds."""
    outputs_agree: bool
    _report: str

    def __repr__(self) -> str:
        return self._report

    def _repr_html_(self) -> str:
        outputs = "agree" if self.outputs_agree else "DIFFER"
        title = f"A speedup of {self.speedup:.2f}, and the outputs {outputs}"
        return page(title, preformatted(self._report.split("\n")))


class _Contender:
    """The program compiled with one pipeline, with its outputs and its time in each round."""

    def __init__(
        self, program: Program, feeds: Mapping[str, Any], passes: Pipeline, options: dict[str, Any]
    ) -> None:
        self.name = passes if isinstance(passes, str) else ",".join(map(str, resolve(passes)))
        self.run, self.feeds = compile(program, passes=passes, **options), feeds
        with repeatable_draws():
            self.outputs = {name: np.asarray(x) for name, x in self.run(feeds).items()}
        self.rounds: list[float] = []

    def take_turn(self, seconds: float) -> None:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or not times:
            self.run(self.feeds)
            times.append(time.perf_counter() - start)
        self.rounds.append(statistics.median(times))

    def row(self, label: str) -> str:
        stats = self.run.stats
        figures = f"{statistics.median(self.rounds) * 1e3:10.3f} {stats.launches:9}"
        return f"{label:8} {figures} {len(stats.fallback_ops):9}  {self.name or '(none)'}"


def bench(
    program: Program,
    feeds: Mapping[str, Any],
    passes: Pipeline,
    baseline: Pipeline = DEFAULT,
    *,
    seconds: float = 4.0,
    **options: Any,
) -> Comparison:
    """Time a program under two pass pipelines, and check that their outputs agree.

    Args:
        program: The program to time.
        feeds: An array for each input, by name.
        passes: The pipeline to measure, such as "default,-fuse".
        baseline: The pipeline to compare it with.
        seconds: Roughly how long to time in total, over ten alternating rounds.
        **options: Further arguments for `compile`, used for both pipelines.

    Returns:
        A result with `speedup` (above 1 if `passes` is faster) and `outputs_agree`. It prints as
        a table.

    Raises:
        PirliteError: If an argument is invalid, or the program fails to compile or run.

    Examples:
        >>> program = pl.load("examples/digits")
        >>> feeds = pl.random_feeds(program)
        >>> pl.bench(program, feeds, "default,-fuse", seconds=0, opt=1).outputs_agree
        True
    """
    is_valid = isinstance(seconds, int | float) and 0 <= seconds < np.inf
    expect(is_valid, "0 or more seconds", repr(seconds))
    resolve(passes)  # reports a bad pipeline before the baseline is compiled
    with prints_muted():
        old, new = (_Contender(program, feeds, each, options) for each in (baseline, passes))
        for number in progress(range(_ROUNDS), "timing"):
            for contender in (old, new)[:: (-1) ** number]:
                contender.take_turn(seconds / (2 * _ROUNDS))
    ratios = [before / after for before, after in zip(old.rounds, new.rounds, strict=True)]
    low, speedup, high = statistics.quantiles(ratios, n=4)
    noise = "; that is within the noise" if low <= 1.02 and high >= 0.98 else ""
    complaints = _complaints(new.outputs, old.outputs)
    lines = [
        f"{'':8} {'ms a call':>10} {'launches':>9} {'on NumPy':>9}  pipeline",
        old.row("baseline"),
        new.row("passes"),
        f"speedup  {speedup:.2f} (half of the rounds: {low:.2f} to {high:.2f}){noise}",
        *(complaints or ["outputs  agree"]),
    ]
    return Comparison(speedup, not complaints, "\n".join(lines))


def _complaints(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
    if actual.keys() != expected.keys():
        return [f"outputs  are {list(actual)}, not {list(expected)}"]
    found = {name: compare(actual[name], expected[name], tolerances(None)) for name in expected}
    return [
        f"output   {name!r} DIFFERS: {str(mismatch).splitlines()[0]}; `blame` says why"
        for name, mismatch in found.items()
        if mismatch
    ]
