"""`revised` prints a program with the value names of its golden file, to keep the diff small."""

import difflib
import itertools
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from pirlite.ir.attributes import Constant
from pirlite.ir.generic_parser import is_generic
from pirlite.ir.names import numbered, values_in
from pirlite.ir.op import Op
from pirlite.ir.parser import parse_with_names
from pirlite.ir.printer import print_module
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.testing.alignment import defined_by, paired

T = TypeVar("T")

_CODE = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^/])*+')
"""Matches a line up to its comment."""


class Revision(NamedTuple):
    """How a golden text file differs from a program, and what an update would write."""

    diff: str
    """A unified diff, which is empty if the program equals the stored one."""
    text: str
    """The file's contents after an update."""


def revised(path: Path, program: Program, given_parameters: Collection[str]) -> Revision:
    """Compares a program with the golden text at `path`. It renames constants in `program`.

    `given_parameters` names the parameters that the program had before the passes ran.
    """
    try:
        stored = path.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot read it: {error}") from None
    old, old_names = parse_with_names(stored)
    old_names = numbered(old.block) if is_generic(stored) else _distinct(old, old_names)
    stems = _numbered_constants(old, given_parameters)
    stems |= _numbered_constants(program, given_parameters)

    def key(op: Op) -> Hashable:
        settings = dict(op.properties)
        if op in stems:
            settings["parameter_name"] = Constant(stems[op])
        types = tuple(value.type for value in defined_by(op))
        return op.name, tuple(settings.items()), types

    pairs = paired(old.block, program.block, key)
    _rename_constants(old, program, pairs, stems)
    names = _inherited(program, pairs, old_names)
    before = print_module(old.block, old_names).split("\n")
    after = print_module(program.block, names).split("\n")
    diff = "\n".join(difflib.unified_diff(before, after, "golden", "now", lineterm=""))
    line_end = "\r\n" if "\r\n" in stored else "\n"
    lines = _with_comments(re.split(r"\r\n?|\n", stored.rstrip("\r\n")), after)
    return Revision(diff, line_end.join([*lines, ""]))


def _distinct(program: Program, names: Mapping[Value, str]) -> dict[Value, str]:
    """Makes the names unique. In a file that someone has edited, two branches may share a name."""
    owners = {name: value for value, name in reversed(list(names.items()))}
    kept = {value: name for name, value in owners.items()}
    return _completed(kept, values_in(program.block), "%", owners)


def _inherited(
    program: Program, pairs: list[tuple[Op, Op]], old_names: Mapping[Value, str]
) -> dict[Value, str]:
    names: dict[Value, str] = {}
    for old, new in pairs:
        names.update(zip(new.outputs, map(old_names.__getitem__, old.outputs), strict=False))
        arguments = (defined_by(op)[len(op.results) :] for op in (old, new))
        names.update((value, old_names[was]) for was, value in zip(*arguments, strict=False))
    return _completed(names, values_in(program.block), "%", old_names.values())


def _completed(
    names: Mapping[T, str], items: Iterable[T], prefix: str, taken: Iterable[str]
) -> dict[T, str]:
    """Returns a name for every item. Unnamed items get numbers above those in `taken`."""
    found = (re.fullmatch(rf"{re.escape(prefix)}([0-9]+)", name) for name in taken)
    numbers = itertools.count(max((int(match[1]) for match in found if match), default=-1) + 1)
    return {item: names.get(item) or f"{prefix}{next(numbers)}" for item in items}


def _numbered_constants(program: Program, given: Collection[str]) -> dict[Op, str]:
    """The parameters that pirlite has numbered, such as `constant.3`, and each one's stem."""
    stems = {}
    for name, op in program.declared("parameter").items():
        if (match := re.fullmatch(r"(.*\.)[0-9]+", name)) and not program.updates(name):
            is_ours = name not in given or match[1] in ("constant.", "folded.")
            stems.update({op: match[1]} if is_ours else {})
    return stems


def _rename_constants(
    old: Program, new: Program, pairs: list[tuple[Op, Op]], stems: Mapping[Op, str]
) -> None:
    """Gives numbered constants their stored names, as an inserted constant shifts the numbers."""
    alike = ((a, b) for a, b in pairs if a in stems and stems[a] == stems.get(b))
    names = {b: a.settings["parameter_name"] for a, b in alike}
    parameters = new.declared("parameter")
    taken = [*old.declared("parameter"), *(x for x, op in parameters.items() if op not in stems)]
    for stem in set(stems.values()):
        ops = [op for op in parameters.values() if stems.get(op) == stem]
        for op, name in _completed(names, ops, stem, taken).items():
            op.properties["parameter_name"] = Constant(name)


def _with_comments(stored: Sequence[str], lines: Sequence[str]) -> Iterator[str]:
    """The new lines, with the comments and the empty lines of the stored ones."""
    code = [match[0] if (match := _CODE.match(line)) else line for line in stored]
    rows = [row for row, text in enumerate(code) if text.strip()]
    matcher = difflib.SequenceMatcher(None, [code[row].rstrip() for row in rows], lines)
    done = 0
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        for row, line in itertools.zip_longest(rows[start:end], lines[new_start:new_end]):
            comment = ""
            if row is not None:
                yield from stored[done:row]
                done, comment = row + 1, stored[row][len(code[row].rstrip()) :]
            if line is not None:
                yield line + comment
    yield from stored[done:]
