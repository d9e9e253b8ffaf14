import functools

import pytest

import pirlite as pl
from pirlite.runtime import target
from tests.devices.support import OPENCL_OR_GPU, usable

HOST = target.host()


class Wide(target.Target):
    """The code for AVX-512. LLVM splits the vectors on a processor that lacks it."""

    def has(self, feature):
        return feature == "avx512f" or super().has(feature)


_WIDTHS = {"host": HOST, "baseline": target.Target(HOST.triple, "generic", "")}
"""A target for each vector width that this processor has."""
if HOST.has("avx512f"):
    _WIDTHS["avx2"] = target.Target(HOST.triple, "generic", "+avx,+avx2,+fma")
_TARGETS = dict(_WIDTHS)
if HOST.is_x86 and not HOST.has("avx512f"):
    _TARGETS["wide"] = Wide(HOST.triple, HOST.cpu, HOST.features)


@pytest.fixture(params=_WIDTHS)
def every_width(request, monkeypatch):
    monkeypatch.setattr(target, "host", lambda: _WIDTHS[request.param])


@pytest.fixture(params=_TARGETS)
def any_target(request, monkeypatch):
    monkeypatch.setattr(target, "host", lambda: _TARGETS[request.param])


@pytest.fixture(params=[*_TARGETS, *OPENCL_OR_GPU])
def any_target_or_device(request, monkeypatch):
    if request.param in _TARGETS:
        monkeypatch.setattr(target, "host", lambda: _TARGETS[request.param])
    else:
        there = functools.partial(pl.compile, place=usable(request.param))
        monkeypatch.setattr(pl, "compile", there)
