import functools

import pytest

import pirlite as pl
from pirlite.codegen import target
from tests.devices.support import OPENCL_OR_GPU, usable

_CPUS = ["host", "baseline", "wide"]


class Wide(target.Target):
    """The tiles of AVX-512. LLVM splits the vectors on a processor that lacks it."""

    lanes = 16
    registers = 32


@pytest.fixture(params=_CPUS)
def any_target(request, monkeypatch):
    _pretend(request.param, monkeypatch)


@pytest.fixture(params=[*_CPUS, *OPENCL_OR_GPU])
def any_target_or_device(request, monkeypatch):
    if request.param in _CPUS:
        return _pretend(request.param, monkeypatch)
    there = functools.partial(pl.compile, place=usable(request.param))
    return monkeypatch.setattr(pl, "compile", there)


def _pretend(kind, monkeypatch):
    host = target.host()
    chosen = {
        "host": host,
        "baseline": target.Target(host.triple, "generic", ""),
        "wide": Wide(host.triple, host.cpu, host.features),
    }[kind]
    monkeypatch.setattr(target, "host", lambda: chosen)
