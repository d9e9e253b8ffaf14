"""Every op, on the samples that it declares."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.builtin import Regroup
from pirlite.dialects.kernel import KernelOp
from pirlite.dialects.pd_op.image import TO_NHWC, ImageOp
from pirlite.dialects.samples import Sample
from pirlite.ir.op import OPS, Op
from pirlite.ir.types import TensorType
from tests.support import assert_matches_reference, noise

COMPUTING = [
    cls
    for cls in OPS.values()
    if cls.reference is not Op.reference
    and not cls.HAS_BODY
    and not issubclass(cls, Regroup | KernelOp)
]
each_sample = pytest.mark.parametrize(
    ("cls", "sample"),
    [
        pytest.param(cls, sample, id=f"{cls.name}-{index}")
        for cls in COMPUTING
        for index, sample in enumerate(cls.samples())
    ],
)


def build(cls, sample):
    """The program, its feeds, and the arrays that the op gets."""
    b, feeds, arrays = pl.Builder(), {}, []

    def operand(item):
        if isinstance(item, list) and item and isinstance(item[0], Sample):
            values = [operand(part) for part in item]
            arrays[-len(item) :] = [tuple(arrays[-len(item) :])]
            return values
        if not isinstance(item, Sample):
            return item
        array = np.asarray(noise(*item.shape) * 3, item.dtype)
        arrays.append(np.abs(array) + 0.1 if item.is_positive else array)
        name = f"v{len(b.program.ops)}"
        if item.is_weight:
            return b.parameter(name, arrays[-1])
        feeds[name] = arrays[-1]
        shape = [None if axis in item.unknown else size for axis, size in enumerate(item.shape)]
        return b.data(name, shape, item.dtype)

    method = getattr(b, cls.name.split(".")[1])
    result = method(**{name: operand(item) for name, item in sample.items()})
    b.fetch(result, "y")
    op = result.producer
    defaults = [value.constant for value in op.inputs[len(arrays) :]]
    return b.program, feeds, op, arrays + defaults


@pytest.mark.parametrize("cls", COMPUTING, ids=lambda cls: cls.name)
def test_every_op_has_samples(cls):
    assert list(cls.samples())


@each_sample
def test_text_round_trip(cls, sample):
    program, *_ = build(cls, sample)
    for version in (program, pl.lower(program)):
        parsed = pl.parse(str(version), version.weights)
        assert str(parsed) == str(version)
        assert [op.signature for op in parsed.ops] == [op.signature for op in version.ops]


@each_sample
def test_shape_rule_matches_the_reference_kernel(cls, sample):
    program, feeds, op, arrays = build(cls, sample)
    (actual,) = op.evaluate(arrays)
    assert actual.dtype == op.result.dtype
    assert op.result.tensor_type.admits(actual.shape)
    planned = pl.compile(program, opt=0)(feeds)["y"]
    assert TensorType.of(planned) == TensorType.of(actual)
    np.testing.assert_array_equal(planned, actual)


@each_sample
@pytest.mark.parametrize("options", [{"opt": 1}, {"opt": 2}, {"place": "fake_cpu"}], ids=str)
def test_every_path_matches_the_reference(cls, sample, options):
    program, feeds, op, _ = build(cls, sample)
    run = assert_matches_reference(program, feeds, **options)
    if options == {"opt": 2} and op.result.dtype == "float32":
        assert run.stats.fallback_ops == []


@pytest.mark.parametrize("cls", [c for c in COMPUTING if issubclass(c, ImageOp)], ids=str)
def test_both_layouts_agree(cls):
    _, _, op, (x, *rest) = build(cls, next(iter(cls.samples())))
    (in_nhwc,) = op.detached(data_format="NHWC").evaluate([x.transpose(TO_NHWC), *rest])
    np.testing.assert_array_equal(in_nhwc, op.evaluate([x, *rest])[0].transpose(TO_NHWC))
