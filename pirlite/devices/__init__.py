"""The places where tensors live and kernels run."""

from pirlite.devices.cpu import Cpu
from pirlite.devices.fake_cpu import FakeCpu
from pirlite.devices.interface import register_device

register_device(Cpu())
register_device(FakeCpu())
