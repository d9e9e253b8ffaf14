import pickle
import re
from collections.abc import Sequence

import numpy as np
import pytest

import pirlite as pl
from pirlite.ir.registry import OPS
from tests.support import assert_close, noise


@pytest.fixture(autouse=True)
def _ops_stay_in_their_test():
    before = set(OPS)
    yield
    for name in OPS.keys() - before:
        del OPS[name]


def op_like_x(compute):
    class Own(pl.Op, name="test.own"):
        x: pl.Value
        gain: float = 2.0

        def infer(self, x):
            return x

        def reference(self, x):
            return compute(x)

    return Own


def program_of(cls, shape=(None, None), dtype="float32"):
    b = pl.Builder()
    b.fetch(b.op(cls, b.data("x", shape, dtype)), "y")
    return b.program


def with_kernel(write, compute=np.negative, **options):
    pl.register_kernel(cls := op_like_x(compute))(write)
    return program_of(cls, **options)


def softmax_reference(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def softmax(k, op, x, out):
    x, out = x.rows, out.rows
    count, width = x.shape
    for row in k.parallel(count):
        largest, total = k.variable(-np.inf), k.variable(0.0)
        for lanes in k.vectors(width):
            largest.value = k.maximum(largest.value, k.max(x[row, lanes]))
        for lanes in k.vectors(width):
            out[row, lanes] = k.exp(x[row, lanes] - largest.value)
            total.value += k.sum(k.exp(x[row, lanes] - largest.value))
        for lanes in k.vectors(width):
            out[row, lanes] /= total.value


@pytest.mark.usefixtures("any_target")
def test_one_kernel_serves_every_size_and_any_number_of_threads():
    program = with_kernel(softmax, softmax_reference)
    oracle, alone, shared = (pl.compile(program, *x) for x in ([0], [2, "cpu", 1], [2, "cpu", 3]))
    for shape in [(3, 37), (0, 5), (5, 0), (1, 1), (2, 16), (3, 20000), (1501, 67), (3, 37)]:
        feeds = {"x": noise(*shape) - 50}
        assert_close(alone(feeds)["y"], oracle(feeds)["y"])
        np.testing.assert_array_equal(shared(feeds)["y"], alone(feeds)["y"])
        assert (shared.stats.fallback_ops, oracle.stats.fallback_ops) == ([], ["test.own"])
    assert np.isnan(alone({"x": [[1, np.nan, 2]]})["y"]).all()


def test_it_runs_in_a_loop_whose_value_grows():
    pl.register_kernel(cls := op_like_x(softmax_reference))(softmax)
    b = pl.Builder()
    start = [0, b.data("x", [None, 5])]
    _, y = b.while_(lambda i, y: i < 3, lambda i, y: [i + 1, b.concat([b.op(cls, y), y])], start)
    b.fetch(y, "y")
    run, feeds = pl.compile(b.program), {"x": noise(2, 5)}
    assert_close(run(feeds)["y"], pl.compile(b.program, opt=0)(feeds)["y"])
    assert not run.stats.fallback_ops


def test_blame_finds_a_wrong_kernel_and_emit_shows_it():
    feeds = {"x": noise(4, 9)}
    assert pl.blame(with_kernel(softmax, softmax_reference), feeds).ok
    verdict = pl.blame(program := with_kernel(softmax), feeds)
    assert verdict.stage == "kernels"
    assert "test.own" in verdict.op
    assert re.search(
        r"own_kernel, for:\n;   test.own.*?llvm.masked", pl.emit(program, "llvm"), re.S
    )


def test_an_edit_never_meets_an_old_kernel():
    state = {"factor": 2, "helper": lambda x: x}

    def scale(k, op, x, out):
        for lanes in k.vectors(x.size):
            out.flat[lanes] = state["helper"](x.flat[lanes]) * state["factor"] * op.gain

    program, runs = with_kernel(scale), []
    for edit in [{}, {"factor": 3}, {"helper": lambda x: x + 1}, {"factor": 0.0}, {"factor": -0.0}]:
        state.update(edit)
        runs.append(pl.compile(program))  # the earlier ones stay alive
    results = [str(run({"x": [[1]]})["y"].item()) for run in runs]
    assert results == ["4.0", "6.0", "12.0", "0.0", "-0.0"]
    assert pl.compile(program).stats.kernels_compiled == 0


def test_a_model_file_is_not_served_from_the_cache_after_an_edit(tmp_path):
    cls = op_like_x(np.negative)
    pl.save(program_of(cls, ()), path := tmp_path / "model.mlir")
    for value in (1.0, 2.0):
        pl.register_kernel("test.own")(lambda k, op, x, out, c=value: out.__setitem__((), c))
        run = pl.compile(path)
        assert run({"x": 0})["y"] == pickle.loads(pickle.dumps(run))({"x": 0})["y"] == value


def test_operands_and_results_of_every_kind():
    class Bag(pl.Op, name="test.bag"):
        ids: pl.Value
        bias: pl.Value | None = None
        tables: Sequence[pl.Value] = ()

        def infer(self, ids, bias, tables):
            rows, width = ids.shape[0], tables[0].shape[1]
            return [*map(pl.TensorType, [(rows, width), (rows,), (rows,)], ["f4", "int32", "bool"])]

        def reference(self, ids, bias, tables):
            sums = sum((table[ids] * (ids >= 0)[..., None]).sum(1) for table in tables)
            return [sums, (ids >= 0).sum(1, "int32"), (ids < 0).any(1)]

    @pl.register_kernel(Bag)
    def bag(k, op, ids, bias, tables, sums, counts, padded):
        assert bias is None
        for row in k.parallel(ids.shape[0]):
            for lanes in k.vectors(sums.shape[1]):
                total = k.variable(0.0)
                for i in k.range(ids.shape[1]):
                    with k.when(ids[row, i] >= 0):
                        total.value += sum(table[ids[row, i], lanes] for table in tables)
                sums[row, lanes] = total.value
            for i in k.range(ids.shape[1]):
                counts[row] += k.where(ids[row, i] >= 0, 1, 0)
                padded[row] |= ids[row, i] < 0

    b = pl.Builder()
    tables = [b.parameter(name, noise(4, 19)) for name in "uv"]
    for name, y in zip(
        "abc", b.op(Bag, b.data("ids", [None, 3], "int32"), None, tables), strict=True
    ):
        b.fetch(y, name)
    run, feeds = pl.compile(b.program), {"ids": [[0, 3, 1], [2, -1, -1]]}
    for _ in range(2):  # results start as zeros each time
        for name, expected in pl.compile(b.program, opt=0)(feeds).items():
            assert_close(run(feeds)[name], expected)
    with pytest.raises(pl.PirliteError, match=r"(?s)test.bag.*axis 0 of operand 1.*table\[ids"):
        run({"ids": [[0, 4, 1]]})
    assert run(feeds)["b"].tolist() == [3, 1]


FUNCTIONS = ["sqrt", "floor", "ceil", "trunc", "rint", "exp", "expm1", "log", "log2", "tanh", "sin"]


def test_arithmetic_is_numpys_on_vectors_and_on_single_numbers():
    def formulas(m, x):
        chosen = m.where(~(x > 2) | (x == 3) ^ (x <= 1), -x, np.float32(3) / x)
        others = [chosen, abs(1 - x), m.power(x, 1.5), m.minimum(x, 2)]
        return [*others, *(getattr(m, name)(x) for name in FUNCTIONS)]

    def write(k, op, x, out):
        for lanes in k.vectors(5):
            for row, y in enumerate(formulas(k, x[0, lanes])):
                out[row, lanes] = y
        for i in k.range(5, 10):
            for row, y in enumerate(formulas(k, x[0, i])):
                out[row, i] = y

    x = np.tile(np.float32([0.3, 1, 2.5, 3, 7.25]), (len(FUNCTIONS) + 4, 2))
    assert_close(pl.compile(with_kernel(write))({"x": x})["y"], np.stack(formulas(np, x[0])))


def test_integers_divide_as_in_numpy():
    def write(k, op, x, out):
        for i in k.range(x.shape[1]):
            out[0, i], out[1, i] = x[0, i] // x[1, i], x[0, i] % x[1, i]

    x = np.array(np.meshgrid([-(2**63), -7, 0, 6, 7], [-2, -1, 0, 1, 3])).reshape(2, -1)
    with np.errstate(all="ignore"):
        expected = np.divmod(*x)
    actual = pl.compile(with_kernel(write, dtype="int64"))({"x": x})["y"]
    np.testing.assert_array_equal(actual, expected)


def test_the_kernel_wins_over_the_decomposition_where_it_applies():
    class Twice(pl.Op, name="test.twice"):
        x: pl.Value

        def decomposition(self, b, x):
            return x + x

    @pl.register_kernel(Twice, accepts=lambda op: op.x.dtype == "float32")
    def twice(k, op, x, out):
        for lanes in k.vectors(x.size):
            out.flat[lanes] = 2 * x.flat[lanes]

    for dtype, has_op in [("float32", True), ("float64", False)]:
        run = pl.compile(program_of(Twice, dtype=dtype))
        assert (run({"x": [[4]]})["y"], run.stats.fallback_ops) == (8, [])
        assert ("test.twice" in str(run.kernels)) == has_op
    assert "pd_op.add" in pl.emit(program_of(Twice), "cuda")


def branches_in_python(k, op, x, out):
    if x[0, 0] > 0:  # here
        out[0, 0] = 1


def forgets_with(k, op, x, out):
    if k.when(x[0, 0] > 0):  # here
        out[0, 0] = 1


def loops_in_python(k, op, x, out):
    for i in range(x.size):  # here
        out.flat[i] = 1


def sums_in_a_name(k, op, x, out):
    total = 0.0
    for i in k.range(x.size):  # here
        total = total + x.flat[i]
        out.flat[i] = total


def uses_a_value_late(k, op, x, out):
    for i in k.range(x.size):
        last = x.flat[i]
    out[0, 0] = last  # here


def breaks(k, op, x, out):
    for i in k.range(x.size):  # here
        out.flat[i] = 1
        break


def continues(k, op, x, out):
    for i in k.range(x.size):
        with k.when(i > 2):  # here
            continue
        out.flat[i] = 1


def shares_a_variable(k, op, x, out):
    total = k.variable(0.0)
    for i in k.parallel(x.size):
        total.value += x.flat[i]  # here


def writes_on_every_thread(k, op, x, out):
    out[0, 0] = 1  # here
    for i in k.parallel(x.size):
        out.flat[i] += 1


def writes_an_operand(k, op, x, out):
    x[0, 0] = 1  # here


def stores_lanes_in_one_place(k, op, x, out):
    for lanes in k.vectors(x.size):
        out[0, 0] = x.flat[lanes]  # here


def sums_floats_in_an_integer(k, op, x, out):
    k.variable(0).value += x[0, 0]  # here


def lacks_an_index(k, op, x, out):
    out[0] = 1  # here


def misspells(k, op, x, out):
    out[0, 0] = k.sqr(2)  # here


def has_a_bug(k, op, x, out):
    out[0, 0] = 1 / 0  # here


def runs_past_a_row(k, op, x, out):
    for lanes in k.vectors(x.shape[1]):
        out[0, lanes + 1] = 1  # here


def runs_before_a_row(k, op, x, out):
    for lanes in k.vectors(x.shape[1]):
        out[1, lanes] = x[1, lanes - 1]  # here


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (branches_in_python, "k.when"),
        (forgets_with, "with k.when"),
        (loops_in_python, "k.range"),
        (sums_in_a_name, "assigns to `total`"),
        (uses_a_value_late, "has ended"),
        (breaks, "cannot end a loop"),
        (continues, "cannot depend on `k.when`"),
        (shares_a_variable, "several threads"),
        (writes_on_every_thread, "only inside"),
        (writes_an_operand, "a result to write into"),
        (stores_lanes_in_one_place, "one number"),
        (sums_floats_in_an_integer, "an integer, found a float32"),
        (lacks_an_index, "2 indices"),
        (misspells, "did you mean 'sqrt'"),
        (has_a_bug, "ZeroDivisionError"),
        (runs_past_a_row, "axis 1 of result 0"),
        (runs_before_a_row, "axis 1 of operand 0"),
    ],
)
def test_a_mistake_names_the_op_and_the_line(write, message):
    pattern = rf"test.own: in its kernel: .*{message}.*\n  at .*own_kernels.py:\d+\n.*# here"
    with pytest.raises(pl.PirliteError, match=pattern):
        pl.compile(with_kernel(write))({"x": noise(2, 3)})


@pytest.mark.parametrize(
    ("write", "dtype", "message"),
    [
        (lambda k, op, x: None, "f4", "takes 3 positional"),
        (lambda k, op, x, out: None, "f4", "never writes into result 0"),
        (lambda k, op, x, out: x[0, 0], "f4", "return nothing"),
        (softmax, "f8", "is float64.*accepts"),
    ],
)
def test_a_kernel_that_does_not_fit_its_op(write, dtype, message):
    with pytest.raises(pl.PirliteError, match=f"test.own: .*{message}.*\n.*own_kernels.py"):
        pl.compile(with_kernel(write, dtype=dtype))


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (pl.Elementwise, {}, "its formula"),
        (pl.Op, {"HAS_EFFECT": True}, "an effect"),
        (pl.Op, {"SIZES_DEPEND_ON_DATA": True}, "allocated before"),
        (pl.Op, {}, "no `reference`"),
    ],
)
def test_ops_that_cannot_have_a_kernel(base, members, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.register_kernel(type("Own", (base,), members, name="test.own"))


def test_only_a_users_op_can_be_given_one():
    with pytest.raises(pl.PirliteError, match="one of pirlite's own"):
        pl.register_kernel("pd_op.cumsum")
    with pytest.raises(pl.PirliteError, match=r"as in @register_kernel\(MyOp\)"):
        pl.register_kernel(softmax)
