import io

import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, noise, outline, program_of


def matches(pattern, function, **shapes):
    return pl.find(program_of(function, **shapes or {"x": [2, 2]}), pattern)


@pytest.mark.parametrize(
    ("pattern", "function", "count"),
    [
        ("relu", lambda b, x: b.relu(b.relu(x)), 2),
        ("relu | exp", lambda b, x: b.relu(b.exp(b.tanh(x))), 2),
        ("pd_op.relu((exp | tanh)(_))", lambda b, x: b.relu(b.tanh(x)), 1),
        ("x * sigmoid(x)", lambda b, x: b.sigmoid(x) * x, 1),
        ("x * sigmoid(x)", lambda b, x: b.sigmoid(x) * b.exp(x), 0),
        ("x - exp(x)", lambda b, x: b.exp(x) - x, 0),
        ("maximum(x, exp(x))", lambda b, x: b.maximum(b.exp(x), x), 0),
        ("x @ y", lambda b, x: b.matmul(x, x, transpose_y=True), 0),
        ("matmul(x, y, ...)", lambda b, x: b.matmul(x, x, transpose_y=True), 1),
        ("matmul(x, y, transpose_y=True)", lambda b, x: b.matmul(x, x, transpose_y=True), 1),
        ("flip(flip(x, axis), axis)", lambda b, x: b.flip(b.flip(b.flip(x, 0), 0), 1), 1),
        ("x + 0", lambda b, x: (x + 0, 0.0 + x, x + -0.0, x + 1, x + np.zeros(2, "f")), 2),
        ("x + -0.0", lambda b, x: (x + 0, x + -0.0), 1),
        ("x * 0.1", lambda b, x: (x * 0.1, x * np.full((1, 1, 1), 0.1, "f")), 1),
        ("x * 0.5", lambda b, x: b.cast(x, "int32") * 0, 0),
        ("concat([x, relu(x)])", lambda b, x: (b.concat([x, b.relu(x)]), b.concat([x, x, x])), 1),
        ("layer_norm(x)", lambda b, x: (b.layer_norm(x), b.layer_norm(x, noise(2))), 1),
        ("abs(topk(x, 1)[1])", lambda b, x: [b.abs(each) for each in b.topk(x, 1)], 1),
        ("abs(split(x, [1, 1], 0)[1])", lambda b, x: list(map(b.abs, b.split(x, [1, 1], 0))), 1),
        ("conv2d", lambda b, x: b.conv3d(b.reshape(x, [1, 1, 1, 2, 2]), noise(1, 1, 1, 1, 1)), 0),
        ("reshape(x, [-1])", lambda b, x: b.reshape(x, b.shape64(b.flatten(x))), 0),
    ],
)
def test_patterns(pattern, function, count):
    assert len(matches(pattern, function)) == count


def test_a_match_has_its_op_its_values_and_its_attributes():
    (found,) = matches("softmax(y := relu(x), axis)", lambda b, x: b.softmax(b.relu(x), 0))
    assert (found.op.name, found.y.producer.name, found.axis) == ("pd_op.softmax", "pd_op.relu", 0)
    assert found.x == found.y.producer.x


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("x * sigmiod(x)", "unknown op 'sigmiod'; did you mean 'sigmoid'"),
        ("pd_op.rleu", "did you mean 'pd_op.relu'"),
        ("softmax(x, axes=1)", "unknown attribute 'axes'.*did you mean 'axis'"),
        ("softmax(x, axis='last')", "axis: expected an integer"),
        ("reshape(x)", "missing shape; give it, or `...`"),
        ("relu(x, y)", "at most 1 arguments"),
        ("relu(x", "pattern 'relu.x'"),
        ("a + b", "a name other than b and op"),
        ("relu(x.y)", "a name or a call of an op"),
        ("matmul(x, y, transpose_y=true)", "expected True as transpose_y"),
        ("cast(x, int64)", "expected 'int64' as dtype"),
        ("pool2d(x, ..., pooling_type=avg)", "would match anything"),
        ("concat(x, y)", "a, list"),
        ("Relu", "did you mean 'relu'"),
        ("3", "a name or a call"),
        (lambda op: None, "a pattern, as in @rewrite"),
    ],
)
def test_a_wrong_pattern_is_refused_at_once(pattern, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.rewrite(pattern)


def test_a_misspelt_argument_is_refused_at_once():
    with pytest.raises(pl.PirliteError, match="unknown argument 'wieght'.*did you mean 'weight'"):
        pl.rewrite("x @ weight")(lambda x, wieght: None)


def test_a_refusal_tries_the_other_order_and_leaves_nothing_behind():
    @pl.rewrite("x * factor")
    def as_scale(b, x, factor):
        b.exp(x * noise(2))
        pl.require(factor.constant is not None, "no constant")
        return b.scale(x, factor.constant.item())

    program = pl.optimize(program_of(lambda b, x: (2 * x) * x, x=[2]), as_scale)
    assert (outline(program), program.weights) == (["scale", "multiply"], {})


def test_several_results_and_arrays():
    @pl.rewrite("topk(x, 1)")
    def as_max(b, x):
        return b.max(x, -1, keepdim=True), b.argmax(x, -1, keepdims=True)

    @pl.rewrite("x - x")
    def zeros(x):
        return np.zeros(x.shape, x.dtype)

    source = program_of(lambda b, x: (*b.topk(x, 1), x - x), x=[2, 3])
    assert outline(pl.optimize(source, [as_max, zeros])) == ["max", "argmax"]
    assert pl.blame(source, {"x": noise(2, 3)}, [as_max, zeros], opt=1).ok


def test_a_rewrite_may_build_on_the_result_that_it_replaces(capsys):
    @pl.rewrite("relu", repeat=False)
    def show(b, op):
        return b.print(op.result)

    program = program_of(lambda b, x: b.exp(b.relu(x)), x=[1])
    assert outline(pl.optimize(program, show)) == ["relu", "print", "exp"]
    pl.compile(program, passes=[show, "default"])({"x": [3]})
    assert "data: [3.0]" in capsys.readouterr().out


def test_locations_survive():
    @pl.rewrite("hardswish(x)")
    def spell_out(b, x):
        return x * b.hardsigmoid(x)

    source = pl.load(DIGITS)
    before = [found.op.location for found in pl.find(source, "hardswish")]
    after = pl.find(pl.optimize(source, spell_out), "x * hardsigmoid(x)")
    assert [found.op.location for found in after] == before
    assert len(set(before)) == 4


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda b, x: b.relu(x), "still being rewritten after 200 sweeps"),
        (lambda b, x: b.relu(b.relu(x)), "still being rewritten after 11 sweeps"),
        (lambda b, x: b.flatten(x), "a replacement of type tensor<2x2xf32>, found tensor<4xf32>"),
        (lambda b, x: [x, x], "expected 1 values in its place, found 2"),
        (lambda b, x: 3, "expected a value in its place, found 3"),
        (lambda b, x: b.rleu(x), r"(?s)pd_op.relu: AttributeError.*b\.rleu\(x\)"),
        (lambda b, x: x @ noise(3), r"(?s)equal inner sizes.*x @ noise\(3\)"),
        (lambda op: op.result.users[0].result, "left an invalid program.*before it is defined"),
    ],
)
def test_a_faulty_rewrite_is_named(rule, message):
    program = program_of(lambda b, x: b.exp(b.relu(x)), x=[2, 2])
    text, rule.__name__ = str(program), "faulty"
    with pytest.raises(pl.PirliteError, match=message) as caught:
        pl.optimize(program, pl.rewrite("relu(x)")(rule))
    assert str(caught.value).startswith("pass faulty")
    assert str(program) == text


def test_no_rewrite_takes_a_print_away():
    with pytest.raises(pl.PirliteError, match="pd_op.print: it has an effect"):
        pl.optimize(program_of(lambda b, x: b.print(x), x=[]), pl.rewrite("print(x)")(lambda x: x))


def test_a_rewrite_says_why_it_did_not_match():
    @pl.rewrite("x * softmax(x)")
    def picky(b, x):
        pl.require(x.dtype == "float32", "it is too wide")
        return None if x.producer.name == "pd_op.exp" else b.relu(x)

    def candidates(b, x):
        wide, e = b.cast(x, "float64"), b.exp(x)
        gates = b.softmax(x), b.relu(x), b.softmax(e), b.softmax(x, 0)
        return *(x * gate for gate in gates), wide * b.softmax(wide), e * b.softmax(e)

    pl.optimize(program_of(candidates, x=[2, 2]), picky, explain=True, file=(log := io.StringIO()))
    assert log.getvalue().splitlines() == [
        "picky skipped %8 = pd_op.multiply: y of multiply is from relu, not from softmax",
        "picky skipped %9 = pd_op.multiply: x of softmax is not the same as the other x",
        "picky skipped %10 = pd_op.multiply: axis of softmax is 0, not -1",
        "picky skipped %12 = pd_op.multiply: it is too wide",
        "picky skipped %14 = pd_op.multiply: the function returned None",
    ]


def test_one_of_several_results_is_replaced_once():
    @pl.rewrite("topk(x, 1)")
    def values_only(b, op, x):
        return b.max(x, -1, keepdim=True), op.outputs[1]

    program = program_of(lambda b, x: b.topk(x, 1), x=[3])
    assert outline(pl.optimize(program, values_only)) == ["max", "topk"]
    with pytest.raises(pl.PirliteError, match=r"one of the 2 results of pd_op.topk, found \[7\]"):
        pl.find(program, "fetch(topk(x, 1)[7], ...)")
