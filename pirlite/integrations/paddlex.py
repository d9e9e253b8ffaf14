"""Adds the engine "pirlite" to PaddleX and PaddleOCR."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pirlite.compat.starting import start
from pirlite.compiler import CompiledProgram
from pirlite.integrations.versions import reaching_into
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.tensor_type import HOST

__all__ = ["register"]

_NAME = "pirlite"
_THREADS = "threads", "cpu_threads", "intra_op_num_threads"
"""The keys for the number of threads: pirlite's, then the Paddle and ONNX Runtime engines'."""
_HINTS = {
    *("delete_pass", "enable_cinn", "enable_new_ir", "mkldnn_cache_capacity"),
    *("enable_cpu_mem_arena", "enable_mem_pattern", "execution_mode", "log_severity_level"),
    *("graph_optimization_level", "inter_op_num_threads"),
}
"""The keys that only tune the Paddle and ONNX Runtime engines, and so are ignored."""


def register() -> None:
    """Lets PaddleOCR and PaddleX take `engine="pirlite"`. A second call does nothing.

    Their `engine_config` may then have the keys "threads", "precision" and "place".

    Raises:
        PirliteError: If PaddleX is missing, or an installed release lacks the parts that this uses.
    """
    with reaching_into("paddlex"):
        from paddlex.inference import models
        from paddlex.inference.models import bindings

        _engine_class()
        for model, by_engine in bindings.default_registry._registry.items():
            binding = by_engine.get("paddle_static") or by_engine.get("onnxruntime")
            if binding and not binding.runner_binding:  # a runner of its own needs Paddle
                bindings.register_predictor_binding_map(binding.predictor, {_NAME: [model]})
        models._engine_config_bucket_key_allowlist.cache_clear()
    if importlib.util.find_spec("paddleocr"):
        with reaching_into("paddleocr"):
            from paddleocr._common_args import SUPPORTED_INFERENCE_ENGINE_LIST as names

            names += [_NAME] * (_NAME not in names)


def _options_of(config: dict[str, Any], device: str | None) -> dict[str, Any]:
    """The arguments of `start`, from `engine_config` and PaddleX's `device`."""
    known = {*_THREADS, "precision", "place", "run_mode"}
    for key in config.keys() - known - _HINTS:
        raise unknown("key of pirlite's engine_config", key, known)
    mode = config.get("run_mode", "paddle")
    expect(mode in ("paddle", "mkldnn"), "a run_mode that pirlite can run: paddle or mkldnn", mode)
    threads = next((config[key] for key in _THREADS if key in config), None)
    place = config.get("place") or _place_of(device or HOST)
    return {"threads": threads, "precision": config.get("precision", "highest"), "place": place}


def _place_of(device: str) -> str:
    kind, _, numbers = device.lower().partition(":")
    if kind not in ("cpu", "gpu"):
        raise PirliteError(f"pirlite cannot run on the device {device!r}; use 'cpu' or 'gpu'")
    return HOST if kind == "cpu" else f"cuda:{numbers.partition(',')[0] or 0}"


@functools.cache
def _engine_class() -> type:
    """Defines the engine's class once.

    PaddleX registers an engine when its class is defined, and refuses a second one.
    """
    from paddlex.inference.models.engines import RunnerEngine
    from paddlex.inference.models.runners import InferenceRunner
    from paddlex.inference.models.utils.model_paths import get_model_paths

    class PirliteRunner(InferenceRunner):  # type: ignore[misc]
        def __init__(self, compiled: CompiledProgram) -> None:
            self.compiled, self._names = compiled, sorted(compiled.inputs)

        def __call__(self, x: Sequence[Array] | Array) -> list[Array]:
            """PaddleX gives the inputs in the sorted order of their names."""
            arrays = [x] if isinstance(x, np.ndarray) else x
            expect(len(arrays) == len(self._names), f"the inputs {self._names}", len(arrays))
            return list(self.compiled(dict(zip(self._names, arrays, strict=True))).values())

        def close(self) -> None:
            self.compiled.trim()

    def build(*, model_dir: Path, engine_config: dict[str, Any], **_: Any) -> PirliteRunner:
        paths = get_model_paths(model_dir)
        program = paths["paddle"][0] if "paddle" in paths else paths["onnx"]
        return PirliteRunner(start(program, **engine_config))

    class PirliteEngine(RunnerEngine):  # type: ignore[misc]
        entities = name = _NAME

        def get_supported_model_formats(self) -> tuple[str, ...]:
            return "paddle", "onnx"

        def prepare_config_dict(
            self, raw: dict[str, Any], *, model_name: str | None = None, device: str | None = None
        ) -> dict[str, Any]:
            return _options_of(raw, device)

        def get_default_runner_builder(self) -> Callable[..., PirliteRunner]:
            return build

        def validate_runner(self, runner: object) -> None:
            expect(isinstance(runner, PirliteRunner), "pirlite's runner", type(runner).__name__)

    return PirliteEngine
