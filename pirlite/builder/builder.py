"""Builds a program, one op at a time."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, overload

from numpy.typing import ArrayLike, DTypeLike

from pirlite.builder.in_place import add_in_place, overwrite_alike, pure_form
from pirlite.builder.math_methods import MathMethods
from pirlite.builder.methods import results_of
from pirlite.builder.op_methods import OpMethods
from pirlite.builder.tracing import add_if, add_while
from pirlite.dialects import builtin, extern
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.pd_op import arithmetic, creation, io, joining, slicing, tensor_arrays
from pirlite.dialects.pd_op.control_flow import If, While
from pirlite.ir.literals import as_operand
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import VectorType
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, DType
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Size, TensorType


class Builder(OpMethods, MathMethods):
    """A method for each op. Values also have Python's operators, and can be indexed."""

    def __init__(self, program: Program | None = None) -> None:
        expect(isinstance(program, Program | None), "a Program to add to", type(program).__name__)
        self.program = program or Program()

    def op(self, kind: str | type[Op], /, *args: Any, **kwargs: Any) -> Any:
        """Any op, by its class or its full name. It gives a value, or a list of several or none."""
        is_op = isinstance(kind, str) or (isinstance(kind, type) and issubclass(kind, Op))
        expect(is_op, "an op's class or name", repr(kind))
        expect(isinstance(kind, str) or "name" in vars(kind), "an op class with a name", repr(kind))
        if isinstance(kind, str) and (pure := pure_form(kind)):
            return add_in_place(self.program, pure, *args, **kwargs).outputs[0]
        op = self.program.add(kind, *args, **kwargs)
        results = results_of(self.program, op)
        return results[0] if len(results) == 1 and results == op.outputs else results

    # Names.

    def scope(self, name: str) -> AbstractContextManager[None]:
        """Label the ops that are added in a `with` statement, for errors, pictures and profiles.

        Scopes nest, and their names are joined with "/". An empty name adds nothing.
        """
        if not isinstance(name, str):
            with self.program.adding("scope"):
                raise mismatch("a string", repr(name))
        return self.program.in_scope(name)

    def data(self, name: str, shape: Sequence[Size | str], dtype: DTypeLike = "float32") -> Value:
        """An input. A size that is None or a name is known only at run time.

        Sizes with the same name are equal, and each call checks that they are.
        """
        if not isinstance(shape, list | tuple) or not any(isinstance(n, str) and n for n in shape):
            return self.program.add(io.Data, name, shape, dtype).result
        names = [n if isinstance(n, str) else "" for n in shape]
        sizes = [None if size_name else n for n, size_name in zip(shape, names, strict=True)]
        return self.program.add(io.Data, name, sizes, dtype, names).result

    def parameter(self, name: str, weights: ArrayLike) -> Value:
        """A weight. The program keeps a copy of the array."""
        return self.program.add_parameter(name, weights)

    def set_parameter(self, x: Value, parameter_name: str) -> None:
        """Store a value in the scope when the call ends, for later calls to read as a parameter."""
        self.program.add(builtin.SetParameter, x, parameter_name)

    def fetch(self, x: Value, name: str) -> None:
        """Make a value an output."""
        self.program.add(io.Fetch, x, name)

    def shadow_output(self, x: Value, output_name: str) -> None:
        """Name a value in the interpreter's scope."""
        self.program.add(builtin.ShadowOutput, x, output_name)

    # Ops that two dialects have, or that take a list.

    @overload
    def split(self, vector: Value) -> list[Value]: ...
    @overload
    def split(self, x: Value, sections: Any, axis: Any = 0) -> list[Value]: ...
    def split(self, *args: Any, **kwargs: Any) -> list[Value]:
        """The tensors of a vector value; or a tensor, cut into sections along an axis."""
        kind = builtin.Split if _is_on_a_vector(args, kwargs) else joining.Split
        return results_of(self.program, self.program.add(kind, *args, **kwargs))

    @overload
    def slice(self, vector: Value, index: int) -> Value: ...
    @overload
    def slice(
        self, x: Value, axes: Any, starts: Any, ends: Any, *, decrease_axis: Any = ()
    ) -> Value: ...
    def slice(self, *args: Any, **kwargs: Any) -> Value:
        """One tensor of a vector value; or a range of each of some axes of a tensor."""
        kind = builtin.Slice if _is_on_a_vector(args, kwargs) else slicing.Slice
        return self.program.add(kind, *args, **kwargs).result

    def concat(self, x: Value | Sequence[Value], axis: int = 0) -> Value:
        """Join a list of tensors, or those of a vector value, along an axis that they have."""
        return self.program.add(joining.Concat, x, axis).result

    def stack(self, x: Value | Sequence[Value], axis: int = 0) -> Value:
        """Join tensors of one shape along a new axis."""
        return self.program.add(joining.Stack, x, axis).result

    def engine(
        self,
        name: str,
        inputs: Value | Sequence[Value],
        *,
        input_names: Sequence[str],
        output_names: Sequence[str],
        output_shapes: Sequence[Sequence[Size]],
        output_dtypes: Sequence[DTypeLike],
    ) -> Value:
        """Hand tensors to a registered engine. The result is a vector value."""
        outputs = output_names, output_shapes, output_dtypes
        return self.program.add(EngineOp, name, inputs, input_names, *outputs).result

    def call_extern(self, name: str, /, *arguments: Any) -> Any:
        """Call a registered function. It gives a value, or a list for several mutable arguments."""
        with self.program.adding(f"extern function {name!r}"):
            function = extern.find_extern(name)
            dtypes = [parameter.dtype for parameter in function.arguments]
            operands = _as_operands(self.program, arguments, dtypes)
            return self.op(
                extern.Apply if function.is_scalar else extern.ExternCall, name, operands
            )

    # Writing in place.

    def assign_out_(self, x: Any, output: Value) -> Value:
        """Make `output` hold x."""
        with self.program.adding("pd_op.assign_out_"):
            expect(isinstance(output, Value), "a value to write into", repr(output))
            copy = self.program.add(arithmetic.Assign, as_operand(self.program, x, output.dtype))
            overwrite_alike(self.program, output, copy.result)
            return copy.result

    def assign_value_(
        self, output: Value, shape: Sequence[int], dtype: DTypeLike, values: Sequence[float]
    ) -> Value:
        """Make `output` hold the listed values."""
        with self.program.adding("pd_op.assign_value_"):
            result = self.program.add(creation.AssignValue, shape, dtype, values).result
            overwrite_alike(self.program, output, result)
            return result

    def array_write_(self, array: Value, x: Any, i: Any) -> None:
        """Replace element i of a tensor array or, if i is its length, append."""
        self.program.add(tensor_arrays.ArrayWrite, array, x, i)

    # Control flow.

    def if_(
        self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None
    ) -> Any:
        """The result of the branch that runs: a value, a list of values, or None."""
        forms = []

        def traced(branch: Callable[[], Any]) -> list[Value]:
            forms.append(returned := branch())
            return self._operands(If, _listed(returned))

        with self.program.attempt():
            self._expect_functions(If, then, otherwise)
            (test,) = self._operands(If, [condition], [BOOL])
            results = add_if(self.program, test, [lambda: traced(then), lambda: traced(otherwise)])
        return results if isinstance(forms[0], list | tuple) else next(iter(results), None)

    def while_(
        self, condition: Callable[..., Any], body: Callable[..., Any], values: Sequence[Any]
    ) -> list[Value]:
        """The last loop values. Both functions take the loop values; `body` gives the next ones.

        The functions only add ops, and may be called several times.
        """

        def tested(current: list[Value]) -> list[Value]:
            return self._operands(While, [condition(*current)], [BOOL])

        def traced(current: list[Value]) -> list[Value]:
            dtypes = [x.dtype if isinstance(x.type, TensorType) else None for x in current]
            following = self._operands(While, _listed(body(*current)), dtypes)
            with self.program.adding(While.name):
                count = len(current)
                expect(len(following) == count, f"{count} next loop values", len(following))
            return tested(following) + following

        with self.program.attempt():
            self._expect_functions(While, condition, body)
            first = self._operands(While, _listed(values))
            return add_while(self.program, tested(first)[0], first, traced)

    def _operands(
        self, kind: type[Op], items: list[Any], dtypes: Sequence[DType | None] = ()
    ) -> list[Value]:
        with self.program.adding(kind.name):
            return _as_operands(self.program, items, dtypes)

    def _expect_functions(self, kind: type[Op], *functions: object) -> None:
        with self.program.adding(kind.name):
            for function in functions:
                expect(callable(function), "a function that adds ops", repr(function))


def _as_operands(
    program: Program, items: Sequence[Any], dtypes: Sequence[DType | None]
) -> list[Value]:
    """Items past the last dtype get none."""
    pairs = zip(items, [*dtypes, *[None] * len(items)], strict=False)
    return [as_operand(program, item, dtype) for item, dtype in pairs]


def _listed(returned: Any) -> list[Any]:
    if returned is None:
        return []
    return list(returned) if isinstance(returned, list | tuple) else [returned]


def _is_on_a_vector(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    first = args[0] if args else None
    is_vector = isinstance(first, Value) and isinstance(first.type, VectorType)
    return is_vector or "vector" in kwargs or "index" in kwargs or len(args) + len(kwargs) == 1
