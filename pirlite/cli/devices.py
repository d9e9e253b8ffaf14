"""List the places that programs can run at, or check one."""

import argparse

from pirlite.cli.options import add_plugin
from pirlite.devices.loading import get_include
from pirlite.devices.registry import survey_places
from pirlite.testing.conformance import check_device


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_devices)
    add_plugin(parser)
    parser.add_argument("--check", metavar="PLACE", help="run the conformance suite on it")
    parser.add_argument("--include", action="store_true", help="print the folder of the C header")


def _devices(options: argparse.Namespace) -> int:
    if options.include:
        print(get_include())
    elif options.check:
        print(report := check_device(options.check))
        return 0 if report.ok else 1
    else:
        places, complaints = survey_places()
        lines = [f"{place:12} {about}".rstrip() for place, about in places.items()]
        print(*lines, *complaints, sep="\n")
    return 0
