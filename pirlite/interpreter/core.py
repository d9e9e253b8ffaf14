"""Defines `InterpreterCore`, which runs a lowered program against a scope."""

import dataclasses
import functools
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from pirlite.analysis.lod_flow import lod_sources_of_results
from pirlite.codegen.registry import CompileCounter
from pirlite.devices.registry import place_called
from pirlite.dialects.builtin import Parameter
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import (
    KEPT_AS_THEY_ARE,
    PRINT,
    VIEW,
    Copy,
    Feeding,
    KernelOp,
    backend_of,
    place_of_kernel,
)
from pirlite.dialects.pd_op.io import named_sizes
from pirlite.interpreter.calls import Caller, thread_count
from pirlite.interpreter.runners import build_runner
from pirlite.interpreter.scope import Scope
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.ir.weights import is_same
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, reporting_memory, unknown
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST


class _PerThread(threading.local):
    scope: Scope | None = None
    caller: Caller | None = None
    """The caller that ran this thread's last call."""


class _BoundProgram(NamedTuple):
    """The program's runner for one set of weights, with the parameters that it reads and stores."""

    weights: dict[str, Array]
    caller: Caller
    state: list[str]
    stored: list[str]


class InterpreterCore:
    """Runs the result of `lower`, with its parameters and kept values in scopes.

    Most code should use `compile`, which also optimises. The program's weights go into `scope`, and
    parameters are read from there. After a run, `local_scope` holds the named values that
    `skip_gc_vars` lists; the rest are released. Several threads may call `run` at once.

    Args:
        program: A lowered program.
        place: If given, the program's kernels must have been lowered for this place or the CPU.
        scope: The scope for the parameters. The default is a new one.
        skip_gc_vars: The names of the inputs, outputs and variables to keep after each run.
        threads: The number of CPU threads. The default is one for each usable processor.

    Raises:
        PirliteError: If the program is invalid, not lowered or lowered for another place, a name to
            keep is unknown, or the scope holds another value for one of the weights.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.data("x", [2])), "y")
        >>> core = pl.InterpreterCore(pl.lower(b.program), skip_gc_vars={"y"})
        >>> core.run({"x": [-1.0, 2.0]})
        {'y': array([0., 2.], dtype=float32)}
        >>> core.local_scope.find_var("y")
        array([0., 2.], dtype=float32)
    """

    def __init__(
        self,
        program: Program,
        place: str | None = None,
        scope: Scope | None = None,
        skip_gc_vars: Iterable[str] = (),
        threads: int | None = None,
    ) -> None:
        verify(program)
        expect(isinstance(scope, Scope | None), "a Scope", type(scope).__name__)
        _check_lowered(program, place)
        self._program = program.clone()
        self._as_written = self._program
        """The program that is analysed to find which results inherit an input's LoD."""
        self.scope = scope or Scope()
        self._threads = thread_count(threads)
        self._inputs = program.inputs
        self._outputs = list(program.outputs)
        self._parameters = cast(dict[str, Parameter], self._program.declared("parameter"))
        self._named = {*program.inputs, *program.outputs, *program.declared("variable")}
        self._kept = self._check_kept(skip_gc_vars)
        self._counter = CompileCounter()
        self._thread = _PerThread()
        self._binding = threading.Lock()
        self._bound: tuple[int, _BoundProgram] | None = None
        self._publish_weights()
        if not self._missing_weights():
            self._bind()

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """Runs the program once, and stores any parameters that it updates into `scope`.

        Args:
            feeds: A tensor for each input, by name.

        Returns:
            The outputs by name, in fetch order. They belong to the caller.

        Raises:
            PirliteError: If a feed does not fit its input, a weight is missing, or an op fails.
        """
        thread = self._thread
        thread.caller = None
        if thread.scope or self._kept:
            self._prepare(self.local_scope)
        _, thread.caller, state, stored = self._bind()
        results = thread.caller.call(feeds, list(map(self._parameter, state)))
        named = results[len(self._outputs) :]
        self._store(dict(zip(stored, named[len(self._kept) :], strict=True)))
        for name, tensor in zip(self._kept, named, strict=False):
            self.local_scope._put(name, tensor)
        return dict(zip(self._outputs, results, strict=False))

    def _prepare(self, local: Scope) -> None:
        for name in self._kept:  # a failed run must not leave the last one's values
            local.erase(name)
        for name in local.local_var_names():
            if name in self._parameters:
                raise PirliteError(f"parameter {name!r} is read from `scope`, not `local_scope`")

    @property
    def local_scope(self) -> Scope:
        """The calling thread's own child of `scope`, which holds the values that a run keeps."""
        if self._thread.scope is None:
            self._thread.scope = Scope(self.scope)
            for name in self._named.difference(self._kept):
                self._thread.scope._put(name, None)
        return self._thread.scope

    @property
    def stats(self) -> Stats:
        """The statistics of the calling thread's last run."""
        stats = self._thread.caller.stats if self._thread.caller else Stats()
        return dataclasses.replace(stats, kernels_compiled=self._counter.compiled)

    def _trim(self) -> None:
        if self._bound:
            self._bound[1].caller.runner.trim()

    def _parameter(self, name: str) -> Array:
        weight = np.asarray(self.scope.find_var(name))
        self._parameters[name].check_weight(weight)
        return weight

    def _store(self, values: Mapping[str, Any]) -> None:
        """Stores all the values in the scope, or none if any does not suit its parameter."""
        for name in values.keys() & self._parameters.keys():
            self._parameters[name].check_weight(values[name])
        for name, value in values.items():
            self.scope.set_var(name, value)

    def _check_kept(self, names: Iterable[str]) -> list[str]:
        is_collection = isinstance(names, Iterable) and not isinstance(names, str)
        expect(is_collection, "a set of names as skip_gc_vars", repr(names))
        listed = list(dict.fromkeys(names))
        for name in listed:
            if name not in self._named and name not in self._parameters:
                raise PirliteError(f"skip_gc_vars: {unknown('variable', name, self._named)}")
        return [name for name in listed if name in self._named]  # parameters always stay

    @reporting_memory("store the weights")
    def _publish_weights(self) -> None:
        weights = {n: w for n, w in self._program.weights.items() if n in self._parameters}
        for name, weight in weights.items():
            held = self.scope.find_local_var(name)
            is_free = held is None or self._program.updates(name)
            if not is_free and not is_same(np.asarray(held), weight):
                raise PirliteError(
                    f"the scope holds another value for parameter {name!r}; "
                    "give this program a scope of its own, such as scope.new_scope()"
                )
        for name, weight in weights.items():
            if self.scope.find_local_var(name) is None:
                self.scope.set_var(name, weight)

    def _missing_weights(self) -> list[str]:
        return [name for name in self._parameters if self.scope.find_var(name) is None]

    def _bind(self) -> _BoundProgram:
        """Returns the bound program, which is rebuilt if a weight in the scope was replaced."""
        bound, revision = self._bound, self.scope._revision()
        if bound and bound[0] == revision:
            return bound[1]
        with self._binding:
            if missing := self._missing_weights():
                listed = ", ".join(map(repr, missing[:5])) + (", ..." if missing[5:] else "")
                raise PirliteError(
                    f"no weights for parameter {listed}; "
                    "give them to `parse`, or put them in the scope"
                )
            constants = (name for name in self._parameters if not self._program.updates(name))
            weights = {name: self._parameter(name) for name in constants}
            built = self._bound and self._bound[1]
            if not built or any(built.weights[name] is not x for name, x in weights.items()):
                built = self._build(weights)
            self._bound = revision, built
            return built

    def _build(self, weights: dict[str, Array]) -> _BoundProgram:
        # Ops find their weights through their program, so every build but the first needs a clone.
        program, kept = self._program.clone() if self._bound else self._program, self._kept
        program.weights = weights
        runner, listing = build_runner(program, kept, self._threads, self._counter)
        lod_sources = functools.cache(lambda: lod_sources_of_results(self._as_written, kept))
        keeps_values = bool(kept or listing.stored)
        caller = Caller(runner, self._inputs, named_sizes(program), lod_sources, keeps_values)
        return _BoundProgram(weights, caller, list(listing.state), list(listing.stored))


def _check_lowered(program: Program, place: str | None) -> None:
    """Raises unless all ops are lowered for `place` or the host.

    Engine ops and copies choose their own place.
    """
    allowed = place and (HOST, place_called(place))
    for op in program.walk():
        if isinstance(op, KEPT_AS_THEY_ARE):
            continue
        if not isinstance(op, KernelOp):
            raise op.error("it is not a kernel op; pass the program through `lower` first")
        if allowed and op.results and not isinstance(op, EngineOp | Copy | Feeding):
            lowered_for = place_of_kernel(op)
            if lowered_for not in allowed and backend_of(op) not in (VIEW, PRINT):
                raise op.error(f"it was lowered for {lowered_for}, but the core is for {place}")
