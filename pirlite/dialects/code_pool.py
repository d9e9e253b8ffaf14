"""The code pool, and the form of `fusion_group` that launches code from it by name."""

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
"""The count is a C `int`."""


@attrs.frozen
class PooledCode:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    symbol: str
    code: Extern | str
    """A native function, or a device's source."""


_POOL: dict[str, dict[str | None, PooledCode]] = {}
"""By name, and then by language. None is the CPU."""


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
    """Put code in the pool, for `fusion_group` ops whose `func_name` is `name`.

    It takes the number of elements as an `int`, and then a pointer for each of the dtypes in
    `inputs` and `outputs`. `source` is text in a device's `language` or, without one, whatever
    `register_extern` takes.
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
        """A program says which dtypes it passes, but only the pool knows which the code takes."""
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


# A group with a body has this name too, and hands over to this class when it gets a `func_name`.
# Only a Paddle file, which holds no bodies, comes here by the name in the registry.
REGISTERED_NAME, LaunchCode.name = LaunchCode.name, "pd_op.fusion_group"
