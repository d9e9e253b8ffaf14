"""`compile`: the passes, then lowering, then an interpreter core."""

from collections.abc import Mapping, Sequence
from typing import Any

from pirlite.dialects.custom_engine import EngineOp
from pirlite.engines.interface import find_engine
from pirlite.interpreter.core import InterpreterCore
from pirlite.interpreter.stats import Stats
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import PirliteError, ShapeError, expect
from pirlite.ir.program import Program
from pirlite.ir.types import HOST
from pirlite.ir.verifier import shape_error
from pirlite.monitor.timeline import span
from pirlite.passes.label_prints import with_prints_labelled
from pirlite.passes.lower import lower
from pirlite.passes.optimize import optimize
from pirlite.passes.pipeline import Pipeline, resolve


class CompiledProgram:
    """Call it with a dict of inputs. Several threads may call it at once."""

    def __init__(self, source: Program, kernels: Program, place: str, threads: int | None) -> None:
        self._source = source.clone()
        self._source.weights.clear()
        self.kernels = kernels
        """The lowered program, which shows the kernel that each op got."""
        self._core = InterpreterCore(kernels, place, threads=threads)
        self._core._as_written = self._source

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs, in fetch order. They belong to the caller."""
        try:
            return self._core.run(feeds)
        except ShapeError as error:
            # The passes change layouts and ops, so tell it in terms of the user's own program.
            raise shape_error(self._source, error.inputs) or error from None

    @property
    def stats(self) -> Stats:
        """The figures of this thread's last call."""
        return self._core.stats


def compile(
    program: Program,
    opt: int = 2,
    place: str = HOST,
    threads: int | None = None,
    engines: Sequence[str] = (),
    passes: Pipeline | None = None,
) -> CompiledProgram:
    """Make a program ready to run. `program` is left as it is.

    `opt=0` runs the NumPy reference kernels, `opt=1` adds the graph passes, and `opt=2` adds
    generated code. `threads` defaults to the processors that this process may use. `passes` run
    instead of the default ones, at any `opt`.
    """
    expect(opt in (0, 1, 2), "opt to be 0, 1 or 2", repr(opt))
    expect(isinstance(program, Program), "a Program", type(program).__name__)
    optimized = program
    if opt or passes is not None:
        optimized = optimize(with_prints_labelled(program), resolve(passes, place))
    with span("pass", "lower"):
        kernels = lower(optimized, place, generate=opt == 2)
    _check_engines(program, engines)
    return CompiledProgram(program, kernels, place, threads)


def _check_engines(program: Program, engines: Sequence[str]) -> None:
    expect(isinstance(engines, list | tuple), "a list of engine names", repr(engines))
    used = {op.engine for op in program.walk() if isinstance(op, EngineOp)}
    for name in engines:
        if find_engine(name).name not in used:
            raise PirliteError(
                f"engine {name!r} would run nothing: the program has no engine op for it, "
                "and pirlite does not partition programs"
            )
