"""This module keeps 16-bit floats in float32 between imported nodes, as ONNX Runtime does.

Values are rounded at a `Cast`, at an output, and where they enter or leave a subgraph.
"""

from collections.abc import Sequence
from typing import Any

from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, DType, is_half


def _is_half(item: Any) -> bool:
    return isinstance(item, Value) and is_half(item.dtype)


def _type_name(formal: Sequence[Any], position: int) -> str:
    """Returns the type parameter, such as "T", of the input or output at `position`.

    The last formal parameter may be variadic. Without a schema all positions share one name.
    """
    return formal[min(position, len(formal) - 1)].type_str if formal else ""


class Halves:
    """Widens 16-bit float operands, and remembers the float32 source of each rounded result."""

    def __init__(self) -> None:
        self._unrounded: dict[Value, Value] = {}

    def widened(self, operands: Sequence[Any], schema: Any) -> tuple[list[Any], dict[str, DType]]:
        """Returns the operands with halves as float32, and each type parameter's old dtype."""
        formal = schema.inputs if schema and any(map(_is_half, operands)) else ()
        dtypes = {_type_name(formal, at): x.dtype for at, x in enumerate(operands) if _is_half(x)}
        return [self._wide(x) if _is_half(x) else x for x in operands], dtypes

    def _wide(self, x: Value) -> Value:
        return self._unrounded[x] if x in self._unrounded else x.astype(FLOAT32)

    def rounded(self, results: Sequence[Any], schema: Any, dtypes: dict[str, DType]) -> list[Any]:
        """Casts the results to their ONNX dtypes. Later nodes read the unrounded values."""
        formal, rounded = schema.outputs if schema and dtypes else (), list(results)
        for at, x in enumerate(results):
            dtype = dtypes.get(_type_name(formal, at))
            if dtype is not None and isinstance(x, Value) and x.dtype == FLOAT32:
                rounded[at] = x.astype(dtype)
                self._unrounded[rounded[at]] = x
        return rounded
