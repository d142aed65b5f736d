"""Linear algebra, on the last two axes of a batch of matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import broadcast_shape, require, require_rank
from tflite_ext.ops.tensorflow.types import INEXACT, NUMBERS, NUMERIC, REALS, Index, widened

FOR_GRADIENTS = ("grad_a", "grad_b", "grad_x", "grad_y")  # labels, which change no value


def _adjoint(x: Array, is_wanted: bool) -> Array:
    return x.conj().swapaxes(-1, -2) if is_wanted else x


def _product_shape(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Shape:
    require_rank(x, "x", 2)
    require_rank(y, "y", 2)
    rows, inner = x.shape[-2:][:: -1 if adj_x else 1]
    other, columns = y.shape[-2:][:: -1 if adj_y else 1]
    require(inner == other, f"matrices {list(x.shape)} and {list(y.shape)} cannot be multiplied")
    return (*broadcast_shape(x.shape[:-2], y.shape[:-2]), rows, columns)


def _mat_mul_shape(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Shape:
    require_rank(a, "a", 2, 2)
    require_rank(b, "b", 2, 2)
    return _product_shape(a, b, adj_x=transpose_a, adj_y=transpose_b)


@tf_op("MatMul", NUMBERS, _mat_mul_shape, ignore=FOR_GRADIENTS)
def mat_mul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    """The product of two matrices."""
    return np.asarray(widened(a.T if transpose_a else a) @ widened(b.T if transpose_b else b))


def _products(x: Array, y: Array, *, adj_x: bool = False, adj_y: bool = False) -> Array:
    """The products of two batches of matrices."""
    return np.asarray(_adjoint(widened(x), adj_x) @ _adjoint(widened(y), adj_y))


batch_mat_mul = tf_op("BatchMatMul", NUMBERS, _product_shape, ignore=FOR_GRADIENTS)(_products)
batch_mat_mul_v2 = tf_op("BatchMatMulV2", NUMBERS, _product_shape, ignore=FOR_GRADIENTS)(_products)


@tf_op("BatchMatMulV3", NUMBERS, _product_shape, ignore=FOR_GRADIENTS)
def batch_mat_mul_v3(
    x: Annotated[Array, NUMBERS],
    y: Annotated[Array, NUMBERS],
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    result_type: DType,
) -> Array:
    """The products of two batches of matrices, computed in the output's type."""
    x, y = (each.astype(result_type, copy=False) for each in (x, y))
    return _products(x, y, adj_x=adj_x, adj_y=adj_y)


def _square_shape(input: Tensor) -> Shape:
    require_rank(input, "input", 2)
    require(input.shape[-1] == input.shape[-2], f"input {list(input.shape)} is not square")
    return input.shape


def _solved(function: Callable[..., Any], role: str, matrix: Array, *others: Array) -> Array:
    matrix = widened(matrix)
    # NumPy works in float64, where rounding can hide that a float32 matrix is singular.
    if matrix.size:
        is_doubtful = ~(np.abs(np.linalg.cond(matrix, 1)) < 0.01 / np.finfo(matrix.dtype).eps)
        require(not _has_zero_pivot(matrix[is_doubtful]), f"{role} is not invertible")
    try:
        return np.asarray(function(matrix, *map(widened, others)))
    except np.linalg.LinAlgError:
        raise OpError(f"{role} is not invertible") from None


def _has_zero_pivot(matrices: Array) -> bool:
    """TensorFlow's test: elimination in the matrices' own type, where a subnormal counts as 0."""
    batch = np.arange(len(matrices))
    while matrices.size:
        best = np.abs(matrices[:, :, 0]).argmax(1)
        row = matrices[batch, best]
        if (np.abs(row[:, 0]) < np.finfo(matrices.dtype).tiny).any():
            return True
        matrices[batch, best] = matrices[:, 0]
        with np.errstate(all="ignore"):
            factors = matrices[:, 1:, :1] / row[:, None, :1]
            matrices = matrices[:, 1:, 1:] - factors * row[:, None, 1:]
    return False


@tf_op("MatrixInverse", INEXACT, _square_shape)
def matrix_inverse(input: Array, *, adjoint: bool = False) -> Array:
    """The inverse of each matrix."""
    return _solved(np.linalg.inv, "input", _adjoint(input, adjoint))


@tf_op("MatrixDeterminant", INEXACT, lambda input: _square_shape(input)[:-2])
def matrix_determinant(input: Array) -> Array:
    """The determinant of each matrix."""
    return np.asarray(np.linalg.det(widened(input)))


@tf_op("Cholesky", INEXACT, _square_shape)
def cholesky(input: Array) -> Array:
    """The lower triangular factor of each matrix, or NaN for one that is not positive definite."""
    return _factors(input)


def _factors(input: Array) -> Array:
    try:
        return np.asarray(np.linalg.cholesky(widened(input)))
    except np.linalg.LinAlgError:
        if input.ndim == 2:
            return np.tril(np.full_like(input, np.nan))
    return np.stack([_factors(each) for each in input])


def _solve_shape(matrix: Tensor, rhs: Tensor) -> Shape:
    problem = f"rhs has shape {list(rhs.shape)}, which does not fit {list(matrix.shape)}"
    require(_square_shape(matrix)[:-1] == rhs.shape[:-1], problem)
    return rhs.shape


@tf_op("MatrixSolve", INEXACT, _solve_shape)
def matrix_solve(matrix: Array, rhs: Array, *, adjoint: bool = False) -> Array:
    """The x for which each matrix times x is rhs."""
    return _solved(np.linalg.solve, "matrix", _adjoint(matrix, adjoint), rhs)


def _band_shape(input: Tensor, num_lower: Tensor, num_upper: Tensor) -> Shape:
    require_rank(input, "input", 2)
    require_rank(num_lower, "num_lower", 0, 0)
    require_rank(num_upper, "num_upper", 0, 0)
    return input.shape


@tf_op("MatrixBandPart", NUMERIC, _band_shape)
def matrix_band_part(input: Array, num_lower: Index, num_upper: Index) -> Array:
    """Each matrix, with zeros outside a band of diagonals. A negative count keeps that side."""
    (rows, columns), lower, upper = input.shape[-2:], num_lower.item(), num_upper.item()
    require(lower <= rows, f"num_lower is {lower}, but there are {rows} rows")
    require(upper <= columns, f"num_upper is {upper}, but there are {columns} columns")
    band = np.triu(input, -lower) if lower >= 0 else input
    return np.tril(band, upper) if upper >= 0 else band


def _cross_shape(a: Tensor, b: Tensor) -> Shape:
    problem = f"the shapes are {list(a.shape)} and {list(b.shape)}; both must be the same [..., 3]"
    require(a.shape == b.shape and a.shape[-1:] == (3,), problem)
    return a.shape


@tf_op("Cross", REALS, _cross_shape)
def cross(a: Array, b: Array) -> Array:
    """The cross products of vectors of three."""
    return np.cross(widened(a), widened(b))
