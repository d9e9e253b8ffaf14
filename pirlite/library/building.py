"""Implements `build`, which compiles a model for each instruction set and links one library."""

import functools
import os
import re
import shutil
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from pirlite.codegen.registry import CompileCounter
from pirlite.compilation import lowered
from pirlite.compiler import check_precision
from pirlite.dialects.kernel import NARROW, KernelOp
from pirlite.dialects.quantized import QuantizedConv2d, QuantizedMatmul
from pirlite.executable_cache import Options
from pirlite.formats.atomic import write_together
from pirlite.formats.load import load
from pirlite.interpreter.host_function import HostFunction
from pirlite.interpreter.instructions import InstructionList
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.library import for_callers, refusals
from pirlite.library import wheel as wheels
from pirlite.library.linking import Linker
from pirlite.library.platforms import InstructionSet, Platform, find_platform
from pirlite.library.tables import model_source
from pirlite.library.weights_file import WeightsFile
from pirlite.runtime.cpu_count import usable_processors
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.executable import Executable, ObjectCode
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import HOST

if TYPE_CHECKING:
    from pirlite.passes.pipeline import Pipeline

_MOST_EMBEDDED_BYTES = 2**31 - 2**27
"""The limit on embedded weights, since code can only address data within 2 GiB."""
_COMMONEST = "avx2"
"""The instruction set in whose layout the weights are stored."""


def build(
    program: "Program | str | os.PathLike[str]",
    output: str | os.PathLike[str],
    target: str | None = None,
    *,
    precision: Literal["highest", "high"] = "highest",
    passes: "Pipeline | None" = None,
    instruction_sets: Sequence[str] | None = None,
    separate_weights: bool = False,
    wheel: bool = False,
) -> list[Path]:
    """Compiles a model into a shared library that runs without Python.

    A header and a C example are written beside the library. docs/libraries.md describes the C
    interface, and `load_library` calls the library from Python.

    Args:
        program: A program, or the path of a model.
        output: The library's path, such as "dist/libocr.so".
        target: A platform such as "aarch64-linux", which needs the extra `cross`. The default is
            this machine's platform, and needs a C compiler.
        precision: As for `compile`.
        passes: As for `compile`.
        instruction_sets: The only instruction sets to compile for, such as ["avx2"]. By default the
            library runs on every processor of the platform.
        separate_weights: Whether to write the weights beside the library instead of into it.
        wheel: Whether to also write a Python wheel that holds the library.

    Returns:
        The paths of the written files, with the library first.

    Raises:
        PirliteError: If an op needs Python, linking fails, or a file cannot be written.
    """
    check_precision(precision)
    platform = find_platform(target)
    name = _name_of(output, platform)
    if wheel:
        wheels.check_package_name(name)
    chosen = None if instruction_sets is None else platform.instruction_sets_named(instruction_sets)
    linker = Linker.of_the_system(platform) if target is None else Linker.of_zig(platform)
    program = program if isinstance(program, Program) else load(program)
    verify(program)
    refusals.refuse_what_is_not_plain(program)

    # All instruction sets narrow the same products, or they could not share their weights.
    options = Options(2, HOST, None, (), passes, precision)
    kernels = lowered(
        program, options, platform.target(_stored_first(platform.instruction_sets)[0])
    )
    chosen = chosen or _useful_instruction_sets(kernels, platform)
    executables = _with_shared_kernels({x: _executable(kernels, platform, x) for x in chosen})

    output = Path(output)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pirlite-", dir=output.parent) as scratch:
            folder = Path(scratch).absolute()
            (header := folder / "header.h").write_text(for_callers.header(name, program), "utf-8")
            files = _link(linker, folder, output, kernels, executables, separate_weights)
            example = folder / "example.c"
            example.write_text(for_callers.example(name, program, output, platform), "utf-8")
            extras = {f"{name}.h": header, f"{name}_example.c": example}
            if wheel:
                types = (*program.inputs.values(), *program.outputs.values())
                has_bfloat16 = any(x.dtype.name == "bfloat16" for x in types)
                tag = (
                    platform.wheel_tag if target else re.sub("[-.]", "_", sysconfig.get_platform())
                )
                packed = wheels.write_wheel(folder, name, tag, files, has_bfloat16)
                extras[packed.name] = packed
            return _put_in_place(files | extras, output.parent)
    except OSError as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot write {output}: {error.strerror or error}") from None


def _name_of(output: object, platform: Platform) -> str:
    """Returns the model's name in C and in Python: "ocr" for "libocr.so"."""
    expect(isinstance(output, str | os.PathLike), "a path as the output", type(output).__name__)
    file = Path(output).name  # type: ignore[arg-type]
    found = re.fullmatch(rf"(?a)(?:lib(?=\w))?(\w[\w.-]*){re.escape(platform.suffix)}", file)
    if not found:
        raise PirliteError(
            f"expected an output such as libmodel{platform.suffix} for {platform.name}, with only "
            f"ASCII letters, digits and '_.-' in its name, found {file!r}"
        )
    return re.sub("[.-]", "_", found[1])


def _stored_first(instruction_sets: Sequence[InstructionSet]) -> list[InstructionSet]:
    return sorted(instruction_sets, key=lambda each: each.name != _COMMONEST)


def _useful_instruction_sets(kernels: Program, platform: Platform) -> list[InstructionSet]:
    has_integer_products = any(
        isinstance(op, QuantizedMatmul | QuantizedConv2d)
        or (isinstance(op, KernelOp) and NARROW in op.key)
        for op in kernels.block.walk()
    )
    return [x for x in platform.instruction_sets if has_integer_products or not x.is_for_integers]


def _executable(kernels: Program, platform: Platform, instructions: InstructionSet) -> Executable:
    counter, threads = CompileCounter(target=platform.target(instructions)), usable_processors()
    listing = InstructionList(kernels, (), counter, threads)
    executable = HostFunction(listing, counter).build(threads)
    refusals.refuse_python_steps(kernels, executable)
    return executable


def _with_shared_kernels(
    executables: Mapping[InstructionSet, Executable],
) -> dict[InstructionSet, Executable]:
    """Makes the executables share identical kernels, so that each is linked only once.

    The integer extensions of an instruction set change few kernels.
    """
    first: dict[bytes, ObjectCode] = {}

    def shared(code: ObjectCode) -> ObjectCode:
        return first.setdefault(code.data.replace(code.exports[0].encode(), b""), code)

    return {
        name: each._replace(kernels={at: shared(x) for at, x in each.kernels.items()})
        for name, each in executables.items()
    }


def _link(
    linker: Linker,
    folder: Path,
    output: Path,
    kernels: Program,
    executables: Mapping[InstructionSet, Executable],
    separate_weights: bool,
) -> dict[str, Path]:
    """Links in `folder`, and returns the library and any weights file by their final names."""
    in_order = _stored_first(list(executables))
    weights = WeightsFile([x for each in in_order for x in executables[each].constants.values()])
    if weights.size > _MOST_EMBEDDED_BYTES and not separate_weights:
        raise PirliteError(
            f"{weights.size} bytes of weights are too many to embed; keep them separate"
        )
    weights_name = output.with_suffix(".weights").name if separate_weights else ""
    (folder / "weights").touch()
    with (weights_path := folder / (weights_name or "weights")).open("wb") as file:
        weights.write(file)
    name = _name_of(output, linker.platform)
    source = model_source(name, kernels, executables, weights, weights_name)
    (folder / "library.c").write_text(source, "utf-8")
    *_, oldest = executables.values()  # its bytecode machine runs on all the others' processors
    objects = [oldest.machine, *(x for each in executables.values() for x in each.kernels.values())]
    library = linker.link(folder, dict.fromkeys(x.data for x in objects), output.name)
    return {output.name: library} | ({weights_name: weights_path} if weights_name else {})


def _put_in_place(files: Mapping[str, Path], folder: Path) -> list[Path]:
    """Copies the files into `folder`, and returns their paths.

    Each file is replaced whole, so a process that has loaded an older library keeps it.
    """

    def copy(source: Path, target: BinaryIO) -> None:
        with source.open("rb") as file:
            shutil.copyfileobj(file, target)

    writers = {folder / name: functools.partial(copy, path) for name, path in files.items()}
    write_together(dict(reversed(writers.items())))
    return list(writers)
