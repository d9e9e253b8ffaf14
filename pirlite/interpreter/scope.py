"""Named tensors, in a tree of scopes."""

from collections.abc import Iterator
from typing import TypeAlias

from numpy.typing import ArrayLike

from pirlite.devices.tensor import DeviceTensor, Tensor
from pirlite.ir.lod import LoDTensor
from pirlite.ir.weights import frozen
from pirlite.runtime.errors import PirliteError, expect

Variable: TypeAlias = Tensor | LoDTensor


def _unchanging(name: str, value: ArrayLike | DeviceTensor) -> Tensor:
    return value.copy() if isinstance(value, DeviceTensor) else frozen(value, f"variable {name!r}")


class Scope:
    """Holds parameters and the values that a run keeps. Look-ups go on to the parents."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        expect(isinstance(parent, Scope | None), "a Scope as parent", type(parent).__name__)
        self.parent = parent
        self.kids: list[Scope] = []
        self._variables: dict[str, Variable | None] = {}  # None marks a released variable
        self._edits = 0

    def new_scope(self) -> "Scope":
        """A child, which this scope keeps in `kids`."""
        self.kids.append(child := Scope(self))
        return child

    def drop_kids(self) -> None:
        self.kids.clear()

    def set_var(self, name: str, value: ArrayLike | DeviceTensor) -> None:
        """Store a read-only copy, here. It hides a variable of that name in a parent."""
        if isinstance(value, LoDTensor):
            self._put(name, LoDTensor(_unchanging(name, value.array), value.lod))
        else:
            self._put(name, _unchanging(name, value))

    def find_var(self, name: str) -> Variable | None:
        """The variable in the nearest scope that has it, or None."""
        owner = next((scope for scope in self._chain() if name in scope._variables), None)
        return owner.find_local_var(name) if owner else None

    def find_local_var(self, name: str) -> Variable | None:
        if name in self._variables and self._variables[name] is None:
            raise PirliteError(
                f"variable {name!r} was released after its last use; "
                f"to keep it, give the InterpreterCore skip_gc_vars={{{name!r}}}"
            )
        return self._variables.get(name)

    def local_var_names(self) -> list[str]:
        """The variables here that hold a tensor."""
        return [name for name, value in self._variables.items() if value is not None]

    def erase(self, name: str) -> None:
        self._variables.pop(name, None)
        self._edits += 1

    def _put(self, name: str, value: Variable | None) -> None:
        self._variables[name] = value
        self._edits += 1

    def _revision(self) -> int:
        """Grows whenever a look-up from here may give something else."""
        return self._edits + (self.parent._revision() if self.parent else 0)

    def _chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent
