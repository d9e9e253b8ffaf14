"""Every op, on the samples that it declares."""

import itertools
import re

import attrs
import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.builtin import Regroup
from pirlite.dialects.extern import ExternOp
from pirlite.dialects.kernel import KernelOp
from pirlite.dialects.onnx_ops import Check
from pirlite.dialects.pd_op.assertion import Assert
from pirlite.dialects.pd_op.control_flow import ControlFlow
from pirlite.dialects.pd_op.image import ImageOp
from pirlite.dialects.pd_op.random import Random
from pirlite.dialects.pd_op.tensor_arrays import ArrayOp
from pirlite.dialects.rank_guesses import Choose
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import converted, is_half, widened
from tests.dialects.sampled import (
    BUILT_IN_OPS,
    DTYPES,
    SAMPLED,
    arguments_in,
    build,
    changed,
    in_dtype,
    takes,
)
from tests.oracle.test_sweeps import assert_agree
from tests.support import assert_close, reseed

SAMPLES = [
    pytest.param(cls, sample, id=f"{cls.name}-{index}")
    for cls in SAMPLED
    for index, sample in enumerate(cls.samples())
]
each_sample = pytest.mark.parametrize(("cls", "sample"), SAMPLES)


def outputs(program, feeds, **options):
    pl.seed(0)
    return list(pl.compile(program, **{"opt": 0} | options)(feeds).values())


def as_reals(array):
    return np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array


def operands(op, feeds):
    def array(value):
        if value.producer.name == "builtin.combine":
            return tuple(map(array, value.producer.inputs))
        return feeds[value.producer.name_] if value.constant is None else value.constant

    return list(map(array, op.inputs))


def test_every_op_that_computes_has_samples_a_description_and_a_method():
    for name, cls in BUILT_IN_OPS.items():
        if cls.reference is not Op.reference and not cls.HAS_BODY:
            unsampled = Regroup | ArrayOp | ExternOp | Check | Assert | Choose
            assert cls in SAMPLED or issubclass(cls, unsampled), name
        if name.startswith(("pd_op", "builtin")) and not cls.HAS_BODY:
            method = name.split(".")[1] + "_" * issubclass(cls, ControlFlow | Assert)
            assert hasattr(pl.Builder, method), name
        assert cls.__doc__ or issubclass(cls, KernelOp), name


@each_sample
def test_text_round_trip(cls, sample):
    for late in (False, True):
        program, *_ = build(cls, sample, late=late)
        for version in (program, pl.lower(program)):
            parsed = pl.parse(str(version), version.weights)
            assert str(parsed) == str(version)
            assert [op.signature for op in parsed.ops] == [op.signature for op in version.ops]


@each_sample
def test_shape_rule_matches_the_reference_kernel_in_every_dtype(cls, sample):
    for dtype in [None, *DTYPES]:
        try:
            program, feeds, op = build(cls, in_dtype(sample, dtype) if dtype else sample)
        except pl.PirliteError:
            assert dtype
            continue
        pl.seed(0)
        results = flatten(op.evaluate(operands(op, feeds)))
        computed = outputs(program, feeds)
        for type, result, same in zip(program.outputs.values(), results, computed, strict=True):
            assert type.describes(result), dtype
            assert_close(same, result, 0)


def samples_in(dtype):
    """Those that the op takes in that dtype. The op reference lists the dtypes of each op."""
    return [
        pytest.param(*each.values, dtype, id=f"{each.id}-{dtype}")
        for each in SAMPLES
        if takes(each.values[0], dtype) and not issubclass(each.values[0], Random)
    ]


@pytest.mark.parametrize(("cls", "sample", "dtype"), samples_in("float16") + samples_in("bfloat16"))
def test_16_bit_floats_round_once(cls, sample, dtype):
    program, feeds, op = build(cls, in_dtype(sample, dtype))
    wide = flatten(op.evaluate(map_nested(widened, operands(op, feeds))))
    for result, exact in zip(outputs(program, feeds), wide, strict=True):
        rounded = converted(exact, result.dtype) if is_half(result.dtype) else exact
        np.testing.assert_array_equal(widened(result), widened(rounded), strict=True)


@each_sample
def test_an_empty_axis_gives_the_inferred_shape_or_a_clear_error(cls, sample):
    for axis, opt in itertools.product((0, 1, -1), (0, 1)):

        def emptied(item, axis=axis):
            shape = list(item.shape)
            shape[axis : axis + 1 or None] = [0] * len(shape[axis : axis + 1 or None])
            return attrs.evolve(item, shape=tuple(shape))

        try:
            program, feeds, _ = build(cls, changed(sample, emptied))
            results = outputs(program, feeds, opt=opt)
        except pl.PirliteError as error:
            message = str(error)
            assert "expected" in message
            assert "its kernel" not in message
        else:
            assert all(map(pl.TensorType.describes, program.outputs.values(), results))


@each_sample
@pytest.mark.parametrize("options", [{"opt": 1}, {"opt": 2}, {"place": "fake_cpu"}], ids=str)
def test_every_path_matches_the_reference(cls, sample, options):
    program, feeds, _ = build(cls, sample)
    for actual, expected in zip(
        outputs(program, feeds, **{"opt": 2} | options), outputs(program, feeds), strict=True
    ):
        assert_close(actual, expected)


@pytest.mark.parametrize(("cls", "sample"), [x for x in SAMPLES if arguments_in(*x.values)])
def test_arguments_may_be_computed_at_run_time(cls, sample):
    expected = outputs(*build(cls, sample)[:2])
    reseed()
    program, feeds, op = build(cls, sample, late=True)
    assert op.late_arguments
    for options in ({}, {"opt": 2}, {"place": "fake_cpu"}):
        for actual, wanted in zip(outputs(program, feeds, **options), expected, strict=True):
            assert_close(actual, wanted)


@each_sample
def test_paddle_runs_the_saved_file_and_agrees(cls, sample, paddle, tmp_path):
    if cls.name.startswith("pirlite.") and cls.decomposition is Op.decomposition:
        with pytest.raises(pl.PirliteError, match="Paddle has no such ops"):
            pl.save(build(cls, sample)[0], tmp_path / "model.json")
        return
    # Only with constants can a file say what these two mean.
    is_adaptive_max = sample.get("adaptive") and "pooling_type" not in sample
    is_empty_reshape = cls.name == "pd_op.reshape" and 0 in sample["x"].shape
    may_be_late = arguments_in(cls, sample) and not (is_adaptive_max or is_empty_reshape)
    for late in (False, True) if may_be_late else (False,):
        program, feeds, _ = build(cls, sample, late=late)
        pl.save(program, tmp_path / "model.json")
        expected = outputs(program, feeds)
        for actual, wanted in zip(outputs(pl.load(tmp_path), feeds), expected, strict=True):
            assert_close(actual, wanted)
        (answers,) = paddle.run(str(tmp_path / "model"), [feeds])
        if issubclass(cls, Random):  # the two have different generators
            assert list(map(pl.TensorType.of, answers)) == list(map(pl.TensorType.of, expected))
        else:
            assert_agree(map(as_reals, expected), map(as_reals, answers))


def with_axes_from_the_other_end(sample, rank):
    def flipped(axis):
        return (
            list(map(flipped, axis))
            if isinstance(axis, list)
            else axis + (rank if axis < 0 else -rank)
        )

    return sample | {name: flipped(sample[name]) for name in axes_in(sample)}


def axes_in(sample):
    return [name for name in sample if re.search("ax[ie]s$|^dim$|^perm$", name)]


@pytest.mark.parametrize(
    ("cls", "sample"), [x for x in SAMPLES if axes_in(x.values[1]) and "unsqueeze" not in x.id]
)
def test_an_axis_may_count_from_either_end_also_in_paddle(cls, sample, paddle, tmp_path):
    program, feeds, op = build(cls, sample)
    rank = tensors_in(op.inputs[0].type)[0].rank + (cls.name == "pd_op.stack")
    expected = outputs(program, feeds)
    reseed()
    program, *_ = build(
        cls, with_axes_from_the_other_end(sample, 1 if sample.get("flatten") else rank)
    )
    assert_agree(outputs(program, feeds), expected)
    pl.save(program, tmp_path / "model.json")
    (answers,) = paddle.run(str(tmp_path / "model"), [feeds])
    assert_agree(map(as_reals, answers), map(as_reals, expected))


@pytest.mark.parametrize("cls", [c for c in SAMPLED if issubclass(c, ImageOp)], ids=str)
def test_both_layouts_agree(cls):
    _, feeds, op = build(cls, next(iter(cls.samples())))
    x, *rest = operands(op, feeds)
    (last,) = op.detached(data_format="NHWC").evaluate([np.moveaxis(x, 1, -1), *rest])
    np.testing.assert_array_equal(last, np.moveaxis(op.evaluate([x, *rest])[0], 1, -1))
