import pytest

from pirlite.codegen import target


class Wide(target.Target):
    """The tiles of AVX-512. LLVM splits the vectors on a processor that lacks it."""

    lanes = 16
    registers = 32


@pytest.fixture(params=["host", "baseline", "wide"])
def any_target(request, monkeypatch):
    host = target.host()
    chosen = {
        "host": host,
        "baseline": target.Target(host.triple, "generic", ""),
        "wide": Wide(host.triple, host.cpu, host.features),
    }[request.param]
    monkeypatch.setattr(target, "host", lambda: chosen)
