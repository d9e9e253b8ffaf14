"""This module defines `Builder`, which builds a program one op at a time."""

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
    """Builds a program, with one method for each op.

    A method returns a `Value`, or a list if the op has several results. A number, a list or an
    array may stand for an operand. Values also support Python's operators and NumPy's indexing. An
    invalid op raises `PirliteError` and leaves the program as it was.

    Args:
        program: An existing program to add ops to. The default is a new, empty one.

    Attributes:
        program: The program that is being built.

    Examples:
        >>> b = pl.Builder()
        >>> x = b.data("x", [None, 2])
        >>> b.fetch(b.relu(x - 1), "y")
        >>> pl.compile(b.program, opt=0)({"x": [[0, 3]]})
        {'y': array([[0., 2.]], dtype=float32)}
    """

    def __init__(self, program: Program | None = None) -> None:
        expect(isinstance(program, Program | None), "a Program to add to", type(program).__name__)
        self.program = program or Program()

    def op(self, kind: str | type[Op], /, *args: Any, **kwargs: Any) -> Any:
        """Adds any op, including a user's own.

        Args:
            kind: The op's class, or its full name such as "pd_op.relu".
            *args: The op's operands and attributes, in the order of its fields.
            **kwargs: Operands and attributes by name.

        Returns:
            A value if the op has one result, or else a list of values, which may be empty. A
            computed vector is unpacked into its tensors.

        Raises:
            PirliteError: If the op is unknown, or the arguments do not suit it.

        Examples:
            >>> b = pl.Builder()
            >>> b.op("pd_op.softmax", b.data("x", [2, 3]), axis=0)
            <Value tensor<2x3xf32>>
        """
        is_op = isinstance(kind, str) or (isinstance(kind, type) and issubclass(kind, Op))
        expect(is_op, "an op's class or name", repr(kind))
        expect(isinstance(kind, str) or "name" in vars(kind), "an op class with a name", repr(kind))
        if isinstance(kind, str) and (pure := pure_form(kind)):
            return add_in_place(self.program, pure, *args, **kwargs).outputs[0]
        op = self.program.add(kind, *args, **kwargs)
        results = results_of(self.program, op)
        return results[0] if len(results) == 1 and results == op.outputs else results

    # Labels, inputs, weights and outputs.

    def scope(self, name: str) -> AbstractContextManager[None]:
        """Labels the ops that are added in a `with` statement, for errors, pictures and profiles.

        Args:
            name: The label. Scopes nest, and their names are joined with "/". An empty name adds
                nothing.

        Returns:
            A context manager.

        Examples:
            >>> b = pl.Builder()
            >>> with b.scope("encoder"), b.scope("layer0"):
            ...     y = b.relu(b.data("x", [2]))
            >>> b.program.label_of(y.producer)
            'encoder/layer0'
        """
        if not isinstance(name, str):
            with self.program.adding("scope"):
                raise mismatch("a string", repr(name))
        return self.program.in_scope(name)

    def data(self, name: str, shape: Sequence[Size | str], dtype: DTypeLike = "float32") -> Value:
        """Declares an input of the program.

        Args:
            name: The input's key in the dict of feeds.
            shape: A size for each axis. A size that is None or a name is known only at run time.
                Sizes with the same name are equal, and each call checks that they are.
            dtype: The element type.

        Returns:
            The input's value. Its `shape` shows None for a named size.

        Raises:
            PirliteError: If the program already has an input of that name.

        Examples:
            >>> pl.Builder().data("ids", ["batch", 16], "int64")
            <Value tensor<?x16xi64>>
        """
        if not isinstance(shape, list | tuple) or not any(isinstance(n, str) and n for n in shape):
            return self.program.add(io.Data, name, shape, dtype).result
        names = [n if isinstance(n, str) else "" for n in shape]
        sizes = [None if size_name else n for n, size_name in zip(shape, names, strict=True)]
        return self.program.add(io.Data, name, sizes, dtype, names).result

    def parameter(self, name: str, weights: ArrayLike) -> Value:
        """Declares a weight of the program.

        Args:
            name: The weight's key in `program.weights`.
            weights: The contents. The program keeps a read-only copy, in the array's own dtype.
                Python floats become float32.

        Returns:
            The parameter's value.

        Raises:
            PirliteError: If the program already has a parameter of that name.
        """
        return self.program.add_parameter(name, weights)

    def set_parameter(self, x: Value, parameter_name: str) -> None:
        """Stores a value in the scope when the call ends, for later calls to read as a parameter.

        Args:
            x: The value to store.
            parameter_name: The name to store it under.
        """
        self.program.add(builtin.SetParameter, x, parameter_name)

    def fetch(self, x: Value, name: str) -> None:
        """Makes a value an output of the program.

        Args:
            x: The value to return.
            name: The output's key in the dict of results.

        Raises:
            PirliteError: If the program already has an output of that name.
        """
        self.program.add(io.Fetch, x, name)

    def shadow_output(self, x: Value, output_name: str) -> None:
        """Gives a value a name in an `InterpreterCore`'s local scope, without making it an output.

        Args:
            x: The value to name.
            output_name: The variable's name. List it in `skip_gc_vars` to read it after a run.
        """
        self.program.add(builtin.ShadowOutput, x, output_name)

    # Ops that two dialects have, or that take a list.

    @overload
    def split(self, vector: Value) -> list[Value]: ...
    @overload
    def split(self, x: Value, sections: Any, axis: Any = 0) -> list[Value]: ...
    def split(self, *args: Any, **kwargs: Any) -> list[Value]:
        """Cuts a tensor into sections along an axis, or unpacks a vector value.

        Call it as `split(x, sections, axis=0)` or as `split(vector)`.

        Args:
            x: The tensor to cut.
            sections: The size of each section. One size may be -1, which takes what is left.
            axis: The axis to cut along.
            vector: A vector value, such as `combine` and `engine` return.

        Returns:
            The sections, or the vector's tensors.

        Examples:
            >>> b = pl.Builder()
            >>> b.split(b.data("x", [5, 2]), [2, -1])
            [<Value tensor<2x2xf32>>, <Value tensor<3x2xf32>>]
        """
        kind = builtin.Split if _is_on_a_vector(args, kwargs) else joining.Split
        return results_of(self.program, self.program.add(kind, *args, **kwargs))

    @overload
    def slice(self, vector: Value, index: int) -> Value: ...
    @overload
    def slice(
        self, x: Value, axes: Any, starts: Any, ends: Any, *, decrease_axis: Any = ()
    ) -> Value: ...
    def slice(self, *args: Any, **kwargs: Any) -> Value:
        """Takes a range along some axes of a tensor, or one tensor of a vector value.

        Call it as `slice(x, axes, starts, ends, decrease_axis=())` or as `slice(vector, index)`.

        Args:
            x: The tensor to slice.
            axes: The axes to take a range of.
            starts: The first index on each of `axes`. A negative index counts from the end.
            ends: The index to stop before, on each of `axes`.
            decrease_axis: Axes whose range holds one element, and which are dropped.
            vector: A vector value, such as `combine` and `engine` return.
            index: The position of a tensor in `vector`.

        Returns:
            The slice, or the vector's tensor.

        Examples:
            >>> b = pl.Builder()
            >>> b.slice(b.data("x", [5, 2]), [0], [1], [4])
            <Value tensor<3x2xf32>>
        """
        kind = builtin.Slice if _is_on_a_vector(args, kwargs) else slicing.Slice
        return self.program.add(kind, *args, **kwargs).result

    def concat(self, x: Value | Sequence[Value], axis: int = 0) -> Value:
        """Joins tensors along an existing axis, as `np.concatenate` does.

        Args:
            x: A list of tensors, or a vector value.
            axis: The axis to join along.

        Returns:
            The joined tensor.
        """
        return self.program.add(joining.Concat, x, axis).result

    def stack(self, x: Value | Sequence[Value], axis: int = 0) -> Value:
        """Joins tensors of one shape along a new axis, as `np.stack` does.

        Args:
            x: A list of tensors, or a vector value.
            axis: The position of the new axis in the result.

        Returns:
            The stacked tensor.
        """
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
        """Adds an op that hands tensors to a registered engine. See `docs/engines.md`.

        Args:
            name: The engine's name.
            inputs: A list of tensors, or a vector value.
            input_names: The name under which the engine gets each input.
            output_names: The name of each of the engine's outputs.
            output_shapes: The shape of each output, with None for an unknown size.
            output_dtypes: The dtype of each output.

        Returns:
            A vector value with the outputs, which `split` unpacks.
        """
        outputs = output_names, output_shapes, output_dtypes
        return self.program.add(EngineOp, name, inputs, input_names, *outputs).result

    def call_extern(self, name: str, /, *arguments: Any) -> Any:
        """Adds a call to a function from `register_extern`. See `docs/extern-functions.md`.

        Args:
            name: The name that the function was registered under.
            *arguments: Values, numbers or arrays. A number takes its parameter's dtype.

        Returns:
            A value, or a list of values if the function has several mutable arguments.

        Raises:
            PirliteError: If no such function is registered, or the arguments do not suit it.
        """
        with self.program.adding(f"extern function {name!r}"):
            function = extern.find_extern(name)
            dtypes = [parameter.dtype for parameter in function.arguments]
            operands = _as_operands(self.program, arguments, dtypes)
            return self.op(
                extern.Apply if function.is_scalar else extern.ExternCall, name, operands
            )

    # Writing in place.

    def assign_out_(self, x: Any, output: Value) -> Value:
        """Overwrites `output` with `x`: ops that are added later and read `output` get `x`.

        Args:
            x: The new contents: a value, a number or an array.
            output: The value to overwrite. A parameter keeps the contents for the next call.

        Returns:
            The value with the new contents.

        Raises:
            PirliteError: If `x` does not fit the type of `output`.
        """
        with self.program.adding("pd_op.assign_out_"):
            expect(isinstance(output, Value), "a value to write into", repr(output))
            copy = self.program.add(arithmetic.Assign, as_operand(self.program, x, output.dtype))
            overwrite_alike(self.program, output, copy.result)
            return copy.result

    def assign_value_(
        self, output: Value, shape: Sequence[int], dtype: DTypeLike, values: Sequence[float]
    ) -> Value:
        """Overwrites `output` with a constant, as `assign_out_` does with a value.

        Args:
            output: The value to overwrite.
            shape: The constant's shape.
            dtype: The constant's dtype.
            values: The constant's elements, as a flat list.

        Returns:
            The value with the new contents.

        Raises:
            PirliteError: If the constant does not fit the type of `output`.
        """
        with self.program.adding("pd_op.assign_value_"):
            result = self.program.add(creation.AssignValue, shape, dtype, values).result
            overwrite_alike(self.program, output, result)
            return result

    def array_write_(self, array: Value, x: Any, i: Any) -> None:
        """Replaces an element of a tensor array, or appends one.

        Args:
            array: The tensor array, as `create_array` returns it.
            x: The tensor to store.
            i: The index of the element to replace, or the array's length to append.
        """
        self.program.add(tensor_arrays.ArrayWrite, array, x, i)

    # Control flow.

    def if_(
        self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None
    ) -> Any:
        """Adds a conditional, of which one branch runs. See `docs/control-flow.md`.

        Args:
            condition: A bool tensor with one element.
            then: A function without arguments that adds the ops for a true condition. It returns a
                value, a list of values, or None.
            otherwise: The same for a false condition. The default adds and returns nothing.

        Returns:
            The result of the branch that runs: a value, a list of values, or None.

        Raises:
            PirliteError: If the branches' results differ in number, dtype or rank.

        Examples:
            >>> b = pl.Builder()
            >>> x = b.data("x", [2])
            >>> b.fetch(b.if_(x.sum() > 0, lambda: x * 2, lambda: -x), "y")
            >>> pl.compile(b.program, opt=0)({"x": [1, -3]})
            {'y': array([-1.,  3.], dtype=float32)}
        """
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
        """Adds a loop that runs while a condition holds. See `docs/control-flow.md`.

        `condition` and `body` only add ops, and may be called several times to do so.

        Args:
            condition: A function that takes the loop values and returns a bool tensor with one
                element.
            body: A function that takes the loop values and returns the next ones.
            values: The initial loop values: values, numbers or arrays.

        Returns:
            The final loop values.

        Raises:
            PirliteError: If the results of `body` do not match the loop values.

        Examples:
            >>> b = pl.Builder()
            >>> (x,) = b.while_(lambda x: x < 100, lambda x: x * 2, [b.data("x", [])])
            >>> b.fetch(x, "y")
            >>> pl.compile(b.program, opt=0)({"x": 3})
            {'y': array(192., dtype=float32)}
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
    """Converts items to operands of the given dtypes. Items past the last dtype use the default."""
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
