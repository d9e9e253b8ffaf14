"""What an engine offers, and the registry of engines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pirlite.ir.errors import expect, unknown
from pirlite.ir.op import Op
from pirlite.ir.types import HOST, TensorType


@attrs.frozen
class EngineRegion:
    """The work of one engine op."""

    input_names: Sequence[str]
    input_types: Sequence[TensorType]
    output_names: Sequence[str]
    output_types: Sequence[TensorType]
    ops: Sequence[Op]
    """The ops of its body, ending in `cf.yield`; or none."""


class Engine(ABC):
    name: str
    place: str = HOST
    """Where it wants its inputs, and leaves its outputs. Lowering puts in the copies."""

    @abstractmethod
    def build(self, region: EngineRegion) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """Called once for each engine op. The function that it returns is called on each run.

        That takes the inputs, which are read-only, and returns a list of new tensors. Several
        threads may call it at once.
        """


_ENGINES: dict[str, Engine] = {}


def register_engine(engine: Engine) -> None:
    """Make an engine known by its name. It replaces an earlier one of that name."""
    expect(isinstance(engine, Engine), "an instance of a subclass of Engine", repr(engine))
    expect(isinstance(getattr(engine, "name", None), str), "an engine with a name", repr(engine))
    _ENGINES[engine.name] = engine


def find_engine(name: str) -> Engine:
    if not isinstance(name, str) or name not in _ENGINES:
        raise unknown("engine", name, _ENGINES)
    return _ENGINES[name]
