"""Represents scalar expressions as a graph of a few primitives that any target has.

| Primitive | Meaning |
|---|---|
| `input`, `constant`, `length` | Input number `detail`; the bytes in `detail`; the row's length |
| `add`, `sub`, `mul`, `div`, `neg` | IEEE on floats. Integers wrap, and `div` truncates |
| `fma` | a * b + c, rounded once or twice |
| `sqrt`, `abs`, `floor`, `ceil`, `trunc`, `rint` | On floats |
| `lt`, `le`, `eq`, `ne` | Only `ne` holds for a NaN |
| `and`, `or`, `xor`, `shl`, `shr` | On integers and bools. `shr` keeps the sign |
| `select` | b if a, or else c |
| `convert`, `bitcast` | To the node's dtype. A float saturates to an integer, and NaN gives 0 |
| `libm`, `extern` | The C library's function, or the registered one, that `detail` names |
| `reduce` | Over the row, by `detail`: `add`, `max` or `min`. The last two skip NaN |

There are no 16-bit floats: they are loaded as int16 and computed in float32.
"""

from typing import Any, NamedTuple, NoReturn

import attrs
import numpy as np

from pirlite.runtime.dtypes import BOOL, DType, as_dtype


class NotGenerated(Exception):
    """A formula needs something that the primitives do not offer, so NumPy runs it."""


def require(holds: object) -> None:
    """Raises `NotGenerated` unless the condition holds."""
    if not holds:
        raise NotGenerated


class FormulaNode(NamedTuple):
    primitive: str
    dtype: DType
    operands: tuple[int, ...] = ()
    """The positions of earlier nodes."""
    detail: Any = None


def neutral_of(reduction: FormulaNode) -> float:
    """Returns the identity element from which a reduction starts."""
    dtype = reduction.dtype
    ends = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    return {"add": 0, "max": ends[0], "min": ends[1]}[reduction.detail]


class Graph:
    """The nodes of a formula, in order. Equal nodes are stored once."""

    def __init__(self) -> None:
        self.positions: dict[FormulaNode, int] = {}

    def add(self, primitive: str, dtype: DType, *operands: "Term", detail: Any = None) -> "Term":
        node = FormulaNode(primitive, dtype, tuple(term.position for term in operands), detail)
        return Term(self, self.positions.setdefault(node, len(self.positions)), dtype)

    def constant(self, number: Any, dtype: DType) -> "Term":
        """Returns a number as a term of `dtype`, or raises `NotGenerated` if it does not fit.

        As in NumPy, a Python number takes the dtype that it meets, unless that is too narrow.
        """
        if isinstance(number, Term):
            require(number.dtype == dtype)
            return number
        if isinstance(number, np.generic | np.ndarray):
            require(number.shape == () and number.dtype == dtype)
        elif dtype.kind == "f":
            require(isinstance(number, int | float))
        elif dtype == BOOL:
            require(isinstance(number, bool))
        else:
            require(isinstance(number, int) and np.array(number).astype(dtype).item() == number)
        with np.errstate(over="ignore"):
            return self.add("constant", dtype, detail=np.array(number, dtype).tobytes())


def _operator(primitive: str, kinds: str, *, swapped: bool = False) -> Any:
    def apply(self: "Term", other: Any) -> "Term":
        used = {"add": "or", "mul": "and"}.get(primitive) if self.dtype == BOOL else None
        require(used or self.dtype.kind in kinds)
        is_test = primitive in ("lt", "le", "eq", "ne")
        if is_test and self.dtype == BOOL and isinstance(other, int) and other in (0, 1):
            other = bool(other)
        pair = (self.like(other), self) if swapped else (self, self.like(other))
        return self.graph.add(used or primitive, BOOL if is_test else self.dtype, *pair)

    return apply


@attrs.frozen(eq=False)
class Term:
    """A node of a graph. Python's operators on it add nodes."""

    graph: Graph
    position: int
    dtype: DType

    __array_ufunc__ = None

    def like(self, number: Any) -> "Term":
        """Returns a number as a term of this term's dtype."""
        return self.graph.constant(number, self.dtype)

    def apply(self, primitive: str, *others: Any, detail: Any = None) -> "Term":
        return self.graph.add(primitive, self.dtype, self, *map(self.like, others), detail=detail)

    def to(self, dtype: Any) -> "Term":
        return self if self.dtype == dtype else self.graph.add("convert", as_dtype(dtype), self)

    def view(self, dtype: Any) -> "Term":
        return self.graph.add("bitcast", as_dtype(dtype), self)

    def fma(self, factor: Any, addend: Any) -> "Term":
        return self.apply("fma", factor, addend)

    def choose(self, chosen: Any, otherwise: Any) -> "Term":
        """Selects by this condition, like `np.where`. At least one choice must be a term."""
        model = chosen if isinstance(chosen, Term) else otherwise
        require(self.dtype == BOOL and isinstance(model, Term))
        return self.graph.add("select", model.dtype, self, *map(model.like, (chosen, otherwise)))

    __add__ = __radd__ = _operator("add", "iuf")
    __mul__ = __rmul__ = _operator("mul", "iuf")
    __sub__, __rsub__ = _operator("sub", "iuf"), _operator("sub", "iuf", swapped=True)
    __truediv__, __rtruediv__ = _operator("div", "f"), _operator("div", "f", swapped=True)
    __and__ = __rand__ = _operator("and", "biu")
    __or__ = __ror__ = _operator("or", "biu")
    __xor__ = __rxor__ = _operator("xor", "biu")
    __lt__, __gt__ = _operator("lt", "biuf"), _operator("lt", "biuf", swapped=True)
    __le__, __ge__ = _operator("le", "biuf"), _operator("le", "biuf", swapped=True)
    __eq__, __ne__ = _operator("eq", "biuf"), _operator("ne", "biuf")

    def __lshift__(self, bits: int) -> "Term":
        return self._shifted("shl", bits)

    def __rshift__(self, bits: int) -> "Term":
        return self._shifted("shr", bits)

    def _shifted(self, primitive: str, bits: int) -> "Term":
        require(self.dtype.kind in "iu" and bits in range(8 * self.dtype.itemsize))
        return self.apply(primitive, bits)

    def __neg__(self) -> "Term":
        require(self.dtype != BOOL)
        return self.apply("neg")

    def __invert__(self) -> "Term":
        require(self.dtype.kind != "f")
        return self.apply("xor", ~np.zeros((), self.dtype))

    def __abs__(self) -> "Term":
        return self.apply("abs") if self.dtype.kind == "f" else (self < 0).choose(-self, self)

    def _refuse(self, *_: object) -> NoReturn:
        raise NotGenerated

    # On arrays, `+=` would also change the term's other names.
    __bool__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse
    __iand__ = __ior__ = __ixor__ = _refuse
