"""These ops invert, solve and factorise matrices, and take their determinants.

Each op works on every matrix in the last two axes. NumPy's LAPACK routines compute the results, in
double precision.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from pirlite.dialects.samples import Sample, Samples, fed
from pirlite.ir.op import Op
from pirlite.ir.sizes import minimum
from pirlite.ir.types import Type, broadcast, expect_one_dtype, may_equal
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, is_half, real_dtype
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Size, TensorType


def _expect_matrices(x: TensorType) -> None:
    expect(x.dtype.kind in "fc" and not is_half(x.dtype), "float32, float64 or complex numbers", x)
    expect(x.rank >= 2, "a matrix, or a batch of them", x)


def _side_of(x: TensorType) -> Size:
    """Checks that x holds square matrices, and returns their size."""
    _expect_matrices(x)
    rows, columns = x.shape[-2:]
    expect(may_equal(rows, columns), "square matrices", x)
    return columns if rows is None else rows


def _expect_finite(x: Array) -> None:
    """Rejects NaN and infinity, on which LAPACK might never converge, or return nonsense."""
    expect(np.isfinite(x).all(), "finite numbers", "a NaN or an infinity")


@contextmanager
def _demanding(wanted: str) -> Iterator[None]:
    """Turns NumPy's `LinAlgError` into an error that says which matrix was `wanted`."""
    try:
        yield
    except np.linalg.LinAlgError:
        raise mismatch(wanted, "one that is not") from None


class Inverse(Op, name="pd_op.inverse"):
    """The matrix inverse. A singular matrix is an error."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        _side_of(x)
        return x

    def reference(self, x: Array) -> Array:
        with _demanding("an invertible matrix"):
            return np.linalg.inv(x)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 2, 2)}


class Cholesky(Op, name="pd_op.cholesky"):
    """The lower or `upper` Cholesky factor of a positive definite matrix.

    Only that triangle of x is read.
    """

    x: Value
    upper: bool = False

    def infer(self, x: TensorType) -> TensorType:
        _side_of(x)
        return x

    def reference(self, x: Array) -> Array:
        with _demanding("a positive definite matrix"):
            return np.linalg.cholesky(x, upper=self.upper)

    @staticmethod
    def samples() -> Samples:
        yield {"x": Sample((3, 1, 1), unknown=(0,), is_positive=True)}


class Det(Op, name="pd_op.det"):
    """The determinant."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        _side_of(x)
        return x.with_shape(x.shape[:-2])

    def reference(self, x: Array) -> Array:
        return np.asarray(np.linalg.det(x))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 3)}


class SLogDet(Det, name="pd_op.slogdet"):
    """The sign of the determinant and the logarithm of its magnitude, along a new first axis."""

    def infer(self, x: TensorType) -> TensorType:
        return x.with_shape([2, *super().infer(x).shape])

    def reference(self, x: Array) -> Array:
        return np.array(np.linalg.slogdet(x), x.dtype)


def _solution_of(x: TensorType, y: TensorType) -> TensorType:
    expect_one_dtype(x, y)
    _expect_matrices(y)
    expect(may_equal(_side_of(x), y.shape[-2]), "as many rows in y as in x", f"{x} and {y}")
    return y.with_shape(broadcast(x.shape[:-2], y.shape[:-2]) + y.shape[-2:])


def _holds_lists(x: TensorType, y: TensorType) -> bool:
    """Whether y is one vector or a vector for each matrix of x, rather than matrices."""
    if y.rank != x.rank - 1 or y.rank == 1:
        return y.rank == 1
    if x.shape[-3] is None and y.shape[-2] is not None and y.shape[-2] == x.shape[-1]:
        return False  # if the batch turns out to have that size too, the call fails on the rank
    return y.admits(x.shape[:-1])


class Solve(Op, name="pd_op.solve"):
    """The solution z of x @ z = y.

    y holds vectors, not matrices, if it has rank 1 or the shape of x without the last axis.
    """

    x: Value
    y: Value

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        if not _holds_lists(x, y):
            return _solution_of(x, y)
        return y.with_shape(_solution_of(x, y.with_shape([*y.shape, 1])).shape[:-1])

    def reference(self, x: Array, y: Array) -> Array:
        with _demanding("an invertible matrix"):
            if _holds_lists(TensorType.of(x), TensorType.of(y)):
                return np.linalg.solve(x, y[..., None])[..., 0]
            return np.linalg.solve(x, y)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 2, 2), "y": fed(3, 2, 1)}


class TriangularSolve(Op, name="pd_op.triangular_solve"):
    """The solution z of x @ z = y, using only the `upper` or the lower triangle of x.

    A 0 on the diagonal gives infinities or NaN.
    """

    x: Value
    y: Value
    upper: bool = True
    transpose: bool = False
    unitriangular: bool = False

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        return _solution_of(x, y)

    def reference(self, x: Array, y: Array) -> Array:
        """Solves by forward or back substitution, for which NumPy has no function."""
        matrix = x.mT if self.transpose else x
        shape = _solution_of(TensorType.of(x), TensorType.of(y)).sizes
        z = np.array(np.broadcast_to(y, shape), np.promote_types(y.dtype, "float64"))
        rows, is_upper = range(shape[-2] if z.size else 0), self.upper != self.transpose
        for row in reversed(rows) if is_upper else rows:
            this, solved = slice(row, row + 1), slice(row + 1, None) if is_upper else slice(row)
            z[..., this, :] -= matrix[..., this, solved] @ z[..., solved, :]
            if not self.unitriangular:
                z[..., this, :] /= matrix[..., this, this]
        return z.astype(y.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 3), "y": fed(3, 2), "transpose": True}


class Svd(Op, name="pd_op.svd"):
    """The singular value decomposition: U, the values in descending order, and V^H.

    V^H is the conjugate transpose of V.
    """

    x: Value
    full_matrices: bool = False

    def infer(self, x: TensorType) -> list[Type]:
        _expect_matrices(x)
        *batch, rows, columns = x.shape
        count = None if rows is None or columns is None else minimum(rows, columns)
        u = x.with_shape([*batch, rows, rows if self.full_matrices else count])
        vh = x.with_shape([*batch, columns if self.full_matrices else count, columns])
        return [u, TensorType([*batch, count], real_dtype(x.dtype)), vh]

    def reference(self, x: Array) -> list[Array]:
        _expect_finite(x)
        with _demanding("a matrix that LAPACK can factor"):
            return list(np.linalg.svd(x, self.full_matrices))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 2)}


class EigValsH(Op, name="pd_op.eigvalsh"):
    """The eigenvalues of a Hermitian matrix in ascending order, and its eigenvectors.

    Only the triangle that `uplo` names is read. With `is_test`, Paddle leaves the eigenvectors out.
    """

    x: Value
    uplo: Literal["L", "U"] = "L"
    is_test: bool = False

    def infer(self, x: TensorType) -> list[Type]:
        return [TensorType([*x.shape[:-2], _side_of(x)], real_dtype(x.dtype)), x]

    def reference(self, x: Array) -> list[Array]:
        _expect_finite(np.tril(x) if self.uplo == "L" else np.triu(x))
        with _demanding("a matrix that LAPACK can factor"):
            return list(np.linalg.eigh(x, self.uplo))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 2, 2)}
