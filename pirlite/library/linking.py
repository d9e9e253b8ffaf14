"""Compiles a library's C sources and links them with its kernels, by `cc` or by Zig."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import attrs

from pirlite.library.platforms import Platform
from pirlite.runtime.errors import PirliteError

_EXPORTS = "{ global: pirlite_*; local: *; };\n"
"""Hides other symbols, or two libraries in one process could call each other's kernels."""
_SHOWN_CHARACTERS = 2000


@attrs.frozen
class Linker:
    platform: Platform
    command: tuple[str, ...]

    @staticmethod
    def of_the_system(platform: Platform) -> "Linker":
        command = tuple(shlex.split(os.environ.get("CC", "").strip() or "cc"))
        if not shutil.which(command[0]):
            raise PirliteError(
                f"building a library needs a C compiler, and there is no {command[0]!r}. Install "
                f"one, or `pip install 'pirlite[cross]'` and give the target {platform.name!r}"
            )
        return Linker(platform, command)

    @staticmethod
    def of_zig(platform: Platform) -> "Linker":
        if not importlib.util.find_spec("ziglang"):
            advice = "run `pip install 'pirlite[cross]'`"
            raise PirliteError(f"building for the target {platform.name!r} needs Zig; {advice}")
        target = platform.name + platform.zig_suffix
        return Linker(platform, (sys.executable, "-m", "ziglang", "cc", "-target", target))

    def link(self, folder: Path, objects: Iterable[bytes], name: str) -> Path:
        """Compiles and links in `folder`, and returns the library's path.

        The folder must hold library.c, header.h, and the file `weights`, which is embedded. `name`
        is the file name that programs which link with the library will look for.
        """
        with resources.as_file(resources.files(__package__) / "c") as sources:
            shutil.copytree(sources, folder, dirs_exist_ok=True)
        (folder / "exports").write_text(_EXPORTS, "utf-8")
        files = ["library.c", "embedded_weights.S"]
        for number, data in enumerate(objects):
            files.append(f"{number}.o")
            (folder / files[-1]).write_bytes(data)
        (folder / "files").write_text("\n".join(files), "utf-8")  # too many for a command line
        (library := folder / "linked" / name).parent.mkdir()
        options = ["-std=gnu11", "-O2", "-shared", "-s", *self._options(name)]
        command = [*self.command, "@files", *options, "-o", f"linked/{name}"]
        # With a cache of its own, Zig cannot take the weights of an earlier build.
        settings = os.environ | {"ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace")[-_SHOWN_CHARACTERS:].rstrip()
            raise PirliteError(f"`{shlex.join(self.command)}` cannot link the library:\n{said}")
        return library

    def _options(self, name: str) -> list[str]:
        if self.platform.system == "windows":
            return []
        if self.platform.system == "macos":
            return ["-fPIC", "-Xlinker", "-install_name", "-Xlinker", f"@rpath/{name}"]
        naming = "-Xlinker", "-soname", "-Xlinker", name
        return ["-fPIC", *naming, "-Wl,--version-script=exports", "-pthread", "-lm", "-ldl"]
