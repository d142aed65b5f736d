"""Spectrograms and cepstral coefficients, as `tf.raw_ops` makes them for speech models."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, require_room
from tflite_ext.ops.tensorflow.types import Int32

LOG_FLOOR = 1e-12


def _fft_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


def _spectrogram_shape(input: Tensor, *, window_size: int, stride: int) -> Shape:
    require_rank(input, "input", 2, 2)
    require(window_size > 1, f"window_size is {window_size}; it must be at least 2")
    require(stride > 0, f"stride is {stride}; it must be at least 1")
    samples, channels = input.shape
    return (
        channels,
        max(0, (samples - window_size) // stride + 1),
        _fft_length(window_size) // 2 + 1,
    )


@tf_op("AudioSpectrogram", ("float32",), _spectrogram_shape)
def audio_spectrogram(
    input: Array, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Array:
    """The magnitudes of each channel's spectra, under a periodic Hann window."""
    if len(input) < window_size or not input.size:
        return np.zeros(())
    frames = sliding_window_view(input.T, window_size, axis=1)[:, ::stride]
    spectra = np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], _fft_length(window_size))
    power = spectra.real**2 + spectra.imag**2
    return np.asarray(power if magnitude_squared else np.sqrt(power))


def _mfcc_shape(
    spectrogram: Tensor,
    sample_rate: Tensor,
    *,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Shape:
    require_rank(spectrogram, "spectrogram", 3, 3)
    require_rank(sample_rate, "sample_rate", 0, 0)
    require(spectrogram.shape[2] > 1, "the spectrogram must have at least 2 bins")
    require(
        0 < dct_coefficient_count <= filterbank_channel_count,
        f"dct_coefficient_count is {dct_coefficient_count}; it must be from 1 to "
        f"filterbank_channel_count, {filterbank_channel_count}",
    )
    widest = max(spectrogram.shape[2], spectrogram.size // spectrogram.shape[2])
    require_room((filterbank_channel_count, max(widest, dct_coefficient_count)), 8)
    return (*spectrogram.shape[:2], dct_coefficient_count)


@tf_op("Mfcc", ("float32",), _mfcc_shape)
def mfcc(
    spectrogram: Array,
    sample_rate: Int32,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Array:
    """Mel-frequency cepstral coefficients, from a spectrogram of squared magnitudes."""
    low, high, count = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    rate, bins = sample_rate.item(), spectrogram.shape[2]
    require(rate > 0, f"sample_rate is {rate}; it must be positive")
    bin_width = rate / 2 / (bins - 1)
    require(
        0 <= low < high < bins * bin_width,
        f"the frequency limits are {low:g} and {high:g}; they must rise from 0 to {rate / 2:g}",
    )
    used = np.arange(int(1.5 + low / bin_width), int(high / bin_width) + 1)
    corners, spacing = np.linspace(_mel(low), _mel(high), count + 2, retstep=True)
    triangles = (1 - np.abs(_mel(used * bin_width)[:, None] - corners[1:-1]) / spacing).clip(0)
    channels = np.sqrt(spectrogram[..., used], dtype=np.float64) @ triangles
    angles = np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count))
    return np.asarray(np.log(channels.clip(LOG_FLOOR)) @ (np.sqrt(2 / count) * np.cos(angles)))


def _mel(hertz: float | Array) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))
