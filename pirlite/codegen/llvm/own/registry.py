"""Which of the users' ops have a kernel. It loads no LLVM, since the passes ask too."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from pirlite.dialects.formula import Fusible
from pirlite.dialects.kernel import KernelOp
from pirlite.ir import location
from pirlite.ir.op import Op
from pirlite.ir.registry import is_built_in, op_class
from pirlite.ir.types import ArrayType
from pirlite.runtime.errors import PirliteError, cause_of, expect
from pirlite.runtime.interruptions import reraise_interruption

WriteT = TypeVar("WriteT", bound=Callable[..., None])


class OwnKernel(NamedTuple):
    write: Callable[..., object]
    accepts: Callable[[Op], object] | None
    origin: location.Location


_KERNELS: WeakKeyDictionary[type[Op], OwnKernel] = WeakKeyDictionary()


def register_kernel(
    op: type[Op] | str, *, accepts: Callable[..., bool] | None = None
) -> Callable[[WriteT], WriteT]:
    """Decorates the function that writes the CPU kernel of one of your own ops.

    It replaces an earlier one. An op for which `accepts(op)` is false runs as if it had none.
    """
    cls, origin = op_class(op) if isinstance(op, str) else op, location.of_caller()
    is_op = isinstance(cls, type) and issubclass(cls, Op) and "name" in vars(cls)
    expect(is_op, "an op's class or name, as in @register_kernel(MyOp)", repr(op))
    if reason := _objection(cls):
        raise location.located(cls.name, f"it cannot be given a kernel, since {reason}", origin)
    expect(accepts is None or callable(accepts), "a function as accepts", repr(accepts))

    def register(write: WriteT) -> WriteT:
        expect(callable(write), "a function that writes a kernel", repr(write))
        _KERNELS[cls] = OwnKernel(write, accepts, origin)
        return write

    return register


def _objection(cls: type[Op]) -> str | None:
    if is_built_in(cls):
        return "it is one of pirlite's own; replace it by an op of yours in a pass"
    if issubclass(cls, Fusible):
        return "its formula is its kernel; derive it from Op instead"
    if cls.HAS_EFFECT or cls.HAS_BODY or cls.BRANCHES:
        return "it has an effect or a body"
    if cls.SIZES_DEPEND_ON_DATA or cls.READS_ONLY_SHAPES:
        return "its results are allocated before a kernel runs, from its operands' sizes"
    if cls.reference is Op.reference and cls.decomposition is Op.decomposition:
        return "it has no `reference` or `decomposition` to check a kernel against"
    return None


def own_kernel_of(op: Op) -> OwnKernel | None:
    """A subclass may compute something else, so it inherits none."""
    kernel = _KERNELS.get((isinstance(op, KernelOp) and op.SOURCE) or type(op))
    if kernel is None or op.late_arguments:
        return None
    if any(isinstance(value.type, ArrayType) for value in op.inputs + op.outputs):
        return None
    try:
        return kernel if kernel.accepts is None or kernel.accepts(op) else None
    except Exception as error:
        reraise_interruption(error)
        raise op.error(failure_in("its kernel's `accepts`", error, kernel)) from error


def failure_in(what: str, error: Exception, kernel: OwnKernel) -> PirliteError:
    line = location.describe(location.of_exception(error)) or location.describe(kernel.origin)
    is_placed = isinstance(error, KernelMistake)
    return PirliteError(f"in {what}: {cause_of(error)}{'' if is_placed else line}")


class KernelMistake(PirliteError):
    """One that is found later than the line that made it, and names that line."""

    def __init__(self, message: str, origin: location.Location) -> None:
        super().__init__(message + location.describe(origin))
