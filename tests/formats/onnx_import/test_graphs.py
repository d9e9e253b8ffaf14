"""Control flow, sequences, functions and shape arithmetic, beside ONNX Runtime."""

import numpy as np
import pytest

import pirlite as pl
from tests.formats.onnx_import.support import assert_like_onnx_runtime, parsed
from tests.support import DIGITS, assert_close, noise, outline

HEADS = """
heads (float[batch, length, 8] x) => (float[?, ?, ?] y)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] front = {0}, int64[1] rest = {-1}> {
    z = Relu(x)
    shape = Shape(z)
    rows = Gather(shape, zero)
    columns = Gather(shape, one)
    width = Gather(shape, two)
    each = Div(width, two)
    a = Unsqueeze(rows, front)
    b = Unsqueeze(columns, front)
    c = Unsqueeze(each, front)
    split = Concat<axis = 0>(a, b, rest, c)
    parts = Reshape(z, split)
    wanted = Concat<axis = 0>(a, rest, rest, c)
    ones = ConstantOfShape<value = int64[1] {1}>(wanted_rank)
    wanted_rank = Shape(wanted)
    is_kept = Equal(wanted, rest)
    sizes = Where(is_kept, ones, wanted)
    same = Expand(parts, sizes)
    count = Mul(a, b)
    flat = Concat<axis = 0>(count, rest, c)
    y = Reshape(same, flat)
}"""


def test_shape_arithmetic_vanishes_even_if_the_nodes_are_not_sorted():
    model = parsed(HEADS)
    program = pl.load(model)
    assert program.outputs["y"].shape[2] == 4
    assert not {"concat", "where", "equal", "gather", "divide"} & set(outline(program))
    run = assert_like_onnx_runtime(model, {"x": noise(2, 3, 8)}, {"x": noise(1, 5, 8)}, opt=2)
    assert (run.stats.launches, run.stats.fallback_ops) == (1, [])


def test_a_reshape_with_allowzero_takes_a_computed_zero_for_zero():
    model = parsed("""
    heads (float[batch, length, 2] x) => (float[?, ?, ?] y) <int64[1] two = {2}> {
        rows = Shape<end = 1>(x)
        columns = Shape<start = 1, end = 2>(x)
        shape = Concat<axis = 0>(rows, two, columns)
        y = Reshape<allowzero = 1>(x, shape)
    }""")
    sizes = (3, 4), (3, 0), (0, 4), (0, 0)
    assert_like_onnx_runtime(model, *({"x": noise(*each, 2)} for each in sizes))


def test_a_loop_may_declare_its_turn_as_a_list():
    model = parsed("""
    turns (int64[1] most, int64[1] first) => (int64[?] all) <bool[1] always = {1}> {
        all = Loop(most, always, first) <body = step (int64[1] turn, bool[1] holds, int64[?] so_far)
                => (bool[1] goes_on, int64[?] more) {
            goes_on = Identity(holds)
            more = Concat<axis = 0>(so_far, turn)
        }>
    }""")
    assert_like_onnx_runtime(model, {"most": np.array([3]), "first": np.array([7])})


LOOP = """
count (float[?] x, int64 most, bool starts) => (float[?] total, float[?, ?] each, int64[?] turns) {
    total, each, turns = Loop(most, starts, x) <body = step (int64 turn, bool holds, float[?] sum)
            => (bool goes_on, float[?] next, float[?] copy, int64 number) {
        next = Add(sum, x)
        limit = Constant<value = int64 {2}>()
        goes_on = Less(turn, limit)
        copy = Identity(next)
        number = Identity(turn)
    }>
}"""


@pytest.mark.parametrize("opt", [0, 2])
def test_a_loop_ends_by_its_count_or_its_condition(opt):
    feeds = [{"x": noise(4), "most": np.array(n), "starts": np.array(True)} for n in (1, 9)]
    run = assert_like_onnx_runtime(parsed(LOOP), *feeds, opt=opt)
    total, each, turns = run({"x": [1, 2], "most": 5, "starts": False}).values()
    assert (total.tolist(), len(each), turns.tolist()) == ([1, 2], 0, [])


def test_a_loop_without_a_first_condition_heeds_that_of_its_body():
    model = parsed(LOOP.replace("Loop(most, starts, x)", 'Loop(most, "", x)'))
    assert_like_onnx_runtime(model, {"x": noise(4), "most": np.array(9), "starts": np.array(True)})


SEQUENCES = """
grow (float[?, ?] x, int64 count, int64 at)
=> (float[?, ?] joined, float[?, ?] one, int64 length, float[?, ?, ?] stacked) {
    none = SequenceEmpty()
    always = Constant<value = bool {1}>()
    grown = Loop(count, always, none) <body = step (int64 turn, bool holds, seq(float) so_far)
            => (bool goes_on, seq(float) more) {
        goes_on = Identity(holds)
        first = Constant<value = int64[1] {0}>()
        end = Unsqueeze(turn, first)
        last = Constant<value = int64[1] {1}>()
        part = Slice(x, first, end, last)
        more = SequenceInsert(so_far, part)
    }>
    inserted = SequenceInsert(grown, x, at)
    erased = SequenceErase(inserted)
    joined = ConcatFromSequence<axis = 1>(erased)
    one = SequenceAt(inserted, at)
    length = SequenceLength(erased)
    rows = SplitToSequence<keepdims = 1>(x)
    doubled = SequenceMap(rows) <body = each (float[?, ?] row) => (float[?, ?] twice) {
        twice = Add(row, row)
    }>
    stacked = ConcatFromSequence<axis = 2, new_axis = 1>(doubled)
}"""


@pytest.mark.parametrize("opt", [0, 2])
def test_sequences_of_unknown_length(opt):
    feeds = [{"x": noise(2, 3), "count": np.array(3), "at": np.array(at)} for at in (0, -1, 3)]
    run = assert_like_onnx_runtime(parsed(SEQUENCES), *feeds, opt=opt)
    with pytest.raises(pl.PirliteError, match="SequenceInsert"):
        run(feeds[0] | {"at": 9})


def test_a_sequence_of_known_length_leaves_no_trace():
    model = parsed("""
    swap (float[2, ?] x) => (float[?] y) {
        rows = SplitToSequence<keepdims = 0>(x)
        first = Constant<value = int64 {0}>()
        row = SequenceAt(rows, first)
        rest = SequenceErase(rows, first)
        both = SequenceInsert(rest, row)
        y = ConcatFromSequence<axis = 0>(both)
    }""")
    assert "while" not in outline(assert_like_onnx_runtime(model, {"x": noise(2, 3)}).kernels)


def test_an_empty_sequence_in_one_branch():
    model = parsed("""
    maybe (float[?] x, bool is_empty) => (int64 y) {
        chosen = If(is_empty) <
            then_branch = a () => (seq(float) none) { none = SequenceEmpty() },
            else_branch = b () => (seq(float) two) { two = SequenceConstruct(x, x) }>
        y = SequenceLength(chosen)
    }""")
    feeds = [{"x": noise(3), "is_empty": np.array(x)} for x in (True, False)]
    assert_like_onnx_runtime(model, *feeds)


def squeezing(shape, output, rest):
    return parsed(f"""
    squeeze (float[{shape}] x) => (float{output} y) <int64[1] axis = {{1}}, int64[1] one = {{1}}> {{
        shape = Shape(x)
        size = Gather(shape, axis)
        is_one = Equal(size, one)
        z = If(is_one) <
            then_branch = a () => (float[?] less) {{ less = Squeeze(x, axis) }},
            else_branch = b () => (float[?, ?] same) {{ same = Identity(x) }}>
        {rest}
    }}""")


def test_an_if_whose_branches_differ_in_rank():
    column, matrix = {"x": noise(3, 1)}, {"x": noise(3, 2)}
    fixed = assert_like_onnx_runtime(squeezing("?, 1", "[?]", "y = Neg(z)"), column)
    assert "if" not in outline(fixed.kernels)
    ends_alike = squeezing("?, ?", "[?, ?]", "y = Flatten<axis = 1>(z)")
    assert_like_onnx_runtime(ends_alike, column, matrix, opt=2)
    for output, first, other in (("[?]", column, matrix), ("[?, ?]", matrix, column)):
        model = squeezing("?, ?", output, "y = Softmax<axis = -1>(z)")
        assert assert_like_onnx_runtime(model, first).stats.recompilations == 0
        run = assert_like_onnx_runtime(model, first, other, first, opt=2)
        assert run.stats.recompilations == 1
    only_a_matrix_fits = squeezing("?, ?", "[?, ?]", "y = Transpose<perm = [1, 0]>(z)")
    run = assert_like_onnx_runtime(only_a_matrix_fits, matrix)
    with pytest.raises(pl.PirliteError, match=r"(?s)branches differ in rank.*node 3 \(If\)"):
        run(column)


def test_local_functions_with_attributes():
    model = parsed("""
    twice (float[?] x) => (float[?] y) {
        z = own.Outer<slope = 0.5>(x)
        y = own.Outer(z)
    }
    <domain: "own", opset_import: ["": 19, "own": 1]>
    Outer <slope: float = 0.25> (a) => (b) {
        b = own.Inner<alpha: float = @slope>(a, a)
    }
    <domain: "own", opset_import: ["": 19]>
    Inner <alpha> (a, c) => (b) {
        d = LeakyRelu<alpha: float = @alpha>(a)
        b = Add(c, d)
    }""")
    assert_like_onnx_runtime(model, {"x": noise(9)})


def test_a_scan_in_other_directions_and_axes():
    model = parsed("""
    sums (float[?] start, float[?, ?] x) => (float[?] last, float[?, ?] all) {
        last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = step (float[?] sum, float[?] next) => (float[?] new, float[?] copy) {
                new = Add(sum, next)
                copy = Identity(new)
            }>
    }""")
    assert_like_onnx_runtime(model, {"start": noise(2), "x": noise(2, 5)})


def test_export_and_import_agree(tmp_path):
    cases = [pl.random_program(seed, size=8) for seed in range(32)]
    digits = pl.load(DIGITS)
    compared = 0
    for program, feeds in [(digits, pl.random_feeds(digits)), *cases]:
        try:
            pl.save(program, tmp_path / "model.onnx")
        except pl.PirliteError as error:
            if "ONNX cannot express" in str(error):
                continue
            raise
        found = pl.compile(pl.load(tmp_path), opt=0)(feeds)
        for name, expected in pl.compile(program, opt=0)(feeds).items():
            assert_close(found[name], expected, 1e-4)
        compared += 1
    assert compared > 15
