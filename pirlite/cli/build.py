"""Write a model as a shared library that needs no Python."""

import argparse

from pirlite.cli.options import add_model, add_passes, add_precision, read_model


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_build)
    add_model(parser)
    parser.add_argument(
        "--output",
        required=True,
        metavar="FILE",
        help="such as dist/libocr.so; a header and an example go beside it",
    )
    parser.add_argument(
        "--target", help="such as aarch64-linux or x86_64-windows (default: this machine)"
    )
    add_precision(parser)
    add_passes(parser)
    parser.add_argument(
        "--instruction-sets",
        type=lambda text: text.replace(",", " ").split(),
        metavar="NAMES",
        help="such as avx2,avx512 (default: enough for every processor)",
    )
    parser.add_argument(
        "--separate-weights", action="store_true", help="keep them in a file beside the library"
    )
    parser.add_argument(
        "--wheel", action="store_true", help="also write a wheel that needs only NumPy"
    )


def _build(options: argparse.Namespace) -> None:
    from pirlite.library.building import build  # loads LLVM

    names = "target", "precision", "passes", "instruction_sets", "separate_weights", "wheel"
    settings = {name: getattr(options, name) for name in names}
    for path in build(read_model(options), options.output, **settings):
        print(f"wrote {path}")
