"""Several commands share these options: the model, the passes, and how to compile."""

import argparse
import sys
from typing import Any

from pirlite.compiler import PRECISIONS
from pirlite.formats.load import load
from pirlite.ir.parser import parse
from pirlite.ir.program import Program
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import HOST

STANDARD_INPUT = "-"


def add_model(parser: argparse.ArgumentParser, shown_as: str = "MODEL", **settings: Any) -> None:
    settings.setdefault(
        "help", "a model's folder, .tar or prefix, or its .json, .pdmodel, .onnx or .mlir"
    )
    parser.add_argument("model", metavar=shown_as, **settings)
    add_plugin(parser)


def add_plugin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="a file or a module of your own, or a C library; may be repeated",
    )


def read_model(options: argparse.Namespace) -> Program:
    if options.model != STANDARD_INPUT:
        return load(options.model)
    try:
        return parse(sys.stdin.read())
    except (PirliteError, UnicodeDecodeError) as error:
        raise PirliteError(f"standard input: {error}") from None


class _AppendToPipeline(argparse.Action):
    """Makes a repeated `--passes` extend the pipeline instead of replacing it."""

    def __call__(self, parser: Any, options: Any, given: Any, flag: Any = None) -> None:
        setattr(options, self.dest, ",".join(filter(None, [getattr(options, self.dest), given])))


def add_passes(parser: argparse.ArgumentParser, default: str = "the default ones") -> None:
    about = (
        f"such as 'cse,dce', 'my_pass{{limit=3}},default' or 'default,-fuse' (default: {default})"
    )
    parser.add_argument("--passes", action=_AppendToPipeline, metavar="PIPELINE", help=about)


def add_engines(parser: argparse.ArgumentParser) -> None:
    about = "hand it what it supports, such as onnxruntime; repeat it in order of priority"
    parser.add_argument(
        "--engine", dest="engines", action="append", default=[], metavar="NAME", help=about
    )


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="highest",
        help="high: multiply in int16 where that is faster (default: highest, which is float32)",
    )


def add_compiling(parser: argparse.ArgumentParser) -> None:
    """Adds the options that correspond to the arguments of `compile`."""
    add_passes(parser)
    parser.add_argument(
        "--opt",
        type=int,
        choices=(0, 1, 2),
        default=2,
        help="0: NumPy reference kernels; 1: also graph passes; 2: also generated code (default)",
    )
    parser.add_argument("--place", default=HOST, help=f"the device to run on (default: {HOST})")
    add_precision(parser)
    add_engines(parser)
    parser.add_argument("--threads", type=int, help="default: the processors that it may use")


def compiling(options: argparse.Namespace) -> dict[str, Any]:
    """Returns the keyword arguments for `compile`, from the options of `add_compiling`."""
    names = "passes", "opt", "place", "threads", "engines", "precision"
    return {name: getattr(options, name) for name in names}
