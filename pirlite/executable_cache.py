"""This module stores Executables in the disk cache, and loads them without the compiler.

A stale hit would be a silently wrong answer. So a program is cached only if the key fully
determines it: never with a user's pass, op or extern function, an engine or a device.
"""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pirlite.interpreter.calls import Caller, thread_count
from pirlite.runtime import stored
from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, ShapeError
from pirlite.runtime.executable import Executable
from pirlite.runtime.fingerprint import toolchain
from pirlite.runtime.limits import all_limits
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST, TensorType
from pirlite.runtime.timeline import current_timeline

if TYPE_CHECKING:
    from pirlite.codegen.registry import CompileCounter
    from pirlite.ir.program import Program

_FORMAT = "pirlite executable 1"
_EXECUTABLE, _PROGRAMS = range(2)


class Options(NamedTuple):
    """The arguments of `compile`."""

    opt: int
    place: str
    threads: int | None
    engines: Sequence[Any]
    passes: Any = None
    precision: str = "highest"


class Programs(NamedTuple):
    """A program before and after compilation."""

    source: "Program"
    """The program as the user gave it. It keeps its weights only if it guesses a rank."""
    kernels: "Program"


class Compiled:
    """The implementation behind a `CompiledProgram`. `programs` may load the IR lazily."""

    def __init__(
        self,
        caller: Any,
        inputs: Mapping[str, TensorType],
        outputs: Mapping[str, TensorType],
        programs: Callable[[], Programs],
        counter: "CompileCounter | None" = None,
    ) -> None:
        self.caller, self.inputs, self.outputs, self.programs = caller, inputs, outputs, programs
        self.counter = counter
        self.guesses_ranks = False

    def stats(self) -> Stats:
        stats: Stats = self.caller.stats
        stats.kernels_compiled = self.counter.compiled if self.counter else 0
        return stats

    def explained(self, error: PirliteError) -> PirliteError:
        """Restates a shape error for the source program, as passes change layouts and ops."""
        if not isinstance(error, ShapeError):
            return error
        from pirlite.ir.verifier import shape_error

        return shape_error(self.programs().source, error.inputs) or error

    def trim(self) -> None:
        self.caller.runner.trim()

    def state(self) -> dict[str, Array]:
        """Returns the current values of the parameters that the program updates."""
        return {}


def cache_key(options: Options, digest: Callable[[], str | None]) -> bytes | None:
    """Returns the cache key, or None if the result must not be cached.

    `digest` returns a hash of the model, or None if it cannot identify the model.
    """
    opt, place, _, engines, passes, precision = options
    steps = passes if isinstance(passes, list | tuple) else [] if passes is None else [passes]
    is_plain = opt == 2 and place == HOST and engines in ((), []) and current_timeline() is None
    if not (is_plain and all(isinstance(step, str) for step in steps) and DiskCache().limit):
        return None

    from pirlite.runtime import target  # loads LLVM

    if (versions := toolchain()) is None or (model := digest()) is None:
        return None
    libraries = sys.version, np.__version__  # NumPy folds constants and transforms filters
    parts = _FORMAT, versions, libraries, target.host(), all_limits(), passes, precision, model
    return ascii(parts).encode()


def find_cached(key: bytes | None, options: Options) -> Compiled | None:
    if not key or (entry := stored.find(DiskCache(), key)) is None:
        return None
    return _opened(entry, options, functools.cache(lambda: _programs_in(entry)))


def keep(key: bytes, compiled: Compiled, executable: Executable, options: Options) -> Compiled:
    """Stores an Executable in the cache, and returns the `Compiled` to use from now on.

    A large entry is mapped back from its file, so that the process holds one copy of the weights.
    """
    from pirlite.ir.plain import PlainProgram

    cache, programs = DiskCache(), compiled.programs()
    signature = compiled.inputs, compiled.caller.shared_sizes, compiled.outputs
    parts = (executable, *signature, compiled.guesses_ranks), tuple(map(PlainProgram.of, programs))
    if stored.store(cache, key, parts) < stored.LEAST_MAPPED_BYTES:
        return compiled
    if (entry := stored.find(cache, key)) is None:
        return compiled
    for program, plain in zip(programs, entry.read(_PROGRAMS), strict=True):
        program.weights = plain.sealed_weights()
    mapped = _opened(entry, options, compiled.programs)
    mapped.counter = compiled.counter
    return mapped


def _opened(entry: stored.Entry, options: Options, programs: Callable[[], Programs]) -> Compiled:
    from pirlite.runtime.instance import Instance  # loads LLVM

    @functools.cache
    def python_steps() -> Any:
        from pirlite.interpreter.python_steps import PythonSteps

        return PythonSteps(programs().kernels)

    executable, inputs, named_sizes, outputs, guesses_ranks = entry.read(_EXECUTABLE)
    runner = Instance(executable, thread_count(options.threads), lambda *x: python_steps()(*x))
    caller = Caller(runner, inputs, named_sizes, lod_sources_of(programs))
    compiled = Compiled(caller, inputs, outputs, programs)
    compiled.guesses_ranks = guesses_ranks
    return compiled


def lod_sources_of(programs: Callable[[], Programs]) -> Callable[[], list[str | None]]:
    """Returns a cached function that names, for each output, the input whose LoD it carries."""

    @functools.cache
    def sources() -> list[str | None]:
        from pirlite.analysis.lod_flow import lod_sources_of_results

        return lod_sources_of_results(programs().source)

    return sources


def _programs_in(entry: stored.Entry) -> Programs:
    import_module("pirlite.dialects")  # the parser needs the ops
    if not entry.is_whole(_PROGRAMS):
        raise PirliteError("the model's entry in the cache is damaged; run `pirlite cache clear`")
    return Programs(*(plain.program() for plain in entry.read(_PROGRAMS)))
