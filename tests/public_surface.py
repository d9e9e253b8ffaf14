"""Lists the public API. `python -m tests.public_surface` pins its signatures and flags in
public_surface.txt, and writes the page from which the API reference is built.
"""

import inspect
import re
from pathlib import Path

import pirlite as pl
from pirlite import mlir
from pirlite.cli.main import make_parser
from pirlite.compat import onnxruntime, paddle_inference
from pirlite.integrations import paddlex

PATH = Path(__file__).with_suffix(".txt")
PAGE = PATH.parents[1] / "docs" / "api.md"
MEMBERS = {
    "CompiledProgram": "inputs kernels outputs stats trim",
    "Device": """
        address_of allocate as_current buffer_at compile copy_on_device copy_to_device
        copy_to_host count create_stream current describe destroy_event destroy_stream
        dlpack_type dtypes free function kernel_for language launch max_argument_bytes
        max_block_size name passes record record_event set_current synchronize synchronize_event
        unload wait_event""",
    "DeviceTensor": "buffer copy dtype nbytes place reshape shape size",
    "Elementwise": """
        HAS_EFFECT SIZES_DEPEND_ON_DATA constant decomposition has_effect infer inputs
        kernel_for outputs reference result samples settings x""",
    "Engine": """
        build gives_new_arrays lower min_region_size name place release supports""",
    "EngineRegion": """
        input_names input_types name ops output_names output_types program threads weights""",
    "InterpreterCore": "local_scope run stats",
    "LoDTensor": "array dtype lod shape",
    "OnnxRuntime": """
        build gives_new_arrays lower min_region_size name place release supports""",
    "Op": """
        HAS_EFFECT SIZES_DEPEND_ON_DATA constant decomposition has_effect infer inputs
        kernel_for outputs reference result samples settings""",
    "Pass": "name run with_options",
    "Program": "add clone erase inputs inserting label_of ops outputs replace walk",
    "Scope": """
        drop_kids erase find_local_var find_var local_var_names new_scope set_var""",
    "Stats": """
        copies fallback_ops kernels_compiled launches narrow_products ops_by_place
        recompilations""",
    "TensorType": "dtype place rank shape sizes",
    "Value": """
        T all any argmax argmin astype clip constant cumsum dtype flatten has_one_use mT max
        mean min ndim prod producer program ravel reshape shape squeeze std sum swapaxes
        transpose type users var""",
}
"""The public members of the classes in `pl.__all__`. Every method of `Builder` is public."""
MODULES = onnxruntime, paddle_inference, paddlex, mlir
"""The names in their `__all__` are public."""
MADE_BY_PIRLITE = {"CompiledProgram", "DeviceTensor", "EngineRegion", "Stats", "Value"}
"""The constructors of these classes are not public."""
HEADER = """# API reference

This reference is built from the docstrings by `make docs`; `help(pl.compile)` shows the same text.
Every name is an attribute of `pirlite`, which the manual imports as `pl`. The builder's methods for
single ops are in [Ops](ops.md).
"""


def members_of(name):
    if name == "Builder":
        return [member for member in dir(pl.Builder) if not member.startswith("_")]
    return MEMBERS.get(name, "").split()


def signature(function):
    """Annotations may get better; names, order and defaults may not change."""
    parameters = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    return re.sub(r"<function .*? at \w+>", "...", str(inspect.Signature(bare)))


def _line(name, item):
    return name + (signature(item) if inspect.isfunction(item) else "")


def lines():
    for name in pl.__all__:
        item = getattr(pl, name)
        has_one = name not in MADE_BY_PIRLITE and name != "PirliteError"
        yield name + (signature(item) if has_one else "")
        yield from (_line(f"{name}.{x}", getattr(item, x, None)) for x in members_of(name))
    for module in MODULES:
        yield from (_line(f"{module.__name__}.{x}", getattr(module, x)) for x in module.__all__)
    _, *flags, commands = make_parser()._actions
    yield from (f"pirlite {' '.join(flag.option_strings)}" for flag in flags)
    for name, parser in commands.choices.items():
        for action in parser._actions[1:]:
            yield f"pirlite {name} {' '.join(action.option_strings) or action.dest.upper()}"


def page():
    """Each entry is a directive of mkdocstrings."""
    entries = {}
    for name in sorted(pl.__all__, key=str.lower):
        members = members_of(name)
        if name == "Builder":
            members = [x for x in members if not hasattr(getattr(pl.Builder, x), "__signature__")]
        entries[f"pirlite.{name}"] = members
    entries |= {module.__name__: module.__all__ for module in MODULES}
    entries["pirlite.integrations.rapidocr.RapidOCR"] = []
    blocks = (
        f"::: {name}\n" + f"    options:\n      members: [{', '.join(members)}]\n" * bool(members)
        for name, members in entries.items()
    )
    return "\n".join([HEADER, *blocks])


if __name__ == "__main__":
    PATH.write_text("\n".join(lines()) + "\n", "utf-8")
    PAGE.write_text(page(), "utf-8")
