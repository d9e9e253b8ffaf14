"""`Golden` checks a program's outputs, or its text, against files that are kept with the tests."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from pirlite.compiler import compile
from pirlite.debug.compare import Tolerance, compare, tolerances
from pirlite.formats.atomic import write_together
from pirlite.ir.lod import LoDTensor
from pirlite.ir.program import Program
from pirlite.passes.optimize import optimize
from pirlite.passes.pipeline import Pipeline
from pirlite.runtime.dtypes import DType, as_dtype
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.interruptions import ignoring
from pirlite.runtime.random_stream import repeatable_draws
from pirlite.testing import FORCE_FLAG, UPDATE_FLAG
from pirlite.testing.golden_files import Outputs, outputs_as_bytes, read_outputs
from pirlite.testing.golden_names import file_name
from pirlite.testing.golden_text import revised

_MISSING = "it is missing"


@attrs.define
class Golden:
    """The object that the `golden` fixture gives a test. Use its `outputs` and `text` methods."""

    folder: Path
    test: str
    is_updating: bool = False
    written: list[Path] = attrs.Factory(list)
    checked: set[Path] = attrs.Factory(set)
    is_forced: bool = False
    """Whether an update records outputs that differ from those of `opt=0`."""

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
        """Check a program's outputs against a golden file, or write the file in an update.

        Args:
            program: The program to compile and run, or a dict of outputs to check as they are.
            feeds: An array for each input, by name.
            name: Tells apart the files of several checks in one test.
            tolerance: A relative tolerance for all float dtypes, or a dict of them by dtype.
            atol: An absolute tolerance, which is added to the relative one.
            **options: Further arguments for `compile`.

        Raises:
            AssertionError: If the file is missing or differs. In an update that is not forced, if
                the new outputs differ from those of `opt=0`.
        """
        __tracebackhide__ = True
        known = ["name", "tolerance", "atol", *list(inspect.signature(compile).parameters)[1:]]
        for option in options.keys() - known:
            raise unknown("option", option, known)
        allowed = tolerances(tolerance)
        expect(isinstance(atol, int | float) and atol >= 0, "an atol of 0 or more", repr(atol))
        if isinstance(program, Mapping):
            expect(feeds is None and not options, "no feeds or options beside outputs", "some")
            actual = _as_outputs(program)
        else:
            actual = _run(program, feeds, options)
        path, complaint = self._path(name, ".safetensors"), _MISSING
        try:
            if path.exists():
                complaint = _complaints(actual, read_outputs(path), allowed, atol)
        except PirliteError as error:
            complaint = str(error)
        if not self._needs_update(path, complaint):
            return
        if not (self.is_forced or isinstance(program, Mapping)):
            try:
                complaint = _complaints(actual, _run(program, feeds, {"opt": 0}), allowed, atol)
            except PirliteError as error:
                complaint = f"opt=0 fails: {error}"
            if complaint:
                raise AssertionError(
                    f"golden file {path} is not written, since the outputs differ from those of "
                    f"opt=0:\n{complaint}\nTo record them anyway, run pytest with {FORCE_FLAG}"
                )
        self._write(path, outputs_as_bytes(actual))

    def text(self, program: Program, passes: Pipeline = (), *, name: str = "") -> None:
        """Check a program's text against a golden file, or write the file in an update.

        Args:
            program: The program to print. It is not changed.
            passes: The passes to run first. By default, none.
            name: Tells apart the files of several checks in one test.

        Raises:
            AssertionError: If the file is missing or differs, except in an update.
        """
        __tracebackhide__ = True
        result, path = optimize(program, passes), self._path(name, ".mlir")
        complaint, text = _MISSING, f"{result}\n"
        try:
            if path.exists():
                complaint, text = revised(path, result, program.declared("parameter"))
        except PirliteError as error:
            complaint = str(error)
        if self._needs_update(path, complaint):
            self._write(path, text.encode())

    def _path(self, name: str, suffix: str) -> Path:
        path = self.folder / (file_name(f"{self.test}.{name}" if name else self.test) + suffix)
        expect(path not in self.checked, "a `name` of its own for each check", f"{path.name} twice")
        self.checked.add(path)
        return path

    def _needs_update(self, path: Path, complaint: str) -> bool:
        """Whether to write the file. Outside an update, a complaint fails the test instead.

        An update leaves a file alone if it still passes, so that rounding causes no commits.
        """
        __tracebackhide__ = True
        if complaint and not self.is_updating:
            advice = f"If the new result is right, run pytest with {UPDATE_FLAG}"
            raise AssertionError(f"golden file {path}:\n{complaint}\n{advice}")
        return bool(complaint)

    def _write(self, path: Path, contents: bytes) -> None:
        with ignoring(OSError):  # the write below then reports the problem
            self.folder.mkdir(parents=True, exist_ok=True)
        write_together({path: lambda file: file.write(contents)})
        self.written.append(path)


def _run(program: Program, feeds: Mapping[str, Any] | None, options: dict[str, Any]) -> Outputs:
    with repeatable_draws():
        return _as_outputs(compile(program, **options)({} if feeds is None else feeds))


def _as_outputs(results: Mapping[str, Any]) -> Outputs:
    expect(results, "some outputs to check", "none")
    return {name: _as_tensor(name, result) for name, result in results.items()}


def _as_tensor(name: str, result: Any) -> LoDTensor:
    try:
        tensor = result if isinstance(result, LoDTensor) else LoDTensor(result, [])
        expect(isinstance(name, str), "a string as its name", type(name).__name__)
        return LoDTensor(np.asarray(tensor, as_dtype(tensor.dtype)), tensor.lod)
    except PirliteError as error:
        raise PirliteError(f"output {name!r}: {error}") from None


def _complaints(
    actual: Outputs, expected: Outputs, allowed: Mapping[DType, float], atol: float
) -> str:
    lines = []
    if list(actual) != list(expected):
        lines.append(f"the outputs are {list(actual)}, not {list(expected)}")
    for name in (name for name in expected if name in actual):
        if mismatch := compare(actual[name].array, expected[name].array, allowed, atol):
            lines.append(f"output {name!r}: {mismatch}".replace("\n", "\n  "))
        if (lod := actual[name].lod) != expected[name].lod:
            lines.append(f"output {name!r}: its LoD is {lod}, not {expected[name].lod}")
    return "\n".join(lines)
