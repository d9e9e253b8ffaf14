import concurrent.futures
import re

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, on_every_path, program_of, result_of

LOD = [[0, 2, 3], [0, 1, 3, 5]]


@pytest.fixture
def printed(capsys):
    def run(array, **options):
        result_of(lambda b, x: b.print(x, **options), x=np.asarray(array))
        return capsys.readouterr().out

    return run


def test_the_layout(printed):
    array = np.array([[1, 0.1, 1234567], [1e-7, np.nan, -np.inf]], "float32")
    assert printed(array, message="hi").splitlines() == [
        "Variable: x",
        "  - message: hi",
        "  - lod: {}",
        "  - place: Place(cpu)",
        "  - shape: [2, 3]",
        "  - layout: NCHW",
        "  - dtype: float32",
        f"  - data: [1.0 0.1 {np.float32(1234567)!s} 1e-07 nan -inf]",
    ]


@pytest.mark.parametrize(
    ("values", "dtype", "text"),
    [
        ([1 / 3, -0.0], "float64", "0.3333333333333333 -0.0"),
        ([2**63 - 1], "int64", "9223372036854775807"),
        ([200], "uint8", "200"),
        ([True, False], "bool", "1 0"),
        ([0.1], "float16", "0.099975586"),
        ([0.1], "bfloat16", "0.100097656"),
        (7, "int8", "7"),
    ],
)
def test_values_are_exact(printed, values, dtype, text):
    assert printed(np.array(values, dtype)).endswith(f"dtype: {dtype}\n  - data: [{text}]\n")


@pytest.mark.parametrize(("summarize", "count"), [(20, 20), (3, 3), (-1, 30), (0, 0), (-2, 0)])
def test_summarize(printed, summarize, count):
    shown = " ".join(map(str, range(count)))
    assert f"data: [{shown}]" in printed(np.arange(30).reshape(5, 6), summarize=summarize)


@pytest.mark.parametrize(
    ("switch", "word"),
    [("name", "Variable"), ("type", "dtype"), *((x, x) for x in ("shape", "layout", "lod"))],
)
def test_each_switch_drops_its_line(printed, switch, word):
    lines = printed([1]).splitlines()
    kept = [line for line in lines if word not in line]
    assert printed([1], **{f"print_tensor_{switch}": False}).splitlines() == kept != lines


@pytest.mark.parametrize("phase", ["BOTH", "forward", "BACKWARD"])
@pytest.mark.parametrize("is_forward", [True, False])
def test_phases(printed, phase, is_forward):
    is_silent = (phase, is_forward) in (("BACKWARD", True), ("forward", False))
    assert (printed([1], print_phase=phase, is_forward=is_forward) == "") == is_silent


@pytest.mark.parametrize(("first_n", "count"), [(-1, 24), (0, 0), (5, 5)])
def test_first_n_counts_over_turns_calls_and_threads(capsys, first_n, count):
    def loop(b):
        return b.while_(lambda i: i < 3, lambda i: b.print(i, first_n) + 1, [0])

    for run in on_every_path(program_of(loop)):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(run, [{}] * 8))
        assert len(re.findall(r"Variable: %\d\n(?:  - .*\n){6}", capsys.readouterr().out)) == count


def test_every_path_prints_the_same_in_the_same_order(capsys):
    def network(b, x):
        y = b.conv2d(x, np.ones((2, 1, 1, 1), "float32"))
        b.print(b.full([1], 2) * 3, message="a constant that nothing reads")
        b.print(b.parameter("w", [1.0]))
        return b.relu(b.print(b.print(y, tensor_name="conv")) + 1), b.print(b.shape64(y))

    program, texts = program_of(network, x=[1, 1, 1, None]), set()
    for run in on_every_path(program):
        assert run({"x": [[[[1, 2]]]]})["y0"].ravel().tolist() == [2, 3, 2, 3]
        texts.add(re.sub(r"Place\(\w+\)", "", capsys.readouterr().out))
    (text,) = texts
    assert re.findall("Variable: (.*)", text) == ["%5", "w", "conv", "%9", "%14"]


def test_a_tensor_is_printed_where_it_is(capsys):
    pl.compile(program_of(lambda b, x: b.print(x + 1), x=[1]), place="fake_cpu")({"x": [1]})
    assert "Place(fake_cpu)" in capsys.readouterr().out


def test_a_lod_follows_the_rows_on_every_path(capsys):
    def network(b, x, other):
        y = b.softmax(b.print(b.relu(x @ noise(2, 2) + 1)))
        same, swapped = b.while_(lambda u, v: b.sum(u) < 9, lambda u, v: (u * 2, other), [y, y])
        return b.print(same), swapped, b.sum(y, 0), b.flip(y, 0), other, y + other

    for run in on_every_path(program_of(network, x=[None, 2], other=[5, 2])):
        outputs = run({"x": pl.LoDTensor(noise(5, 2), LOD), "other": noise(5, 2)})
        assert [getattr(y, "lod", None) for y in outputs.values()] == [LOD, *[None] * 4, LOD]
        assert capsys.readouterr().out.count("  - lod: {{0, 2, 3}{0, 1, 3, 5}}\n") == 2
        assert type(run({"x": noise(5, 2), "other": noise(5, 2)})["y0"]) is np.ndarray
        assert capsys.readouterr().out.count("  - lod: {}\n") == 2


def test_broadcasting_the_rows_drops_the_lod():
    run = pl.compile(program_of(lambda b, x: x + noise(3, 1), x=[1, 2]))
    assert type(run({"x": pl.LoDTensor([[1.0, 2.0]], [[0, 1]])})["y0"]) is np.ndarray


def test_a_scope_keeps_a_lod_and_a_weight_refuses_one():
    b, tensor = pl.Builder(), pl.LoDTensor(noise(5), LOD)
    b.shadow_output(b.exp(b.data("x", [None])), "kept")
    core = pl.InterpreterCore(pl.lower(b.program), skip_gc_vars={"kept", "x"})
    core.run({"x": tensor})
    core.scope.set_var("stored", tensor)
    assert [core.local_scope.find_var(name).lod for name in ("kept", "x", "stored")] == [LOD] * 3
    with pytest.raises(pl.PirliteError, match="found a tensor with a LoD"):
        b.parameter("w", tensor)


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([0, 5], "a list of levels"),
        ([[0, 2.5, 5]], "expected an integer"),
        ([[0]], "at least 2 offsets in level 0"),
        ([[1, 5]], "to start at 0"),
        ([[0, 3, 2, 5]], "never to decrease"),
        ([[0, 4]], "level 0 of the LoD to end at 5, the number of rows"),
        ([[0, 3], [0, 2, 5]], "to end at 2, the number of sequences in the next level"),
    ],
)
def test_a_lod_is_validated(lod, message):
    assert pl.LoDTensor(noise(5), [[0, 0, 5, 5]]).lod == [[0, 0, 5, 5]]
    with pytest.raises(pl.PirliteError, match=message):
        pl.LoDTensor(noise(5), lod)


def test_a_list_with_a_lod_and_an_operand_that_broadcasts():
    run = pl.compile(program_of(lambda b, gain, x: gain * x, gain=[1], x=[None]))
    assert run({"gain": [2], "x": pl.LoDTensor([1, 2], [[0, 2]])})["y0"].lod == [[0, 2]]
