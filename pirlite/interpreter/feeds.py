"""Handles the feeds that are not plain arrays: LoD, device and other libraries' tensors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pirlite.devices.exchange import as_tensor, wait_for_readers
from pirlite.devices.tensor import DeviceTensor
from pirlite.interpreter.printing import FED_LODS
from pirlite.ir.lod import LoDTensor, fits
from pirlite.runtime import feeds as plain
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType, show_tensor

if TYPE_CHECKING:
    from pirlite.interpreter.calls import Caller


def check_feeds(inputs: Mapping[str, TensorType], feeds: Mapping[str, Any]) -> list[Any]:
    """Returns a checked, contiguous tensor for each input, in order.

    A feed may stay on its device if the input's type names no place.
    """
    return plain.check_feeds(inputs, feeds, _checked)


def _checked(given: Any, type: TensorType) -> Any:
    given = given.as_given if isinstance(given, LoDTensor) else given
    tensor = as_tensor(given)
    if not isinstance(tensor, DeviceTensor):
        return plain.checked(given, type, tensor)
    expect(type.describes(tensor), show_tensor(type), show_tensor(tensor))
    return np.asarray(tensor) if type.place or tensor.accelerator.is_replaced else tensor


def run(
    caller: "Caller", feeds: Mapping[str, Any], arguments: Sequence[Any]
) -> tuple[list[Any], Any]:
    """Runs a call with such feeds, and passes the inputs' LoDs on to the results that keep them."""
    lods = {name: x.lod for name, x in feeds.items() if isinstance(x, LoDTensor)}
    token = FED_LODS.set(lods)
    try:
        results, figures = caller.runner.run(arguments)
    finally:
        FED_LODS.reset(token)
    if caller.keeps_values:
        wait_for_readers(arguments)  # reading an output back would have waited
    for index, source in enumerate(caller.lod_sources() if lods else ()):
        if source in lods and fits(lods[source], results[index].shape):
            results[index] = LoDTensor(results[index], lods[source])
    return results, figures
