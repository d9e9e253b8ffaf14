import gc
import re

import numpy as np
import pytest

import pirlite as pl
from pirlite.devices.registry import find_accelerator
from tests.support import assert_matches_reference, noise, outline, program_of, reference_case


def without_first(copy, kernels):
    """The program with one copy cut out, and types that hide it."""
    found = re.search(rf"  (%\d+) = kernel.{copy}\((%\d+)\).*\n", str(kernels))
    return re.sub(rf"{found[1]}\b", found[2], str(kernels).replace(found[0], ""))


@pytest.mark.parametrize("copy", ["shadow_feed", "memcpy_d2h"])
def test_a_missing_copy_fails(copy):
    kernels = pl.lower(program_of(lambda b, x: b.relu(x), x=[2]), place="fake_cpu")
    with pytest.raises(pl.PirliteError, match="a copy is missing"):
        pl.InterpreterCore(pl.parse(without_first(copy, kernels))).run({"x": noise(2)})


def test_the_engine_needs_its_copies_too():
    text = without_first("memcpy_h2d", pl.lower(reference_case()))
    with pytest.raises(pl.PirliteError, match="operands on fake_cpu, found one on cpu"):
        pl.InterpreterCore(pl.parse(text)).run({})


def lowered(function, **shapes):
    return pl.lower(program_of(function, **shapes), "fake_cpu")


def test_each_input_gets_one_shadow_feed_for_each_place_that_reads_it():
    def network(b, x, y, z):
        return b.concat([x, y]), x + y, b.concat([z, z]), b.nonzero(z), b.shape64(x)

    kernels = lowered(network, x=[2], y=[2], z=[2])
    feeds = [(op.name, op.dst_place_type) for op in kernels.ops if "shadow_feed" in op.name]
    assert feeds == [
        ("kernel.shadow_feed_tensors", 1),
        *(("kernel.shadow_feed", x) for x in (1, 0)),
    ]
    assert "memcpy_h2d" not in outline(kernels)
    assert str(pl.parse(str(kernels))) == str(kernels)
    core = pl.InterpreterCore(kernels)
    assert core.run({"x": [1, 2], "y": [3, 4], "z": [0, 5]})["y0"].tolist() == [1, 2, 3, 4]
    assert core.stats.copies == 3 + 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dst_place_type = 1", "dst_place_type = 2", "a dst_place_type of 0 .the host. or 1"),
        ("dst_place_type = 1", "dst_place_type = 0", "a result on the host"),
        ("fake_cpu>", "moon>", "unknown place 'moon'"),
    ],
)
def test_an_unknown_destination_is_refused(old, new, message):
    text = str(lowered(lambda b, x: b.relu(x), x=[2])).replace(old, new)
    with pytest.raises(pl.PirliteError, match=message):
        pl.InterpreterCore(pl.parse(text))


def test_what_is_there_already_is_shared_with_its_lod_and_what_is_empty_is_only_allocated():
    b = pl.Builder()
    b.shadow_output(b.assign(b.data("x", [None])), "kept")
    core = pl.InterpreterCore(pl.lower(b.program, "fake_cpu"), skip_gc_vars={"kept"})

    def kept(given):
        core.run({"x": given})
        return core.local_scope.find_var("kept"), core.stats.copies

    there = pl.to_place(pl.LoDTensor([1.0, 2.0], [[0, 1, 2]]), "fake_cpu")
    shared, copies = kept(there)
    assert (shared.array.buffer, shared.lod, copies) == (there.array.buffer, there.lod, 0)
    copied, copies = kept([1, 2])
    assert (copied.place, np.asarray(copied).tolist(), copies) == ("fake_cpu", [1, 2], 1)
    empty, copies = kept(noise(0))
    assert (empty.place, empty.shape, copies) == ("fake_cpu", (0,), 0)
    with pytest.raises(pl.PirliteError, match=r"input 'x': expected float32\[\?\], found int64"):
        kept(pl.to_place([1], "fake_cpu"))


@pytest.mark.parametrize("place", ["cpu", "fake_cpu"])
def test_a_tensor_on_a_device_can_be_fed_to_any_op(place):
    def network(b, x):
        return x, b.print(x, first_n=0), b.nonzero(x), b.if_(b.sum(x) > 0, lambda: -x, lambda: x)

    program, x = program_of(network, x=[None]), noise(3)
    outputs = pl.compile(program, place=place)({"x": pl.to_place(x, "fake_cpu")})
    np.testing.assert_equal(outputs, pl.compile(program, 0)({"x": x}))


def test_calls_reuse_the_pool_and_weights_go_with_their_program():
    pool = find_accelerator("fake_cpu").pool
    gc.collect()
    pool.trim()
    before, program = pool.held, program_of(lambda b, x: b.softmax(x * noise(900)), x=[900])
    run = assert_matches_reference(program, {"x": noise(900)}, place="fake_cpu")
    held = pool.held
    for _ in range(5):
        run({"x": noise(900)})
    assert pool.held == held > before
    del run, program
    gc.collect()
    pool.trim()
    assert pool.held == before


def test_a_loop_copies_only_what_changes(place):
    def network(b, x):
        weights = b.reshape(noise(4), b.shape64(x))
        return b.while_(lambda i, _: i < 10, lambda i, y: (i + 1, y @ x + weights), [0, x])[1]

    run = assert_matches_reference(
        program_of(network, x=[None, 2]), {"x": noise(2, 2) / 2}, place=place
    )
    assert run.stats.copies == 1 + 10 * 2


@pytest.mark.parametrize("place", ["cpu", "fake_cpu"])
def test_only_python_floats_become_float32(place):
    given = 0.1, [0.1], np.float64(0.1), np.array(0.1)
    assert [pl.to_place(x, place).dtype for x in given] == ["float32"] * 2 + ["float64"] * 2
