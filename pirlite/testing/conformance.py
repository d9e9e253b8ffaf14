"""`check_device` is the conformance suite that any device's author can run."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np

from pirlite.builder.builder import Builder
from pirlite.compiler import compile
from pirlite.debug.compare import compare, tolerances
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.interface import Device
from pirlite.devices.registry import find_accelerator
from pirlite.runtime.dtypes import as_dtype
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.progress import progress
from pirlite.runtime.random_stream import seeded
from pirlite.testing import device_calls
from pirlite.testing.device_programs import TRIALS, Trial
from pirlite.testing.random_data import random_array

_CALLS_OF_EACH_SIZE = 3
"""A device may replay recorded launches from the second call on, so one call is not enough."""


@attrs.frozen(repr=False)
class DeviceReport:
    """The result of `check_device`. Print it for a line on each check."""

    failures: dict[str, str]
    """The error message of each failed check, by the check's name."""
    _lines: list[str]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        raise PirliteError("a DeviceReport is neither true nor false: ask for its `ok`")

    def __repr__(self) -> str:
        return "\n".join(self._lines)


def check_device(place: str) -> DeviceReport:
    """Run the conformance suite on a device.

    The suite calls the `Device` interface directly. It then compares a program of each kind with
    the NumPy reference, at several sizes and from two threads.

    Args:
        place: The device's name, such as "opencl:0". `list_places` gives the names.

    Returns:
        A report that prints a line for each check. It has `ok`, and `failures`: the message of
        each failed check, by name.

    Raises:
        PirliteError: If the place is unknown, or is the CPU.
    """
    if (accelerator := find_accelerator(place)) is None:
        raise mismatch("a device with memory of its own", place)
    calls = [device_calls.current_device, device_calls.copies, device_calls.streams_and_events]
    if accelerator.device.language:
        calls += [device_calls.source_that_is_wrong, device_calls.arguments_grid_and_shared_memory]
    checks = {x.__name__.replace("_", " "): functools.partial(_call, x) for x in calls}
    checks |= {name: functools.partial(_try, trial) for name, trial in TRIALS.items()}
    failures, lines = {}, []
    for name, check in progress(checks.items(), "checking"):
        try:
            lines.append(f"ok      {name}{check(accelerator)}")
        except PirliteError as error:
            failures[name] = str(error)
            lines.append(f"FAILED  {name}: {error}".replace("\n", "\n        "))
    passed = f"{accelerator.name} passes {len(checks) - len(failures)} of {len(checks)} checks"
    return DeviceReport(failures, [*lines, passed])


def _call(check: Callable[[Device], None], accelerator: Accelerator) -> str:
    with accelerator.doing("pass") as device:
        check(device)
    return ""


def _try(trial: Trial, accelerator: Accelerator) -> str:
    """Checks a trial program against the reference, and returns a remark for the report.

    Every input size is run from one thread, and then from several at once.
    """
    b, random = Builder(), seeded(0)
    for index, value in enumerate(trial.build(b, b.data("x", trial.shape, trial.dtypes[0]))):
        b.fetch(value, f"y{index}")
    run, reference = compile(b.program, place=accelerator.name), compile(b.program, opt=0)
    dtype, allowed = as_dtype(trial.dtypes[0]), tolerances(trial.tolerance)
    arrays = [random_array(random, size, dtype, trial.special_share) for size in trial.sizes]
    calls = [{"x": array} for array in arrays for _ in range(_CALLS_OF_EACH_SIZE)]
    with ThreadPoolExecutor(2) as threads:
        results = [*map(run, calls), *threads.map(run, calls)]
    for feeds, actual in zip(calls * 2, results, strict=True):
        for name, expected in reference(feeds).items():
            if wrong := compare(actual[name], expected, allowed):
                raise PirliteError(f"{name}, for an input of {list(np.shape(feeds['x']))}: {wrong}")
    is_whole = list(run.stats.ops_by_place) == [accelerator.name]
    with accelerator.doing("tell its limits") as device:
        is_generated = device.language and set(trial.dtypes) <= set(device.dtypes)
    expect(is_whole or not is_generated, "every op on the device", run.stats.ops_by_place)
    return "" if is_whole else " (with the CPU's help)"
