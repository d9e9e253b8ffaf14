"""`compile`, and what it gives. A model that is found in the cache needs none of the compiler."""

import contextvars
import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pirlite.executable_cache import Options, cache_key, find_cached
from pirlite.formats.files import digest_of_model
from pirlite.interpreter.calls import thread_count
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST, TensorType

if TYPE_CHECKING:
    from pirlite.engines.interface import Engine
    from pirlite.executable_cache import Compiled
    from pirlite.ir.op import Op
    from pirlite.ir.program import Program
    from pirlite.passes.pipeline import Pipeline
    from pirlite.variants import Variants

PRECISIONS = "highest", "high"
_PICKLE_VERSION = 1


class CompiledProgram:
    """Call it with a dict of inputs. Several threads may call it at once."""

    def __init__(self, compiled: "Compiled", options: Options) -> None:
        self._compiled, self._options = compiled, options
        self._call, self._outputs = compiled.caller.call, list(compiled.outputs)
        self._variants: Variants | None = None

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs, in fetch order. They belong to the caller."""
        try:
            results = self._call(feeds)
        except PirliteError as error:
            results = self._after_failing(feeds, error)
        names = self._outputs  # `zip` would take a tenth of a small call
        return {names[0]: results[0]} if len(names) == 1 else dict(zip(names, results, strict=True))

    def _after_failing(self, feeds: Mapping[str, Any], error: PirliteError) -> list[Array]:
        if not self._compiled.guesses_ranks:
            raise self._compiled.explained(error) from error.__cause__
        from pirlite.variants import Variants

        self._variants = variants = self._variants or Variants(self._compiled, self._options)
        results = variants.call(feeds)
        self._call = variants.latest.caller.call
        return results

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The type of each input, by name, as on the program."""
        return {name: type.at(None) for name, type in self._compiled.inputs.items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The type of each output, by name, in fetch order."""
        return dict(self._compiled.outputs)

    @functools.cached_property
    def kernels(self) -> "Program":
        """The lowered program, which shows the kernel that each op got."""
        return self._compiled.programs().kernels.clone()  # an edit must not reach the calls

    @property
    def stats(self) -> Stats:
        """The figures of this thread's last call."""
        return (self._variants or self._compiled).stats()

    def trim(self) -> None:
        """Give idle buffers back to the system, and to the device. Later calls allocate anew."""
        (self._variants or self._compiled).trim()
        if self._options.place != HOST:
            from pirlite.devices.registry import find_accelerator

            if accelerator := find_accelerator(self._options.place):
                accelerator.pool.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        """No machine code goes along, so it suits the processor where it lands."""
        (source, kernels), options = self._compiled.programs(), self._options
        kernels = kernels.clone()
        kernels.weights.update(self._compiled.state())
        given = options.place, options.threads, list(options.engines), None, options.precision
        return _unpickled, (_PICKLE_VERSION, source, kernels, *given)


def _unpickled(version: int, source: "Program", kernels: "Program", *given: Any) -> CompiledProgram:
    from pirlite.compilation import compile_lowered

    expect(version == _PICKLE_VERSION, f"a pickle of version {_PICKLE_VERSION}", version)
    options = Options(2, *given)
    return CompiledProgram(compile_lowered(source, kernels, options), options)


def run_decomposition(op: "Op", operands: Sequence[Any]) -> list[Array]:
    """The reference kernel of an op that has only a decomposition."""
    from pirlite.builder.decompositions import program_of_decomposition
    from pirlite.interpreter.checks import type_of
    from pirlite.ir.nested import flatten

    types = [None if operand is None else type_of(operand) for operand in operands]
    program = program_of_decomposition(op, types)
    arrays = (array for array in flatten(operands) if array is not None)
    feeds = dict(zip(program.inputs, arrays, strict=True))
    # In a context of its own, so that a profile of the caller's run does not list these ops.
    return list(contextvars.Context().run(lambda: compile(program, opt=0)(feeds)).values())


def check_precision(precision: object) -> None:
    expect(precision in PRECISIONS, "'highest' or 'high' as the precision", repr(precision))


def find_compiled(path: "str | os.PathLike[str] | bytes", **options: Any) -> CompiledProgram | None:
    """What `compile(path, **options)` gives, if the cache has it."""
    given = Options(**options)
    compiled = find_cached(cache_key(given, functools.partial(digest_of_model, path)), given)
    return None if compiled is None else CompiledProgram(compiled, given)


def compile(
    program: "Program | str | os.PathLike[str] | bytes",
    opt: int = 2,
    place: str = HOST,
    threads: int | None = None,
    engines: "Sequence[str | Engine]" = (),
    passes: "Pipeline | None" = None,
    precision: Literal["highest", "high"] = "highest",
) -> CompiledProgram:
    """Make a program, or the model at a path or in bytes that `load` takes, ready to run.

    `opt=0` runs the NumPy reference kernels, `opt=1` adds the graph passes, and `opt=2` adds
    generated code. `threads` defaults to the processors that this process may use. `passes` run
    instead of the default ones, at any `opt`. Each of the `engines`, in order, gets the ops that it
    supports. `precision="high"` lets the CPU multiply in int16 where that is faster. `program` is
    left as it is.
    """
    expect(opt in (0, 1, 2), "opt to be 0, 1 or 2", repr(opt))
    check_precision(precision)
    thread_count(threads)
    options = Options(opt, place, threads, engines, passes, precision)
    if not isinstance(program, str | os.PathLike | bytes):
        from pirlite.compilation import compile_program

        return CompiledProgram(compile_program(program, options), options)
    key = cache_key(options, functools.partial(digest_of_model, program))
    if (compiled := find_cached(key, options)) is None:
        from pirlite.compilation import compile_model

        compiled = compile_model(program, options, key)
    return CompiledProgram(compiled, options)
