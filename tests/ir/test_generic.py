"""MLIR's generic form comes back bit for bit, also through xdsl and upstream MLIR."""

import importlib.util
import io
import itertools
import json
import struct
from collections.abc import Sequence

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.cf import Cf
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

import pirlite as pl
from pirlite.ir.registry import OPS, is_built_in
from pirlite.mlir import generic_form
from pirlite.xdsl_plugin import UNIVERSE
from tests.dialects import sampled
from tests.support import DIGITS, noise, program_of, python, reference_case, unavailable

NANS = struct.unpack(">2d", bytes.fromhex("FFF8000000000123 7FF0000000000001"))
FLOATS = [1.0, 0.1, 0.0, -0.0, 1e300, 1e22, -123456789.0, 5e-324, np.inf, -np.inf, np.nan, *NANS]
STRINGS = ["", "权重 😀", 'a"b\\', "a\n\tb\0", "// x", "\ud800", "\\22", "tensor<", "%0#1)}"]


def numbers():
    values = [*FLOATS, 0, 1, True, False, 2**63 - 1, -(2**63)]
    return program_of(lambda b: tuple(b.full([1], value, "float64") for value in values))


def names_and_dtypes():
    b = pl.Builder()
    for name in STRINGS:
        b.fetch(b.data(name, [0]), name)
    for dtype in sampled.DTYPES:
        b.fetch(b.data(dtype, [None, 0, 16], dtype), dtype)
    return b.program


def control_flow():
    b = pl.Builder()
    x, rows = b.data("x", [None]), b.create_array([None])

    def step(i, y):
        b.array_write_(rows, y, b.array_length(rows))
        return i + 1, b.if_(i > 0, lambda: y * x, lambda: y)

    b.while_(lambda i, y: i < 3, step, [b.full([], 0, "int64"), x])
    b.fetch(b.array_to_tensor(rows)[0], "y")
    return b.program


def named_operands():
    def function(b, x, w):
        late = b.reshape(b.slice(b.combine([x, w]), 0), b.shape64(x))
        return late, b.layer_norm(x, scale=w), b.layer_norm(x, bias=w)

    return program_of(function, x=[None, 4], w=[4])


def code_from_the_pool():
    def function(b, x):
        dtypes = {"inputs_dtype": ["float32"], "outs_dtype": ["float32"]}
        fed = b.combine([b.op("pd_op.shadow_feed", x, dst_place_type=0)])
        return b.split(b.op("pd_op.fusion_group", fed, func_name="launched", **dtypes))[0]

    return program_of(function, x=[2])


def own_op(name):
    class Own(pl.Op, name=name):
        x: pl.Value
        floats: Sequence[float] = ()
        lists: Sequence[Sequence[int | None]] = ()
        flags: Sequence[bool] = ()
        words: Sequence[str] = ()
        maybe: int | None = 3

        def infer(self, x):
            return x

        def reference(self, x):
            return x

    lists = [[], [None, -(2**63), 1]]
    settings = dict(floats=FLOATS, lists=lists, flags=[True], words=STRINGS, maybe=None)
    return program_of(lambda b, x: b.op(name, b.op(name, x), **settings), x=[2])


@pytest.fixture(scope="module")
def built_in():
    digits = pl.load(DIGITS)
    programs = [numbers(), names_and_dtypes(), control_flow(), named_operands(), reference_case()]
    programs += [code_from_the_pool()]
    programs += [pl.lower(each) for each in (control_flow(), reference_case())]
    programs += [pl.lower(pl.optimize(digits), place=x) for x in ("cpu", "fake_cpu")]
    programs += [pl.optimize(digits, "partition{engines=[fake_cpu]}"), pl.Builder().program]
    return programs


@pytest.fixture(scope="module")
def samples():
    """For each op, a program of each sample."""
    ops = filter(is_built_in, sampled.SAMPLED)
    return [[sampled.build(cls, sample)[0] for sample in cls.samples()] for cls in ops]


@pytest.fixture
def own():
    names = ["mine.op", "cf.mine", "builtin.mine", "math.exp", "pirlite.mine", "pirlite.cf.mine"]
    programs = list(map(own_op, names))
    yield [*programs, pl.lower(programs[0])]
    for name in names:
        del OPS[name]


def assert_same(text, program):
    parsed = pl.parse(text)
    assert str(parsed) == str(program)
    assert [x.properties for x in parsed.block.walk()] == [
        x.properties for x in program.block.walk()
    ]


def xdsl_context(*, knows_pirlite):
    context = Context(allow_unregistered=not knows_pirlite)
    context.load_dialect(Builtin)
    context.load_dialect(Cf)
    for name, load in UNIVERSE.all_dialects.items() if knows_pirlite else ():
        context.register_dialect(name, load)
    return context


def reprinted(text, context, **style):
    module = Parser(context, text).parse_module()
    module.verify()
    Printer(stream := io.StringIO(), **style).print_op(module)
    return stream.getvalue()


def test_it_comes_back(built_in, own, samples):
    for program in itertools.chain(built_in, own, *samples):
        assert_same(generic_form(program), program)


def test_it_comes_back_through_xdsl_with_the_plugin(built_in, samples):
    context = xdsl_context(knows_pirlite=True)
    for program in built_in + [each[-1] for each in samples]:
        assert_same(reprinted(generic_form(program), context), program)


def test_the_plugin_gives_a_group_the_traits_of_one_with_a_body():
    context = xdsl_context(knows_pirlite=True)
    for name in ("pd_op.fusion_group", "pirlite.kernel.fusion_group"):
        assert context.get_op(name).has_trait(IsolatedFromAbove)


def test_it_comes_back_through_xdsl_without_the_plugin(built_in, own):
    style = {"print_generic_format": True, "print_debuginfo": True}
    context = xdsl_context(knows_pirlite=False)
    for program in built_in + own:
        assert_same(reprinted(generic_form(program), context, **style), program)


UPSTREAM = """
import json, sys
from jaxlib.mlir import ir
context = ir.Context()
context.allow_unregistered_dialects = True
modules = [ir.Module.parse(text, context).operation for text in json.load(sys.stdin)]
assert all(module.verify() for module in modules)
detailed = dict(print_generic_op_form=True, enable_debug_info=True)
json.dump([[x.get_asm(), x.get_asm(**detailed)] for x in modules], sys.stdout)
"""


def test_it_comes_back_through_upstream_mlir(built_in, own, samples):
    if not importlib.util.find_spec("jaxlib"):
        unavailable("jaxlib is not installed")
    programs = built_in + own + [each[-1] for each in samples]
    answer = python("-c", UPSTREAM, input=json.dumps(list(map(generic_form, programs))))
    for program, texts in zip(programs, json.loads(answer), strict=True):
        for text in texts:
            assert_same(text, program)


def test_the_command_prints_it_and_reads_it(command, tmp_path):
    digits, feeds = pl.load(DIGITS), {"image": noise(2, 1, 8, 8)}
    status, text, _ = command("opt DIGITS --generic")
    assert (status, text) == (0, generic_form(digits) + "\n")
    assert command("opt -", text)[1] == f"{digits}\n"
    pl.save(digits, tmp_path / "digits.mlir")
    (tmp_path / "digits.mlir").write_text(text)
    loaded = pl.load(tmp_path / "digits.mlir")
    np.testing.assert_equal(pl.compile(loaded, 0)(feeds), pl.compile(digits, 0)(feeds))
    assert "no --output beside --generic" in command("opt DIGITS --generic --output a.mlir")[2]


X = '%0 = "pd_op.data"() {name = "x"} : () -> tensor<2xf32>'
RELU = '%1 = "pd_op.relu"(%0) : (tensor<2xf32>) -> tensor<2xf32>'


def module(*lines, version=1):
    footer = f"}}) {{pirlite.generic_version = {version}}} : () -> ()"
    return "\n".join(['"builtin.module"() ({', *lines, footer])


def test_it_may_be_written_as_mlir_allows():
    scale = '%y = "pd_op.leaky_relu"(%0#0) <{"negative_slope" = 0x3E800000 : f32}> : '
    program = pl.parse(module(X, scale + '(tensor<2xf32>) -> (tensor<2xf32>) loc("a)")'))
    assert program.ops[1].negative_slope == 0.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (module(X, version=2), "version 2; this pirlite reads 1\n  at line 3, column 4"),
        (module("what comes later", version=2), "version 2; this pirlite reads 1"),
        ("module attributes {pirlite.generic_version = 2} {", "version 2; this pirlite reads 1"),
        ("builtin.module {\n}", "expected a module with the attribute pirlite.generic_version"),
        (module(X)[:-3], "found the end of the text"),
        (module(X, X), "%0 is defined twice\n  at line 3, column 1"),
        (module(RELU, X), "%0 is used before it is defined\n  at line 2, column 19"),
        (module(X, RELU.replace("%0", "%0#1")), "%0#1 is used before"),
        (module(X, RELU.replace("relu", "rellu")), "'pd_op.relu'\\?\n  at line 3, column 6"),
        (module(X, RELU.replace("(tensor<2", "(tensor<3")), "expected the operands' types"),
        (module(X, RELU.replace("> tensor<2", "> tensor<3")), "found .*\n  at line 3, column 6"),
        (module(X, RELU.replace("%1", "%1:99999999999")), "99999999999 result types, found 1"),
        (module(X, RELU.replace(" : ", " ({}) : ")), "expected 0 regions, found 1"),
        (module(X, RELU.replace(" : ", " {pirlite.named_operands = 1} : ")), "operands' names"),
        (module(X.replace('"x"', '"x", shape = [3]')), r"shape of tensor<2xf32>, found \[3\]"),
        (module(X.replace('"x"', '"x", name = "y"')), "each attribute once"),
        (module(X.replace('"x"', r'"\q"')), "an escape such as"),
        (module(X.replace('"x"', r'"\FF"')), "can't decode"),
        (module(X.replace('"x"', "1 : f16")), "an i32, i64, f32 or f64"),
        (module(X.replace('"x"', "0x100000000 : f32")), "the bits of an f32"),
        (module(X.replace('"x"', "[" * 5000)), "nests too deeply"),
        (module(X.replace("f32", "f33")), "unknown element type 'f33'"),
        (module(X.replace("f32", 'f32, "a>b"')), "a place such as"),
        (module(X + " loc(("), "expected '\\)'"),
    ],
    ids=lambda item: item[-20:],
)
def test_bad_text_is_explained_with_its_line_and_column(text, message):
    with pytest.raises(pl.PirliteError, match=message) as caught:
        pl.parse(text)
    caught.match(r"at line \d+, column \d+")


def test_the_limits_hold(monkeypatch):
    text = generic_form(program := control_flow())
    sizes = {"PROGRAM_BYTES": len(text), "OPS": len(program.walk()), "NESTING": 2}
    for limit, size in sizes.items():
        monkeypatch.setenv(f"PIRLITE_MAX_{limit}", str(size - 1))
        with pytest.raises(pl.PirliteError, match=f"set PIRLITE_MAX_{limit}"):
            pl.parse(text)
        monkeypatch.setenv(f"PIRLITE_MAX_{limit}", str(size))
        assert_same(text, program)
    with pytest.raises(pl.PirliteError, match="set PIRLITE_MAX_TENSOR_BYTES"):
        pl.parse(module(X.replace("<2x", "<99999999999x")))
