"""Checks a program's outputs, or its text, against files that are kept with the tests."""

import difflib
import hashlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from pirlite.compiler import compile
from pirlite.debug.compare import Tolerance, compare, tolerances
from pirlite.dialects.pd_op.random import repeatable_draws
from pirlite.formats.atomic import write_together
from pirlite.ir.lod import LoDTensor
from pirlite.ir.parser import parse
from pirlite.ir.program import Program
from pirlite.passes.optimize import optimize
from pirlite.passes.pipeline import Pipeline
from pirlite.runtime.dtypes import DType, as_dtype
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.interruptions import ignoring, reraise_interruption
from pirlite.testing import UPDATE_FLAG
from pirlite.testing.golden_files import Outputs, outputs_as_bytes, read_outputs


@attrs.define
class Golden:
    """What the `golden` fixture gives a test."""

    folder: Path
    test: str
    is_updating: bool = False
    written: list[Path] = attrs.Factory(list)
    _checked: set[Path] = attrs.Factory(set)

    def outputs(
        self,
        program: Program | Mapping[str, Any],
        feeds: Mapping[str, Any] | None = None,
        *,
        name: str = "",
        tolerance: Tolerance = None,
        atol: float = 0.0,
        **options: Any,
    ) -> None:
        """Compile with the options and run; or take a dict of outputs as it is."""
        __tracebackhide__ = True
        known = ["name", "tolerance", "atol", *list(inspect.signature(compile).parameters)[1:]]
        for option in options.keys() - known:
            raise unknown("option", option, known)
        allowed = tolerances(tolerance)
        expect(isinstance(atol, int | float) and atol >= 0, "an atol of 0 or more", repr(atol))
        if isinstance(program, Mapping):
            expect(feeds is None and not options, "no feeds or options beside outputs", "some")
            results = program
        else:
            with repeatable_draws():
                results = compile(program, **options)({} if feeds is None else feeds)
        expect(results, "some outputs to check", "none")
        actual = {key: _as_tensor(key, result) for key, result in results.items()}
        self._check(
            self._path(name, ".safetensors"),
            outputs_as_bytes(actual),
            lambda path: "\n".join(_complaints(actual, read_outputs(path), allowed, atol)),
        )

    def text(self, program: Program, passes: Pipeline = (), *, name: str = "") -> None:
        """The program's text, after the passes if there are any."""
        __tracebackhide__ = True
        text = str(optimize(program, passes))
        self._check(self._path(name, ".mlir"), f"{text}\n".encode(), lambda path: _diff(text, path))

    def _path(self, name: str, suffix: str) -> Path:
        path = self.folder / (_file_name(f"{self.test}.{name}" if name else self.test) + suffix)
        expect(
            path not in self._checked, "a `name` of its own for each check", f"{path.name} twice"
        )
        self._checked.add(path)
        return path

    def _check(self, path: Path, contents: bytes, complain: Callable[[Path], str]) -> None:
        """An update leaves a file alone if it still passes, so rounding makes no commits."""
        __tracebackhide__ = True
        try:
            complaint = complain(path) if path.exists() else "it is missing"
        except PirliteError as error:
            complaint = str(error)
        if complaint and not self.is_updating:
            advice = f"If the new result is right, run pytest with {UPDATE_FLAG}"
            raise AssertionError(f"golden file {path}:\n{complaint}\n{advice}")
        if complaint:
            with ignoring(OSError):  # then the writing says what is wrong
                self.folder.mkdir(parents=True, exist_ok=True)
            write_together({path: lambda file: file.write(contents)})
            self.written.append(path)


def _file_name(test: str) -> str:
    """Any system can hold it, and no two tests share it, even where capitals do not count."""
    plain = re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-")[:80]
    is_lossless = plain.lower() == test
    return plain if is_lossless else f"{plain}-{hashlib.sha256(test.encode()).hexdigest()[:6]}"


def _as_tensor(name: str, result: Any) -> LoDTensor:
    try:
        tensor = result if isinstance(result, LoDTensor) else LoDTensor(result, [])
        expect(isinstance(name, str), "a string as its name", type(name).__name__)
        return LoDTensor(np.asarray(tensor, as_dtype(tensor.dtype)), tensor.lod)
    except PirliteError as error:
        raise PirliteError(f"output {name!r}: {error}") from None


def _complaints(
    actual: Outputs, expected: Outputs, allowed: Mapping[DType, float], atol: float
) -> Iterator[str]:
    if list(actual) != list(expected):
        yield f"the outputs are {list(actual)}, not {list(expected)}"
    for name in (name for name in expected if name in actual):
        if mismatch := compare(actual[name].array, expected[name].array, allowed, atol):
            yield f"output {name!r}: {mismatch}".replace("\n", "\n  ")
        if actual[name].lod != expected[name].lod:
            yield f"output {name!r}: its LoD is {actual[name].lod}, not {expected[name].lod}"


def _diff(text: str, path: Path) -> str:
    """The file is printed again, so its comments and the version of its text do not matter."""
    try:
        stored = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot read it: {error}") from None
    lines = str(parse(stored)).split("\n"), text.split("\n")
    return "\n".join(difflib.unified_diff(*lines, "golden", "now", lineterm=""))
