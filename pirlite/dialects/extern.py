"""The extern dialect calls native functions that the user has registered.

A program holds only a function's name, so a loaded file can call no unregistered code.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pirlite.dialects.formula import Element, Math
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.ir.attributes import Sizes, converter_for
from pirlite.ir.op import Op
from pirlite.ir.types import Type, broadcast
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, DType, as_dtype
from pirlite.runtime.errors import PirliteError, expect, mismatch, unknown
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import Shape, TensorType

_BY_VALUE = ("int32", "int64", "float32", "float64")


class ExternParameter(NamedTuple):
    """The type of a native function's parameter: a scalar, or a pointer to a dense tensor."""

    dtype: DType
    is_tensor: bool

    @staticmethod
    def parse(text: str) -> "ExternParameter":
        expect(isinstance(text, str), 'a type such as "float32" or "float32*"', repr(text))
        parameter = ExternParameter(as_dtype(text.removesuffix("*")), text.endswith("*"))
        is_passable = parameter.is_tensor or parameter.dtype.name in _BY_VALUE
        expect(is_passable, f"a pointer, or one of {', '.join(_BY_VALUE)}", text)
        return parameter

    @property
    def c_type(self) -> Any:
        return ctypes.c_void_p if self.is_tensor else np.ctypeslib.as_ctypes_type(self.dtype)


@attrs.frozen
class Extern:
    """A native function's address and prototype."""

    address: int
    returns: DType | None
    arguments: tuple[ExternParameter, ...]
    mutable: tuple[ExternParameter, ...]
    shape_rule: Callable[..., Any] | None = attrs.field(eq=False)
    owner: object = attrs.field(eq=False)
    """The library and function objects, held so that the code stays loaded."""

    @property
    def is_scalar(self) -> bool:
        """Whether the function takes and returns only scalars, and so is applied elementwise."""
        return bool(self.returns) and not any(each.is_tensor for each in self.arguments)

    @property
    def c_function(self) -> Any:
        result = self.returns and ExternParameter(self.returns, is_tensor=False).c_type
        parameters = (each.c_type for each in self.arguments + self.mutable)
        return ctypes.CFUNCTYPE(result, *parameters)(self.address)

    def check(self, operands: Sequence[TensorType]) -> None:
        """Raises an error unless the operand types match the read-only parameters."""
        count = len(self.arguments)
        expect(len(operands) == count, f"{count} arguments", len(operands))
        for index, (operand, wanted) in enumerate(zip(operands, self.arguments, strict=True)):
            expect(operand.dtype == wanted.dtype, f"{wanted.dtype} as argument {index}", operand)
            is_single = self.is_scalar or wanted.is_tensor or set(operand.shape) <= {1, None}
            expect(is_single, f"a single number as argument {index}", operand)


_EXTERNS: dict[str, Extern] = {}


def register_extern(
    name: str,
    source: Any,
    *,
    returns: str | None = None,
    arguments: Sequence[str] = (),
    mutable: Sequence[str] = (),
    shape_rule: Callable[..., Any] | None = None,
    symbol: str | None = None,
) -> None:
    """Makes a native function known to `Builder.call_extern`, and to files that name it.

    A function that takes and returns only scalars is applied to each element, and fuses like any
    elementwise op. Any other function is called once for the whole tensors. The function must stay
    within its tensors and have no other effect: a call may be dropped, merged, repeated, made at
    compile time, or made from several threads at once.

    Args:
        name: The name by which programs call the function. A name keeps its address and prototype
            for the life of the process; registering it again can replace only the shape rule.
        source: A shared library (a path or a `ctypes.CDLL`), a ctypes function or a Numba `cfunc`.
        returns: The type of the scalar that the function returns. Give either this or `mutable`.
        arguments: The types of the read-only parameters. "int32", "int64", "float32" and "float64"
            are passed by value. Any dtype with a star, such as "float32*", is a dense tensor.
        mutable: For a void function, the pointer types of the tensors that it writes. They follow
            `arguments` in the prototype, start filled with zeros, and are the call's results.
        shape_rule: Required with `mutable`, and not allowed without it. Takes the shape of each
            read-only argument, and returns a list with the shape of each mutable tensor. Sizes may
            be None while the program is built.
        symbol: The function's name in the library, if that differs from `name`.

    Raises:
        PirliteError: If the symbol cannot be resolved, the prototype is invalid or differs from
            what a ctypes function declares, or `name` already has another address or prototype.

    Example:
        The cube root from the C library, applied to each element::

            libm = ctypes.util.find_library("m")
            pl.register_extern("cbrtf", libm, returns="float32", arguments=["float32"])
            b = pl.Builder()
            b.fetch(b.call_extern("cbrtf", b.data("x", [None])), "y")
    """
    try:
        expect(isinstance(name, str), "a name", repr(name))
        expect(isinstance(arguments, list | tuple), "a list of arguments", arguments)
        expect(isinstance(mutable, list | tuple), "a list as mutable", repr(mutable))
        result = None if returns is None else ExternParameter.parse(returns)
        read, written = (tuple(map(ExternParameter.parse, each)) for each in (arguments, mutable))
        expect(bool(result) != bool(written), "either returns or mutable", "both or neither")
        expect(read or written, "at least one argument", "none")
        expect(not (result and result.is_tensor), "a number as the return type", returns)
        expect(all(each.is_tensor for each in written), "pointers as mutable", list(mutable))
        is_ruled = callable(shape_rule) if written else shape_rule is None
        expect(is_ruled, "a shape_rule exactly when there are mutable arguments", shape_rule)
        native = native_function(source, symbol or name, result and result.dtype, read, written)
        extern = attrs.evolve(native, shape_rule=shape_rule)
        # Compiled programs hold the address, and trust the prototype that came with it.
        is_same = _EXTERNS.get(name, extern) == extern
        expect(is_same, "a new name", "one that has another address or prototype")
        _EXTERNS[name] = extern  # the shape rule may have changed
    except PirliteError as error:
        raise PirliteError(f"extern function {name!r}: {error}") from None


def native_function(
    source: Any,
    symbol: str,
    returns: DType | None,
    arguments: tuple[ExternParameter, ...],
    mutable: tuple[ExternParameter, ...],
) -> Extern:
    """Resolves `source` to an `Extern`, and checks the prototype against any declared types."""
    function = _function_in(source, symbol)
    address = ctypes.cast(function, ctypes.c_void_p).value or 0
    expect(address, "a function", "a null pointer")
    extern = Extern(address, returns, arguments, mutable, None, (source, function))
    _check_declared_types(function, extern)
    return extern


def _function_in(source: Any, symbol: str) -> Any:
    try:
        if isinstance(source, str | os.PathLike):
            source = ctypes.CDLL(os.fspath(source))
        if isinstance(source, ctypes.CDLL):
            return source[symbol]
    except (OSError, AttributeError, TypeError, ValueError) as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot resolve the symbol {symbol!r}: {error}") from None
    function = getattr(source, "ctypes", source)
    if not isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        raise mismatch("a shared library, a ctypes function or a Numba cfunc", repr(source))
    return function


def _check_declared_types(function: Any, extern: Extern) -> None:
    """Checks the prototype against the `argtypes` and `restype` of a ctypes function.

    A function that declares nothing has the default `restype`, `c_int`, which is not checked.
    """
    if function.argtypes is not None or function.restype is not ctypes.c_int:
        wanted, found = str(extern.returns or "void"), _spelt(function.restype)
        expect(wanted == found, f"a function that returns {wanted}", found)
    if function.argtypes is not None:
        stated = [f"{x.dtype}{'*' * x.is_tensor}" for x in extern.arguments + extern.mutable]
        declared = list(map(_spelt, function.argtypes))
        pairs = zip(stated, declared, strict=False)
        agree = all(x == y or (x.endswith("*") and y == "void*") for x, y in pairs)
        expect(agree and len(stated) == len(declared), f"a function that takes {stated}", declared)


def _spelt(c_type: Any) -> str:
    """Returns a ctypes type in the notation of `register_extern`, such as "float32*"."""
    if c_type is None:
        return "void"
    if isinstance(getattr(c_type, "_type_", None), type):
        return f"{_spelt(c_type._type_)}*"
    if isinstance(c_type, type) and issubclass(c_type, ctypes.c_void_p | ctypes.c_char_p):
        return f"{getattr(c_type, '_dtype_', None) or 'void'}*"  # `_dtype_` is set by ndpointer
    try:
        return str(np.dtype(c_type))
    except (TypeError, ValueError, NotImplementedError) as error:
        reraise_interruption(error)
        return repr(c_type)


def find_extern(name: str) -> Extern:
    if not isinstance(name, str) or name not in _EXTERNS:
        raise PirliteError(f"{unknown('extern function', name, _EXTERNS)} (see register_extern)")
    return _EXTERNS[name]


class ExternOp(Op):
    """Base of ops that run registered code, whose behaviour the program's text does not show."""


class FunctionOp(ExternOp):
    """Base of ops that call a function from `register_extern` by name."""

    function: str
    values: Sequence[Value]

    @property
    def extern(self) -> Extern:
        return find_extern(self.function)


class Apply(FunctionOp, Broadcasting, name="extern.apply"):
    """Applies a registered scalar function to each element. The operands broadcast."""

    def infer(self, values: tuple[TensorType, ...]) -> TensorType:
        expect(self.extern.is_scalar, "a function of numbers", repr(self.function))
        self.extern.check(values)
        return TensorType(broadcast(*(value.shape for value in values)), self.extern.returns)

    def reference(self, values: tuple[Array, ...]) -> Array:
        each = np.frompyfunc(self.extern.c_function, len(values), 1)
        return np.asarray(each(*values), self.extern.returns)

    def traced(self, m: Math, operands: Sequence[Element]) -> Element:
        return m.extern(self.function, self.extern.returns, *operands)


class ExternCall(FunctionOp, name="extern.call"):
    """Calls a registered function on whole tensors. Gives its mutable tensors or return value."""

    def infer(self, values: tuple[TensorType, ...]) -> list[Type]:
        extern = self.extern
        expect(not extern.is_scalar, "a function that takes tensors", repr(self.function))
        extern.check(values)
        if extern.returns:
            return [TensorType((), extern.returns)]
        pairs = zip(self._shapes([value.shape for value in values]), extern.mutable, strict=True)
        return [TensorType(shape, parameter.dtype) for shape, parameter in pairs]

    def _shapes(self, shapes: list[Shape]) -> Sequence[Shape]:
        assert self.extern.shape_rule
        try:
            found: Sequence[Shape] = _SHAPES(self.extern.shape_rule(*shapes))
            expect(
                len(found) == len(self.extern.mutable), "a shape for each mutable argument", found
            )
        except Exception as error:
            reraise_interruption(error)
            raise PirliteError(f"the shape rule of {self.function!r}: {error}") from error
        return found

    def reference(self, values: tuple[Array, ...]) -> list[Array]:
        extern, dense = self.extern, [np.array(value, order="C", copy=None) for value in values]
        types: Any = self.infer(tuple(map(TensorType.of, values)))
        results = [np.zeros(type.sizes, type.dtype) for type in types]
        pairs = zip(dense, extern.arguments, strict=True)
        passed = [x.ctypes.data if parameter.is_tensor else x.item() for x, parameter in pairs]
        if extern.returns:
            return [np.array(extern.c_function(*passed), extern.returns)]
        if any(result.size for result in results):
            extern.c_function(*passed, *(result.ctypes.data for result in results))
        return results


_SHAPES = converter_for(Sequence[Sizes])
