"""`compile`: the passes, then lowering, then an interpreter core."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirlite.devices.registry import find_accelerator
from pirlite.dialects.custom_engine import EngineOp
from pirlite.engines.interface import Engine
from pirlite.engines.registry import find_engine, using
from pirlite.interpreter.core import InterpreterCore
from pirlite.interpreter.stats import Stats
from pirlite.ir.program import Program
from pirlite.ir.types import HOST
from pirlite.ir.verifier import shape_error, verify
from pirlite.passes.label_prints import with_prints_labelled
from pirlite.passes.lower import lower_verified
from pirlite.passes.optimize import optimize_verified
from pirlite.passes.pipeline import Pipeline, resolve, with_partition
from pirlite.passes.regions import without_regions
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, ShapeError, expect
from pirlite.runtime.timeline import span

_PICKLE_VERSION = 1


class _CoreOfVerifiedProgram(InterpreterCore):
    def _verify(self, program: Program) -> None:
        """`compile` has verified what it lowered, and so has the parser what it unpickled."""


class CompiledProgram:
    """Call it with a dict of inputs. Several threads may call it at once."""

    def __init__(
        self,
        source: Program,
        kernels: Program,
        place: str,
        threads: int | None,
        engines: Sequence[str | Engine] = (),
    ) -> None:
        self._options = place, threads, list(engines)
        self._source = source.clone()
        self._source.weights.clear()
        self.kernels = kernels
        """The lowered program, which shows the kernel that each op got."""
        with using(engines):
            self._core = _CoreOfVerifiedProgram(kernels, place, threads=threads)
        self._core._as_written = self._source

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs, in fetch order. They belong to the caller."""
        try:
            return self._core.run(feeds)
        except ShapeError as error:
            # The passes change layouts and ops, so tell it in terms of the user's own program.
            raise shape_error(self._source, error.inputs) or error from None

    def trim(self) -> None:
        """Give idle buffers back to the system, and to the device. Later calls allocate anew."""
        self._core._trim()
        if accelerator := find_accelerator(self._options[0]):
            accelerator.pool.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        """No machine code goes along, so it suits the processor where it lands."""
        kernels = self.kernels.clone()
        for name in filter(kernels.updates, kernels.weights):
            kernels.weights[name] = np.asarray(self._core.scope.find_var(name))
        return _unpickled, (_PICKLE_VERSION, self._source, kernels, *self._options)

    @property
    def stats(self) -> Stats:
        """The figures of this thread's last call."""
        return self._core.stats


def _unpickled(version: int, *parts: Any) -> CompiledProgram:
    expect(version == _PICKLE_VERSION, f"a pickle of version {_PICKLE_VERSION}", version)
    return CompiledProgram(*parts)


def compile(
    program: Program,
    opt: int = 2,
    place: str = HOST,
    threads: int | None = None,
    engines: Sequence[str | Engine] = (),
    passes: Pipeline | None = None,
) -> CompiledProgram:
    """Make a program ready to run. `program` is left as it is.

    `opt=0` runs the NumPy reference kernels, `opt=1` adds the graph passes, and `opt=2` adds
    generated code. `threads` defaults to the processors that this process may use. `passes` run
    instead of the default ones, at any `opt`. Each of the `engines`, in order, gets
    the ops that it supports.
    """
    expect(opt in (0, 1, 2), "opt to be 0, 1 or 2", repr(opt))
    expect(isinstance(program, Program), "a Program, such as `load` gives", type(program).__name__)
    verify(program)  # and again only after a user's pass
    with using(engines) as names:
        pipeline = resolve(passes, place) if opt or passes is not None else []
        pipeline = with_partition(pipeline, _partitioning(program, names))
        optimized = with_prints_labelled(program)
        optimized = optimize_verified(optimized, pipeline) if pipeline else optimized
        if not opt:  # the oracle runs a region itself, unless it is asked not to
            optimized = without_regions(optimized, sparing=names)
        with span("pass", "lower"):
            kernels = lower_verified(optimized, place, generate=opt == 2)
        return CompiledProgram(program, kernels, place, threads, engines)


def _partitioning(program: Program, names: Sequence[str]) -> list[str]:
    """The engines that support ops. Any other must have an engine op already."""
    judging = [name for name in names if type(find_engine(name)).supports is not Engine.supports]
    used = {op.engine for op in program.walk() if isinstance(op, EngineOp)}
    for name in set(names) - used - set(judging):
        raise PirliteError(
            f"engine {name!r} would run nothing: it defines no `supports`, "
            "and the program has no engine op for it"
        )
    return judging
