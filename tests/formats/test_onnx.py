"""Exported files pass ONNX's full checker, and ONNX Runtime alone gives the reference's answers."""

import re
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import pirlite as pl
from pirlite.formats.onnx.model import as_onnx
from tests.dialects.sampled import SAMPLED, arguments_in, build, in_dtype
from tests.support import DIGITS, assert_close, noise, program_of, reference_case

INEXPRESSIBLE = "ONNX cannot express"
NEVER_EXPORTED = re.findall(
    r"\w+",
    """as_complex as_real complex imag real fft_c2c fft_c2r fft_r2c overlap_add bincount histogram
    searchsorted unique_consecutive bitwise_left_shift bitwise_right_shift digamma erfinv lgamma
    cummax cummin logcumsumexp median mode nanmedian cholesky det eigvalsh inverse slogdet solve svd
    triangular_solve distribute_fpn_proposals generate_proposals matrix_nms nms psroi_pool roi_pool
    fold unpool unpool3d interp_antialias gather_tree viterbi_decode""",
)


def session_of(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def assert_exports(program, *all_feeds, is_random=False):
    session, run = session_of(as_onnx(program)), pl.compile(program, opt=0)
    for feeds in all_feeds:
        for actual, expected in zip(session.run(None, feeds), run(feeds).values(), strict=True):
            assert pl.TensorType.of(actual) == pl.TensorType.of(expected)
            if not is_random:
                assert_close(actual, expected)


def is_beyond_onnxruntime(program, feeds, late):
    text = str(program)
    lacks_a_kernel = "bf16" in text or ("atan2" in text and "f64" in text)
    lacks_a_kernel |= "quantized_conv2d" in text  # its parts convolve in float64
    return lacks_a_kernel or (late and "reshape" in text and not feeds["v0"].size)


@pytest.mark.parametrize("cls", SAMPLED, ids=lambda cls: cls.name)
def test_each_sample_exports_or_is_refused_by_name(cls):
    refusals, exported = set(), 0
    for sample in cls.samples():
        forms = [(sample, False), (in_dtype(sample, "int32"), False)]
        forms += [(in_dtype(sample, "float16"), False)]
        for form, late in forms + [(sample, True)] * bool(arguments_in(cls, sample)):
            try:
                program, feeds, _ = build(cls, form, late=late)
                pl.compile(program, opt=0)(feeds)
            except pl.PirliteError:
                assert form is not sample, "only another dtype may be refused"
                continue
            try:
                onnx.checker.check_model(as_onnx(program), full_check=True)
            except pl.PirliteError as error:
                refusals.add(str(error))
                continue
            exported += 1
            if not is_beyond_onnxruntime(program, feeds, late):
                assert_exports(program, feeds, is_random=cls.HAS_EFFECT)
    assert all(INEXPRESSIBLE in text and cls.name in text for text in refusals)
    # `print` has an effect, and the samples of random ops have seeds.
    assert bool(exported) != (cls.name.partition(".")[2] in NEVER_EXPORTED) or cls.HAS_EFFECT


def test_random_ops_without_a_seed():
    program = program_of(lambda b: (b.uniform([999], min=2, max=3), b.gaussian([999], mean=5)))
    flat, bell = session_of(as_onnx(program)).run(None, {})
    assert 2 <= flat.min() < flat.max() <= 3
    assert (round(bell.mean()), round(bell.std())) == (5, 1)


def test_a_file_keeps_the_names_and_the_dynamic_axes(command):
    assert command("convert DIGITS digits.onnx")[0] == 0
    session = session_of("digits.onnx")
    (given,), (taken,) = session.get_inputs(), session.get_outputs()
    assert (given.name, given.shape, taken.name) == ("image", ["image_0", 1, 8, 8], "fetch_name_0")
    for batch in (1, 5):
        feeds = {"image": noise(batch, 1, 8, 8)}
        assert_close(session.run(None, feeds)[0], pl.compile(pl.load(DIGITS))(feeds)[taken.name])


def test_branches_loops_and_arrays():
    def network(b, x):
        rows = b.create_array([None])

        def step(turn, y):
            y = b.if_(b.sum(y) > 0, lambda: y - 1, lambda: y * -2)
            b.array_write_(rows, y, turn)
            return turn + 1, y

        start = b.full([], 0, "int64")
        _, y = b.while_(lambda turn, y: turn < b.shape64(x)[0], step, [start, x])
        return y, b.array_length(rows), b.array_read(rows, 0)

    assert_exports(program_of(network, x=[None]), {"x": noise(1)}, {"x": noise(5)})


def test_padding_between_transposes():
    def network(b, x):
        pooled = b.pool2d(b.transpose(x, [0, 2, 3, 1]), [2, 4], adaptive=True)
        return b.transpose(b.nearest_interp(pooled, out_size=[13, 1]), [0, 2, 3, 1])

    assert_exports(program_of(network, x=[None] * 4), {"x": noise(2, 3, 4, 5)})


def test_a_loop_reads_a_narrow_integer_from_outside():
    b = pl.Builder()
    whole = b.trunc(b.data("x", [3], "uint8"))
    (total,) = b.while_(lambda n: n < 9, lambda n: [n + b.sum(b.cast(whole, "float32"))], [0.0])
    b.fetch(total, "y")
    assert_exports(b.program, {"x": np.array([1, 2, 3], "uint8")})


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_the_bounds_of_a_clip_may_lie_outside_its_dtype(dtype):
    b = pl.Builder()
    x, most = b.data("x", [2], dtype), b.data("most", [], "int64")
    b.fetch(b.clip(x, 300, 400), "constant")
    b.fetch(b.clip(x, max=most), "computed")
    given = np.array([1, 200], dtype)
    assert_exports(b.program, *({"x": given, "most": np.array(n)} for n in (-5, 7, 2**63 - 1)))


def test_one_error_lists_what_cannot_be_exported(tmp_path):
    def network(b, x):
        return b.print(b.print(x)), b.uniform([2], seed=7)

    with pytest.raises(pl.PirliteError, match=r"pd_op.print \(2\), pd_op.uniform .*\(1\)"):
        pl.save(program_of(network, x=[2]), tmp_path / "m.onnx")
    with pytest.raises(pl.PirliteError, match="a program with outputs"):
        pl.save(reference_case(), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_squeeze_whose_rank_depends_on_the_input_is_refused():
    """For a batch of one, the answer would be [5, 1]; for any other, [batch, 1, 5]."""

    def squeezing(axes, batch):
        return program_of(lambda b, x: b.unsqueeze(b.squeeze(x, axes), 1), x=[batch, 5])

    with pytest.raises(pl.PirliteError, match="pd_op.squeeze with no axes and an unknown size"):
        as_onnx(squeezing([], None))
    run = pl.compile(squeezing([], None), engines=["onnxruntime"])
    with pytest.raises(pl.PirliteError, match="rank cannot depend on the input"):
        run({"x": noise(1, 5)})
    assert_exports(squeezing([], 1), {"x": noise(1, 5)})
    assert_exports(squeezing([0], None), {"x": noise(1, 5)})


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: x[-2::-1],
        lambda b, x: x[1 : 2**63 - 1 : -1],
        lambda b, x: x[b.numel(x) * 0 - 3 :: -2],
        lambda b, x: b.p_norm(x, float("inf"), 0),
        lambda b, x: b.p_norm(x, -float("inf"), 0),
    ],
)
def test_short_and_empty_axes(function):
    assert_exports(program_of(function, x=[None]), *({"x": noise(n)} for n in (0, 1, 2, 5)))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "pirlite.formats.onnx.model")
    with pytest.raises(pl.PirliteError, match="extra `onnx`: run `pip install onnx`"):
        pl.save(pl.load(DIGITS), tmp_path / "m.onnx")
