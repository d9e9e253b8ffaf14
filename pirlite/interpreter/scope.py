"""Defines `Scope`, which holds named tensors in a tree of scopes."""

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
    """A table of named tensors: parameters, and the values that an `InterpreterCore` keeps.

    A name that a scope lacks is looked up in its ancestors.

    Args:
        parent: The enclosing scope, if any.

    Examples:
        >>> outer = pl.Scope()
        >>> outer.set_var("w", np.arange(3))
        >>> inner = outer.new_scope()
        >>> inner.find_var("w"), inner.find_local_var("w")
        (array([0, 1, 2]), None)
    """

    def __init__(self, parent: "Scope | None" = None) -> None:
        expect(isinstance(parent, Scope | None), "a Scope as parent", type(parent).__name__)
        self.parent = parent
        self.kids: list[Scope] = []
        self._variables: dict[str, Variable | None] = {}  # None marks a released variable
        self._edits = 0

    def new_scope(self) -> "Scope":
        """Returns a new child scope, which this scope keeps in `kids` until `drop_kids`."""
        self.kids.append(child := Scope(self))
        return child

    def drop_kids(self) -> None:
        """Forgets the child scopes that `new_scope` made."""
        self.kids.clear()

    def set_var(self, name: str, value: ArrayLike | DeviceTensor) -> None:
        """Stores a variable in this scope, where it hides any of the same name in an ancestor.

        Args:
            name: The variable's name.
            value: An array, a `DeviceTensor` or a `LoDTensor`. The scope keeps a read-only copy.
        """
        if isinstance(value, LoDTensor):
            self._put(name, LoDTensor(_unchanging(name, value.array), value.lod))
        else:
            self._put(name, _unchanging(name, value))

    def find_var(self, name: str) -> Variable | None:
        """Returns the variable from the nearest scope that has the name, or None.

        Raises:
            PirliteError: If the variable was released because `skip_gc_vars` does not list it.
        """
        owner = next((scope for scope in self._chain() if name in scope._variables), None)
        return owner.find_local_var(name) if owner else None

    def find_local_var(self, name: str) -> Variable | None:
        """Returns the variable from this scope, without looking in its ancestors, or None.

        Raises:
            PirliteError: If the variable was released because `skip_gc_vars` does not list it.
        """
        if name in self._variables and self._variables[name] is None:
            raise PirliteError(
                f"variable {name!r} was released after its last use; "
                f"to keep it, give the InterpreterCore skip_gc_vars={{{name!r}}}"
            )
        return self._variables.get(name)

    def local_var_names(self) -> list[str]:
        """Returns the names of this scope's own variables, without the released ones."""
        return [name for name, value in self._variables.items() if value is not None]

    def erase(self, name: str) -> None:
        """Removes the variable from this scope, if it is there."""
        self._variables.pop(name, None)
        self._edits += 1

    def _put(self, name: str, value: Variable | None) -> None:
        self._variables[name] = value
        self._edits += 1

    def _revision(self) -> int:
        """Returns a number that grows whenever this scope or an ancestor changes."""
        return self._edits + (self.parent._revision() if self.parent else 0)

    def _chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent
