"""Parses the command line, and turns errors into messages."""

import argparse
import os
import sys
from collections.abc import Sequence

from pirlite.cli import cache, convert, run, show
from pirlite.ir.errors import PirliteError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="pirlite", description="Run Paddle 3 models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {"run": run, "show": show, "convert": convert, "cache": cache}.items():
        about = module.__doc__
        module.add_command(commands.add_parser(name, help=about, description=about))
    options = parser.parse_args(arguments)
    try:
        options.command(options)
        sys.stdout.flush()
    except PirliteError as error:
        print(f"pirlite: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `pirlite run ... | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return 0
