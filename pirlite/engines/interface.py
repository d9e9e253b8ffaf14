"""Defines `Engine`, the interface that plug-ins and the built-in engines implement."""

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
    """The part of a program that one engine op hands to an engine. `Engine.build` receives it."""

    input_names: Sequence[str]
    """The names of the inputs, in the order in which each run passes them."""
    input_types: Sequence[TensorType]
    """The types of the inputs. A size of None may differ from run to run."""
    output_names: Sequence[str]
    """The names of the outputs, in the order in which each run must return them."""
    output_types: Sequence[TensorType]
    """The types of the outputs, against which each run's results are checked."""
    ops: Sequence[Op]
    """The ops of the engine op's body, ending in `cf.yield`. Empty if the op has no body."""
    name: str = ""
    """The region's name, such as "region_0"."""
    weights: Mapping[str, Array] = attrs.Factory(dict)
    """The weights that the body reads, by name."""
    program: Program | None = None
    """The body as a program, with these inputs, outputs and weights. None if there is no body."""
    threads: int = 1
    """The number of threads that the program was compiled for."""


class Engine(ABC):
    """The base class of an adapter for another runtime, like an ONNX Runtime execution provider.

    `compile(program, engines=[...])` hands each engine the largest regions of ops that it supports,
    and runs the rest on pirlite's kernels. A subclass defines `name` and `build`, and usually
    `supports`. docs/engines.md has a whole example.
    """

    name: str
    """The name by which `engines=[...]` and engine ops refer to the engine."""
    place: str = HOST
    """Where the engine takes its inputs and leaves its outputs. Lowering inserts the copies."""
    min_region_size: int = 3
    """The fewest ops that are worth handing over. Smaller groups stay with pirlite."""
    gives_new_arrays: bool = False
    """Whether the engine never touches an output after returning it, which saves a copy."""

    def supports(self, op: Op) -> bool | str:
        """Says whether the engine can run an op. By default it supports none.

        Args:
            op: The op, with its attributes and types.

        Returns:
            True if it can. Otherwise False, or a string with the reason for `partition` to report.
        """
        return False

    def lower(self, op: Op, b: Builder) -> Any:
        """Replaces one of this engine's ops with other ops, as a rewrite does. This is optional.

        Args:
            op: The engine op.
            b: A builder for the replacement.

        Returns:
            The tensors to use instead of the op's results, or None to keep the op.
        """
        return None

    @abstractmethod
    def build(self, region: EngineRegion) -> Execute:
        """Prepares a region for running. pirlite calls this once for each engine op.

        Args:
            region: The ops, inputs, outputs and weights.

        Returns:
            The function that each run calls. It takes a list of read-only inputs, and returns a
            list of new tensors. Several threads may call it at once.
        """

    def release(self, execute: Execute) -> None:
        """Frees a region's resources. pirlite calls this once, when nothing can run the region.

        Args:
            execute: The function that `build` returned.
        """
        return
