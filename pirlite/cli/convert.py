"""Write a model in another format."""

import argparse

from pirlite.cli.options import add_model, read_model
from pirlite.formats.save import save


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_convert)
    add_model(parser, "IN")
    parser.add_argument(
        "target",
        metavar="OUT",
        help=".mlir, or .json for Paddle, with the weights beside it; or .onnx",
    )


def _convert(options: argparse.Namespace) -> None:
    save(read_model(options), options.target)
    print(f"wrote {options.target}")
