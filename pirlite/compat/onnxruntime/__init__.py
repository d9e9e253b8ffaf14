"""This package offers the Python API of `onnxruntime`, and runs the models on pirlite."""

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
"""The version of the API that this follows, since packages compare it with known releases."""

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
    """Makes `import onnxruntime` give this module for the rest of the process.

    Call it before importing a package that uses ONNX Runtime. If the real module is already
    imported, this warns, and the modules that imported it keep it.
    """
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
    """Returns only "CPUExecutionProvider"."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """Returns only "CPUExecutionProvider", since the stand-in knows no other provider."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Always returns "CPU"."""
    return "CPU"


def set_seed(seed: int) -> None:
    """Seeds pirlite's random ops, as `pirlite.seed` does."""
    from pirlite.runtime import random_stream  # NumPy's random is slow to import

    random_stream.seed(seed)


def disable_telemetry_events() -> None:
    """Does nothing, since pirlite sends no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Does nothing. Set the level of Python's logger "pirlite" instead."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing. Set the level of Python's logger "pirlite" instead."""


def __getattr__(name: str) -> NoReturn:
    raise lacking(name)
