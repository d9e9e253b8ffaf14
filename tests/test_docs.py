"""The manual's examples run, and its lists are complete."""

import doctest
import inspect
import re
import shlex
import textwrap
from typing import Any

import numpy as np
import pytest

import pirlite as pl
from pirlite.cli.main import main
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.registry import OPS
from tests import public_surface
from tests.devices.support import usable
from tests.dialects import op_page
from tests.dialects.sampled import build
from tests.support import ROOT, downloaded

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def found(pattern):
    return [match for page in PAGES for match in re.findall(pattern, page.read_text("utf-8"))]


SHELL = "\n".join(found(r"(?s)```sh\n(.*?)```"))


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text("utf-8")], ids=str)
def test_python_examples(page, monkeypatch):
    if 'place="opencl"' in "".join(re.findall(">>> .*", page.read_text("utf-8"))):
        usable("opencl:0")
    for model, file in re.findall(r'hf_hub_download\("(.*?)", "(.*?)"\)', page.read_text("utf-8")):
        downloaded(model, file)
    monkeypatch.chdir(ROOT)
    before = set(OPS)
    result = doctest.testfile(str(page), False, optionflags=doctest.ELLIPSIS, encoding="utf-8")
    for name in OPS.keys() - before:
        del OPS[name]
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("text", found(r"(?s)```mlir\n(.*?)\n```"), ids=len)
def test_program_texts(text):
    assert str(pl.parse(text)) == text


@pytest.mark.parametrize("command", re.findall(r"(?m)^pirlite (.*)$", SHELL))
def test_commands(command, tmp_path, monkeypatch):
    if "opencl" in command:
        usable("opencl:0")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command, comments=True)) == 0


def test_every_public_name_and_op_is_listed():
    ops = [name for name in dir(pl.Builder) if not name.startswith("_")]
    assert {*pl.__all__, *ops} <= set(found(r"`(\w+)[`(]"))


def test_the_op_that_contributing_md_adds():
    block = PAGES[1].read_text("utf-8").split("```python\n")[2].split("```")[0]
    names = dict(__name__="mine", Op=pl.Op, Value=pl.Value, Any=Any, Samples=Samples, fed=fed)
    exec(textwrap.dedent(block).replace("pirlite.ptp", "mine.ptp"), names)
    try:
        for sample in names["Ptp"].samples():
            program, feeds, op = build(names["Ptp"], sample)
            (found,) = pl.compile(program)(feeds).values()
            assert np.array_equal(found, np.ptp(*feeds.values(), axis=op.axis))
    finally:
        del OPS["mine.ptp"]


def test_the_op_reference_is_current():
    assert op_page.PATH.read_text("utf-8") == op_page.text(), "run `make docs`"


def test_the_api_reference_is_current():
    assert public_surface.PAGE.read_text("utf-8") == public_surface.page(), "run `make docs`"


@pytest.mark.parametrize("name", pl.__all__)
def test_a_public_name_has_docstrings_whose_examples_run(name, monkeypatch):
    item = getattr(pl, name)
    names = set(public_surface.members_of(name)) - set(getattr(item, "FIELDS", ()))
    members = {x: getattr(item, x, None) for x in sorted(names)}
    documented = {x: y for x, y in members.items() if inspect.isfunction(y) or type(y) is property}
    monkeypatch.chdir(ROOT)
    for each, member in {name: item, **documented}.items():
        text = inspect.getdoc(member)
        assert text, f"{each} has no docstring"
        example = doctest.DocTestParser().get_doctest(text, {"np": np, "pl": pl}, each, None, 0)
        assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed


@pytest.mark.parametrize("page", PAGES[:2], ids=lambda page: page.name)
def test_the_links_of_a_page_that_the_site_leaves_out(page):
    """Building the site checks the links of the others."""
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        text = (ROOT / (path or page.name)).read_text("utf-8")
        headings = (re.sub(r"[^\w -]", "", x.lower()) for x in re.findall(r"(?m)^#+ (.*)", text))
        assert not anchor or anchor in [x.replace(" ", "-") for x in headings], (path, anchor)
