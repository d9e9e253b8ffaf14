"""The API of `onnxruntime`, on pirlite."""

import sys
import warnings
from importlib import import_module
from typing import NoReturn

from pirlite.compat.onnxruntime import capi
from pirlite.compat.onnxruntime.errors import lacking
from pirlite.compat.onnxruntime.header import ModelMetadata, NodeArg
from pirlite.compat.onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pirlite.compat.onnxruntime.session import CPU_PROVIDER, InferenceSession

__version__ = "1.32.0"
"""Of the API that it follows, since packages compare this with the releases that they know."""

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "install",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def install() -> None:
    """From now on, `import onnxruntime` gives this module in this process."""
    if sys.modules.get("onnxruntime") not in (None, sys.modules[__name__]):
        warnings.warn(
            "onnxruntime was imported before pirlite's install(), and the modules that "
            "imported it keep it. Call install() first",
            stacklevel=2,
        )
    for name in [x for x in sys.modules if x.startswith("onnxruntime.")]:
        del sys.modules[name]
    for part in ("", ".capi", ".capi.onnxruntime_pybind11_state"):
        sys.modules["onnxruntime" + part] = import_module(__name__ + part)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_seed(seed: int) -> None:
    from pirlite.runtime import random_stream  # NumPy's random is slow to import

    random_stream.seed(seed)


def disable_telemetry_events() -> None:
    """pirlite sends none."""


def set_default_logger_severity(severity: int) -> None:
    """pirlite logs through Python's logger "pirlite", whose level this does not change."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """As `set_default_logger_severity`."""


def __getattr__(name: str) -> NoReturn:
    raise lacking(name)
