"""pirlite: a tensor graph compiler and executor. The names in `__all__` are the public ones.

`compile` makes a model ready to run, and `Builder` makes a program. `__version__` is the release.
Each name is imported on first use, since pytest imports this package in every project.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pirlite.analysis.symbolic_shapes import sizes_of
    from pirlite.builder.builder import Builder
    from pirlite.codegen.llvm.own.registry import register_kernel
    from pirlite.compiler import CompiledProgram, compile
    from pirlite.debug.bench import bench
    from pirlite.debug.blame import blame
    from pirlite.debug.draw import draw
    from pirlite.debug.emit import emit
    from pirlite.debug.placement import partition
    from pirlite.debug.profile import profile
    from pirlite.debug.watch import watch
    from pirlite.devices.exchange import to_place
    from pirlite.devices.interface import Device
    from pirlite.devices.loading import get_include
    from pirlite.devices.registry import list_places, register_device
    from pirlite.devices.tensor import DeviceTensor
    from pirlite.dialects.code_pool import register_code
    from pirlite.dialects.extern import register_extern
    from pirlite.dialects.pd_op.elementwise import Elementwise
    from pirlite.engines.interface import Engine, EngineRegion
    from pirlite.engines.onnxruntime import OnnxRuntime
    from pirlite.engines.registry import register_engine
    from pirlite.formats.load import load
    from pirlite.formats.save import save
    from pirlite.interpreter.core import InterpreterCore
    from pirlite.interpreter.scope import Scope
    from pirlite.ir.lod import LoDTensor
    from pirlite.ir.op import Op
    from pirlite.ir.parser import parse
    from pirlite.ir.program import Program
    from pirlite.ir.value import Value
    from pirlite.ir.verifier import verify
    from pirlite.library.building import build
    from pirlite.library.loading import load_library
    from pirlite.passes.base import Pass, register_pass
    from pirlite.passes.lower import lower
    from pirlite.passes.matching import find
    from pirlite.passes.optimize import optimize
    from pirlite.passes.pipeline import default_passes
    from pirlite.passes.plugins import list_passes, load_plugin
    from pirlite.passes.rewrite import require, rewrite
    from pirlite.runtime.errors import PirliteError
    from pirlite.runtime.random_stream import seed
    from pirlite.runtime.stats import Stats
    from pirlite.runtime.tensor_type import TensorType
    from pirlite.testing.conformance import check_device
    from pirlite.testing.random_data import random_feeds
    from pirlite.testing.random_programs import random_program

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("pirlite")  # slow to import
        if name not in _MODULES:
            raise AttributeError(f"module 'pirlite' has no attribute {name!r}")
        if not _MODULES[name].startswith(("compiler", "library.loading", "runtime")):
            import_module("pirlite.compilation")  # built-in ops and passes come before a user's
        globals()[name] = getattr(import_module(f"pirlite.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


_MODULES = {
    "Builder": "builder.builder",
    "CompiledProgram": "compiler",
    "Device": "devices.interface",
    "DeviceTensor": "devices.tensor",
    "Elementwise": "dialects.pd_op.elementwise",
    "Engine": "engines.interface",
    "EngineRegion": "engines.interface",
    "InterpreterCore": "interpreter.core",
    "LoDTensor": "ir.lod",
    "OnnxRuntime": "engines.onnxruntime",
    "Op": "ir.op",
    "Pass": "passes.base",
    "PirliteError": "runtime.errors",
    "Program": "ir.program",
    "Scope": "interpreter.scope",
    "Stats": "runtime.stats",
    "TensorType": "runtime.tensor_type",
    "Value": "ir.value",
    "bench": "debug.bench",
    "blame": "debug.blame",
    "build": "library.building",
    "check_device": "testing.conformance",
    "compile": "compiler",
    "default_passes": "passes.pipeline",
    "draw": "debug.draw",
    "emit": "debug.emit",
    "find": "passes.matching",
    "get_include": "devices.loading",
    "list_passes": "passes.plugins",
    "list_places": "devices.registry",
    "load": "formats.load",
    "load_library": "library.loading",
    "load_plugin": "passes.plugins",
    "lower": "passes.lower",
    "optimize": "passes.optimize",
    "parse": "ir.parser",
    "partition": "debug.placement",
    "profile": "debug.profile",
    "random_feeds": "testing.random_data",
    "random_program": "testing.random_programs",
    "register_code": "dialects.code_pool",
    "register_device": "devices.registry",
    "register_engine": "engines.registry",
    "register_extern": "dialects.extern",
    "register_kernel": "codegen.llvm.own.registry",
    "register_pass": "passes.base",
    "require": "passes.rewrite",
    "rewrite": "passes.rewrite",
    "save": "formats.save",
    "seed": "runtime.random_stream",
    "sizes_of": "analysis.symbolic_shapes",
    "to_place": "devices.exchange",
    "verify": "ir.verifier",
    "watch": "debug.watch",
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
    "build",
    "check_device",
    "compile",
    "default_passes",
    "draw",
    "emit",
    "find",
    "get_include",
    "list_passes",
    "list_places",
    "load",
    "load_library",
    "load_plugin",
    "lower",
    "optimize",
    "parse",
    "partition",
    "profile",
    "random_feeds",
    "random_program",
    "register_code",
    "register_device",
    "register_engine",
    "register_extern",
    "register_kernel",
    "register_pass",
    "require",
    "rewrite",
    "save",
    "seed",
    "sizes_of",
    "to_place",
    "verify",
    "watch",
]
