"""This module converts legacy pooling, resizing, padding and local response normalisation."""

from typing import Any

import numpy as np

from pirlite.dialects.pd_op.pooling import Pool2d, Pool3d
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.formats.paddle_legacy.renaming import fields_for
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT32
from pirlite.runtime.errors import expect


@converts("pool2d pool3d")
def pool(op: Operation) -> Any:
    cls, count = (Pool2d, 2) if op.type == "pool2d" else (Pool3d, 3)
    fields = fields_for(op, cls, kernel_size="ksize")
    get = fields.get
    if get("global_pooling"):  # the window's attributes then hold anything
        fields |= {"kernel_size": [1] * count, "paddings": 0, "strides": 1, "adaptive": False}
    elif op.release.major == 1 and get("pooling_type") == "avg" and not get("adaptive"):
        return _average_of_paddle_1(op, op.b.program.add(cls, **fields))
    return op.b.op(cls, **fields)


def _average_of_paddle_1(op: Operation, pool: Any) -> Any:
    """Emulates Paddle 1's average pooling.

    Unless `exclusive` is set, the divisor is the full window size, even where the window overhangs.
    """
    if pool.exclusive:
        return pool.result
    algorithm, count = pool.padding_algorithm, len(pool.strides)
    expect(algorithm != "SAME", "exclusive = true with SAME padding", "false")
    sides = np.repeat(pool.paddings, 2 * count // len(pool.paddings)) * (algorithm == "EXPLICIT")
    sides[1::2] += (np.array(pool.strides) - 1) * pool.ceil_mode
    is_first = pool.data_format.startswith("NC")
    padded = op.b.pad(pool.x, [0, 0, 0, 0, *sides] if is_first else [0, 0, *sides, 0, 0])
    return op.b.op(type(pool), padded, **pool.settings | {"paddings": 0, "ceil_mode": False})


@converts("linear_interp bilinear_interp bicubic_interp trilinear_interp nearest_interp")
@converts("linear_interp_v2 bilinear_interp_v2 bicubic_interp_v2 trilinear_interp_v2")
@converts("nearest_interp_v2")
def resize(op: Operation) -> Any:
    x, layout = op.input(), op.layout("data_layout")
    op.ignore("interp_method")  # the op's type says it too
    sizes, factors = op.argument("SizeTensor[] OutSize", []), op.argument("Scale scale", [])
    fields = {name: op.get(name, -1) for name in ("out_d", "out_h", "out_w")}
    if not isinstance(factors, Value):
        factors = [x for x in (factors if isinstance(factors, list) else [factors]) if x > 0]
    if _is_given(sizes):
        fields["size_tensor" if isinstance(sizes, list) else "out_size"] = sizes
    elif _is_given(factors) and not op.type.endswith("_v2"):
        fields |= _by_sizes(op, x, factors, layout)
    elif _is_given(factors):
        fields["scale_tensor" if isinstance(factors, Value) else "scale"] = factors
    return op.b.op(
        f"pd_op.{op.type.removesuffix('_v2')}",
        x,
        data_format=layout,
        align_corners=bool(op.get("align_corners", True)),
        align_mode=op.get("align_mode", 1),
        **fields,
    )


def _is_given(argument: Any) -> bool:
    return isinstance(argument, Value) or bool(argument)


def _by_sizes(op: Operation, x: Value, factor: Any, layout: str) -> dict[str, Any]:
    """Returns the fields for a version 1 resize by a factor.

    In that version the factor only sets the output sizes, and the sizes set the sampling.
    """
    if not isinstance(factor, Value) and float(factor[0]).is_integer():
        return {"scale": factor}  # a whole factor samples the same positions
    shape = op.b.shape(x)[2:] if layout.startswith("NC") else op.b.shape(x)[1:-1]
    scaled = shape.astype(FLOAT32) * (factor if isinstance(factor, Value) else factor[0])
    return {"out_size": scaled.astype(INT32)}


@converts("pad2d")
def pad2d(op: Operation) -> Any:
    b, given = op.b, op.argument("Paddings paddings")
    expect(
        given.shape == (4,) if isinstance(given, Value) else len(given) == 4, "4 paddings", given
    )
    top, bottom, left, right = (given[at] for at in range(4))
    mode, filler = op.get("mode", "constant"), op.get("pad_value", 0)
    depth, layout = (2, "NCDHW") if op.layout("data_format") == "NCHW" else (1, "NDHWC")
    volume = b.pad3d(
        b.unsqueeze(op.input(), depth),
        [left, right, top, bottom, 0, 0],
        "replicate" if mode == "edge" else mode,
        filler,
        layout,
    )
    return b.squeeze(volume, depth)


@converts("lrn")
def local_response_norm(op: Operation) -> Any:
    b, x, count = op.b, op.input(), op.get("n", 5)
    expect(count in range(1, 256, 2), "an odd n below 256", count)
    axis, sides = 1 if op.layout("data_format") == "NCHW" else 3, [0] * 8
    sides[2 * axis : 2 * axis + 2] = count // 2, count // 2
    squares = b.pad(x * x, sides)
    ends = [*range(1 - count, 0), 2**31]
    total = b.add_n([b.slice(squares, [axis], [at], [end]) for at, end in enumerate(ends)])
    return x * b.pow(total * op.get("alpha", 1e-4) + op.get("k", 2), -op.get("beta", 0.75))
