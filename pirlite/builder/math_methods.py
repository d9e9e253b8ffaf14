"""This module lists the builder methods for linear algebra, statistics, signals and rarer maths."""

from pirlite.builder.methods import one, several
from pirlite.dialects.pd_op import (
    arithmetic,
    complex_numbers,
    counting,
    creation,
    diagonals,
    distances,
    fourier,
    framing,
    functions,
    linear_algebra,
    logic,
    matmul,
    order_statistics,
    products,
    reductions,
    special,
    whole_tensors,
)


class MathMethods:
    """A base class of `Builder` with more methods that are generated from op classes."""

    trunc_divide = one(arithmetic.TruncDivide)

    angle = one(complex_numbers.Angle)
    as_complex = one(complex_numbers.AsComplex)
    as_real = one(complex_numbers.AsReal)
    complex = one(complex_numbers.Complex)
    conj = one(complex_numbers.Conj)
    imag = one(complex_numbers.Imag)
    real = one(complex_numbers.Real)

    bincount = one(counting.BinCount)
    histogram = one(counting.Histogram)
    searchsorted = one(counting.SearchSorted)
    unique_consecutive = several(counting.UniqueConsecutive)

    range_v2 = one(creation.RangeV2)

    diag = one(diagonals.Diag)
    diag_embed = one(diagonals.DiagEmbed)
    diagonal = one(diagonals.Diagonal)
    trace = one(diagonals.Trace)
    tril_indices = one(diagonals.TrilIndices)
    triu_indices = one(diagonals.TriuIndices)

    dist = one(distances.Dist)
    frobenius_norm = one(distances.FrobeniusNorm)

    fft_c2c = one(fourier.FftC2C)
    fft_c2r = one(fourier.FftC2R)
    fft_r2c = one(fourier.FftR2C)

    frame = one(framing.Frame)
    overlap_add = one(framing.OverlapAdd)

    copysign = one(functions.CopySign)
    heaviside = one(functions.Heaviside)

    cholesky = one(linear_algebra.Cholesky)
    det = one(linear_algebra.Det)
    eigvalsh = several(linear_algebra.EigValsH)
    inverse = one(linear_algebra.Inverse)
    slogdet = one(linear_algebra.SLogDet)
    solve = one(linear_algebra.Solve)
    svd = several(linear_algebra.Svd)
    triangular_solve = one(linear_algebra.TriangularSolve)

    bitwise_left_shift = one(logic.BitwiseLeftShift)
    bitwise_right_shift = one(logic.BitwiseRightShift)

    baddbmm = one(matmul.BAddBmm)
    mv = one(matmul.Mv)

    cummax = several(order_statistics.CumMax)
    cummin = several(order_statistics.CumMin)
    kthvalue = several(order_statistics.KthValue)
    median = several(order_statistics.Median)
    mode = several(order_statistics.Mode)
    nanmedian = several(order_statistics.NanMedian)

    cross = one(products.Cross)
    kron = one(products.Kron)
    multi_dot = one(products.MultiDot)

    logcumsumexp = one(reductions.LogCumSumExp)

    digamma = one(special.Digamma)
    erfinv = one(special.Erfinv)
    lgamma = one(special.Lgamma)

    allclose = one(whole_tensors.AllClose)
    equal_all = one(whole_tensors.EqualAll)
    is_empty = one(whole_tensors.IsEmpty)
    mean_all = one(whole_tensors.MeanAll)
