"""Defines the options of a session and a run. Most only tune ONNX Runtime, and are ignored."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

from pirlite.compat.onnxruntime.errors import lacking


class GraphOptimizationLevel(enum.IntEnum):
    """ONNX Runtime's optimisation levels, which pirlite accepts and ignores."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """ONNX Runtime's execution modes, which pirlite accepts and ignores."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """ONNX Runtime's execution orders, which pirlite accepts and ignores."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)  # attrs would slow a start from the cache
class _CommonOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]

    def __getattr__(self, name: str) -> NoReturn:
        raise lacking(f"{type(self).__name__}.{name}")


@dataclass(slots=True, kw_only=True)
class SessionOptions(_CommonOptions):
    """The options of an `InferenceSession`, most of which pirlite ignores.

    `intra_op_num_threads` sets the threads, up to the number of processors. With
    `enable_cpu_mem_arena` off, working memory is freed after each run. The config entry
    "pirlite.precision" is the `precision` of `compile`. `enable_profiling` and
    `optimized_model_filepath` only cause a warning.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)


@dataclass(slots=True, kw_only=True)
class RunOptions(_CommonOptions):
    """The options of one run, most of which pirlite ignores.

    `terminate` stops only a run that has not begun. The config entry
    "memory.enable_memory_arena_shrinkage" frees working memory after the run.
    """

    only_execute_path_to_fetches: bool = False
    terminate: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)
