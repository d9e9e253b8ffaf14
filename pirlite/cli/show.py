"""Print a model's inputs, outputs, ops and weight size; or its regions; or draw it."""

import argparse
from collections import Counter

from pirlite.cli.options import add_engines, add_model, add_passes, read_model
from pirlite.debug.draw import draw
from pirlite.debug.placement import partition
from pirlite.formats.load import load
from pirlite.formats.survey import survey
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import show_tensor


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_show)
    add_model(parser)
    about = "draw the graph into a .dot file or, with Graphviz, a .svg, .png or .pdf"
    parser.add_argument("--output", metavar="FILE.svg", help=about)
    add_passes(parser)
    add_engines(parser)


def _show(options: argparse.Namespace) -> None:
    if options.output:
        draw(read_model(options), options.output, options.passes, options.engines)
        print(f"wrote {options.output}")
        return
    expect(options.passes is None, "--output beside --passes, which is for drawing", "none")
    if options.engines:
        print(partition(read_model(options), options.engines))
        return
    found = survey(options.model)
    print(f"format  {found.format}")
    for label, types in (("input", found.inputs), ("output", found.outputs)):
        for name, type in types.items():
            print(f"{label:7} {name}: {show_tensor(type) if type else 'an unsupported type'}")
    print(f"weights {len(found.weights)} tensors, {show_bytes(found.weight_bytes)}")
    print(f"ops     {found.op_counts.total()}")
    _print_counts(found.op_counts)
    if found.unsupported:
        print(f"unsupported ops: {found.unsupported.total()}")
        _print_counts(found.unsupported)
        return
    try:
        load(options.model)
    except PirliteError as error:
        print(f"it does not load: {error}")
    else:
        print("unsupported ops: none")


def _print_counts(counts: Counter[str]) -> None:
    for name, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        print(f"{count:7} {name}")


def show_bytes(count: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count} bytes"
