"""Makes programs from the samples that ops declare."""

import attrs
import numpy as np

import pirlite as pl
from pirlite.dialects.samples import Sample
from pirlite.ir.fields import Role
from pirlite.ir.registry import OPS, is_built_in
from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES, as_dtype, converted
from tests.support import noise

# Test files register ops of their own as they are collected.
BUILT_IN_OPS = {name: cls for name, cls in sorted(OPS.items()) if is_built_in(cls)}
SAMPLED = [cls for cls in BUILT_IN_OPS.values() if list(cls.samples())]
DTYPES = list(SHORT_DTYPE_NAMES)
_INTO_THE_DOMAIN = {"pd_op.erfinv": np.tanh, "pd_op.searchsorted": np.sort}


def array_for(sample, prepare=np.asarray):
    values = prepare(noise(*sample.shape) * 3)
    if sample.dtype.startswith("complex"):
        values = values + noise(*sample.shape) * 3j
    if sample.dtype == "bool":
        return np.asarray(values > 0)
    return converted(np.abs(values) + 0.1 if sample.is_positive else values, as_dtype(sample.dtype))


def build(cls, sample, *, late=False):
    """The program, its feeds and the op. With `late`, the op's arguments are fed too."""
    b, feeds = pl.Builder(), {}

    def feed(array, unknown=()):
        feeds[name := f"v{len(feeds)}"] = array
        shape = [None if axis in unknown else size for axis, size in enumerate(array.shape)]
        return b.data(name, shape, array.dtype)

    def operand(item):
        if isinstance(item, list) and item and isinstance(item[0], Sample):
            return list(map(operand, item))
        if not isinstance(item, Sample):
            return item
        array = array_for(item, _INTO_THE_DOMAIN.get(cls.name, np.asarray))
        return b.program.add_constant(array) if item.is_weight else feed(array, item.unknown)

    given = {name: operand(item) for name, item in sample.items()}
    for name in arguments_in(cls, sample) if late else ():
        value = cls.FIELDS[name].convert(sample[name])
        given[name] = feed(np.array(value, int if value == () else None))
    op = b.program.add(cls, **given)
    for value in op.outputs:
        for tensor in [value] if isinstance(value.type, pl.TensorType) else b.split(value):
            b.fetch(tensor, f"y{len(b.program.outputs)}")
    return b.program, feeds, op


def arguments_in(cls, sample):
    return [name for name in sample if cls.FIELDS[name].role is Role.ARGUMENT]


def changed(sample, change):
    """The sample, with `change` applied to each stand-in that is not a mask."""

    def apply(item):
        if isinstance(item, list):
            return list(map(apply, item))
        return change(item) if isinstance(item, Sample) and item.dtype != "bool" else item

    return {name: apply(item) for name, item in sample.items()}


def in_dtype(sample, dtype):
    return changed(sample, lambda item: attrs.evolve(item, dtype=dtype))


def takes(cls, dtype):
    try:
        build(cls, in_dtype(next(iter(cls.samples())), dtype))
    except pl.PirliteError:
        return False
    return True
