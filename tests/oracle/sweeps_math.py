"""Sweeps of linear algebra, statistics, the rarer functions, complex numbers and transforms."""

import numpy as np

from tests.oracle.sweeps import (
    ALL,
    BOTH,
    EDGES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SPECIAL,
    distinct,
    each,
    floats,
    ints,
    pairs,
    sweep,
    t,
)

WIDE = ["float32", "int32", "int64"]
NAN = np.nan

# Whole tensors.

sweep("paddle._C_ops.mean_all(x)", x=[t(), t(0, 3), t(2, 3, 4), t(5, dtype="float16")])
sweep(
    "paddle.allclose(x, y, rtol, 0.5, nan)",
    x_y=[*pairs(ALL, (2, 2), (2, 2)), (SPECIAL, SPECIAL), (t(0, 2), t(0, 2)), (t(), t())],
    rtol=[0.0, 9.0],
    nan=BOTH,
)
sweep(
    "paddle.equal_all(x, y), paddle.equal_all(x, x), paddle.is_empty(x)",
    x=[ints([[1, 2]]), ints([[1], [2]]), ints([[1, 2]] * 2), ints([1, 2]), ints([]), ints(1)],
    y=[ints([[1, 2]]), ints([[1, 3]]), ints([])],
)
sweep("paddle.equal_all(x, x)", x=[*each(ALL, 2, 3), SPECIAL])

# Ranges and diagonals.

sweep(
    "paddle.range(a, z, step, dtype) + x.astype(dtype)",
    x=[t(1)],
    a_z_step=[(0, 3, 1), (2, 2, 1), (0, 0.9, 0.3), (0, 0.7, 0.1), (7, -2, -2), (0.5, 7.7, 1.5)],
    dtype=["float32", "float64", "int32", "int64"],
)
sweep("paddle.range(x, y, 2, dtype)", x=[ints([1])], y=[ints([7]), floats([8.5])], dtype=WIDE)
sweep(
    "paddle.diag(x, k, pad)",
    x=[*each(WIDE, 3), t(1), t(3, 5), t(4, 2), t(2, 2, dtype="int64")],
    k=[0, 1, -1],
    pad=[0, 2.5],
)
sweep(
    "paddle.diagonal(x, k, a, b), paddle.trace(x, k, a, b)",
    x=[*each(WIDE, 4, 3), t(2, 5, 3), t(3, 1, 2, 4)],
    k=[0, 1, -2, 7],
    a_b=[(0, 1), (-1, 0), (-2, -1)],
)
sweep(
    "paddle.diag_embed(x, k, a, b)",
    x=[*each(WIDE, 3), t(2, 3), t(2, 1, 3)],
    k=[0, 2, -1],
    a_b=[(-2, -1), (1, 0), (0, -1)],
)
sweep(
    "paddle.tril_indices(n, m, k, dtype) + x.astype(dtype), paddle.triu_indices(n, m, k, dtype)",
    x=[ints([0])],
    n_m=[(3, 3), (2, 5), (5, 2), (1, 1), (0, 2)],
    k=[0, 1, -1, 3, -3, 9],
    dtype=["int32", "int64"],
)
sweep(
    "paddle.crop(x, shape, at)",
    x=[*each(WIDE, 3, 5), t(4, 4)],
    shape=[[2, 2], [-1, 3], ints([1, -1], "int32"), None],
    at=[None, [1, 0], ints([0, 1], "int32")],
)

# Counting.

sweep(
    "paddle.searchsorted(s, x, narrow, right)",
    s_x=[
        (np.sort(t(7)), t(2, 3)),
        (np.sort(t(2, 3, 5)), t(2, 3, 4)),
        *((np.sort(t(2, 6, dtype=dtype)), t(2, 9, dtype=dtype)) for dtype in WIDE),
        (floats([0, 1, 1, 2]), floats([1, 0, 2, NAN, np.inf])),
        (ints([0, 1, 2]), t(9)),
        (t(0), t(2)),
        (t(1), t()),
    ],
    narrow=BOTH,
    right=BOTH,
)
sweep(
    "paddle.bincount(x, w, least)",
    x=each(INTEGERS[:2], 9, low=0, high=5),
    w=[None, *each(WIDE, 9)],
    least=[0, 8, ints([7])],
)
sweep(
    "paddle.histogram(x, bins, low, high, density=density)",
    x=[*each(WIDE, 5, 9), floats([2, 2]), floats(np.arange(-10, 31) / 10)],
    bins=[1, 7, 20],
    low_high=[(0, 0), (-1, 1), (-1.5, 2.5)],
    density=BOTH,
)
sweep("paddle.histogram(x, 5, weight=w, density=d)", x_w=pairs(WIDE, (4, 9), (4, 9), low=1), d=BOTH)
sweep(
    "paddle.unique_consecutive(x, inverse, counts, axis, dtype)",
    x=[*each(WIDE[1:], 9, 2, low=0, high=2), floats([[1, 1, 2], [1, 1, 2]]), floats([1, NAN, NAN])],
    inverse_counts=[(False, False), (True, False), (False, True), (True, True)],
    axis=[None, 0, -1],
    dtype=["int32", "int64"],
)

# Elementwise.

sweep(
    "paddle.bitwise_left_shift(x, y, signed), paddle.bitwise_right_shift(x, y, signed)",
    x_y=[
        (t(4, 1, dtype=dtype, low=-120, high=120), ints(np.arange(-2, 67)).astype(dtype))
        for dtype in INTEGERS
    ],
    signed=BOTH,
)
_ZEROS = floats([0.0, -0.0, 2, -2, np.inf, -np.inf, NAN])
for name in ("copysign", "heaviside"):
    grid = np.repeat(_ZEROS, 7), np.tile(_ZEROS, 7)
    sweep(f"paddle.{name}(x, y)", x_y=[*pairs(NUMBERS, (2, 7), (7,)), (t(), t(2)), grid])
sweep(
    "paddle.divide(x * 9, y, rounding_mode='trunc')",
    x_y=[*pairs(NUMBERS, (2, 7), (7,), low=1), *pairs(WIDE, (9,), (9,), high=-1)],
)
for name in ("lgamma", "digamma"):
    spans = [t(9, low=0, high=50), t(9, low=-40, high=-9), t(9, low=1e5, high=1e6)]
    sweep(f"paddle.{name}(x)", x=[*each(NUMBERS, 2, 7), *EDGES, SPECIAL, *spans])
sweep("paddle.erfinv(x)", x=[t(2, 30, low=-1, high=1), floats([1, -1, 0, NAN, 0.999]), t(0, 3)])

# Order statistics.

_ROWS = [distinct(4, 5), distinct(3, 4, 2, dtype="int64"), distinct(6, dtype="int32")]
_GAPS = floats([[1, NAN, 3, 2], [NAN] * 4, [4, 7, 5, 0], [NAN, 9, NAN, 8]])
sweep("paddle.kthvalue(x, k, axis, keep)", x=[*_ROWS, t()], k=[1, 3], axis=[0, -1], keep=BOTH)
sweep(
    "paddle.mode(x, axis, keep)",
    x=[*each(WIDE, 4, 9), floats([[2, 1, 2, 1, NAN]]), t()],
    axis=[0, -1],
    keep=BOTH,
)
for name, axes in (("median", [None, 0, -1]), ("nanmedian", [None, 0, -1, [1, 0], [0, 2]])):
    sweep(
        f"paddle.{name}(x, axis, keep, mode)",
        x=[*_ROWS, _GAPS, t(), t(3, 0)],
        axis=axes,
        keep=BOTH,
        mode=["avg", "min"],
    )
sweep(
    "paddle.cummax(x, axis, dtype), paddle.cummin(x, axis, dtype)",
    x=[*each(WIDE, 4, 9), _GAPS, t(2, 3, 4), t()],
    axis=[None, 0, -1],
    dtype=["int32", "int64"],
)
sweep("paddle.logcumsumexp(x, axis)", x=[t(3, 4), t(9, high=500), t()], axis=[None, 0, -1])
sweep(
    "paddle._C_ops.logcumsumexp(x, axis, False, exclusive, reverse).clip(-9)",
    x=[t(3, 4), floats([-np.inf, 1, -np.inf])],
    axis=[0, -1],
    exclusive=BOTH,
    reverse=BOTH,
)

# Products and norms.

sweep(
    "paddle.baddbmm(z, x, y, beta, alpha)",
    z=[t(2, 3, 5), t(1, 3, 1), t(3, 5), t(1, 5)],
    x_y=[(t(2, 3, 4), t(2, 4, 5))],
    beta_alpha=[(1.0, 1.0), (0.0, 2.0), (-0.5, 0.3)],
)
sweep(
    "paddle.cross(x, y, axis)",
    x_y=[*pairs(WIDE, (3, 3), (3, 3)), (t(2, 3, 3), t(2, 3, 3)), (t(3), t(3))],
    axis=[9, 0, 1, -1],
)
sweep(
    "paddle.dist(x, y, p)",
    x_y=[(t(2, 3), t(2, 3)), (t(2, 1, 3), t(4, 1)), (t(), t())],
    p=[2.0, 1.0, 0.0, 0.5, -1.0, np.inf, -np.inf],
)
sweep(
    "paddle.linalg.matrix_norm(x, 'fro', axes, keep)",
    x=[t(2, 3), t(2, 3, 4), t(2, 0, 3)],
    axes=[[0, 1], [-1, 0], [-2, -1]],
    keep=BOTH,
)
sweep("paddle.kron(x, y)", x=[t(), t(3), t(2, 3), t(2, 1, 2)], y=[t(), t(2), t(3, 2)])
sweep("paddle.kron(x, y), paddle.mv(x, y)", x_y=pairs(FLOATS + WIDE, (2, 3), (3,)))
sweep(
    "paddle.linalg.multi_dot([x, y, z]), paddle.linalg.multi_dot([y, z])",
    x=[t(3), t(2, 3), t(9, 3)],
    y=[t(3, 4)],
    z=[t(4), t(4, 1), t(4, 7)],
)

# Linear algebra.


def regular(*shape):
    """Far from singular, and each half is that of a positive definite matrix."""
    return t(*shape, low=-1, high=1) + shape[-1] * np.eye(shape[-1], dtype="float32")


_SQUARES = [regular(1, 1), regular(4, 4), regular(2, 3, 3), regular(2, 1, 5, 5), regular(0, 2, 2)]
sweep("paddle.linalg.inv(x), paddle.linalg.det(-x), paddle.linalg.slogdet(-x)", x=_SQUARES)
sweep("paddle.linalg.det(x), paddle.linalg.slogdet(x)", x=[floats([[1, 2], [2, 4]])])
sweep("paddle.linalg.cholesky(x, upper)", x=_SQUARES, upper=BOTH)
sweep("paddle.linalg.eigvalsh(x, half)", x=_SQUARES, half=["L", "U"])
sweep(
    "paddle.linalg.solve(x, y)",
    x=[regular(3, 3), regular(2, 3, 3), regular(2, 1, 3, 3)],
    y=[t(3), t(3, 2), t(2, 3), t(2, 3, 4), t(2, 1, 3)],
)
sweep(
    "paddle.linalg.triangular_solve(x, y, upper, transpose, unit)",
    x_y=[(regular(4, 4), t(4, 1)), (regular(2, 3, 3), t(3, 2)), (regular(3, 3), t(2, 1, 3, 2))],
    upper=BOTH,
    transpose=BOTH,
    unit=BOTH,
)
# The sign of a singular vector is free, and so is all of one beyond the rank.
sweep(
    "(lambda u, s, v: (u[..., :2].abs(), s, v[..., :2, :].abs()))(*paddle.linalg.svd(x, full))",
    x=[t(3, 2), t(2, 2, 4), t(2, 3, 3)],
    full=BOTH,
)

# Complex numbers.


def sweep_complex(calls, **options):
    """In the calls, c and d are complex. Results are compared as pairs of real numbers."""
    results = f"(lambda c, d: paddle.utils.flatten([{calls}]))"
    operands = "(paddle.complex(x, y), paddle.complex(y + 4, x))"
    code = f"[paddle.as_real(z) if paddle.is_complex(z) else z for z in {results}{operands}]"
    sweep(code, x_y=[(t(3, 4, 6), t(3, 4, 6)), (t(2, 5, 5), t(2, 5, 5))], **options)


for calls in (
    "c.real(), c.imag(), c.conj(), c.abs(), c.angle(), x.angle(), x.conj(), paddle.sgn(c)",
    "paddle.as_complex(x[..., :2]), paddle.polar(x.abs(), y), paddle.complex(x[0, 0], y)",
    "c + d, c - d, c * d, c / d, -c, c * 2.5 + 1, c / 3, c * x, y - c, c * 1j, c + (1 + 2j)",
    "paddle.multiply(c, x), paddle.add(y, c), paddle.add_n([c, d]), c == d, c != c",
    "d.log(), d.sqrt(), c.square(), d.reciprocal(), c.sin(), c.cos(), d.tanh()",
    "d**2, paddle.pow(d, 0.5), c.isnan(), c.isinf(), c.isfinite(), paddle.where(x > 0, c, d)",
    "[c.astype(name) for name in ('float32', 'int32', 'bool', 'complex64')], x.astype(c.dtype)",
    "c @ d.mT, c @ x.mT, (x @ d.mT).astype(d.dtype), paddle.matmul(c, d, True)",
    "paddle.dot(c[0], d[0]), paddle.kron(c[0], d[0]), paddle.trace(c), paddle.diagonal(c)",
    "paddle.einsum('bix,bjx->bij', c, d), paddle.einsum('bix,bix->x', c, d)",
    "c.sum(), c.sum(1), c.mean(-1, True), c.prod(0), c.cumsum(1), c.cumprod(0)",
    "c.reshape([0, -1]).unsqueeze(0), c.transpose([2, 0, 1]), c[1:, ::2, -1], c.flip(1)",
    "paddle.concat([c, d], 1), paddle.stack([c, d]), c.split([1, -1], 1), c.unbind(1), c.tril()",
    "c.tile([1, 2, 1]), c[:, :1].expand([-1, 3, -1]), c.gather(paddle.to_tensor([1, 0]), 1)",
    "F.pad(c, [0, 0, 1, 0, 2, 1], value=2.0), paddle.fft.fftshift(c), c.roll(2, 2)",
    "setitem(paddle.zeros_like(c), (..., slice(2)), d[..., :2]), setitem(c * 1, 0, 0)",
    "c + paddle.ones([1], c.dtype), c * paddle.to_tensor([1 + 2j], c.dtype)",
    "paddle.linalg.inv(d[:, :2, :2]), paddle.linalg.det(d[:, :2, :2])",
    "paddle.linalg.eigvalsh(c[:, :3, :3]), paddle.linalg.slogdet(d[:, :2, :2])",
    "paddle.linalg.triangular_solve(d[:, :2, :2], c[:, :2], transpose=True)",
    "setitem(c * 1, 1, 1 - 2j)",
):
    sweep_complex(calls)
# Paddle computes this in single precision, whatever the dtype.
sweep("paddle.complex(x, y).exp().imag().astype('float32')", x_y=[(t(2, 7), t(2, 7))])
sweep("paddle.linalg.svd(paddle.complex(x, y))[1]", x_y=[(t(2, 3, 4), t(2, 3, 4))])

_NORMS = ["backward", "forward", "ortho"]
_TRANSFORMS = "fft c, ifft c, fft x, ifft x, rfft x, irfft c, hfft c, ihfft x"
for suffix, sizes, axes in (("", [None, 3, 8], [-1, 1]), ("n", [None, [3, 8]], [[1, 2], [-1, 0]])):
    named = map(str.split, _TRANSFORMS.split(","))
    calls = ", ".join(f"paddle.fft.{name}{suffix}({z}, n, axis, norm)" for name, z in named)
    sweep_complex(calls, n=sizes, axis=axes, norm=_NORMS)

# Signals.

sweep(
    "paddle.signal.frame(x, length, hop, axis)",
    x=[*each(WIDE, 9), t(7, 8), t(5, 2, 6)],
    length_hop=[(1, 1), (4, 2), (5, 3), (2, 4)],
    axis=[0, -1],
)
sweep(
    "paddle.signal.overlap_add(x, hop, axis)",
    x=[*each(WIDE, 4, 5), t(3, 7, 4), t(3, 4, 5, 2), t(3, 1)],
    hop=[1, 2, 3],
    axis=[0, -1],
)
sweep(
    "(lambda z: (paddle.as_real(z), paddle.signal.istft(z, 8, hop, window=w, onesided=half)))"
    "(paddle.signal.stft(x, 8, hop, window=w, center=center, onesided=half))",
    x=[t(40), t(2, 33)],
    w=[None, t(8, low=0.5, high=1)],
    hop=[2, 3],
    center=BOTH,
    half=BOTH,
)
