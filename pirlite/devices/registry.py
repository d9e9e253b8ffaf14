"""Keeps the types of device and the places that they offer. A type is loaded on first use."""

import os
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, get_args

from pirlite.codegen.c.languages import Language
from pirlite.devices import dlpack
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.interface import Device
from pirlite.devices.loading import installed, load_plug_in, unavailable
from pirlite.dialects.kernel import ENGINE, FEED, PRINT, VIEW
from pirlite.runtime.dtypes import as_dtype
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.tensor_type import HOST

ENTRY_POINTS = "pirlite.devices"
_BUILT_IN = {
    "fake_cpu": "pirlite.devices.fake_cpu:FakeCpu",
    "opencl": "pirlite.devices.opencl:OpenCL",
    "cuda": "pirlite.devices.cuda:Cuda",
}
_TAKEN = (HOST, "numpy", "llvm", VIEW, FEED, ENGINE, PRINT, *_BUILT_IN)
"""Names that a plug-in may not have, because a lowered program uses them for other backends."""
_PADDLES_NAMES = {"gpu": "cuda"}
_DLPACK_TYPES = {
    dlpack.CUDA_TYPE: "cuda",
    dlpack.MANAGED_TYPE: "cuda",
    dlpack.OPENCL_TYPE: "opencl",
}

_devices: dict[str, Device] = {}
_accelerators: dict[tuple[str, int], Accelerator] = {}
_lock = threading.RLock()
_stand_in: ContextVar[Accelerator | None] = ContextVar("stand_in", default=None)


def register_device(device: Device | str | os.PathLike[str]) -> Device:
    """Registers a type of device, so that its name can be used as a place.

    The device replaces an earlier plug-in of the same name. Compiled programs and tensors of the
    replaced device then refuse to run.

    Args:
        device: An instance of a subclass of `Device`, or the path of a C shared library that
            exports `pirlite_device`.

    Returns:
        The registered device.

    Raises:
        PirliteError: If the library cannot be loaded, the device's attributes are invalid, or
            pirlite itself uses the name.
    """
    loaded = _checked(device)
    expect(loaded.name not in _TAKEN, "a name that pirlite does not use", repr(loaded.name))
    with _lock:
        _devices[loaded.name] = loaded
        for key in [key for key in _accelerators if key[0] == loaded.name]:
            _accelerators.pop(key).is_replaced = True  # its buffers mean nothing to the new one
    return loaded


@contextmanager
def standing_in(device: Device) -> Iterator[str]:
    """Yields a temporary place for the device, which only this thread sees inside the block."""
    token = _stand_in.set(accelerator := Accelerator(device, 0))
    try:
        yield accelerator.name
    finally:
        _stand_in.reset(token)


def _checked(device: Any) -> Device:
    if isinstance(device, str | os.PathLike):
        from pirlite.devices.c_library import LibraryDevice

        device = LibraryDevice(device)
    expect(isinstance(device, Device), "an instance of a subclass of Device", repr(device))
    name = getattr(device, "name", None)
    is_named = isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    expect(is_named, "a device's name of letters, digits and _", repr(name))
    languages = (None, *get_args(Language))
    expect(device.language in languages, f"one of {languages} as its language", device.language)
    size = device.max_block_size
    expect(isinstance(size, int) and size >= 1, "a max_block_size of 1 or more", repr(size))
    room = device.max_argument_bytes
    expect(isinstance(room, int | None), "a number or None as its max_argument_bytes", repr(room))
    expect(isinstance(device.dtypes, list | tuple | set), "a list as its dtypes", device.dtypes)
    for dtype in device.dtypes:
        as_dtype(dtype)
    checked: Device = device
    return checked


def _installed() -> set[str]:
    return installed(ENTRY_POINTS).keys() - _TAKEN


def type_names() -> list[str]:
    return sorted({*_BUILT_IN, *_devices, *_installed()})


def find_device(name: str) -> Device:
    """Returns the type of device with this name, and loads it on first use."""
    with _lock:
        if name not in _devices:
            if name not in _BUILT_IN and name not in _installed():
                raise unknown("place", name, [HOST, *type_names()], _PADDLES_NAMES.get(name))
            with unavailable(f"device {name}"):
                _devices[name] = load_plug_in(name, _BUILT_IN, ENTRY_POINTS, _checked)
        return _devices[name]


def places_of(name: str) -> dict[str, str]:
    """Returns the places of one type of device, with their descriptions."""
    device = find_device(name)
    with unavailable(f"device {name}"):
        described = [device.describe(index) for index in range(device.count())]
        expect(described, "at least one such device", "none")
    return {name if device.is_only_one else f"{name}:{i}": x for i, x in enumerate(described)}


def survey_places() -> tuple[dict[str, str], list[str]]:
    """Returns every place with its description, and an error for each unavailable device type."""
    places, complaints = {HOST: platform.machine()}, []
    for name in type_names():
        try:
            places |= places_of(name)
        except PirliteError as error:
            complaints.append(str(error))
    return places, complaints


def list_places() -> dict[str, str]:
    """Lists the places that are available on this machine.

    Every known type of device is loaded. A type that fails to load, or has no device, is left out.

    Returns:
        A description of each place, by a name such as "cpu" or "opencl:0".

    Examples:
        >>> "cpu" in pl.list_places()
        True
    """
    return survey_places()[0]


def find_accelerator(place: str) -> Accelerator | None:
    """Returns a place's accelerator, or None for the host.

    A place without an index means the current device of its type.
    """
    if (stand_in := _stand_in.get()) and stand_in.name == place:
        return stand_in
    parts = isinstance(place, str) and re.fullmatch(r"(\w+)(?::([0-9]{1,9}))?", place)
    if not parts or (parts[1] == HOST and int(parts[2] or 0)):
        raise unknown("place", place, [HOST, *type_names()])
    if (name := parts[1]) == HOST:
        return None
    with _lock:
        device = find_device(name)
        with unavailable(f"device {name}"):
            index = device.current() if parts[2] is None else int(parts[2])
        if (name, index) not in _accelerators:
            if index >= len(places := places_of(name)):
                raise unknown("place", place, [HOST, *places])
            _accelerators[name, index] = Accelerator(device, index)
        return _accelerators[name, index]


def place_called(place: str) -> str:
    """Returns the full name of a place, such as "opencl:0" for "opencl"."""
    accelerator = find_accelerator(place)
    return accelerator.name if accelerator else HOST


def place_of_dlpack(kind: int, index: int) -> Accelerator | None:
    """Returns the accelerator for a DLPack device type and index, or None for host memory."""
    if kind in (dlpack.HOST_TYPE, *dlpack.PINNED_HOST_TYPES):
        return None
    names = [name for name, device in _devices.items() if device.dlpack_type == kind]
    names = [_DLPACK_TYPES[kind]] if kind in _DLPACK_TYPES else names
    expect(len(names) == 1, f"one known device of DLPack's type {kind}", names or "none")
    return find_accelerator(f"{names[0]}:{index}")
