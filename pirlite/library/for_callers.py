"""Writes the C header of a library, and an example that calls it."""

import math
from importlib import resources
from pathlib import Path

from pirlite.ir.program import Program
from pirlite.ir.verifier import shape_error
from pirlite.library.c_text import spelled
from pirlite.library.platforms import Platform
from pirlite.runtime.tensor_type import show_tensor
from pirlite.testing.random_data import with_named_sizes

_TRIED_SIZES = 64, 224, 640, 1
"""Candidates for the example's unknown sizes, except the batch. The first that fits is used."""


def header(name: str, program: Program) -> str:
    lines = [
        f"   {kind} {spelled(each)}: {show_tensor(type)}"
        for kind, types in (("input ", program.inputs), ("output", program.outputs))
        for each, type in types.items()
    ]
    return _filled("interface.h", name=name, signature="\n".join(lines))


def example(name: str, program: Program, library: Path, platform: Platform) -> str:
    shapes, lines, tensors = _fitting_shapes(program), [], []
    for index, (each, type) in enumerate(program.inputs.items()):
        shape = shapes[each]
        lines += [f"    int64_t shape_{index}[] = {{{', '.join(map(str, shape))}}};"] * bool(shape)
        fields = [spelled(each), f"PIRLITE_TENSOR_{type.dtype.name.upper()}", str(type.rank)]
        fields += [f"shape_{index}" if shape else "NULL"]
        fields += [f"calloc({math.prod(shape)}, {type.dtype.itemsize})"]
        tensors.append(f"        {{{', '.join(fields)}}},")
    lines += ["    pirlite_tensor inputs[] = {", *(tensors or ["        {0},"]), "    };"]
    lines.append(f"    int input_count = {len(tensors)};")
    search = {"linux": " -Wl,-rpath,'$ORIGIN'", "macos": " -Wl,-rpath,@loader_path"}
    command = f"cc {name}_example.c {spelled(library.name)}{search.get(platform.system, '')}"
    return _filled("example.c", name=name, command=command, inputs="\n".join(lines))


def _fitting_shapes(program: Program) -> dict[str, tuple[int, ...]]:
    usual = with_named_sizes(program, {})

    def shapes_with(size: int) -> dict[str, tuple[int, ...]]:
        guessed = {
            name: [(size if axis else 1) if n is None else n for axis, n in enumerate(type.shape)]
            for name, type in program.inputs.items()
        }
        return {name: tuple(usual.get(name, shape)) for name, shape in guessed.items()}

    candidates = list(map(shapes_with, _TRIED_SIZES))
    return next((x for x in candidates if not shape_error(program, x)), candidates[0])


def _filled(template: str, **values: str) -> str:
    text = resources.files(__package__).joinpath("c", template).read_text("utf-8")
    for key, value in values.items():
        text = text.replace(f"@{key}@", value)
    return text
