"""An engine for tests. It works in the fake device's memory, and copies inputs to outputs."""

from collections.abc import Callable, Sequence

from pirlite.devices.fake_cpu import FakeCpu
from pirlite.devices.interface import Tensor, find_device
from pirlite.engines.interface import Engine, EngineRegion
from pirlite.ir.errors import expect


class FakeEngine(Engine):
    """Output 0 is a copy of input 0, and so on. Further inputs are unused."""

    name = "fake_cpu"
    place = FakeCpu.name

    def build(self, region: EngineRegion) -> Callable[[Sequence[Tensor]], Sequence[Tensor]]:
        device, count = find_device(self.place), len(region.output_names)
        assert isinstance(device, FakeCpu)
        expect(not region.ops, "an empty body, since this engine only copies", "ops")
        expect(
            len(region.input_names) >= count, f"at least {count} inputs", len(region.input_names)
        )
        return lambda inputs: [device.duplicate(tensor) for tensor in inputs[:count]]
