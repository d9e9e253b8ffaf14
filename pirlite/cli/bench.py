"""Time two pipelines on one model."""

import argparse

from pirlite.cli import inputs
from pirlite.cli.options import add_compiling, add_model, compiling, read_model
from pirlite.debug.bench import bench
from pirlite.passes.base import DEFAULT
from pirlite.runtime.errors import expect


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_bench)
    add_model(parser)
    inputs.add_options(parser)
    add_compiling(parser)
    parser.add_argument(
        "--baseline", metavar="PIPELINE", help="to compare with (default: the default passes)"
    )
    parser.add_argument("--seconds", type=float, default=4, help="how long to time (default: 4)")


def _bench(options: argparse.Namespace) -> None:
    is_given = (options.passes, options.baseline) != (None, None)
    expect(is_given, "--passes or --baseline, as in --passes default,-fuse", "neither")
    for name in ("passes", "baseline"):
        if getattr(options, name) is None:
            setattr(options, name, DEFAULT)
    program = read_model(options)
    feeds, settings = inputs.gather(options, program), compiling(options)
    print(bench(program, feeds, baseline=options.baseline, seconds=options.seconds, **settings))
