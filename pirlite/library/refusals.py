"""Finds what a library could not run because it needs Python, and says what to do about it."""

from collections.abc import Iterable

from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.extern import ExternOp
from pirlite.dialects.kernel import source_name
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.printing import Print
from pirlite.dialects.pd_op.random import Random
from pirlite.dialects.pd_op.tensor_arrays import ArrayOp
from pirlite.ir.location import describe
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.executable import Executable, PythonStep
from pirlite.runtime.tensor_type import TensorType

_ADVICE = {
    Print: "remove it",
    ArrayOp: "carry a tensor through the loop instead, and write into it with `set_value`",
    Random: "make the random numbers an input",
    ExternOp: "its function is in this process only; write it with ops or `register_kernel`",
    EngineOp: "build the program from before it was partitioned",
}


def refuse_what_is_not_plain(source: Program) -> None:
    """Raises if the program has state, lacks weights, or takes or gives more than real tensors."""
    for name in source.declared("update"):
        advice = "make it an input and an output"
        raise PirliteError(f"a library cannot store into the parameter {name!r}; {advice}")
    for name in source.declared("parameter").keys() - source.weights.keys():
        raise PirliteError(f"the parameter {name!r} has no weights to put into a library")
    for name, type in (*source.inputs.items(), *source.outputs.items()):
        if not isinstance(type, TensorType) or type.dtype.name not in SHORT_DTYPE_NAMES:
            raise PirliteError(f"a library takes and gives real tensors, but {name!r} is {type}")


def refuse_python_steps(kernels: Program, executable: Executable) -> None:
    """Raises, with advice for each op, if running the executable would need Python."""
    ops = kernels.walk()
    steps = [x for x in executable.requests if isinstance(x, PythonStep)]
    reasons = {
        member: _advice(member, is_rule=step.kind == "infer")
        for step in steps
        for member in members_of(ops[step.op])
        if step.kind == "run" or (step.kind == "infer" and member.has_a_users_rule)
    }
    externs = (x for op in ops for x in members_of(op) if isinstance(x, ExternOp))
    if reasons := reasons | {op: _advice(op) for op in externs}:
        lines = "".join(_lines(reasons))
        raise PirliteError(f"a library runs without Python, but these ops need it:{lines}")


def _advice(op: Op, *, is_rule: bool = False) -> str:
    for kind, advice in _ADVICE.items():
        if isinstance(op, kind):
            return advice
    if is_rule:
        return "its shape rule is Python code; give its operands fixed sizes"
    if not op.is_built_in:
        return "give it a generated kernel, with `register_kernel`"
    dtypes = {x.type.dtype.name for x in op.inputs if isinstance(x.type, TensorType)}
    given = " and ".join(sorted(dtypes)) or "these arguments"
    return f"no generated kernel runs it on {given} here; use other ops, or compute it outside"


def _lines(reasons: dict[Op, str]) -> Iterable[str]:
    groups: dict[tuple[str, str], list[Op]] = {}
    for op, advice in reasons.items():
        groups.setdefault((source_name(op), advice), []).append(op)
    for (name, advice), ops in groups.items():
        where = describe(ops[0].location).replace("\n", "\n  ")
        yield f"\n  {name} ({len(ops)}): {advice}{where}"
