"""Sums of products, written as an equation of axis labels."""

from __future__ import annotations

import re

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import broadcast_shape, require
from tflite_ext.ops.tensorflow.types import NUMBERS, widened

TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
EQUATION = re.compile(f"({TERM})(?:,({TERM}))?->({TERM})")
ELLIPSIS = "..."


def _terms(equation: str) -> tuple[list[str], str]:
    if not (found := EQUATION.fullmatch(equation.replace(" ", ""))):
        raise OpError(f"equation is {equation!r}; it must be like 'ab,bc->ac', with 1 or 2 inputs")
    *terms, output = (term for term in found.groups() if term is not None)
    return terms, output


def _einsum_shape(inputs: list[Tensor], *, equation: str) -> Shape:
    terms, output = _terms(equation)
    require(len(terms) == len(inputs), f"{equation!r} does not fit {len(inputs)} input(s)")
    sizes: dict[str, int] = {}
    unlabelled = []
    for term, x in zip(terms, inputs, strict=True):
        front, ellipsis, back = term.partition(ELLIPSIS)
        spare = x.ndim - len(front + back)
        require(spare >= 0 if ellipsis else not spare, f"{term!r} does not fit {list(x.shape)}")
        start, end = len(front), len(front) + spare
        unlabelled.append(x.shape[start:end])
        for label, size in zip(front + back, x.shape[:start] + x.shape[end:], strict=True):
            require(sizes.setdefault(label, size) == size, f"{label} is {sizes[label]} and {size}")
    batch = broadcast_shape(*unlabelled)
    front, ellipsis, back = output.partition(ELLIPSIS)
    require(ellipsis or not batch, f"the output of {equation!r} needs an ellipsis")
    require(set(front + back) <= sizes.keys(), f"{equation!r} has an output label of no input")
    return (*(sizes[label] for label in front), *batch, *(sizes[label] for label in back))


@tf_op("Einsum", NUMBERS, _einsum_shape)
def einsum(inputs: list[Array], *, equation: str, node: Node) -> Array:
    """The sum of products that `equation` describes."""
    terms, output = _terms(equation)
    operands = [widened(x) for x in inputs]
    distinct = re.sub(r"([a-zA-Z])(?=.*\1)", "", output)
    # Optimised, a contraction of two operands is a matrix product.
    result = np.einsum(f"{','.join(terms)}->{distinct}", *operands, optimize=len(inputs) > 1)
    if distinct == output:
        return np.asarray(result)
    # A label that the output repeats is a diagonal, which NumPy can only read.
    spread = np.zeros(node.outputs[0].shape, result.dtype)
    np.einsum(f"{output}->{distinct}", spread)[...] = result
    return spread
