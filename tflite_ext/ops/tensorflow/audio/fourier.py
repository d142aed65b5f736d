"""Discrete Fourier transforms, over a tensor's last one, two or three axes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, vector
from tflite_ext.ops.tensorflow.types import COMPLEX, Complex, Int32

SIGNAL_TYPES = ("float32", "float64")
AXES = {1: "the last axis", 2: "the last two axes", 3: "the last three axes"}


def _same_shape(rank: int, input: Tensor) -> Shape:
    require_rank(input, "input", rank)
    return input.shape


def _halved(lengths: list[int]) -> list[int]:
    """A real signal's spectrum is symmetric, so about half of the last axis is kept."""
    return [*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1]


def _real_shape(rank: int, is_inverse: bool, input: Tensor, fft_length: Tensor) -> Shape:
    require_rank(input, "input", rank)
    lengths = vector(fft_length, "fft_length", rank)
    require(min(lengths) >= 0, f"fft_length is {lengths}; none may be negative")
    read, written = (_halved(lengths), lengths) if is_inverse else (lengths, _halved(lengths))
    for size, least in zip(input.shape[-rank:], read, strict=True):
        problem = f"input has shape {list(input.shape)}, too short for fft_length {lengths}"
        require(size >= least or not size, problem)
    return (*input.shape[:-rank], *written)


def complex_op(name: str, function: Callable[..., Array], rank: int) -> type[TensorFlowOp]:
    def transform(input: Array) -> Array:
        return function(input, axes=range(-rank, 0)) if input.size else input

    summary = f"The {'inverse ' * (function is np.fft.ifftn)}Fourier transform over {AXES[rank]}."
    return tf_op(name, COMPLEX, functools.partial(_same_shape, rank), summary=summary)(transform)


def _real_transform(function: Callable[..., Array], x: Array, lengths: Array, node: Node) -> Array:
    if not x.size or not node.outputs[0].size:
        return np.zeros(())
    return function(x, lengths.tolist(), range(-lengths.size, 0))


def real_op(name: str, rank: int) -> type[TensorFlowOp]:
    def transform(input: Array, fft_length: Int32, *, node: Node) -> Complex:
        return _real_transform(np.fft.rfftn, input, fft_length, node)

    summary = f"The Fourier transform of a real signal, over {AXES[rank]}."
    shape = functools.partial(_real_shape, rank, False)
    return tf_op(name, SIGNAL_TYPES, shape, summary=summary)(transform)


def inverse_real_op(name: str, rank: int) -> type[TensorFlowOp]:
    def transform(input: Array, fft_length: Int32, *, node: Node) -> Annotated[Array, SIGNAL_TYPES]:
        return _real_transform(np.fft.irfftn, input, fft_length, node)

    summary = f"The real signal of a spectrum, over {AXES[rank]}."
    shape = functools.partial(_real_shape, rank, True)
    return tf_op(name, COMPLEX, shape, summary=summary)(transform)


fft = complex_op("FFT", np.fft.fftn, 1)
fft_2d = complex_op("FFT2D", np.fft.fftn, 2)
fft_3d = complex_op("FFT3D", np.fft.fftn, 3)
ifft = complex_op("IFFT", np.fft.ifftn, 1)
ifft_2d = complex_op("IFFT2D", np.fft.ifftn, 2)
ifft_3d = complex_op("IFFT3D", np.fft.ifftn, 3)
rfft = real_op("RFFT", 1)
rfft_2d = real_op("RFFT2D", 2)
rfft_3d = real_op("RFFT3D", 3)
irfft = inverse_real_op("IRFFT", 1)
irfft_2d = inverse_real_op("IRFFT2D", 2)
irfft_3d = inverse_real_op("IRFFT3D", 3)
