"""Implements ONNX Runtime's `InferenceSession` on a compiled program."""

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from pirlite.compat.onnxruntime import errors
from pirlite.compat.onnxruntime.header import Header, ModelMetadata, NodeArg
from pirlite.compat.onnxruntime.options import RunOptions, SessionOptions
from pirlite.compat.starting import at_most, logger, raised_as, start
from pirlite.compiler import CompiledProgram, compile
from pirlite.formats import files
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, unknown
from pirlite.runtime.feeds import check_feeds

CPU_PROVIDER = "CPUExecutionProvider"
_PRECISION = "pirlite.precision"
_SHRINKAGE = "memory.enable_memory_arena_shrinkage"
_UNMET_OPTIONS = {
    "enable_profiling": "use `pirlite run --profile`",
    "optimized_model_filepath": "it keeps the compiled model in its own cache",
}


class InferenceSession:
    """Runs an ONNX model, from a path or from bytes, like `onnxruntime.InferenceSession`.

    The model is compiled for the CPU when the session is made, or is taken from the cache. Any
    other provider causes a warning. Weights cannot be fed, and there is no IO binding. `compiled`
    is the `CompiledProgram`. Several threads may call `run` at once.
    """

    def __init__(
        self,
        path_or_bytes: "str | os.PathLike[str] | bytes",
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        disabled_optimizers: Any = None,
        enable_fallback: bool = True,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        if not isinstance(options, SessionOptions):
            raise TypeError(f"expected pirlite's SessionOptions, found {type(options)}")
        for name, advice in _UNMET_OPTIONS.items():
            if getattr(options, name):
                warnings.warn(f"pirlite cannot honour {name}; {advice}", stacklevel=2)
        _check_providers(providers)
        self._source, self._header = _read(path_or_bytes)
        self._precision: Any = options._entries.get(_PRECISION, "highest")
        self._threads = at_most(options.intra_op_num_threads)
        with raised_as(errors.Fail):
            self.compiled = start(self._source, self._threads, self._precision)
        self._input_types, self._output_types = self.compiled.inputs, self.compiled.outputs
        self._lock, self._has_size_names = threading.Lock(), True

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Returns the named outputs, or all outputs for None. They belong to the caller."""
        for name in output_names or ():
            if name not in self._output_types:
                raise errors.InvalidArgument(str(unknown("output", name, self._output_types)))
        if run_options and run_options.terminate:
            raise errors.Fail("the run was stopped, since its RunOptions.terminate is set")
        try:
            outputs = self.compiled(input_feed)
        except PirliteError as error:
            outputs = self._after_failing(input_feed, error)
        shrinks = run_options and run_options._entries.get(_SHRINKAGE)
        if shrinks or not self._options.enable_cpu_mem_arena:
            self.compiled.trim()
        if not output_names:
            return list(outputs.values())
        return [outputs[name] for name in output_names]

    def _after_failing(self, feeds: Mapping[str, Any], error: PirliteError) -> dict[str, Array]:
        """Raises ONNX Runtime's class of error, or runs again if sizes of one name differed."""
        if missing := [name for name in self._input_types if name not in feeds]:
            message = f"Required inputs ({missing}) are missing from input feed ({list(feeds)})."
            raise ValueError(message) from None
        with raised_as(errors.InvalidArgument):
            arrays = dict(
                zip(self._input_types, check_feeds(self._input_types, feeds), strict=True)
            )
        with raised_as(errors.Fail):
            if (name := self._header.name_of_unequal_sizes(arrays)) is None:
                raise error
            return self._without_size_names(name)(feeds)

    def _without_size_names(self, name: str) -> CompiledProgram:
        """Returns the model compiled without the names of its unknown sizes.

        ONNX Runtime lets sizes of one name differ, but pirlite's passes rely on the names.
        """
        from pirlite.formats.onnx.reader import read_onnx

        with self._lock:
            if self._has_size_names:
                logger.warning("pirlite is compiling again, as the sizes named %r differ.", name)
                with files.reading("the model"):
                    program = read_onnx(self._source, with_size_names=False)
                self.compiled = compile(program, threads=self._threads, precision=self._precision)
                self._has_size_names = False
        return self.compiled

    def get_inputs(self) -> list[NodeArg]:
        return self._header.node_args(self._input_types)

    def get_outputs(self) -> list[NodeArg]:
        return self._header.node_args(self._output_types)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns an empty list: weights are compiled in, so none can be fed."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._header.metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        _check_providers(providers)

    def disable_fallback(self) -> None:
        """Does nothing, since there is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """Does nothing, since there is no other provider to fall back to."""

    def __getattr__(self, name: str) -> NoReturn:
        raise errors.lacking(f"InferenceSession.{name}")


def _read(model: Any) -> tuple[Any, Header]:
    """Returns the source for `compile`, and its header. ONNX Runtime takes a file of any name."""
    if isinstance(model, bytes):
        return model, Header(model, "the model")
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"expected a model's path or its bytes, found {type(model).__name__}")
    if not (path := Path(model)).is_file():
        raise errors.NoSuchFile(f"there is no file at {path}")
    header = Header.of_file(path)
    return path.absolute() if files.is_onnx(path) else path.read_bytes(), header


def _check_providers(providers: Sequence[Any] | None) -> None:
    """Warns of each provider but the CPU, and goes on, as ONNX Runtime does.

    Provider options are ignored, since those of the CPU only tune its memory.
    """
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) and len(provider) == 2 else provider
        if name != CPU_PROVIDER:
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names. "
                f"pirlite runs the model as '{CPU_PROVIDER}'",
                stacklevel=3,
            )
