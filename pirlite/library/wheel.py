"""Packs a library into a wheel, with the wrapper that calls it."""

import base64
import hashlib
import keyword
import sys
import zipfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from pirlite.runtime.errors import expect

_INIT = '''"""The model "{name}", as a library that pirlite built."""

from pathlib import Path

from .wrapper import LoadedLibrary

__all__ = ["Model"]


class Model(LoadedLibrary):
    """Call it with a dict of arrays. 0 threads means one for each processor."""

    def __init__(self, threads: int = 0) -> None:
        super().__init__(str(Path(__file__).with_name({library!r})), threads)
'''


def check_package_name(name: str) -> None:
    is_taken = keyword.iskeyword(name) or name in {*sys.stdlib_module_names, "numpy", "pirlite"}
    is_valid = name[0].isalpha() and name[-1].isalnum() and not is_taken
    expect(is_valid, "a library whose name can be that of a new Python package", repr(name))


def write_wheel(
    folder: Path, name: str, tag: str, files: Mapping[str, Path], needs_bfloat16: bool
) -> Path:
    """Writes a wheel of `files`, the first of which is the library, and returns its path.

    The library's hash is in the version, so that pip notices a change.
    """
    contents = {f"{name}/{each}": path.read_bytes() for each, path in files.items()}
    version = f"1+h{hashlib.sha256(next(iter(contents.values()))).hexdigest()[:8]}"
    about = f"{name.lower()}-{version}.dist-info"
    requirements = ["numpy>=1.23", *["ml_dtypes"] * needs_bfloat16]
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += ["Requires-Python: >=3.10", *(f"Requires-Dist: {x}" for x in requirements)]
    wheel = ["Wheel-Version: 1.0", "Generator: pirlite", "Root-Is-Purelib: false"]
    texts = {
        f"{name}/__init__.py": _INIT.format(name=name, library=next(iter(files))),
        f"{name}/wrapper.py": (resources.files(__package__) / "wrapper.py").read_text("utf-8"),
        f"{name}/py.typed": "",
        f"{about}/METADATA": "\n".join([*metadata, ""]),
        f"{about}/WHEEL": "\n".join([*wheel, f"Tag: py3-none-{tag}", ""]),
    }
    contents |= {path: text.encode() for path, text in texts.items()}
    record = [f"{path},sha256={_hash(data)},{len(data)}" for path, data in contents.items()]
    contents[f"{about}/RECORD"] = "\n".join([*record, f"{about}/RECORD,,", ""]).encode()
    path = folder / f"{name.lower()}-{version}-py3-none-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for each, data in contents.items():
            archive.writestr(each, data)
    return path


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
