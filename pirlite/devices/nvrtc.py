"""Compiles CUDA source with NVRTC, which needs neither a GPU nor its driver."""

from typing import Any

from pirlite.runtime.errors import PirliteError, missing_extra
from pirlite.runtime.interruptions import reraise_interruption

_PACKAGES = "'cuda-bindings==13.*' 'nvidia-cuda-nvrtc==13.*'"

try:
    from cuda.bindings import nvrtc
except ImportError:
    raise missing_extra("it", "cuda", _PACKAGES) from None


def checked(returned: tuple[Any, ...]) -> Any:
    """Returns the result from a CUDA binding's (status, result), or raises on a bad status."""
    status, *results = returned
    if int(status):
        raise PirliteError(status.name)
    return results[0] if results else None


def compile_cubin(source: str, architecture: str) -> bytes:
    try:
        supported = [f"sm_{number}" for number in checked(nvrtc.nvrtcGetSupportedArchs())]
    except RuntimeError as error:
        reraise_interruption(error)
        raise missing_extra(f"NVRTC cannot be loaded ({error}), and", "cuda", _PACKAGES) from None
    if architecture not in supported:
        _, major, minor = nvrtc.nvrtcVersion()
        raise PirliteError(
            f"NVRTC {major}.{minor} does not support this GPU's architecture, {architecture}, but "
            f"only {', '.join(supported)}. Try the place `opencl`, which NVIDIA's driver offers"
        )
    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        options = [f"--gpu-architecture={architecture}".encode(), b"--fmad=false", b"-w"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if int(status):
            log = bytearray(checked(nvrtc.nvrtcGetProgramLogSize(program)))
            checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise PirliteError(f"{status.name}\n{log.decode(errors='replace').strip(chr(0))}")
        cubin = bytearray(checked(nvrtc.nvrtcGetCUBINSize(program)))
        checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
