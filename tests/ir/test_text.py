import gc
import struct

import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, ROOT, noise, program_of, reference_case


def module(*lines):
    return "\n".join(["module attributes {pirlite.version = 1} {", *lines, "}"])


def test_the_text_is_short():
    program = program_of(lambda b, x: b.softmax(b.reshape(x, [0, 2, 2]), 1), x=[None, 4])
    assert str(program) == module(
        '  %0 = pd_op.data() {name = "x"} : tensor<?x4xf32>',
        "  %1 = pd_op.reshape(%0) {shape = [0, 2, 2]} : tensor<?x2x2xf32>",
        "  %2 = pd_op.softmax(%1) {axis = 1} : tensor<?x2x2xf32>",
        '  pd_op.fetch(%2) {name = "y0"}',
    )


PAYLOAD_NAN = struct.unpack(">d", bytes.fromhex("FFF8000000000123"))[0]


@pytest.mark.parametrize(
    "value", [0.1, -0.0, 0, 1, True, 1e300, 5e-324, -np.inf, np.nan, PAYLOAD_NAN, 2**63 - 1]
)
def test_numbers_come_back_bit_for_bit(value):
    program = program_of(lambda b: b.full([1], value, "float64"))
    parsed = pl.parse(str(program)).ops[0].value
    assert type(parsed) is type(value)
    assert np.array(parsed).tobytes() == np.array(value).tobytes()


def test_single_precision_attributes_print_short_and_come_back():
    slopes = np.random.default_rng(0).integers(0, 0x7F800000, 300, dtype="uint32").view("float32")
    program = program_of(lambda b, x: tuple(b.hardsigmoid(x, s) for s in [0.2, *slopes]), x=[])
    assert "{slope = 0.2}" in str(program)
    assert [op.settings for op in pl.parse(str(program)).ops] == [op.settings for op in program.ops]


@pytest.mark.parametrize("name", ["", "权重", 'a"b\\', "a\nb\0", "// x", "\ud800", "%0_0/1"])
def test_any_name_comes_back(name):
    b = pl.Builder()
    b.fetch(b.data(name, [1]), name)
    parsed = pl.parse(str(b.program).encode().decode())
    assert list(parsed.inputs) == list(parsed.outputs) == [name]


def test_groups_kernels_and_places_come_back_and_run():
    feeds = {"image": noise(2, 1, 8, 8)}
    for place in ("cpu", "fake_cpu"):
        run = pl.compile(pl.load(DIGITS), place=place)
        parsed = pl.parse(str(run.kernels), run.kernels.weights)
        assert str(parsed) == str(run.kernels)
        np.testing.assert_equal(pl.InterpreterCore(parsed).run(feeds), run(feeds))


def test_vectors_engines_and_late_arguments_come_back():
    late = program_of(lambda b, x: b.reshape(b.slice(b.combine([x]), 0), b.shape64(x)), x=[None])
    for program in (reference_case(), pl.lower(reference_case()), late, pl.Builder().program):
        assert str(pl.parse(str(program))) == str(program)


def test_the_stored_version_1_text_still_opens():
    text = (ROOT / "tests/ir/version_1.mlir").read_text("utf-8")
    program = pl.parse(text, {"w": np.full((2, 1, 1, 1), 2, "float32")})
    assert str(program) == text.rstrip()
    outputs = pl.compile(program)({"x": np.arange(4, dtype="float32").reshape(1, 1, 2, 2)})
    np.testing.assert_allclose(outputs["y"], [[0.7, 0.7]])


def test_people_may_use_names_comments_and_windows_line_ends():
    text = module("// an input", '%x = pd_op.data() {name="x"}:tensor<2xf32>', "")
    assert list(pl.parse("\ufeff" + text.replace("\n", "\r\n")).inputs) == ["x"]


X = '%0 = pd_op.data() {name = "x"} : tensor<2xf32>'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected 'module', found the end of the text"),
        (module().replace("= 1", "= 2"), "version 2; this pirlite reads 1"),
        (module(X)[:-1], "expected an op, found the end"),
        (module(X) + " x", "expected the end of the text"),
        (module(X, X), "%0 is defined twice\n  at line 3"),
        (module("%1 = pd_op.relu(%0) : tensor<2xf32>", X), "%0 is used before it is defined"),
        (module(X, "%1 = pd_op.rellu(%0) : tensor<2xf32>"), "did you mean 'pd_op.relu'"),
        (module(X, "%1 = pd_op.relu(%0) : tensor<3xf32>"), r"type \(tensor<2xf32>\), found"),
        (module(X, "%1 = pd_op.relu(%0, %0) : tensor<2xf32>"), "expected 1 operands, found 2"),
        (module(X, "pd_op.relu(%0)"), r"relu: expected results of type .*found \(\)"),
        (module(X, "%1 = pd_op.relu(%0) {a = 1} : tensor<2xf32>"), "unknown attribute 'a'"),
        (module("%1 = pd_op.add() {x = 1} : tensor<2xf32>"), "expected 2 operands"),
        (module(X, "cf.yield(%0)"), "end a body"),
        (module(X, "%1 = pd_op.fusion_group(%0) : tensor<2xf32>"), "1 body arguments"),
        (module(X.replace("f32", "f33")), "unknown element type 'f33'"),
        (module(X.replace('"x"', r'"\q"')), "Invalid"),
        (module(X.replace('"x"', "[" * 5000)), "nests too deeply"),
    ],
    ids=lambda item: item[-40:],
)
def test_bad_text_is_explained(text, message):
    if "deeply" in message:
        gc.collect()  # or another test's finaliser may run where the stack is full
    with pytest.raises(pl.PirliteError, match=message):
        pl.parse(text)


def test_an_error_points_at_the_token():
    with pytest.raises(pl.PirliteError) as failure:
        pl.parse(module("%1 = pd_op.relu(%7) : tensor<2xf32>"))
    assert str(failure.value).splitlines()[1:] == [
        "  at line 2",
        "    %1 = pd_op.relu(%7) : tensor<2xf32>",
        "                    ^",
    ]


def test_weights_must_match():
    text = str(program_of(lambda b: b.parameter("w", noise(2, 3))))
    with pytest.raises(pl.PirliteError, match=r"'w' to be float32\[2, 3\], found float32\[3, 2\]"):
        pl.parse(text, {"w": noise(3, 2)})
    with pytest.raises(pl.PirliteError, match="unknown parameter 'W'; known: w"):
        pl.parse(text, {"W": noise(2, 3)})


def test_damaged_text_gives_an_error_or_a_program_that_runs():
    kernels = pl.compile(pl.load(DIGITS), opt=1).kernels
    words, random, refused = str(kernels).split(" "), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = list(words)
        damaged[random.integers(len(words))] = words[random.integers(len(words))]
        try:
            core = pl.InterpreterCore(pl.parse(" ".join(damaged), kernels.weights))
            core.run({"image": noise(1, 1, 8, 8)})
        except pl.PirliteError:
            refused += 1
    assert 0 < refused < 150
