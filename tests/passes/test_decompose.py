"""Decompositions, of built-in ops and of users' own, and the core that is left."""

import itertools
from collections.abc import Sequence

import numpy as np
import onnxruntime
import pytest

import pirlite as pl
from pirlite.ir.op import Op
from tests.dialects.sampled import DTYPES, SAMPLED, build, in_dtype, takes
from tests.support import (
    ROOT,
    assert_close,
    assert_matches_reference,
    noise,
    outline,
    program_of,
    unavailable,
)

DECOMPOSING = [cls for cls in SAMPLED if cls.decomposition is not Op.decomposition]


@pytest.mark.parametrize("cls", DECOMPOSING, ids=lambda cls: cls.name)
def test_a_decomposition_matches_the_reference_in_every_dtype(cls):
    dtypes = [dtype for dtype in DTYPES if takes(cls, dtype)]
    for sample, dtype in itertools.product(cls.samples(), dtypes):
        program, feeds, _ = build(cls, in_dtype(sample, dtype))
        assert_matches_reference(program, feeds, opt=0, passes="decompose")


def test_the_manual_lists_what_is_outside_the_core():
    page = (ROOT / "docs" / "core.md").read_text("utf-8")
    assert [cls.name for cls in DECOMPOSING if f"| `{cls.name.split('.')[1]}`" not in page] == []


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_products_run_on_generated_code(dtype):
    b = pl.Builder()
    x, y = b.data("x", [None, None, 8], dtype), b.data("y", [None, 8, 5], dtype)
    w = b.parameter("w", noise(8, 5).astype(x.dtype))
    results = [b.bmm(x, y), x @ w, b.einsum([x, w], "bsd,dk->bsk"), b.dot(w, w * 2)]
    results += [b.addmm(w[0], x.sum(0), w, 0.5, 2), b.add_n([x, x, x])]
    for number, result in enumerate(results[: None if dtype == "float32" else 4]):
        b.fetch(result, f"y{number}")
    feeds = pl.random_feeds(b.program, {"x": [2, 3, 8], "y": [2, 8, 5]})
    assert assert_matches_reference(b.program, feeds).stats.fallback_ops == []


def random_equation(random):
    terms = ["".join(random.permutation(list("abcde"))[: random.integers(5)]) for _ in "xyz"]
    terms = terms[: random.integers(1, 4)]
    letters = random.permutation(sorted(set("".join(terms))))
    return terms, "".join(letters[: random.integers(len(letters) + 1)])


def test_random_einsums_with_unknown_empty_and_broadcast_sizes():
    random = np.random.default_rng(0)
    for _ in range(150):
        terms, result = random_equation(random)
        sizes = dict(zip("abcde", random.choice([0, 1, 2, 2, 3, 3, 4, 4], 5), strict=True))
        shapes = [[1 if random.random() < 0.15 else sizes[c] for c in term] for term in terms]
        b, feeds = pl.Builder(), {f"x{at}": noise(*shape) for at, shape in enumerate(shapes)}
        operands = [
            b.data(name, [None if random.random() < 0.4 else n for n in x.shape])
            for name, x in feeds.items()
        ]
        b.fetch(b.einsum(operands, f"{','.join(terms)}->{result}"), "y")
        run = assert_matches_reference(b.program, feeds, opt=0, passes="decompose,canonicalize")
        assert "einsum" not in outline(run.kernels)


@pytest.mark.parametrize(
    ("equation", "x", "y", "left"),
    [
        ("bsd,dk->bsk", ["b", "s", 8], [8, 4], ["matmul"]),
        ("bhqd,bhkd->bhqk", ["b", 2, "q", 8], ["b", 2, "k", 8], ["matmul"]),
        ("bhqk,bhkd->bhqd", ["b", 2, "q", "k"], ["b", 2, "k", 8], ["matmul"]),
        ("bsd,dhk->bshk", ["b", "s", 8], [8, 2, 4], ["flatten", "matmul", "reshape"]),
    ],
)
def test_common_einsums_are_one_matmul(equation, x, y, left):
    program = program_of(lambda b, x, y: b.einsum([x, y], equation), x=x, y=y)
    assert outline(pl.optimize(program, "decompose,canonicalize,dce")) == left


@pytest.mark.parametrize(
    ("function", "x", "y"),
    [
        (lambda b, x, y: b.bmm(x, y), (3, 2, 2), (1, 2, 2)),
        (lambda b, x, y: b.bmm(x, y), (1, 2, 2), (3, 2, 2)),
        (lambda b, x, y: b.dot(x, y), (3, 2), (3, 1)),
        (lambda b, x, y: b.add_n([x, y]), (1, 2), (3, 2)),
        (lambda b, x, y: b.addmm(y, x, x.T), (1, 2), (3, 1)),
        (lambda b, x, y: b.einsum([x, y], "ab,ab->"), (2, 3), (3, 2)),
    ],
)
def test_sizes_that_the_op_refuses_do_not_broadcast(function, x, y):
    program = program_of(function, x=[None] * len(x), y=[None] * len(y))
    messages = []
    for opt in (0, 2):
        with pytest.raises(pl.PirliteError) as caught:
            pl.compile(program, opt)({"x": noise(*x), "y": noise(*y)})
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


class Gate(pl.Op, name="test.gate"):
    x: pl.Value
    w: pl.Value
    bias: pl.Value | None = None
    gain: float = 2.0

    def decomposition(self, b, x, w, bias):
        y = x @ w if bias is None else x @ w + bias
        return b.tanh(y) * self.gain


class Moments(pl.Op, name="test.moments"):
    xs: Sequence[pl.Value]

    def decomposition(self, b, xs):
        both = b.op(Gate, b.concat(list(xs)), np.eye(3, dtype="float32"))
        return [both.mean(-1), both.var(-1)]


def gated():
    return program_of(
        lambda b, x: b.relu(b.op(Gate, x, noise(3, 4), noise(4), gain=3) * 2 - 1), x=[None, 3]
    )


def test_an_own_op_gets_its_rules_from_its_decomposition():
    x = noise(5, 3)
    program = program_of(lambda b, x: b.op(Moments, [x, x * 2]), x=[None, 3])
    assert [type.shape for type in program.outputs.values()] == [(None,), (None,)]
    both = np.tanh(np.concatenate([x, x * 2])) * 2
    for options in ({"opt": 0}, {"passes": ""}, {}):
        mean, variance = pl.compile(program, **options)({"x": x}).values()
        assert_close(mean, both.mean(-1))
        assert_close(variance, both.var(-1))


def test_an_own_op_fuses_and_exports(tmp_path):
    program, feeds = gated(), {"x": noise(5, 3)}
    run = assert_matches_reference(program, feeds)
    assert (run.stats.launches, run.stats.fallback_ops) == (1, [])
    delegated = assert_matches_reference(program, feeds, engines=["onnxruntime"])
    assert list(delegated.stats.ops_by_place) == ["onnxruntime"]
    pl.save(program, tmp_path / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    assert_close(exported, run(feeds)["y0"])
    for name, has_the_op in (("model.json", False), ("native.mlir", True)):
        pl.save(program, tmp_path / name)
        assert ("gate" in outline(pl.load(tmp_path / name))) == has_the_op
        assert_close(pl.compile(tmp_path / name)(feeds)["y0"], exported)


def test_a_device_keeps_an_op_that_it_has_a_kernel_for():
    run = assert_matches_reference(gated(), {"x": noise(5, 3)}, place="fake_cpu")
    assert "gate" in outline(run.kernels)


def test_a_device_generates_code_for_an_own_op():
    if "opencl:0" not in pl.list_places():
        unavailable("there is no OpenCL device")
    run = assert_matches_reference(gated(), {"x": noise(5, 3)}, place="opencl")
    assert (run.stats.launches, list(run.stats.ops_by_place)) == (1, ["opencl:0"])


def test_mistakes_in_a_decomposition_name_the_op():
    class Wrong(pl.Op, name="test.wrong"):
        x: pl.Value
        mistake: str

        def infer(self, x):
            return x

        def decomposition(self, b, x):
            makers = {"dtype": lambda: x > 0, "count": lambda: [x, x], "number": lambda: 3}
            return makers.get(self.mistake, lambda: b.op(Wrong, x, self.mistake))()

    for mistake, message in (
        ("dtype", "its decomposition to give tensor<2xf32>, found tensor<2xi1>"),
        ("count", "1 results of its decomposition, found 2"),
        ("number", "its decomposition to give values, found 3"),
        ("itself", "never ends"),
    ):
        program = program_of(lambda b, x, mistake=mistake: b.op(Wrong, x, mistake), x=[2])
        with pytest.raises(pl.PirliteError, match=f"test.wrong: .*{message}"):
            pl.compile(program)
    with pytest.raises(pl.PirliteError, match="test.gate: in its decomposition: pd_op.matmul"):
        program_of(lambda b, x: b.op(Gate, x, noise(4, 4)), x=[2, 3])


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_narrow_weights_stay_narrow_until_they_are_compiled(dtype, tmp_path):
    def layer(b, x):
        w = b.parameter("w", (noise(6, 4, 1, 1) * 9).astype(dtype))
        return b.conv2d(x, w[::-1].astype("float32") * 0.1)

    program = program_of(layer, x=[1, 4, 5, 5])
    pl.save(pl.optimize(program), tmp_path / "model.mlir")
    assert {x.dtype.name for x in pl.load(tmp_path).weights.values()} == {dtype}
    for version in (program, pl.load(tmp_path)):
        run = assert_matches_reference(version, pl.random_feeds(program))
        assert run.stats.fallback_ops == []
    assert "cast" not in str(pl.compile(program).kernels)
