"""The entry point parses the command line, runs the command, and turns errors into messages."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from pirlite.cli import bench, blame, build, cache, convert, devices, opt, run, show
from pirlite.passes.plugins import load_plugin
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.progress import showing_progress


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import

        print(f"pirlite {version('pirlite')}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pirlite", description="Run, inspect and optimise Paddle and ONNX models."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the release and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, show, convert, opt, blame, bench, devices, cache, build):
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        module.add_command(commands.add_parser(name, help=about, description=about))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the `pirlite` command, and returns its exit status."""
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may hold letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        for plugin in getattr(options, "plugin", ()):
            load_plugin(plugin)
        with showing_progress():
            status: int = options.command(options) or 0
        sys.stdout.flush()
    except PirliteError as error:
        print(f"pirlite: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("pirlite: error: out of memory", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `pirlite run ... | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return status
