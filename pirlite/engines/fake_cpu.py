"""Implements an engine for tests, which copies inputs to outputs on the fake device."""

from collections.abc import Callable, Sequence

from pirlite.devices.tensor import DeviceTensor
from pirlite.engines.interface import Engine, EngineRegion
from pirlite.runtime.errors import expect


class FakeEngine(Engine):
    """Output 0 is a copy of input 0, and so on. Further inputs are unused."""

    name = place = "fake_cpu"
    gives_new_arrays = True

    def build(self, region: EngineRegion) -> Callable[[Sequence[DeviceTensor]], list[DeviceTensor]]:
        count, inputs = len(region.output_names), len(region.input_names)
        expect(not region.ops, "an empty body, since this engine only copies", "ops")
        expect(inputs >= count, f"at least {count} inputs", inputs)
        return lambda tensors: [tensor.copy() for tensor in tensors[:count]]
