"""This module drives `compile`: it runs the passes, lowers the result and builds its runner."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pirlite.codegen.registry import CompileCounter
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.extern import ExternOp
from pirlite.dialects.pd_op.io import named_sizes
from pirlite.dialects.rank_guesses import rank_guesses
from pirlite.engines.interface import Engine
from pirlite.engines.registry import find_engine, using
from pirlite.executable_cache import (
    Compiled,
    Options,
    Programs,
    cache_key,
    find_cached,
    keep,
    lod_sources_of,
)
from pirlite.formats.files import digest_of_model
from pirlite.formats.load import load
from pirlite.interpreter.calls import Caller, thread_count
from pirlite.interpreter.core import InterpreterCore
from pirlite.interpreter.runners import build_runner
from pirlite.ir.op import Op
from pirlite.ir.plain import PlainProgram
from pirlite.ir.program import Program
from pirlite.ir.registry import op_class
from pirlite.ir.verifier import verify
from pirlite.passes.base import Pass
from pirlite.passes.label_prints import with_prints_labelled
from pirlite.passes.lower import lower_verified
from pirlite.passes.optimize import optimize_verified
from pirlite.passes.partition import partition
from pirlite.passes.pipeline import for_running, resolve, with_partition
from pirlite.passes.regions import without_regions
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import ignoring
from pirlite.runtime.stats import Stats
from pirlite.runtime.timeline import span

if TYPE_CHECKING:
    from pirlite.runtime.target import Target


def compile_model(
    path: str | os.PathLike[str] | bytes, options: Options, key: bytes | None
) -> Compiled:
    """Loads and compiles a saved model.

    `key` was computed before loading, so it is used only if the files have not changed since.
    """
    program = load(path)
    if key and key == cache_key(options, functools.partial(digest_of_model, path)):
        return _compile(program, options, key if _is_self_contained(program) else None)
    return compile_program(program, options)


def compile_program(program: Program, options: Options) -> Compiled:
    """Verifies and compiles a program, unless the cache has the result."""
    found = type(program).__name__
    advice = "; make a Program of it with `load`" * (found == "ModelProto")
    expect(isinstance(program, Program), "a Program, or a model's path", found + advice)
    verify(program)  # it is verified again only after a user's pass
    key = cache_key(options, lambda: _digest_of(program))
    return find_cached(key, options) or _compile(program, options, key)


def compile_lowered(source: Program, kernels: Program, options: Options) -> Compiled:
    """Builds the runner for `kernels`, which is `source` already lowered."""
    key = cache_key(options, lambda: _digest_of(source, kernels))
    with using(options.engines):
        return find_cached(key, options) or _build(Programs(source, kernels), options, key)


def lowered(program: Program, options: Options, target: "Target") -> Program:
    """Returns the lowered program that `compile` would run on `target`, with no engines."""
    return _lowered(program, options, _pipeline(program, options, ()), (), target)


def _compile(program: Program, options: Options, key: bytes | None) -> Compiled:
    with using(options.engines) as names:
        pipeline = _pipeline(program, options, names)
        kernels = _lowered(program, options, pipeline, names)
        source = program.clone()
        if not rank_guesses(source):  # recompiling after a wrong guess needs the weights
            source.weights.clear()
        key = key if all(map(_is_ours, pipeline)) else None
        return _build(Programs(source, kernels), options, key)


def _pipeline(program: Program, options: Options, engines: Sequence[str]) -> list[Pass]:
    opt, place, passes = options.opt, options.place, options.passes
    pipeline = resolve(passes, place) if opt or passes is not None else []
    return with_partition(for_running(pipeline, place), _partitioning(program, engines))


def _lowered(
    program: Program,
    options: Options,
    pipeline: list[Pass],
    engines: Sequence[str],
    target: "Target | None" = None,
) -> Program:
    optimized = with_prints_labelled(program)
    optimized = optimize_verified(optimized, pipeline) if pipeline else optimized
    if not options.opt:  # inline engine regions, except those of the requested engines
        optimized = without_regions(optimized, sparing=engines)
    with span("pass", "lower"):
        kernels = lower_verified(optimized, options.place, generate=options.opt == 2)
        if options.opt == 2 and options.precision == "high":
            from pirlite.passes.narrow_products import narrow_products  # loads LLVM

            narrow_products(kernels, target)
    return kernels


def _partitioning(program: Program, names: Sequence[str]) -> list[str]:
    """Returns the engines that define `supports`. Any other must already have an engine op."""
    judging = [name for name in names if type(find_engine(name)).supports is not Engine.supports]
    used = {op.engine for op in program.walk() if isinstance(op, EngineOp)}
    for name in set(names) - used - set(judging):
        raise PirliteError(
            f"engine {name!r} would run nothing: it defines no `supports`, "
            "and the program has no engine op for it"
        )
    return judging


def _build(programs: Programs, options: Options, key: bytes | None) -> Compiled:
    (source, kernels), threads = programs, thread_count(options.threads)
    if kernels.declared("update") or kernels.declared("parameter").keys() - kernels.weights.keys():
        return _InAScope(programs, options)
    runner, _ = build_runner(kernels, (), threads, counter := CompileCounter())
    caller = Caller(runner, kernels.inputs, named_sizes(kernels), lod_sources_of(lambda: programs))
    compiled = Compiled(caller, kernels.inputs, source.outputs, lambda: programs, counter)
    compiled.guesses_ranks = bool(rank_guesses(source))
    executable = getattr(runner, "executable", None)
    return keep(key, compiled, executable, options) if key and executable else compiled


class _InAScope(Compiled):
    """Runs a program that updates parameters or lacks weights, in an interpreter with a scope.

    The object serves as its own `caller`.
    """

    def __init__(self, programs: Programs, options: Options) -> None:
        source, kernels = programs
        self.core = core = InterpreterCore(kernels, options.place, threads=options.threads)
        core._as_written = source
        super().__init__(self, kernels.inputs, source.outputs, lambda: programs)

    def call(self, feeds: Mapping[str, Any]) -> list[Array]:
        return list(self.core.run(feeds).values())

    def stats(self) -> Stats:
        return self.core.stats

    def trim(self) -> None:
        self.core._trim()

    def state(self) -> dict[str, Array]:
        kernels = self.programs().kernels
        return {
            x: np.asarray(self.core.scope.find_var(x))
            for x in kernels.weights
            if kernels.updates(x)
        }


# What the cache may keep.


def _is_ours(each: Pass) -> bool:
    """Whether the pass is built in. Partitioning does not count: it depends on engines' code."""
    return each.is_built_in() and type(each) is not type(partition)


def _is_self_contained(program: Program) -> bool:
    """Whether the program's text fully determines what its ops do."""
    kinds = {type(op) for op in program.block.walk()}
    with ignoring(PirliteError):  # a tap has no registered name
        return all(
            issubclass(kind, Op)
            and kind.__module__.startswith("pirlite.")
            and op_class(kind.name) is kind
            and not issubclass(kind, ExternOp | EngineOp)
            for kind in kinds
        )
    return False


def _digest_of(*programs: Program) -> str | None:
    if not all(map(_is_self_contained, programs)):
        return None
    return " ".join(PlainProgram.of(program).digest() for program in programs)
