"""`emit` lists the code of the kernels that `compile` would generate for a program."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from pirlite.codegen.c.languages import Language
from pirlite.codegen.host.statements import HostValue, Run
from pirlite.codegen.registry import CompileCounter
from pirlite.devices.backends import NUMPY
from pirlite.devices.interface import Device
from pirlite.devices.registry import standing_in
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import Copy, Feeding, KernelOp, backend_of, source_name
from pirlite.dialects.pd_op.creation import Literal as LiteralOp
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.interpreter.binding import LLVM, bind
from pirlite.interpreter.instructions import Instruction, InstructionList
from pirlite.ir import location
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.lower import lower_verified
from pirlite.passes.optimize import optimize_verified
from pirlite.passes.pipeline import Pipeline, for_running, resolve
from pirlite.runtime.dtypes import INT32, INT64, converted, kind_of
from pirlite.runtime.errors import PirliteError, unknown
from pirlite.runtime.tensor_type import HOST

_CPU_LANGUAGES = ("llvm", "asm")
_COSTS_NOTHING = (Data, Fetch, LiteralOp, Copy, Feeding)


class _KernelText(NamedTuple):
    name: str
    text: str


_Found: TypeAlias = dict[Op, Sequence[_KernelText] | str]
"""The kernels of each op or, if it has none, a phrase that says how the op runs."""


def emit(
    program: Program,
    language: Literal["llvm", "asm", "c", "opencl", "cuda"],
    passes: Pipeline | None = None,
) -> str:
    """Return the code of each kernel that `compile` would generate, without running anything.

    Args:
        program: The program to generate code for. Missing weights get made-up values.
        language: "llvm" or "asm" for this processor; or "c", "opencl" or "cuda" for a device,
            which need not be present.
        passes: The pipeline to run instead of the default one.

    Returns:
        One listing of all kernels. Comments name the ops that each kernel serves, and the ops
        that have no kernel.

    Raises:
        PirliteError: If the language is unknown, the program is invalid, or a pass fails.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.data("x", [4]) + 1), "y")
        >>> pl.emit(b.program, "cuda").splitlines()[0]
        '// 1 kernel'
    """
    verify(program)
    if language not in (languages := (*_CPU_LANGUAGES, *get_args(Language))):
        raise unknown("language", language, languages)
    program, missing = _with_stand_in_weights(program)
    if language == "llvm" or language == "asm":
        found, comment = _for_the_cpu(_lowered(program, passes, HOST), language)
    else:
        with standing_in(_AnyDevice(language)) as place:
            found, comment = _for_a_device(_lowered(program, passes, place), place), "//"
    return "\n".join(_listing(found, missing, comment))


def _with_stand_in_weights(program: Program) -> tuple[Program, int]:
    """Returns a copy with made-up values for missing weights, and how many were missing.

    A missing weight that may hold sizes or indices becomes an input instead.
    """
    program, random = program.clone(), np.random.default_rng(0)
    missing = {x: op for x, op in program.declared("parameter").items() if x not in program.weights}
    for name, op in missing.items():
        type = op.result.tensor_type
        if None not in type.shape and type.dtype not in (INT32, INT64):
            values = random.uniform(0.5, 1, type.sizes) * (1 if kind_of(type.dtype) == "f" else 9)
            program.weights[name] = converted(np.asarray(values), type.dtype)
        elif not program.updates(name):
            with program.inserting(before=op):
                fed = program.add(Data, f"the weight {name}", type.shape, type.dtype)
            program.replace(op, fed.outputs)
    return program, len(missing)


def _lowered(program: Program, passes: Pipeline | None, place: str) -> Program:
    pipeline = for_running(resolve(passes, place), place)
    return lower_verified(optimize_verified(program, pipeline), place, generate=True)


def _for_the_cpu(kernels: Program, language: str) -> tuple[_Found, str]:
    """Returns each op's CPU kernels, and the language's comment marker.

    The host function is generated here, because only it knows which kernels get launched.
    """
    from pirlite.codegen.llvm.object_code import assembly_of, optimized_ir  # loads LLVM
    from pirlite.interpreter.host_function import HostFunction
    from pirlite.runtime.target import host

    launched: dict[Op, list[Any]] = {}

    class Listening(HostFunction):
        def natively(self, item: Instruction, operands: list[HostValue]) -> list[HostValue] | None:
            start = len(statements := self.host.block.statements)
            if (results := super().natively(item, operands)) is not None:
                runs = (x for x in statements[start:] if isinstance(x, Run))
                launched[item.op] = list(dict.fromkeys(run.launch.code for run in runs))
            return results

    listing = InstructionList(kernels, (), counter := CompileCounter(), 1)
    if listing.has_cpu_kernels:
        Listening(listing, counter).write()
    spell = optimized_ir if language == "llvm" else assembly_of
    used = {kernel for each in launched.values() for kernel in each}
    codes = {x: _KernelText(x.name, spell(x.source(), host())) for x in used}
    found: _Found = {}
    for op in _computing(kernels):
        if op in launched:
            found[op] = [codes[x] for x in launched[op]] or "needs no launch"
        else:
            found[op] = _without_a_kernel(op)
    return found, ";" if language == "llvm" else "//" if host().is_arm else "#"


class _AnyDevice(Device):
    """A stub device with the default limits. Compiling returns the source, and nothing runs."""

    is_only_one = True

    def __init__(self, language: Language) -> None:
        self.name, self.language = f"any_{language}_device", language

    def compile(self, source: str) -> str:
        return source

    def function(self, module: str, name: str) -> str:
        return module

    def _refuse(self, *arguments: Any, **_: Any) -> Any:
        raise PirliteError("it only shows code")

    allocate = free = copy_to_device = copy_to_host = copy_on_device = _refuse


def _for_a_device(kernels: Program, place: str) -> _Found:
    found: _Found = {}
    for op in _computing(kernels):
        if backend_of(op) == place:
            try:
                bind(op, counter := CompileCounter(), 1)
            except PirliteError as error:
                raise op.error(error) from error.__cause__
            found[op] = [_KernelText(x.name, x.address) for x in counter.on_devices]
        else:
            found[op] = "runs on the CPU" if backend_of(op) == LLVM else _without_a_kernel(op)
    return found


def _computing(kernels: Program) -> list[KernelOp]:
    return [
        op
        for op in kernels.walk()
        if isinstance(op, KernelOp) and not isinstance(op, _COSTS_NOTHING)
    ]


def _without_a_kernel(op: KernelOp) -> str:
    if isinstance(op, EngineOp):
        return f"runs on the engine {op.engine}"
    if op.views([value.type for value in op.inputs]):
        return "needs no launch"
    return "runs on NumPy" if backend_of(op) in (NUMPY.name, LLVM) else "runs in Python"


def _listing(found: _Found, missing: int, comment: str) -> Iterator[str]:
    def remark(text: str) -> str:
        """Makes a comment. A model's names may hold line breaks, or end in a backslash."""
        text = text if text.isprintable() else repr(text)[1:-1]
        return f"{comment} {text}" + "." * text.rstrip().endswith(("\\", "??/"))

    served: dict[_KernelText, list[Op]] = {}
    for op, codes in found.items():
        for code in () if isinstance(codes, str) else dict.fromkeys(codes):
            served.setdefault(code, []).append(op)
    yield remark(f"{len(served)} kernel{'s' * (len(served) != 1)}")
    if missing:
        yield remark(f"The program lacks {missing} of its weights, so made-up ones stand in.")
    for op, reason in found.items():
        if isinstance(reason, str):
            yield remark(f"No kernel, since it {reason}: {_described(op)}")
    for number, (code, ops) in enumerate(served.items(), 1):
        yield from ("", remark(f"Kernel {number}, {code.name}, for:"))
        yield from (remark(f"  {_described(op)}") for op in ops)
        yield code.text.strip("\n")
    yield ""


def _described(op: Op) -> str:
    names = " + ".join(map(source_name, members_of(op) or [op]))
    types = ", ".join(str(value.type.at(None)) for value in op.outputs)
    parts = {"->": types, "in": location.label_of(op.location), "at": location.brief(op.location)}
    return names + "".join(f" {word} {text}" for word, text in parts.items() if text)
