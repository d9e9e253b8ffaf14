"""A model's 16-bit floats are computed in float32 from node to node, as ONNX Runtime does it.

They are rounded at a `Cast`, at an output, and where they cross the edge of a subgraph.
"""

from collections.abc import Sequence
from typing import Any

from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, DType, is_half


def _is_half(item: Any) -> bool:
    return isinstance(item, Value) and is_half(item.dtype)


def _type_name(formal: Sequence[Any], position: int) -> str:
    """Such as "T". The last parameter may stand for several, and without a schema all are alike."""
    return formal[min(position, len(formal) - 1)].type_str if formal else ""


class Halves:
    def __init__(self) -> None:
        self._unrounded: dict[Value, Value] = {}

    def widened(self, operands: Sequence[Any], schema: Any) -> tuple[list[Any], dict[str, DType]]:
        """The operands in float32, and the dtypes that the schema's type names stood for."""
        formal = schema.inputs if schema and any(map(_is_half, operands)) else ()
        dtypes = {_type_name(formal, at): x.dtype for at, x in enumerate(operands) if _is_half(x)}
        return [self._wide(x) if _is_half(x) else x for x in operands], dtypes

    def _wide(self, x: Value) -> Value:
        return self._unrounded[x] if x in self._unrounded else x.astype(FLOAT32)

    def rounded(self, results: Sequence[Any], schema: Any, dtypes: dict[str, DType]) -> list[Any]:
        """The results in the dtypes that ONNX gives them. A later node reads past the cast."""
        formal, rounded = schema.outputs if schema and dtypes else (), list(results)
        for at, x in enumerate(results):
            dtype = dtypes.get(_type_name(formal, at))
            if dtype is not None and isinstance(x, Value) and x.dtype == FLOAT32:
                rounded[at] = x.astype(dtype)
                self._unrounded[rounded[at]] = x
        return rounded
