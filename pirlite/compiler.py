"""This module defines `compile` and the `CompiledProgram` that it returns.

The compiler is imported lazily, because a model that is found in the cache needs none of it.
"""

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
    """A program that is ready to run, as `compile` returns it.

    Call it with a dict of inputs. Several threads may call it at once, and it can be pickled.

    Examples:
        >>> run = pl.compile("examples/digits", opt=0)
        >>> list(run.inputs), list(run.outputs)
        (['image'], ['fetch_name_0'])
        >>> run({"image": np.zeros((2, 1, 8, 8), "float32")})["fetch_name_0"].shape
        (2, 10)
    """

    def __init__(self, compiled: "Compiled", options: Options) -> None:
        self._compiled, self._options = compiled, options
        self._call, self._outputs = compiled.caller.call, list(compiled.outputs)
        self._variants: Variants | None = None

    def __call__(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """Runs the program.

        Args:
            feeds: An array, a list or a DLPack tensor for each input, by name. An array or a tensor
                must have the input's dtype. Inputs are never written.

        Returns:
            The outputs by name, in fetch order. No later call changes them.

        Raises:
            PirliteError: If an input is missing, unknown, or of the wrong dtype or shape, or if an
                op fails.
        """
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
        """The type of each input, by name, as the source program declares it."""
        return {name: type.at(None) for name, type in self._compiled.inputs.items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The type of each output, by name, in fetch order."""
        return dict(self._compiled.outputs)

    @functools.cached_property
    def kernels(self) -> "Program":
        """A copy of the lowered program.

        Print it to see what fused and which kernel each op got.
        """
        return self._compiled.programs().kernels.clone()  # an edit must not reach the calls

    @property
    def stats(self) -> Stats:
        """The statistics of this thread's last call."""
        return (self._variants or self._compiled).stats()

    def trim(self) -> None:
        """Releases idle buffers to the system and the device. Later calls allocate them again."""
        (self._variants or self._compiled).trim()
        if self._options.place != HOST:
            from pirlite.devices.registry import find_accelerator

            if accelerator := find_accelerator(self._options.place):
                accelerator.pool.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles no machine code, so unpickling compiles for the processor that it runs on."""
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
    """Evaluates an op by running its decomposition, in place of a missing reference kernel."""
    from pirlite.builder.decompositions import program_of_decomposition
    from pirlite.interpreter.checks import type_of
    from pirlite.ir.nested import flatten

    types = [None if operand is None else type_of(operand) for operand in operands]
    program = program_of_decomposition(op, types)
    arrays = (array for array in flatten(operands) if array is not None)
    feeds = dict(zip(program.inputs, arrays, strict=True))
    # A fresh context keeps these ops out of a profile of the caller's run.
    return list(contextvars.Context().run(lambda: compile(program, opt=0)(feeds)).values())


def check_precision(precision: object) -> None:
    expect(precision in PRECISIONS, "'highest' or 'high' as the precision", repr(precision))


def find_compiled(path: "str | os.PathLike[str] | bytes", **options: Any) -> CompiledProgram | None:
    """Returns the result of `compile(path, **options)` from the cache, or None on a miss."""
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
    """Compiles a program or a saved model into a callable. `program` is not modified.

    Args:
        program: A `Program`, or a path or bytes that `load` accepts. A path starts quickest, since
            a later process finds the result in the cache without reading the program.
        opt: 0 runs the NumPy reference kernels, 1 adds the graph passes, and 2 adds generated code.
        place: "cpu", or a device such as "opencl:0". An op that a device lacks runs on the CPU.
        threads: The number of threads for generated code. The default is the number of processors
            that this process may use.
        engines: Engines, by name or as instances. Each in turn gets the ops that it supports.
        passes: A pipeline to run instead of the default one, at any `opt`.
        precision: "highest" multiplies in the program's own dtypes. "high" lets the CPU multiply in
            int16 where that is faster.

    Returns:
        A `CompiledProgram`, to be called with a dict of inputs.

    Raises:
        PirliteError: If the program, the file or an option is invalid.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.data("x", [None])) * 2, "y")
        >>> pl.compile(b.program)({"x": [-1, 3]})
        {'y': array([0., 6.], dtype=float32)}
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
