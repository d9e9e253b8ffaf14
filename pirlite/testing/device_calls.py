"""These conformance checks call the methods of a `Device` directly."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from pirlite.codegen.c.languages import KernelParameter, whole_source
from pirlite.devices.accelerator import bytes_of
from pirlite.devices.interface import BUFFER, Argument, Device
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption


@contextlib.contextmanager
def _stream_and_buffers(device: Device, *sizes: int) -> Iterator[tuple[Any, list[Any]]]:
    stream, buffers = device.create_stream(), list(map(device.allocate, sizes))
    yield stream, buffers
    device.synchronize(stream)
    for buffer in buffers:
        device.free(buffer)
    device.destroy_stream(stream)


def _read(device: Device, buffer: Any, count: int, dtype: str, stream: Any) -> Array:
    device.copy_to_host(bytes_of(array := np.zeros(count, dtype)), buffer, stream)
    device.synchronize(stream)
    return array


def _expect_equal(found: Array, wanted: Any, what: str) -> None:
    expect(np.array_equal(found, wanted), what, f"{found[:6]} for {np.asarray(wanted)[:6]}")


def current_device(device: Device) -> None:
    """Checks that each device index can be made current."""
    own = device.current()
    for index in [*range(device.count()), own]:
        device.set_current(index)
        expect(device.current() == index, f"device {index} to be current", device.current())


def copies(device: Device) -> None:
    """Checks copies to, on and from the device, and that a host array may be reused at once."""
    for size in (1, 7, 2**20 + 3):
        data = np.random.default_rng(size).integers(1, 256, size, np.uint8)
        with _stream_and_buffers(device, size + 8, size + 8) as (stream, (first, second)):
            device.copy_to_device(second, np.zeros(size + 8, np.uint8), stream)
            device.copy_to_device(first, np.full(size + 8, 255, np.uint8), stream)
            device.copy_to_device(first, lent := data.copy(), stream)
            lent[:] = 0
            _expect_equal(
                _read(device, first, size, "uint8", stream), data, "the bytes that went in"
            )
            device.copy_on_device(second, first, size, stream)
            found = _read(device, second, size + 8, "uint8", stream)
            _expect_equal(found, [*data, *[0] * 8], f"a copy of just {size} bytes on the device")


def streams_and_events(device: Device) -> None:
    """Checks that a stream that waits for an event sees the work before that event."""
    data = np.random.default_rng(0).integers(0, 256, 2**22, np.uint8)
    with _stream_and_buffers(device, *[data.size] * 3) as (first, (source, between, target)):
        second = device.create_stream()
        device.copy_to_device(source, data, first)
        device.copy_on_device(between, source, data.size, first)
        device.wait_event(second, made := device.record_event(first))
        device.copy_on_device(target, between, data.size, second)
        device.synchronize_event(copied := device.record_event(second))
        found = _read(device, target, data.size, "uint8", first)
        _expect_equal(found, data, "one stream to see the work that it waited for")
        for event in (made, copied):
            device.destroy_event(event)
        device.destroy_stream(second)


def source_that_is_wrong(device: Device) -> None:
    """Checks that compiling invalid source fails."""
    try:
        device.function(device.compile("this is not a kernel"), "nothing")
    except Exception as error:  # any exception is a failure, as it should be
        reraise_interruption(error)
        return
    raise PirliteError("expected a failure, found none")


def arguments_grid_and_shared_memory(device: Device) -> None:
    """Checks a launch, with a kernel in which each thread passes a number to its neighbour."""
    assert device.language
    threads = 1 if device.language == "c" else min(device.max_block_size, 8)
    wide = "float64" if "float64" in device.dtypes else "float32"
    scalars = [Argument("int32", -7), Argument("float32", 0.5), Argument("int64", 2**40)]
    scalars.append(Argument(wide, 3.0))
    parameters = [KernelParameter("GLOBAL i64 *", "out")]
    parameters += [
        KernelParameter(x.type[0] + x.type[-2:], name)
        for x, name in zip(scalars, "abcd", strict=True)
    ]
    body = [
        "SHARED i64 *passed = (SHARED i64 *)shared;",
        "passed[thread] = c + a * thread + (i64)(b * d * 200) * block;",
        "BARRIER;",
        f"out[block * {threads} + thread] = passed[(thread + 1) % {threads}];",
    ]
    module = device.compile(
        whole_source(device.language, "neighbours", parameters, body, threads, 8 * threads)
    )
    with _stream_and_buffers(device, 8 * 3 * threads) as (stream, (out,)):
        arguments, kernel = [Argument(BUFFER, out), *scalars], device.function(module, "neighbours")
        device.launch(kernel, arguments, (3, 1, 1), (threads, 1, 1), 8 * threads, stream)
        wanted = [
            2**40 - 7 * ((t + 1) % threads) + 300 * b for b in range(3) for t in range(threads)
        ]
        _expect_equal(
            _read(device, out, 3 * threads, "int64", stream), wanted, "what the kernel computes"
        )
    device.unload(module)
