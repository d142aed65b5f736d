"""Real Fourier transforms that round at every step as KISS FFT does, which tflite-micro uses.

Complex values are arrays whose first axis holds the real and the imaginary parts, and whose last
is a batch. Integer sums wrap, and each stage divides by its radix, so a result is divided by the
length.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType


class Factors(NamedTuple):
    """Complex constants, as what the real and the imaginary part of a value are multiplied by."""

    of_real: Array
    of_imaginary: Array


class RealFft:
    """The transform of one even length, in int16, int32 or float32, forward or inverse."""

    def __init__(self, length: int, dtype: DType, *, is_inverse: bool) -> None:
        self.dtype, self.size = dtype, length // 2
        self._bits = 0 if dtype.kind == "f" else 8 * dtype.itemsize - 1
        self._wide = np.dtype(f"i{2 * dtype.itemsize}") if self._bits else dtype
        size, sign = self.size, 1 if is_inverse else -1
        self.circle = self._on_circle(sign * 2 * math.pi * np.arange(size) / size)
        halves = sign * math.pi * (np.arange(1, size // 2 + 1) / size + 0.5)
        self.split = _factors(self._on_circle(halves)[..., None])
        self._conjugate = np.array([1, -1], dtype).reshape(2, 1, 1)
        self._quarter_turn = self._conjugate * dtype.type(-sign)
        self._stages = []
        count = 1
        for radix in reversed(_radices(size)):
            steps = np.outer(np.arange(1, radix), np.arange(count)) * (size // (radix * count))
            self._stages.append((radix, count, _factors(self.circle[:, steps, None])))
            count *= radix

    def forward(self, signals: Array) -> Array:
        """From a row for each signal to a row of interleaved real and imaginary parts."""
        size, middle = self.size, self.size // 2
        z = self._complex(signals.reshape(-1, size, 2).T)
        spectra = np.zeros((2, size + 1, len(signals)), self.dtype)
        halved = self._divided(z[:, : middle + 1], 2)
        (real, imaginary), low = halved[:, 0], halved[:, 1:]
        spectra[0, 0], spectra[0, size] = real + imaginary, real - imaginary
        high = self._divided(z[:, : size - middle - 1 : -1] * self._conjugate, 2)
        # C adds int16 values as int, so their sum does not wrap before it is halved.
        even = (low + high).astype("i4" if self._bits else self.dtype)
        odd = self._times(low - high, self.split)
        spectra[:, 1 : middle + 1] = self._halved(even + odd)
        difference = even - odd
        difference[1] = odd[1] - even[1]
        spectra[:, size - 1 : size - middle - 1 : -1] = self._halved(difference)
        return spectra.T.reshape(len(signals), -1)

    def inverse(self, spectra: Array) -> Array:
        size, middle = self.size, self.size // 2
        given = spectra.reshape(-1, size + 1, 2).T
        z = np.empty((2, size, len(spectra)), self.dtype)
        first, last = given[0, 0], given[0, size]
        z[:, 0] = self._divided(np.stack([first + last, first - last]), 2)
        mirrored = slice(size - 1, size - middle - 1, -1)
        low = self._divided(given[:, 1 : middle + 1], 2)
        high = self._divided(given[:, mirrored] * self._conjugate, 2)
        even, odd = low + high, self._times(low - high, self.split)
        z[:, 1 : middle + 1] = even + odd
        z[:, mirrored] = (even - odd) * self._conjugate
        signals = self._complex(z).T.reshape(len(spectra), -1)
        return signals if self._bits else signals / np.float32(2 * size)

    def _complex(self, z: Array) -> Array:
        """Each stage joins `radix` interleaved transforms of `count` values into one."""
        for radix, count, twiddles in self._stages:
            legs = self._divided(z.reshape(2, count, radix, -1).swapaxes(1, 2), radix)
            legs[:, 1:] = self._times(legs[:, 1:], twiddles)
            z = BUTTERFLIES[radix](self, legs)
        return z.reshape(2, self.size, -1)

    def _radix_2(self, legs: Array) -> Array:
        return np.stack([legs[:, 0] + legs[:, 1], legs[:, 0] - legs[:, 1]], axis=1)

    def _radix_3(self, legs: Array) -> Array:
        a, b, c = legs.swapaxes(0, 1)
        middle = a - self._halved(b + c)
        side = self._scaled(b - c, self.circle[1, self.size // 3])[::-1] * self._conjugate
        return np.stack([a + (b + c), middle - side, middle + side], axis=1)

    def _radix_4(self, legs: Array) -> Array:
        pairs, first, second = np.empty_like(legs), legs[:, :2], legs[:, 2:]
        np.add(first, second, out=pairs[:, ::2])
        np.subtract(first, second, out=pairs[:, 1::2])
        pairs[:, 3] = pairs[::-1, 3] * self._quarter_turn
        np.add(pairs[:, :2], pairs[:, 2:], out=first)
        np.subtract(pairs[:, :2], pairs[:, 2:], out=second)
        return legs

    def _radix_5(self, legs: Array) -> Array:
        a, b, c, d, e = legs.swapaxes(0, 1)
        (cos_1, cos_2), (sin_1, sin_2) = self.circle[:, [self.size // 5, 2 * self.size // 5]]
        scaled, outer, inner = self._scaled, b + e, c + d
        near = a + scaled(outer, cos_1) + scaled(inner, cos_2)
        far = a + scaled(outer, cos_2) + scaled(inner, cos_1)
        near_side = (scaled(b - e, sin_1) + scaled(c - d, sin_2))[::-1] * self._conjugate
        far_side = (scaled(c - d, sin_1) - scaled(b - e, sin_2))[::-1] * self._conjugate
        results = near - near_side, far + far_side, far - far_side, near + near_side
        return np.stack([a + (outer + inner), *results], axis=1)

    def _on_circle(self, phases: Array) -> Array:
        # The C library's own functions, since NumPy's can differ from them in the last bit.
        parts = np.array([[*map(part, phases.tolist())] for part in (math.cos, math.sin)])
        return (np.floor(0.5 + (2**self._bits - 1) * parts) if self._bits else parts).astype(
            self._wide
        )

    def _rounded(self, products: Array) -> Array:
        if not self._bits:
            return products
        products += 1 << (self._bits - 1)
        products >>= self._bits
        return products.astype(self.dtype)

    def _scaled(self, z: Array, factor: float) -> Array:
        products = z.astype(self._wide, order="C")
        products *= factor
        return self._rounded(products)

    def _divided(self, z: Array, divisor: int) -> Array:
        return self._scaled(z, (2**self._bits - 1) // divisor) if self._bits else z.copy()

    def _times(self, z: Array, factors: Factors) -> Array:
        real, imaginary = z.astype(self._wide)
        return self._rounded(real * factors.of_real + imaginary * factors.of_imaginary)

    def _halved(self, z: Array) -> Array:
        return z >> 1 if self._bits else z * np.float32(0.5)


BUTTERFLIES = {2: RealFft._radix_2, 3: RealFft._radix_3, 4: RealFft._radix_4, 5: RealFft._radix_5}


def _factors(z: Array) -> Factors:
    return Factors(np.ascontiguousarray(z), np.stack([-z[1], z[0]]))


def _radices(size: int) -> list[int]:
    """Fours first, and then the primes in rising order. tflite-micro crashes on any above 5."""
    radices, rest = [], size
    for radix in (4, 2, 3, 5):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    if rest > 1:
        raise OpError(f"fft_length is {2 * size}, which has a prime factor above 5")
    return radices
