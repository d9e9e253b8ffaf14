"""Adapts ONNX Runtime as an engine, which also reaches TensorRT, CoreML and OpenVINO."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from pirlite.builder.subprograms import program_of_op
from pirlite.engines.interface import Engine, EngineRegion, Execute
from pirlite.formats.onnx.graph import Body
from pirlite.formats.onnx.translate import translate
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import is_bfloat16
from pirlite.runtime.errors import PirliteError, expect, missing_extra, unknown
from pirlite.runtime.interruptions import reraise_interruption

_QUIET = 4


class OnnxRuntime(Engine):
    """The engine "onnxruntime", which exports each region to ONNX and runs it as a session.

    Give an instance to `compile` in place of the name to choose providers or threads. It needs the
    extra `onnxruntime`.

    Args:
        providers: The execution providers. Each is a name, or a tuple of a name and its options.
        threads: The threads of each session. The default is the number that `compile` uses.

    Raises:
        PirliteError: If ONNX Runtime or a provider is missing, or `threads` is less than 1.

    Examples:
        >>> run = pl.compile(pl.load("examples/digits"), engines=[pl.OnnxRuntime(threads=1)])
        >>> _ = run({"image": np.zeros((1, 1, 8, 8), "float32")})
        >>> list(run.stats.ops_by_place)
        ['onnxruntime']
    """

    name, gives_new_arrays = "onnxruntime", True

    def __init__(
        self, providers: Sequence[Any] = ("CPUExecutionProvider",), threads: int | None = None
    ) -> None:
        """Checks that ONNX Runtime and the providers are available."""
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("it", "onnxruntime", "onnx onnxruntime") from None
        from pirlite.formats.onnx.model import serialized

        is_real = not onnxruntime.__name__.startswith("pirlite.")
        expect(is_real, "the real onnxruntime for this engine", "pirlite's stand-in in its place")
        self._runtime, self._serialized = onnxruntime, serialized
        is_listed = isinstance(providers, list | tuple) and providers
        expect(is_listed, "a list of providers", repr(providers))
        self._names = [each[0] if isinstance(each, tuple) else each for each in providers]
        for name in self._names:  # ONNX Runtime would only warn, and use the CPU
            if name not in (available := onnxruntime.get_available_providers()):
                raise unknown("execution provider", name, available)
        is_valid = threads is None or (isinstance(threads, int) and threads > 0)
        expect(is_valid, "1 or more threads", threads)
        self.providers, self.threads = list(providers), threads
        self._verdicts: dict[Hashable, bool | str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.providers, self.threads)

    def supports(self, op: Op) -> bool | str:
        """Returns True if ONNX Runtime can run the op, or else a string with the reason.

        ONNX Runtime lacks some kernels in some dtypes, so the op is exported and loaded as a trial.
        The verdict is cached by the kinds and dtypes of the exported nodes.
        """
        values = op.inputs + op.captured + op.outputs
        if any(is_bfloat16(tensor.dtype) for value in values for tensor in tensors_in(value.type)):
            return "ONNX Runtime's Python API has no bfloat16"
        try:
            graph = translate(program_of_op(op))
        except PirliteError as error:
            return str(error)
        if (kind := frozenset(_kinds_of_node(graph.body))) not in self._verdicts:
            try:
                self._session(self._serialized(graph), threads=1)
                self._verdicts[kind] = True
            except Exception as error:  # its errors have no common base
                reraise_interruption(error)
                if "NOT_IMPLEMENTED" not in str(error):  # may be only this op, so not cached
                    return " ".join(str(error).split())
                self._verdicts[kind] = "ONNX Runtime has no kernel for it in this dtype"
        # Recurrent layers load in float64, but fail when they run.
        if op.name == "pd_op.rnn" and op.inputs[0].dtype == "float64":
            return "ONNX Runtime's recurrent layers have no float64"
        return self._verdicts[kind]

    def build(self, region: EngineRegion) -> Execute:
        """Exports the region to ONNX, and returns a function that runs it in a new session.

        Raises:
            PirliteError: If the region has no body or cannot be exported, or a provider does not
                start.
        """
        if region.program is None:
            raise PirliteError("its op has no body")
        session = self._session(
            self._serialized(translate(region.program)), self.threads or region.threads
        )
        if missing := [name for name in self._names if name not in session.get_providers()]:
            raise PirliteError(f"ONNX Runtime could not start {', '.join(missing)}")
        session.disable_fallback()
        names, outputs, run = list(region.input_names), list(region.output_names), session.run
        return lambda inputs: run(outputs, dict(zip(names, inputs, strict=True)))

    def _session(self, model: bytes, threads: int) -> Any:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _QUIET
        unsound = ["NoopElimination"]  # it drops x + 0, which turns -0.0 into 0.0
        return self._runtime.InferenceSession(
            model, options, self.providers, disabled_optimizers=unsound
        )


def _kinds_of_node(body: Body) -> Iterator[Hashable]:
    for node in body.nodes:
        yield node.kind, *(term.dtype for term in node.inputs + node.outputs if term is not None)
        for attribute in node.attributes.values():
            yield from _kinds_of_node(attribute) if isinstance(attribute, Body) else ()
