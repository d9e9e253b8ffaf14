"""Run passes on a model, and print the result."""

import argparse
import sys

from pirlite.cli.options import STANDARD_INPUT, add_model, add_passes, read_model
from pirlite.debug.emit import emit
from pirlite.formats.save import save
from pirlite.ir.fields import REQUIRED
from pirlite.mlir import generic_form
from pirlite.passes.base import PASSES
from pirlite.passes.optimize import optimize
from pirlite.passes.pipeline import default_passes, resolve
from pirlite.passes.plugins import list_passes, load_entry_points
from pirlite.runtime.errors import expect

_SWITCHES = {
    "--list-passes": "list the passes with their options, and the default pipeline",
    "--verify-each": "verify after every pass, and not only after your own",
    "--stats": "show each pass's time, and how it changed the op counts",
    "--explain": "say why each rewrite left each of its candidates alone",
    "--quiet": "do not print the result",
}


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_opt)
    about = "a Paddle model or a .mlir file; without one, or with -, text on standard input"
    add_model(parser, nargs="?", help=about)
    add_passes(parser, default="none")
    parser.add_argument(
        "--print-after", choices=("ir", "diff"), help="show the program after each pass"
    )
    for flag, about in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", help=about)
    parser.add_argument("--output", metavar="FILE", help="save it as .mlir or .json instead")
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--generic", action="store_true", help="print MLIR's generic form, for xdsl-opt or mlir-opt"
    )
    form.add_argument(
        "--emit",
        choices=("llvm", "asm", "c", "opencl", "cuda"),
        help="print the code of the kernels; add `--passes default` for those that `run` uses",
    )


def _opt(options: argparse.Namespace) -> None:
    if options.list_passes:
        return _list_passes()
    is_clash = options.output and (options.generic or options.emit)
    expect(not is_clash, "no --output beside --generic or --emit", "one; redirect the text with >")
    passes = resolve(options.passes or [])
    is_waiting = options.model is None and sys.stdin.isatty()
    expect(not is_waiting, "a MODEL, or a program's text on standard input", "neither")
    options.model = options.model or STANDARD_INPUT
    reports = {x: getattr(options, x) for x in ("verify_each", "print_after", "stats", "explain")}
    # If the result goes to standard output, reports go to standard error, so that a pipe works.
    is_printed = not (options.quiet or options.output)
    file = sys.stderr if is_printed else sys.stdout
    program = model = read_model(options)
    # `emit` runs the passes itself, as `compile` would.
    if not options.emit or any(reports.values()):
        program = optimize(model, passes, file=file, **reports)
    if options.output:
        return save(program, options.output)
    if options.emit:
        code = emit(model, options.emit, passes)
        return print(code, end="") if is_printed else None
    return print(generic_form(program) if options.generic else program) if is_printed else None


def _list_passes() -> None:
    for name, about in list_passes().items():
        print(f"{name:24} {about}".rstrip())
        for option in PASSES[name].OPTIONS.values():
            default = " (required)" if option.default is REQUIRED else f"={option.default!r}"
            print(f"{'':24}   option {option.name}{default}")
    print(f"\ndefault = {','.join(default_passes())}")
    for complaint in load_entry_points():
        print(f"pirlite: warning: {complaint}", file=sys.stderr)
