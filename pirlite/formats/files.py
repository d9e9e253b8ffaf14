"""This module locates a model's program and weights, and explains files given by mistake."""

import hashlib
import importlib.util
import mmap
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar, cast

from pirlite.formats import archive
from pirlite.formats.atomic import read_together
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import ignoring, reraise_interruption
from pirlite.runtime.limits import expect_within

File: TypeAlias = Path | archive.Member
FileT = TypeVar("FileT", bound=File)
T = TypeVar("T")

TEXT, TEXT_WEIGHTS, PADDLE, PADDLE_WEIGHTS = ".mlir", ".safetensors", ".json", ".pdiparams"
ONNX = ".onnx"
SEPARATE_PROGRAM = "__model__.json"
LEGACY, LEGACY_PROGRAM, LEGACY_WEIGHTS = ".pdmodel", "__model__", ("__params__", "params")

_LEGACY_START = rb"(?s)\n.{1,5}\x08\x00\x10\xff\xff"
"""A legacy program has no magic number, but it starts with block 0, whose parent is -1."""
_OPTIMIZED = "_optimized"
"""The stem of the copy that Paddle Inference leaves beside a model, for its own kernels."""
_CHECKPOINT = (
    "is a training checkpoint, which holds no program; export the model for inference, "
    "with `paddle.jit.save` or PaddleOCR's tools/export_model.py"
)
_BY_SUFFIX = {
    ".pdparams": _CHECKPOINT,
    ".pdopt": _CHECKPOINT,
}
_MOST_NAMED = 3
_LOCATION_KEY = b"\n\x08location"
"""In ONNX's bytes, this comes before the length and the name of a file of external data."""
_BY_START = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself; run `git lfs pull`",
    _LEGACY_START: "is a program of Paddle 1 or 2; give its path as the model",
    rb"\x80[\x02-\x05][}\x95]": _CHECKPOINT,
    rb"(?i)\s*<(!doctype|html)": "is a web page; download the file itself, not the page about it",
    rb"PK\x03\x04": "is a zip archive; unpack it, and give the model's folder",
    rb"\Z": "is empty; fetch or export it again",
}


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Re-raises OS and memory errors as a `PirliteError` that says which file was unreadable."""
    try:
        yield
    except OSError as error:
        reraise_interruption(error)
        cause = error.strerror or error
        raise PirliteError(f"cannot read {error.filename or path}: {cause}") from None
    except MemoryError:
        raise PirliteError(f"cannot read {path}: out of memory") from None


def refuse_lookalikes(file: File) -> None:
    """Raises a helpful error for a file often mistaken for a model, such as a Git LFS pointer."""
    with file.open("rb") as stream:
        refuse_lookalike_bytes(stream.read(64), file)


def refuse_lookalike_bytes(data: bytes, name: object) -> None:
    for pattern, what in _BY_START.items():
        if re.match(pattern, data[:64]):
            raise PirliteError(f"{name} {what}")


def is_onnx(file: File) -> bool:
    return file.suffix.lower() == ONNX


def is_text(file: File) -> bool:
    return file.suffix.lower() == TEXT


def starts_as_legacy(file: File) -> bool:
    with file.open("rb") as stream:
        return bool(re.match(_LEGACY_START, stream.read(16)))


def is_legacy(file: File) -> bool:
    """Whether the file is a legacy Paddle program, judged by its first bytes or by its name.

    The name counts so that a damaged program is reported as damaged.
    """
    is_named_so = file.suffix.lower() == LEGACY or file.name == LEGACY_PROGRAM
    return starts_as_legacy(file) or (is_named_so and not _has_a_header(file))


def files_in(folder: File) -> list[File]:
    return sorted((x for x in folder.iterdir() if x.is_file()), key=lambda file: file.name)


def size_of(stream: BinaryIO) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def program_bytes(file: File) -> bytes:
    """Reads the whole file, after checking its size against the `PROGRAM_BYTES` limit."""
    with file.open("rb") as stream:
        expect_within("PROGRAM_BYTES", size := size_of(stream), file)
        return stream.read(size)


def places_for_weights(program: Path, suffix: str) -> list[Path]:
    """Lists where a program's weights may be.

    They are beside the program or, if it is a symbolic link to a file with the same suffix, beside
    the link's target.
    """
    target = Path(os.path.realpath(program))
    is_link = program.is_symlink() and target.suffix == program.suffix
    return [file.with_suffix(suffix) for file in ([program, target] if is_link else [program])]


def weights_beside(program: File, suffix: str) -> File:
    """Returns the program's weights file, raising if it is missing or is another kind of file."""
    return _weights_file(place_of_weights(program, suffix), f"the weights of {program.name}")


def place_of_weights(program: File, suffix: str) -> File:
    """Returns the path of the program's weights file, which need not exist."""
    places = places_for_weights(program, suffix) if isinstance(program, Path) else []
    return next((file for file in places if file.is_file()), program.with_suffix(suffix))


def has_separate_weights(program: File) -> bool:
    """Whether each weight has its own file, as with Paddle's `separate_parameters=True`."""
    is_named_so = program.name == SEPARATE_PROGRAM
    return is_named_so and not place_of_weights(program, PADDLE_WEIGHTS).is_file()


def separate_weight(program: File, name: str) -> File:
    """Returns the file that holds the weight `name`, which must be in the program's folder."""
    if not is_a_path_downwards(name):
        raise PirliteError(f"{program}: the name of the weight {name!r} leads out of its folder")
    return _weights_file(program.parent / name, f"a weight of {program.name}")


def external_data(model: File, name: str) -> File:
    """Returns the file `name` of an ONNX model's external data.

    A symbolic link may lead only into the model's folder, or to the folder of the model's own link
    target.
    """
    file, is_inside = model.parent / name, is_a_path_downwards(name)
    if is_inside and isinstance(model, Path) and isinstance(file, Path):
        # Hugging Face's cache has links to one folder of blobs, for the model and for its data.
        target, folder, blobs = (Path(os.path.realpath(x)) for x in (file, model.parent, model))
        is_inside = target.is_relative_to(folder) or target.parent == blobs.parent
    if not is_inside:
        raise PirliteError(f"its external data {name!r} lies outside the model's folder")
    return _weights_file(file, f"weights of {model.name}")


def is_a_path_downwards(name: str) -> bool:
    """Whether a relative path taken from a model stays inside its folder on every platform."""
    has_plain_letters = re.fullmatch(r"[^\\:\0\ud800-\udfff]+", name)
    return bool(has_plain_letters) and not {"", ".."} & set(name.split("/"))


def _weights_file(file: File, contents: str) -> File:
    if not file.is_file():
        raise PirliteError(f"{file} is missing: it holds {contents}. Put it there")
    refuse_lookalikes(file)
    return file


def read_model(path: str | os.PathLike[str], read: Callable[[File], T]) -> T:
    """Locates the program file and returns `read(file)`, retrying after a concurrent save."""
    expect(isinstance(path, str | os.PathLike), "a path", type(path).__name__)
    expect(path != "", "a path", "an empty string")
    with reading(path):
        file = _model_file(Path(path))
    with reading(file):
        return read_together(file, lambda: read(_program_in(file)))


def digest_of_model(path: str | os.PathLike[str] | bytes) -> str | None:
    """Hashes everything that `load` would read.

    Returns None if only loading can tell which files those are, or if loading will fail.
    """
    with ignoring(OSError, ValueError, PirliteError):
        if isinstance(path, bytes):
            return _digest_of_onnx(path, None)
        used = [file := _model_file(Path(path))]
        if is_legacy(file) and not place_of_weights(file, PADDLE_WEIGHTS).is_file():
            return None
        if is_onnx(file) and not is_legacy(file):
            with file.open("rb") as x, mmap.mmap(x.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _digest_of_onnx(data, file)
        if not archive.is_archive(file):
            expect_within("PROGRAM_BYTES", file.stat().st_size, file)
            if has_separate_weights(file):
                return None
            weights = place_of_weights(file, TEXT_WEIGHTS if is_text(file) else PADDLE_WEIGHTS)
            used += [weights] if isinstance(weights, Path) and weights.is_file() else []
        return " ".join([file.name, *map(_digest, used)]) if path != "" else None
    return None


def _digest_of_onnx(data: bytes | mmap.mmap, model: Path | None) -> str | None:
    """Hashes a model, its external data and the version of onnx, which defines some ops."""
    package, names = importlib.util.find_spec("onnx"), external_names(data)
    if names is None or (names and not model) or package is None or package.origin is None:
        return None
    used = [Path(package.origin).with_name("version.py")]
    used += (cast(Path, external_data(model, name)) for name in sorted(names) if model)
    own = model.name if model else "", hashlib.sha256(data).hexdigest()
    return " ".join([*own, *map(_digest, used)])


def external_names(model: bytes | mmap.mmap) -> set[str] | None:
    """Finds the external data files named in an ONNX model's bytes, without the onnx package.

    Returns None if the scan cannot be sure of them.
    """
    names, position = set(), 0
    while (position := model.find(_LOCATION_KEY, position)) >= 0:
        position += len(_LOCATION_KEY)
        if not (start := re.fullmatch(rb"\x12([\x01-\x7f])", model[position : position + 2])):
            return None
        names.add(model[position + 2 : position + 2 + ord(start[1])].decode())
    return names


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _model_file(path: Path) -> Path:
    """Resolves a folder, file or file prefix to a program file or an archive."""

    def with_ending(suffix: str) -> Path:
        return path.parent / (path.name + suffix)

    # A prefix comes first: saving to "out/model" can leave a folder of that name beside it.
    # But other tools put their settings there, as Piper does in "voice.onnx.json".
    document = with_ending(PADDLE)
    is_a_model = path.is_file() and path.suffix.lower() in (ONNX, TEXT, LEGACY)
    if path.name and document.is_file() and not is_a_model and _programs([document]):
        return document
    if path.is_dir():
        return _program_among([x for x in sorted(path.iterdir()) if x.is_file()], path)
    for weights, program in ((PADDLE_WEIGHTS, PADDLE), (TEXT_WEIGHTS, TEXT)):
        if path.suffix == weights:
            partners = map(path.with_suffix, (program, LEGACY, *_BY_SUFFIX))
            return _program_among([x for x in partners if x.is_file()], path.parent)
    if not path.exists():
        others = map(with_ending, (PADDLE, TEXT, LEGACY, ONNX, *_BY_SUFFIX)) if path.name else ()
        if found := [x for x in others if x.is_file()]:
            return _program_among(found, path.parent)
        raise PirliteError(f"there is no model at {path}: no such folder, file or file prefix")
    expect(path.is_file(), "a folder or a plain file", path)
    if path.name in LEGACY_WEIGHTS:
        return _model_file(path.parent)
    return path


def _program_in(path: Path) -> File:
    if archive.is_archive(path):
        refuse_lookalikes(path)
        return _program_among([x for x in archive.members_of(path) if x.suffix != TEXT], path)
    if is_legacy(path):
        return path
    if path.suffix in _BY_SUFFIX:
        raise PirliteError(f"{path} {_BY_SUFFIX[path.suffix]}")
    if path.suffix.lower() not in (PADDLE, TEXT, ONNX) and not _has_a_header(path):
        refuse_lookalikes(path)
        raise PirliteError(
            f"{path} is no model; give a model's folder, or a .onnx, .tar, .json, .pdmodel "
            "or .mlir file"
        )
    return path


def _programs(files: Sequence[FileT]) -> list[FileT]:
    """Picks the programs of the first format that has any: a folder may hold several formats."""
    documents = [file for file in files if file.suffix == PADDLE]
    programs = [file for file in documents if file.with_suffix(PADDLE_WEIGHTS).is_file()]
    programs = programs or list(filter(_has_a_header, documents))
    programs = programs or [file for file in files if file.suffix == TEXT]
    return programs or list(filter(_is_readable_legacy, files)) or list(filter(is_onnx, files))


def _is_readable_legacy(file: File) -> bool:
    with ignoring(PermissionError):  # an unrelated file in the folder may be unreadable
        return is_legacy(file)
    return file.suffix == LEGACY


def _program_among(files: Sequence[FileT], home: Path) -> FileT:
    """Returns the only program among `files`, or raises an error that says what to give instead.

    Published folders hold other JSON files too, and macOS adds a `._` file for each file.
    """
    files = [file for file in files if not file.name.startswith("._")]
    documents = [file for file in files if file.suffix == PADDLE]
    originals = [file for file in files if not file.name.startswith(f"{_OPTIMIZED}.")]
    programs = _programs(originals) or _programs(files)
    if len(programs) > 1:
        names = ", ".join(str(x.name if isinstance(x, Path) else x.path) for x in programs)
        advice = "give the path of one" if home.is_dir() else "unpack it, and give the path of one"
        raise PirliteError(f"{home} holds several models; {advice}: {names}")
    if programs:
        return programs[0]
    for suffix, what in _BY_SUFFIX.items():
        for file in (file for file in files if file.suffix == suffix):
            raise PirliteError(f"{file} {what}")
    if len(documents) == 1:  # reading the file will report what is wrong with it
        return documents[0]
    advice = (
        "give the folder that has a file such as inference.json, inference.pdmodel or model.onnx"
    )
    raise PirliteError(
        f"{home} holds no Paddle program and no ONNX model; {advice}{_likely_meant(home)}"
    )


def _likely_meant(home: Path) -> str:
    """Returns a "Did you mean" hint that lists archives and model folders inside `home`."""
    endings = PADDLE_WEIGHTS, ONNX, LEGACY_PROGRAM
    folders = {x.parent for ending in endings for x in home.glob(f"*/*{ending}")}
    found = sorted([*folders, *filter(archive.has_archive_name, home.glob("*"))])[:_MOST_NAMED]
    return f". Did you mean {' or '.join(map(str, found))}?" if found else ""


def _has_a_header(file: File) -> bool:
    """Whether the file has the `base_code` header of a Paddle JSON program.

    Paddle sorts the keys, so the header comes first. In UTF-16 there are zeros between its letters.
    """
    with file.open("rb") as stream:
        return b'"base_code"' in stream.read(2**24).replace(b"\0", b"")
