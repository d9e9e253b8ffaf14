import tracemalloc

import numpy as np
import pytest

import pirlite as pl
from tests.support import assert_matches_reference, noise, program_of, reference_case

each_opt = pytest.mark.parametrize("opt", [0, 1, 2])


@pytest.mark.parametrize("lowered_for", ["cpu", "fake_cpu"])
def test_the_reference_case(lowered_for):
    kernels = pl.lower(reference_case(), place=lowered_for)
    core = pl.InterpreterCore(
        kernels, place="fake_cpu", scope=pl.Scope(), skip_gc_vars={"program_out"}
    )
    assert core.run({}) == {}
    result = np.asarray(core.local_scope.find_var("program_out"))
    assert (result.dtype, result.tolist()) == ("float32", [[100, 100], [100, 100]])


def named_values(**options):
    b = pl.Builder()
    doubled = b.data("x", [2]) * b.parameter("w", [2.0, 2.0])
    b.shadow_output(doubled, "doubled")
    b.fetch(doubled, "same")
    b.fetch(b.exp(doubled) + 1, "y")
    return pl.InterpreterCore(pl.lower(b.program), **options)


def test_a_released_variable_says_how_to_keep_it():
    core = named_values()
    core.run({"x": [1, 2]})
    for name in ("x", "doubled"):
        with pytest.raises(pl.PirliteError, match=f"released .* skip_gc_vars={{'{name}'}}"):
            core.local_scope.find_var(name)
    assert core.local_scope.find_var("other") is None
    assert core.local_scope.find_var("w").tolist() == [2, 2]


def test_a_kept_variable_is_the_scopes_own():
    scope, x = pl.Scope(), np.array([1, 2], "float32")
    core = named_values(scope=scope, skip_gc_vars=["doubled", "x", "w"])
    core.run({"x": x})["same"][:] = x[:] = 0
    first = core.local_scope.find_var("doubled")
    assert core.local_scope.find_var("x").tolist() == [1, 2]
    core.run({"x": [5, 5]})
    assert (first.tolist(), core.local_scope.find_var("doubled").tolist()) == ([2, 4], [10, 10])
    assert (core.local_scope.parent, scope.local_var_names()) == (scope, ["w"])


def test_a_failed_run_leaves_no_stale_value():
    core = named_values(skip_gc_vars=["doubled"])
    core.run({"x": [1, 2]})
    with pytest.raises(pl.PirliteError):
        core.run({})
    assert core.local_scope.find_var("doubled") is None


def test_a_misspelt_name_to_keep_is_refused():
    with pytest.raises(pl.PirliteError, match="unknown variable 'double'; known: doubled"):
        named_values(skip_gc_vars={"double"})


def test_parameters_are_read_from_the_scope():
    parent = pl.Scope()
    text = str(program_of(lambda b, x: x @ b.parameter("w", noise(1, 1)), x=[1, 1]))
    core = pl.InterpreterCore(pl.lower(pl.parse(text)), scope=parent.new_scope())
    with pytest.raises(pl.PirliteError, match="no weights for parameter 'w'"):
        core.run({"x": [[2]]})
    for weight in (3.0, 4.0):
        parent.set_var("w", [[weight]])
        assert core.run({"x": [[2]]})["y0"] == 2 * weight
    parent.set_var("w", [1.0])
    with pytest.raises(pl.PirliteError, match=r"'w' to be float32\[1, 1\], found float32\[1\]"):
        core.run({"x": [[2]]})


def test_two_programs_cannot_disagree_about_a_parameter():
    scope = pl.Scope()
    named_values(scope=scope)
    named_values(scope=scope)
    with pytest.raises(pl.PirliteError, match="holds another value for parameter 'w'"):
        pl.InterpreterCore(pl.lower(program_of(lambda b: b.parameter("w", [1.0]))), scope=scope)


@each_opt
def test_outputs_belong_to_the_caller(opt):
    def twins(b, x):
        y, w = b.relu(x), b.parameter("w", noise(2, 2))
        return x, b.flatten(x), y, y, b.flatten(y), b.relu(x), w, b.full([2], 1), b.shape64(x)

    run, x = pl.compile(program_of(twins, x=[2, 2]), opt), noise(2, 2)
    first, second = run({"x": x}), run({"x": x})
    arrays = [x, *first.values(), *second.values()]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    for array in first.values():
        array[...] = 9
    np.testing.assert_equal(run({"x": x}), second)


@each_opt
def test_buffers_are_released_after_their_last_use(opt):
    def chain(b, x):
        for _ in range(40):
            x = b.transpose(x, [1, 0]) + 1
        return x

    run, x = pl.compile(program_of(chain, x=[None, None]), opt), noise(500, 500)
    run({"x": noise(2, 2)})
    tracemalloc.start()
    run({"x": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * x.nbytes


@each_opt
def test_shape_arithmetic_is_not_counted(opt):
    def like(b, x, y):
        shape = b.concat([b.shape64(y) * 2, b.full_int_array([-1])])
        return b.relu(b.reshape(x, shape))

    run = pl.compile(program_of(like, x=[None], y=[None]), opt)
    for size in (1, 3):
        assert run({"x": noise(24), "y": noise(size)})["y0"].shape == (2 * size, 12 // size)
        assert (run.stats.launches, run.stats.ops_by_place) == (1, {"cpu": 1})


@each_opt
@pytest.mark.parametrize("place", ["cpu", "fake_cpu"])
def test_a_shape_may_depend_on_data(opt, place):
    b = pl.Builder()
    x, shape = b.data("x", [12]), b.data("shape", [2], "int64")
    b.fetch(b.softmax(b.reshape(b.relu(x), shape + 1)) + b.reshape(b.full([1], 1), [1]), "y")
    run = pl.compile(b.program, opt, place)
    for rows, columns in [(3, 4), (2, 6), (3, 4)]:
        feeds = {"x": noise(12), "shape": [rows - 1, columns - 1]}
        assert_matches_reference(b.program, feeds, run=run)
        assert run(feeds)["y"].shape == (rows, columns)


def test_native_and_numpy_kernels_take_turns():
    def mixed(b, x, filter):
        y = b.relu(x)
        return b.exp(b.conv2d(y, filter) * 0.1) + y

    program = program_of(mixed, x=[None, 3, 4, 4], filter=[3, 3, 1, 1])
    run = assert_matches_reference(program, {"x": noise(2, 3, 4, 4), "filter": noise(3, 3, 1, 1)})
    assert "pd_op.conv2d" in run.stats.fallback_ops
    assert "pd_op.relu" not in run.stats.fallback_ops


@each_opt
def test_a_size_error_speaks_of_the_users_program(opt):
    program = program_of(lambda b, x: b.conv2d(x, noise(2, 2, 3, 3)) + x, x=[1, 2, None, None])
    run = pl.compile(program, opt)
    with pytest.raises(pl.PirliteError) as failure:
        run({"x": noise(1, 2, 5, 6)})
    cause, place, _, inputs = str(failure.value).splitlines()
    assert cause == "pd_op.add: expected shapes that broadcast, found [1, 2, 3, 4] and [1, 2, 5, 6]"
    assert __file__ in place
    assert inputs == "  when run with input 'x' of shape [1, 2, 5, 6]"
    assert run({"x": noise(1, 2, 3, 3)})["y0"].shape == (1, 2, 3, 3)


@each_opt
def test_an_empty_input_keeps_the_declared_sizes(opt):
    program = program_of(lambda b, x, y: x @ b.reshape(y, [0, 0]) + 1, x=[2, None], y=[None, 3])
    result = pl.compile(program, opt)({"x": noise(2, 0), "y": noise(0, 3)})["y0"]
    assert result.tolist() == [[1, 1, 1], [1, 1, 1]]


def test_a_size_that_contradicts_the_program_never_reaches_a_kernel():
    program = program_of(lambda b, x: b.relu(b.reshape(x, [0, 5])), x=[3, None])
    with pytest.raises(pl.PirliteError, match="type tensor<3x5xf32>, found tensor<0x5xf32>"):
        pl.compile(program)({"x": noise(3, 0)})


def test_a_parameter_in_the_local_scope_is_not_silently_ignored():
    core = named_values()
    core.local_scope.set_var("w", [3.0, 3.0])
    with pytest.raises(pl.PirliteError, match="'w' is read from `scope`"):
        core.run({"x": [1, 2]})
