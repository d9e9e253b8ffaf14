"""What an engine offers. A plug-in implements this, and so do the built-in engines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from pirlite.builder.builder import Builder
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.runtime.dtypes import Array
from pirlite.runtime.tensor_type import HOST, TensorType

Execute: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]


@attrs.frozen
class EngineRegion:
    """The work of one engine op."""

    input_names: Sequence[str]
    input_types: Sequence[TensorType]
    output_names: Sequence[str]
    output_types: Sequence[TensorType]
    ops: Sequence[Op]
    """The ops of its body, ending in `cf.yield`; or none."""
    name: str = ""
    weights: Mapping[str, Array] = attrs.Factory(dict)
    program: Program | None = None
    """The body as a program of its own, with those inputs, outputs and weights."""
    threads: int = 1


class Engine(ABC):
    name: str
    place: str = HOST
    """Where it wants its inputs, and leaves its outputs. Lowering puts in the copies."""
    min_region_size: int = 3
    """Fewer ops than this are not worth handing over."""
    gives_new_arrays: bool = False
    """A promise never to touch an output again, which saves a copy of it."""

    def supports(self, op: Op) -> bool | str:
        """True if it can run the op, with these attributes and types. A string says why not."""
        return False

    def lower(self, op: Op, b: Builder) -> Any:
        """Like a rewrite: the tensors to use instead of its engine op's, or None to keep the op."""
        return None

    @abstractmethod
    def build(self, region: EngineRegion) -> Execute:
        """Called once for each engine op. The function that it returns is called on each run.

        That takes the inputs, which are read-only, and returns a list of new tensors. Several
        threads may call it at once.
        """

    def release(self, execute: Execute) -> None:
        """Called once with what `build` gave, when nothing can run it any more."""
        return
