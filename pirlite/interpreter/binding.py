"""Finds and builds the kernel that runs a lowered op."""

import attrs

from pirlite.codegen.launch import Schedule
from pirlite.codegen.registry import CompileCounter, Routine
from pirlite.devices.backends import NUMPY, backends_at
from pirlite.devices.registry import find_accelerator, place_called
from pirlite.devices.tensor import moved
from pirlite.dialects.custom_engine import EngineOp, computes
from pirlite.dialects.kernel import (
    VIEW,
    Copy,
    CopyToDevice,
    Feeding,
    KernelOp,
    backend_of,
    is_narrow,
    place_of_kernel,
    source_name,
)
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.printing import Print
from pirlite.engines.registry import find_engine
from pirlite.interpreter.engine_call import EngineCall
from pirlite.interpreter.printing import PrintStep
from pirlite.ir.op import Op, walk
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST

LLVM = "llvm"


@attrs.frozen
class Binding:
    """An op's built kernel, with the places of its operands and results."""

    kernel: Routine | Schedule | None
    """None for a view or a feeding op."""
    reads_at: str
    writes_at: str
    stats: Stats
    """What one execution adds to a call's statistics."""

    def uncounted(self) -> "Binding":
        return attrs.evolve(self, stats=Stats())


def bind(op: KernelOp, counter: CompileCounter, threads: int) -> Binding:
    """Builds the op's kernel, from the backend that lowering chose."""
    if isinstance(op, EngineOp):
        return _bind_engine(op, threads)
    if isinstance(op, Copy):
        return _bind_copy(op)
    place = place_of_kernel(op)
    expect(place == place_called(place), f"the place's full name, {place_called(place)}", place)
    if isinstance(op, Feeding):  # what it does depends on what is fed, so each call decides
        return Binding(None, place, place, Stats())
    if isinstance(op, Print):
        return Binding(PrintStep(op), place, place, Stats(copies=int(place != HOST)))
    if backend_of(op) == VIEW:
        expect(op.views([value.type for value in op.inputs]), "an op that only views", "work")
        return Binding(None, place, place, Stats())
    return _bind_kernel(op, place, counter)


def _bind_engine(op: EngineOp, threads: int) -> Binding:
    engine, results = find_engine(op.engine), op.result.type
    place = place_called(engine.place)
    expect(results == results.at(place), f"results on {place}", results)
    stats = Stats(launches=1, ops_by_place={engine.name: sum(map(computes, walk(op.body)))})
    return Binding(EngineCall(engine, op, place, threads), place, place, stats)


def _bind_copy(op: Copy) -> Binding:
    device = place_called(backend_of(op))
    expect(device != HOST, "a device to copy to or from", device)
    source, target = (HOST, device) if isinstance(op, CopyToDevice) else (device, HOST)
    expect(op.result.tensor_type.place == target, f"a result on {target}", op.result.type)
    return Binding(copier(target), source, target, Stats(copies=1))


def copier(target: str) -> Routine:
    accelerator = find_accelerator(target)
    return lambda operands: [moved(operands[0], accelerator)]


def _bind_kernel(op: KernelOp, place: str, counter: CompileCounter) -> Binding:
    name, members = backend_of(op), members_of(op)
    backends = {x.name: x for x in backends_at(place, generate=name != NUMPY.name)}
    if name not in backends:
        raise unknown(f"backend of {place}", name, backends)
    if (kernel := backends[name].find(op)) is None:
        expect(not op.late_arguments, "constant arguments", "computed ones")
        raise PirliteError(
            f"backend {name} has no kernel for it; if its weights have changed, "
            "lower the program with the new ones"
        )
    built, count = kernel.build(op, counter), sum(map(computes, members))
    # A schedule's launches are counted as they run.
    stats = Stats(launches=int(not isinstance(built, Schedule)), ops_by_place={place: count})
    stats.narrow_products = int(is_narrow(op))
    return on_numpy(op) if name == NUMPY.name else Binding(built, place, place, stats)


def on_numpy(op: Op) -> Binding:
    """Returns a binding that runs the op's NumPy reference kernel."""
    members = members_of(op)
    names = list(dict.fromkeys(map(source_name, members)))
    return Binding(op.evaluate, HOST, HOST, Stats(0, 1, names, {HOST: len(members)}))
