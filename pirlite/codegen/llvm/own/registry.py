"""Registers the CPU kernels that users write for their own ops.

Passes query the registry too, so this module must not load LLVM.
"""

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
    """A registered kernel: the function that writes it, its filter, and where it was registered."""

    write: Callable[..., object]
    accepts: Callable[[Op], object] | None
    origin: location.Location


_KERNELS: WeakKeyDictionary[type[Op], OwnKernel] = WeakKeyDictionary()


def register_kernel(
    op: type[Op] | str, *, accepts: Callable[..., bool] | None = None
) -> Callable[[WriteT], WriteT]:
    """Returns a decorator that registers a function as the CPU kernel of one of your own ops.

    The decorated function runs when a program is compiled, and writes the kernel's code. It is
    called as `write(k, op, *operands, *results)`: `k` provides loops, branches and maths
    functions, `op` holds the attributes, and each tensor is indexed to read or write elements.
    The function must write into every result and return nothing. Results start as zeros.

    A later registration for the same op replaces an earlier one, and subclasses do not inherit
    the kernel. `opt=0` and `opt=1` do not use it. `docs/own-kernels.md` describes all of `k`.

    For an op class `Double` with one operand and one result:

        @pl.register_kernel(Double, accepts=lambda op: op.x.dtype == "float32")
        def double(k, op, x, out):
            for i in k.parallel(x.size):
                out.flat[i] = 2 * x.flat[i]

    Args:
        op: The op's class, or its full name, such as `"demo.double"`.
        accepts: Takes an instance of the op and says whether the kernel suits it. Where it
            returns false, the op runs as if it had no kernel.

    Returns:
        A decorator that registers its function and returns it unchanged.

    Raises:
        PirliteError: If `op` is not an op's class or name, if `accepts` is not callable, or if
            the op cannot be given a kernel. That holds for pirlite's own ops, subclasses of
            `Elementwise`, ops with an effect or a body, ops whose result sizes depend on data or
            that read only shapes, and ops with neither a `reference` nor a `decomposition`.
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
    """Returns why the op class cannot be given a kernel, or None if it can."""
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
    """Returns the user's kernel that suits the op, or None.

    Subclasses inherit no kernel, because they may compute something else.
    """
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
    """Wraps an exception from a user's kernel code in an error that names the user's line."""
    line = location.describe(location.of_exception(error)) or location.describe(kernel.origin)
    is_placed = isinstance(error, KernelMistake)
    return PirliteError(f"in {what}: {cause_of(error)}{'' if is_placed else line}")


class KernelMistake(PirliteError):
    """A mistake in a user's kernel that is detected after the faulty line, and names that line."""

    def __init__(self, message: str, origin: location.Location) -> None:
        super().__init__(message + location.describe(origin))
