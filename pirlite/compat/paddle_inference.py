"""Offers the Python API of `paddle.inference`, and runs the models on pirlite."""

import enum
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pirlite.compat.starting import raised_as, start
from pirlite.compiler import CompiledProgram
from pirlite.formats import files
from pirlite.interpreter.calls import thread_count
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, unknown
from pirlite.runtime.tensor_type import TensorType

__all__ = ["Config", "DataType", "PrecisionType", "Predictor", "Tensor", "create_predictor"]

_HINTS = {
    *("delete_pass", "disable_glog_info", "disable_gpu", "enable_cinn", "enable_memory_optim"),
    *("disable_mkldnn", "enable_mkldnn", "set_mkldnn_cache_capacity", "set_mkldnn_op"),
    *("disable_onednn", "enable_onednn", "set_onednn_cache_capacity", "set_onednn_op"),
    *("disable_mkldnn_fc_passes", "disable_onednn_fc_passes", "set_optim_cache_dir"),
    *("enable_new_executor", "enable_new_ir", "set_optimization_level", "switch_ir_optim"),
    *("switch_specify_input_names", "switch_use_feed_fetch_ops"),
}
"""The methods of a `Config` that only tune Paddle, and so are accepted and ignored."""
_MISSING_ENGINES = {
    "enable_tensorrt_engine": "TensorRT",
    "enable_xpu": "an XPU",
    "enable_custom_device": "Paddle's custom devices",
    "enable_ipu": "an IPU",
}


class PrecisionType(enum.Enum):
    """Paddle's precisions, which exist so that code can name them. pirlite ignores them."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class DataType(enum.Enum):
    """The dtypes that `Tensor.type` returns."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


class _RuntimeError(PirliteError, RuntimeError):
    """A `PirliteError` that is also the built-in class which Paddle raises."""


class _ValueError(PirliteError, ValueError):
    pass


def _lacking(name: str) -> AttributeError:
    return AttributeError(f"pirlite's stand-in for paddle.inference has no {name!r}")


class Config:
    """The model and the settings for `create_predictor`, like `paddle.inference.Config`.

    It takes a program's file and its weights' file, a folder and a prefix, or a folder. The model
    runs on the CPU. Methods that only tune Paddle do nothing, and those that enable TensorRT, an
    XPU, an IPU or a custom device raise a `RuntimeError`.
    """

    Precision = PrecisionType

    def __init__(self, prog_file: "str | os.PathLike[str]" = "", params_file: Any = "") -> None:
        self._threads: int | None = None
        self._precision = "highest"
        self.set_model(prog_file, params_file)

    def set_model(self, prog_file: "str | os.PathLike[str]", params_file: Any = "") -> None:
        self._program: str = os.fspath(prog_file)
        self._weights: str = os.fspath(params_file)
        if self._weights and Path(prog_file).is_dir():
            prefix = Path(prog_file, params_file)
            suffix = files.PADDLE if Path(f"{prefix}{files.PADDLE}").exists() else files.LEGACY
            self._program, self._weights = f"{prefix}{suffix}", f"{prefix}{files.PADDLE_WEIGHTS}"

    def set_prog_file(self, prog_file: str) -> None:
        self._program = prog_file

    def set_params_file(self, params_file: str) -> None:
        self._weights = params_file

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._weights

    def set_cpu_math_library_num_threads(self, cpu_math_library_num_threads: int) -> None:
        self._threads = cpu_math_library_num_threads

    def cpu_math_library_num_threads(self) -> int:
        return self._threads or thread_count(None)

    def enable_mkldnn_bfloat16(self) -> None:
        """Selects `precision="high"`, whose int16 products are more exact than bfloat16."""
        self._precision = "high"

    enable_onednn_bfloat16 = enable_mkldnn_bfloat16

    def enable_use_gpu(self, *arguments: Any, **settings: Any) -> None:
        """Warns and stays on the CPU, as a CPU build of Paddle does."""
        warnings.warn("pirlite's stand-in for paddle.inference runs on the CPU", stacklevel=2)

    def use_gpu(self) -> bool:
        return False

    def tensorrt_engine_enabled(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        def accept_or_refuse(*arguments: Any, **settings: Any) -> None:
            if name in _MISSING_ENGINES:
                raise _RuntimeError(f"{name}: pirlite cannot run on {_MISSING_ENGINES[name]}")

        if name not in _HINTS and name not in _MISSING_ENGINES:
            raise _lacking(f"Config.{name}")
        return accept_or_refuse


class Tensor:
    """The handle of an input or an output. It stays valid from run to run."""

    def __init__(self, name: str, type: TensorType) -> None:
        self._name, self._dtype, self._shape = name, type.dtype, [0]
        self._array: Array | None = None

    def reshape(self, shape: Any) -> None:
        """Sets only what `shape` reports. `copy_from_cpu` always takes its array's shape."""
        self._shape = list(shape)

    def copy_from_cpu(self, data: Array) -> None:
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu takes a NumPy array, not {type(data).__name__}")
        self._hold(np.array(data, order="C"))

    def _hold(self, array: Array) -> None:
        self._array, self._dtype, self._shape = array, array.dtype, list(array.shape)

    def copy_to_cpu(self) -> Array:
        if self._array is None:
            raise _RuntimeError(
                f"{self._name!r} holds nothing yet; fill the inputs, and call run()"
            )
        return self._array.copy()

    def shape(self) -> list[int]:
        return list(self._shape)

    def type(self) -> DataType:
        return DataType[self._dtype.name.upper()]

    def __getattr__(self, name: str) -> NoReturn:
        raise _lacking(f"Tensor.{name}")


class Predictor:
    """Runs a model through its input and output handles, like `paddle.inference.Predictor`.

    The handles hold one call at a time, so as in Paddle, give each thread a `clone()`. `compiled`
    is the `CompiledProgram`, which clones share.
    """

    def __init__(self, compiled: CompiledProgram) -> None:
        self.compiled = compiled
        self._inputs = {name: Tensor(name, type) for name, type in compiled.inputs.items()}
        self._outputs = {name: Tensor(name, type) for name, type in compiled.outputs.items()}

    def clone(self) -> "Predictor":
        return Predictor(self.compiled)

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_handle(self, name: str) -> Tensor:
        return _handle("input", name, self._inputs)

    def get_output_handle(self, name: str) -> Tensor:
        return _handle("output", name, self._outputs)

    def run(self) -> None:
        for handle in self._outputs.values():
            handle._array = None  # a failed run must not leave the last results
        feeds = {name: x._array for name, x in self._inputs.items() if x._array is not None}
        with raised_as(_ValueError):
            outputs = self.compiled(feeds)
        for name, array in outputs.items():
            self._outputs[name]._hold(array)

    def try_shrink_memory(self) -> int:
        """Does nothing, and returns 0.

        Tools call this after each run, but pirlite gives memory back by itself, at less cost.
        """
        return 0

    def clear_intermediate_tensor(self) -> None:
        self.compiled.trim()

    def __getattr__(self, name: str) -> NoReturn:
        raise _lacking(f"Predictor.{name}")


def _handle(kind: str, name: str, handles: dict[str, Tensor]) -> Tensor:
    if name not in handles:
        raise _RuntimeError(str(unknown(kind, name, handles)))
    return handles[name]


def create_predictor(config: Config) -> Predictor:
    """Compiles the config's model for the CPU, or takes it from the cache.

    Returns:
        A new predictor.

    Raises:
        RuntimeError: If the model cannot be read or compiled. It is also a `PirliteError`.
    """
    with raised_as(_RuntimeError), _as_one_model(config._program, config._weights) as path:
        return Predictor(start(path, config._threads, config._precision))


@contextmanager
def _as_one_model(program: str, weights: str) -> Iterator[str | Path]:
    """Yields a path for `load`, which looks for the weights beside their program.

    If the weights lie elsewhere, both files are copied into a temporary folder.
    """
    if not weights or Path(weights) == Path(program).with_suffix(files.PADDLE_WEIGHTS):
        yield program
        return
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(prefix="pirlite-", ignore_cleanup_errors=True) as folder:
        with files.reading(program):
            suffix = files.LEGACY if files.is_legacy(Path(program)) else files.PADDLE
            copy = shutil.copyfile(program, Path(folder, Path(program).name).with_suffix(suffix))
            shutil.copyfile(weights, copy.with_suffix(files.PADDLE_WEIGHTS))
        yield copy


def __getattr__(name: str) -> NoReturn:
    raise _lacking(name)
