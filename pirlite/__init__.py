"""pirlite: a tensor graph compiler and executor. The names in `__all__` are the public ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from pirlite.compiler import CompiledProgram, compile
from pirlite.devices.exchange import to_place
from pirlite.devices.interface import Device
from pirlite.devices.loading import get_include
from pirlite.devices.registry import list_places, register_device
from pirlite.devices.tensor import DeviceTensor
from pirlite.dialects.builder import Builder
from pirlite.dialects.extern import register_extern
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.pd_op.random import seed
from pirlite.engines.interface import Engine, EngineRegion
from pirlite.engines.registry import register_engine
from pirlite.formats.load import load
from pirlite.interpreter.core import InterpreterCore
from pirlite.interpreter.scope import Scope
from pirlite.interpreter.stats import Stats
from pirlite.ir.errors import PirliteError
from pirlite.ir.lod import LoDTensor
from pirlite.ir.op import Op
from pirlite.ir.parser import parse
from pirlite.ir.program import Program
from pirlite.ir.types import TensorType
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.passes.base import Pass, register_pass
from pirlite.passes.lower import lower
from pirlite.passes.matching import find
from pirlite.passes.optimize import optimize
from pirlite.passes.pipeline import default_passes
from pirlite.passes.plugins import list_passes, load_plugin
from pirlite.passes.rewrite import require, rewrite

if TYPE_CHECKING:
    from pirlite.engines.onnxruntime import OnnxRuntime
    from pirlite.formats.save import save
    from pirlite.lab.bench import bench
    from pirlite.lab.draw import draw
    from pirlite.lab.placement import partition
    from pirlite.lab.profile import profile
    from pirlite.lab.watch import watch
    from pirlite.testing.blame import blame
    from pirlite.testing.conformance import check_device
    from pirlite.testing.random_data import random_feeds
    from pirlite.testing.random_programs import random_program
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'pirlite' has no attribute {name!r}")
        return getattr(import_module(f"pirlite.{_ON_DEMAND[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


# Running a model needs none of these, and starts sooner without them.
_ON_DEMAND = {
    "OnnxRuntime": "engines.onnxruntime",
    "save": "formats.save",
    "bench": "lab.bench",
    "draw": "lab.draw",
    "partition": "lab.placement",
    "profile": "lab.profile",
    "watch": "lab.watch",
    "blame": "testing.blame",
    "check_device": "testing.conformance",
    "random_feeds": "testing.random_data",
    "random_program": "testing.random_programs",
}

__all__ = [
    "Builder",
    "CompiledProgram",
    "Device",
    "DeviceTensor",
    "Elementwise",
    "Engine",
    "EngineRegion",
    "InterpreterCore",
    "LoDTensor",
    "OnnxRuntime",
    "Op",
    "Pass",
    "PirliteError",
    "Program",
    "Scope",
    "Stats",
    "TensorType",
    "Value",
    "bench",
    "blame",
    "check_device",
    "compile",
    "default_passes",
    "draw",
    "find",
    "get_include",
    "list_passes",
    "list_places",
    "load",
    "load_plugin",
    "lower",
    "optimize",
    "parse",
    "partition",
    "profile",
    "random_feeds",
    "random_program",
    "register_device",
    "register_engine",
    "register_extern",
    "register_pass",
    "require",
    "rewrite",
    "save",
    "seed",
    "to_place",
    "verify",
    "watch",
]
