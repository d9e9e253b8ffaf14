"""Show the disk cache of compiled models and kernels, or clear it."""

import argparse

from pirlite.cli.show import show_bytes
from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.errors import PirliteError


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_cache)
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--clear", action="store_true", help="the same as the action")


def _cache(options: argparse.Namespace) -> None:
    cache = DiskCache()
    if options.clear or options.action == "clear":
        found = {entry.path for entry in cache.entries()}
        cache.trim(0)
        if left := found.intersection(entry.path for entry in cache.entries()):
            raise PirliteError(f"cannot remove {len(left)} entries from {cache.folder}")
        print(f"removed {len(found)} entries")
    sizes = [entry.size for entry in cache.entries()]
    print(f"folder  {cache.folder}")
    print(f"entries {len(sizes)}, {show_bytes(sum(sizes))} of at most {show_bytes(cache.limit)}")
