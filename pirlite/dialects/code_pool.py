"""The code pool holds user-written kernels, which a `fusion_group` op launches by name."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import attrs
import numpy as np

from pirlite.dialects.extern import Extern, ExternOp, ExternParameter, native_function
from pirlite.ir.attributes import Stored, converter_for
from pirlite.ir.fields import Vector
from pirlite.ir.sizes import ensured
from pirlite.ir.types import VectorType, product, same_shape
from pirlite.runtime.dtypes import INT32, Array, as_dtype
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.tensor_type import TensorType

PADDLE_DTYPE_CODES = {
    **{"bool": 0, "int16": 1, "int32": 2, "int64": 3, "float16": 4, "float32": 5, "float64": 6},
    **{"uint8": 20, "int8": 21, "bfloat16": 22},
}
_DEVICE_LANGUAGES = ("c", "opencl", "cuda")
_MOST_ELEMENTS = 2**31 - 1
"""A kernel receives the element count as a C `int`."""


@attrs.frozen
class PooledCode:
    """A registered kernel for one language, with the dtypes of its inputs and outputs."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    symbol: str
    code: Extern | str
    """A native function, or a device's source."""


_POOL: dict[str, dict[str | None, PooledCode]] = {}
"""The registered kernels, by name and then by language. The language None is native CPU code."""


def _dtype_name(given: Any) -> str:
    if not isinstance(given, int | np.integer):
        return as_dtype(given).name
    names = {code: name for name, code in PADDLE_DTYPE_CODES.items()}
    expect(given in names, f"a dtype, or one of Paddle's codes {list(names)}", given)
    return names[int(given)]


_dtype_names = converter_for(Sequence[Annotated[str, _dtype_name]])
_DTypeNames: TypeAlias = Annotated[Sequence[str], _dtype_names, Stored.I32]


def register_code(
    name: str,
    source: Any,
    *,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    language: str | None = None,
    symbol: str | None = None,
) -> None:
    """Registers an elementwise kernel, for `fusion_group` ops whose `func_name` is `name`.

    The kernel takes the number of elements as an `int`, then a pointer to each input, and then a
    pointer to each output. All the tensors have one shape. One name may have native code for the
    CPU, and source text for each device language. A device without source for the name leaves the
    op to the CPU. docs/extern-functions.md says how each kind of device launches the kernel.

    Args:
        name: The name that ops give as `func_name`. It keeps its code for the life of the process.
        source: With a `language`, the source text. Without one, native code for the CPU: a shared
            library (a path or a `ctypes.CDLL`), a ctypes function or a Numba `cfunc`.
        inputs: The dtype of each input, or Paddle's integer code for it. At least one is needed.
        outputs: The dtype of each output, in the same form. At least one is needed.
        language: "opencl", "cuda" or "c" for a device's source text, or None for native code.
        symbol: The kernel's name in the library or the source text, if that differs from `name`.

    Raises:
        PirliteError: If an argument is invalid, native code cannot be resolved or declares another
            prototype, or `name` already has other code or dtypes for this language.

    Example:
        A kernel `void twice(int count, const float *x, float *y)` from a shared library::

            pl.register_code("twice", "./libtwice.so", inputs=["float32"], outputs=["float32"])
            b = pl.Builder()
            dtypes = {"inputs_dtype": ["float32"], "outs_dtype": ["float32"]}
            (y,) = b.fusion_group([b.data("x", [None])], func_name="twice", **dtypes)
    """
    try:
        expect(isinstance(name, str) and name, "a name", repr(name))
        expect(isinstance(symbol, str | None), "a name as symbol", repr(symbol))
        read, written, symbol = _dtype_names(inputs), _dtype_names(outputs), symbol or name
        expect(read and written, "at least one input and one output", "none")
        if language is None:
            arguments = (ExternParameter(INT32, is_tensor=False), *_pointers(read))
            source = native_function(source, symbol, None, arguments, _pointers(written))
        elif language not in _DEVICE_LANGUAGES:
            raise unknown("language", language, _DEVICE_LANGUAGES)
        else:
            expect(isinstance(source, str), f"source text in {language}", repr(source))
        code = PooledCode(read, written, symbol, source)
        # Compiled programs hold on to the code, and have checked their ops against its dtypes.
        is_same = _POOL.setdefault(name, {}).setdefault(language, code) == code
        expect(is_same, "a new name", "one that has other code or dtypes")
    except PirliteError as error:
        raise PirliteError(f"code {name!r}: {error}") from None


def _pointers(dtypes: Sequence[str]) -> tuple[ExternParameter, ...]:
    return tuple(ExternParameter(as_dtype(dtype), is_tensor=True) for dtype in dtypes)


class LaunchCode(ExternOp, name="extern.fusion_group"):
    """Launches [registered code](extern-functions.md#the-code-pool) on tensors of one shape."""

    values: Vector
    func_name: str
    inputs_dtype: _DTypeNames
    outs_dtype: _DTypeNames
    type_: int = 0

    def infer(self, values: VectorType) -> VectorType:
        expect(self.type_ == 0, "a type of 0, which is elementwise", self.type_)
        expect(self.inputs_dtype and self.outs_dtype, "at least one input and one output", "none")
        found = [x.dtype.name for x in values.elements]
        expect(found == list(self.inputs_dtype), f"inputs of {list(self.inputs_dtype)}", found)
        shape = values.elements[0].shape
        for x in values.elements[1:]:
            shape = same_shape("the inputs", shape, x.shape)
        count = product(shape)
        expect(count is None or ensured(count <= _MOST_ELEMENTS), "under 2**31 elements", count)
        return VectorType(TensorType(shape, dtype) for dtype in self.outs_dtype)

    def code_in(self, language: str | None) -> PooledCode | None:
        """Returns the kernel registered for `language`, or None if there is none.

        Also checks the op's dtypes against the kernel's, which only the pool knows.
        """
        if self.func_name not in _POOL:
            raise PirliteError(f"{unknown('code', self.func_name, _POOL)} (see register_code)")
        if code := _POOL[self.func_name].get(language):
            wanted = f"{list(code.inputs)} to {list(code.outputs)}"
            found = f"{list(self.inputs_dtype)} to {list(self.outs_dtype)}"
            expect(wanted == found, f"the dtypes of {self.func_name!r}, {wanted}", found)
        return code

    def native_code(self) -> Extern:
        if (code := self.code_in(None)) is None:
            languages = " and ".join(map(str, _POOL[self.func_name]))
            raise PirliteError(
                f"{self.func_name!r} has code only for {languages} devices; run it on one, or "
                "register native code too"
            )
        assert isinstance(code.code, Extern)
        return code.code

    def reference(self, values: tuple[Array, ...]) -> tuple[Array, ...]:
        function = self.native_code().c_function
        dense = [np.array(x, order="C", copy=None) for x in values]
        types = self.infer(VectorType(map(TensorType.of, dense))).elements
        results = tuple(np.zeros(type.sizes, type.dtype) for type in types)
        if dense[0].size:
            function(dense[0].size, *(x.ctypes.data for x in (*dense, *results)))
        return results


# `FusionGroup` is also named pd_op.fusion_group, and builds this class when given a `func_name`.
# Only the reader of Paddle files, which hold no bodies, finds this class by its registered name.
REGISTERED_NAME, LaunchCode.name = LaunchCode.name, "pd_op.fusion_group"
