"""Writes the op reference from the registry. `make docs` runs this."""

import inspect
import itertools
import keyword
import sys

import numpy as np

import pirlite as pl
from pirlite.dialects.builtin import Regroup
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.io import Placing
from pirlite.ir.fields import REQUIRED, Role
from pirlite.ir.registry import OPS
from tests.dialects.sampled import DTYPES, SAMPLED, build, takes
from tests.support import ROOT

PATH = ROOT / "docs" / "ops.md"
HEADER = """# Ops

This page is generated from the op registry, by `make docs`.

Each op is a [`Builder`](python.md#building) method, and has Paddle's name and attributes. Operands
are in **bold**. An argument in *italics* may be a constant, or a value that is computed at run
time. "Takes" gives the dtypes of the data; indices are int32 or int64, and masks are bool. Operands
share a dtype, since nothing is promoted. "Runs on" is for float32 at the default `opt`: see
[what runs on NumPy](paddle-models.md#what-runs-on-numpy).
"""
NAMED_SETS = {
    "any": DTYPES,
    "numbers": [name for name in DTYPES if name != "bool"],
    "floats": [name for name in DTYPES if "float" in name],
    "integers, bool": [name for name in DTYPES if "float" not in name],
}


def signature(cls):
    def shown(name, field):
        name += "_" * keyword.iskeyword(name)
        marks = "**" if field.is_operand else "*" * (field.role is Role.ARGUMENT)
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        if isinstance(default, float):
            default = float(str(np.float32(default)))
        return f"{marks}{name}{marks}" + ("" if default is REQUIRED else f"={default!r}")

    return ", ".join(itertools.starmap(shown, cls.FIELDS.items()))


def dtypes(cls):
    if cls not in SAMPLED or not build(cls, next(iter(cls.samples())))[2].inputs:
        return ""
    taken = [dtype for dtype in DTYPES if takes(cls, dtype)]
    return next((name for name, listed in NAMED_SETS.items() if listed == taken), ", ".join(taken))


def kernel(cls):
    if cls not in SAMPLED or issubclass(cls, Literal | Regroup):
        return ""
    program, feeds, op = build(cls, next(iter(cls.samples())))
    is_free = op.READS_ONLY_SHAPES or isinstance(op, Placing)
    if is_free or op.views([value.type for value in op.inputs]):
        return "no kernel"
    run = pl.compile(program)
    run(feeds)
    return "generated code" if run.stats.launches and not run.stats.fallback_ops else "NumPy"


def row(cls):
    name = cls.name.partition(".")[2]
    forms = f"`{name}`" + (f", `{name}_`" if hasattr(pl.Builder, f"{name}_") else "")
    description = " ".join(inspect.getdoc(cls).split()).replace("*", r"\*")
    return f"| {forms} | {signature(cls)} | {description} | {dtypes(cls)} | {kernel(cls)} |"


def text():
    ops = [cls for name, cls in OPS.items() if name.startswith(("pd_op.", "builtin.", "pirlite."))]
    lines = [HEADER]
    by_module = sorted(
        (cls for cls in ops if not cls.HAS_BODY), key=lambda x: (x.__module__, x.name)
    )
    for module, family in itertools.groupby(by_module, lambda cls: cls.__module__):
        title = module.rpartition(".")[2].replace("_", " ")
        title = {"io": "inputs and outputs"}.get(title, title)
        lines += [f"## {title.capitalize()}\n", inspect.getdoc(sys.modules[module]) + "\n"]
        lines += ["| Op | Arguments | Result | Takes | Runs on |", "|---|---|---|---|---|"]
        lines += [*map(row, family), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8")
