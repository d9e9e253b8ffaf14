"""pirlite: a tensor graph compiler and executor. The names in `__all__` are the public ones."""

from pirlite.compiler import CompiledProgram, compile
from pirlite.dialects.builder import Builder
from pirlite.dialects.extern import register_extern
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.pd_op.random import seed
from pirlite.engines.interface import Engine, EngineRegion, register_engine
from pirlite.formats.load import load
from pirlite.formats.save import save
from pirlite.interpreter.core import InterpreterCore
from pirlite.interpreter.scope import Scope
from pirlite.interpreter.stats import Stats
from pirlite.ir.errors import PirliteError
from pirlite.ir.op import Op
from pirlite.ir.parser import parse
from pirlite.ir.program import Program
from pirlite.ir.types import TensorType
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.passes.lower import lower

__all__ = [
    "Builder",
    "CompiledProgram",
    "Elementwise",
    "Engine",
    "EngineRegion",
    "InterpreterCore",
    "Op",
    "PirliteError",
    "Program",
    "Scope",
    "Stats",
    "TensorType",
    "Value",
    "compile",
    "load",
    "lower",
    "parse",
    "register_engine",
    "register_extern",
    "save",
    "seed",
    "verify",
]
