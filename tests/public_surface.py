"""Lists the public names, signatures and flags. `python -m tests.public_surface` stores that."""

import inspect
import re
from pathlib import Path

import pirlite as pl
from pirlite.cli.main import make_parser
from pirlite.compat import onnxruntime, paddle_inference
from pirlite.integrations import paddlex

MODULES = onnxruntime, paddle_inference, paddlex
"""The members of their classes are pinned by comparing them with the originals."""
PATH = Path(__file__).with_suffix(".txt")
MADE_BY_PIRLITE = {"CompiledProgram", "DeviceTensor", "EngineRegion", "Stats", "Value"}
NAMESAKES = {
    "DeviceTensor.empty",
    "Stats.add",
    "Program.current",
    "Program.block",
    "Op.body",
    "Op.check",
    "Elementwise.check",
    "Elementwise.body",
}
"""The manual uses these words of other things."""
DOCS = "\n".join(x.read_text("utf-8") for x in sorted(PATH.parents[1].glob("docs/*.md")))


def signature(function):
    """Annotations may get better; names, order and defaults may not change."""
    parameters = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    return re.sub(r"<function .*? at \w+>", "...", str(inspect.Signature(bare)))


def members(name, cls):
    """Those that the manual describes."""
    own = (base for base in cls.__mro__ if base.__module__.startswith("pirlite"))
    found = {x for base in own for x in [*vars(base), *vars(base).get("__annotations__", ())]}
    for member in sorted(x for x in found if not x.startswith("_")):
        if re.search(rf"[`.]{member}\b", DOCS) and f"{name}.{member}" not in NAMESAKES:
            item = getattr(cls, member, None)
            yield f"{name}.{member}{signature(item) if inspect.isfunction(item) else ''}"


def lines():
    for name in pl.__all__:
        item = getattr(pl, name)
        has_one = name not in MADE_BY_PIRLITE and name != "PirliteError"
        yield name + (signature(item) if has_one else "")
        yield from members(name, item) if isinstance(item, type) else ()
    for module in MODULES:
        for name in module.__all__:
            item = getattr(module, name)
            yield f"{module.__name__}.{name}{signature(item) if inspect.isfunction(item) else ''}"
    _, *flags, commands = make_parser()._actions
    yield from (f"pirlite {' '.join(flag.option_strings)}" for flag in flags)
    for name, parser in commands.choices.items():
        for action in parser._actions[1:]:
            yield f"pirlite {name} {' '.join(action.option_strings) or action.dest.upper()}"


if __name__ == "__main__":
    PATH.write_text("\n".join(lines()) + "\n", "utf-8")
