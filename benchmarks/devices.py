"""Times fusion groups and a convolutional network on a device, with their tensors kept there.

    python benchmarks/devices.py cuda [--rows 16384]

Groups are shown as a share of the bandwidth of a copy on the device. If PyTorch has that device
too, eager PyTorch and `torch.compile` take turns with pirlite.
"""

import argparse
import functools
import itertools
import statistics

import numpy as np
from timing import one_round

import pirlite as pl
from pirlite.devices.registry import find_accelerator

COLUMNS, ROUNDS, CALLS_AT_ONCE = 1024, 5, 10
CHANNELS = (32, 64, 128, 256)


def network(m, x, weights):
    """Depthwise-separable stages, as in a MobileNet."""
    x = m.relu(m.conv2d(x, weights[0], 2, 1, 1))
    for depthwise, pointwise in zip(weights[1::2], weights[2::2], strict=True):
        x = m.hardswish(m.conv2d(x, depthwise, 2, 1, depthwise.shape[0]))
        x = m.relu(m.conv2d(x, pointwise, 1, 0, 1))
    return x


GROUPS = {
    "scale, add, relu": lambda m, x, weights: m.relu(x * 2 + 1),
    "gated": lambda m, x, weights: x * m.sigmoid(x) * 0.5 + 1,
    "softmax": lambda m, x, weights: m.softmax(x * 0.125, -1),
}


class InPirlite(pl.Builder):
    def conv2d(self, x, filter, stride, padding, groups):
        return super().conv2d(x, filter, stride, padding, groups=groups)


def on_pirlite(function, x, weights, place):
    b = InPirlite()
    b.shadow_output(function(b, b.data("x", x.shape), weights), "y")
    core = pl.InterpreterCore(pl.lower(pl.optimize(b.program), place), skip_gc_vars={"y"})
    return functools.partial(core.run, {"x": pl.to_place(x, place)})


def peers(function, x, weights, place):
    """Each call, and how to wait for it."""
    try:
        import torch
    except ImportError:
        return {}
    if not (place.startswith("cuda") and torch.cuda.is_available()):
        return {}

    class InTorch:
        relu, sigmoid, softmax = map(staticmethod, (torch.relu, torch.sigmoid, torch.softmax))
        hardswish = staticmethod(torch.nn.functional.hardswish)

        @staticmethod
        def conv2d(x, filter, stride, padding, groups):
            return torch.nn.functional.conv2d(x, filter, None, stride, padding, 1, groups)

    torch.backends.cudnn.allow_tf32 = False  # pirlite computes in float32
    x, *weights = (torch.from_numpy(array).to(place) for array in (x, *weights))
    versions = {"eager": function, "torch.compile": torch.compile(function)}
    wait = functools.partial(torch.cuda.synchronize, place)
    return {name: (functools.partial(f, InTorch, x, weights), wait) for name, f in versions.items()}


def race(contenders):
    """The median seconds of a call, with several queued at once."""

    def batch(call, wait):
        for _ in range(CALLS_AT_ONCE):
            call()
        wait()

    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, pair in contenders.items():
            times[name].append(one_round(functools.partial(batch, *pair), seconds=0.2, pause=0))
    return {name: statistics.median(rounds) / CALLS_AT_ONCE for name, rounds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place")
    parser.add_argument("--rows", type=int, default=16384)
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()
    accelerator, random = find_accelerator(options.place), np.random.default_rng(0)
    place, wait = accelerator.name, accelerator.synchronize
    print(place, pl.list_places()[place])

    def noise(*shape):
        return random.normal(0, 0.3, shape).astype("float32")

    weights = [noise(CHANNELS[0], 3, 3, 3)]
    for inputs, outputs in itertools.pairwise(CHANNELS):
        weights += [noise(inputs, 1, 3, 3), noise(outputs, inputs, 1, 1)]
    cases = {name: (function, noise(options.rows, COLUMNS)) for name, function in GROUPS.items()}
    for name, (function, x) in (
        cases | {"network": (network, noise(options.batch, 3, 224, 224))}
    ).items():
        contenders = {"pirlite": (on_pirlite(function, x, weights, place), wait)}
        if name in GROUPS:
            contenders["a copy"] = pl.to_place(x, place).copy, wait
        times = race(contenders | peers(function, x, weights, place))
        own = times.pop("pirlite")
        ratios = ", ".join(
            f"{seconds / own:.2f} times the speed of {peer}" for peer, seconds in times.items()
        )
        print(f"{name:18} {own * 1e3:9.3f} ms  {ratios}")


if __name__ == "__main__":
    main()
