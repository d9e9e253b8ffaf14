"""Chooses and builds what runs a lowered program."""

from collections.abc import Sequence

from pirlite.codegen.registry import CompileCounter
from pirlite.interpreter.calls import Runner
from pirlite.interpreter.instructions import InstructionList
from pirlite.interpreter.op_by_op import OpByOp
from pirlite.interpreter.python_steps import PythonSteps
from pirlite.ir.program import Program
from pirlite.runtime.errors import reporting_memory


@reporting_memory("build the program")
def build_runner(
    kernels: Program, kept: Sequence[str], threads: int, counter: CompileCounter
) -> tuple[Runner, InstructionList]:
    """Returns a runner for a lowered program, and the program's instructions.

    The runner takes the inputs and the state, and returns the outputs, the kept values and the
    stored values.
    """
    listing = InstructionList(kernels, kept, counter, threads)
    if not listing.has_cpu_kernels:
        return OpByOp(listing.code, listing.constants), listing

    from pirlite.interpreter.host_function import HostFunction  # loads LLVM
    from pirlite.runtime.instance import Instance

    function = HostFunction(listing, counter)
    executable = function.build(threads)
    return Instance(executable, threads, PythonSteps(kernels, function.steps)), listing
