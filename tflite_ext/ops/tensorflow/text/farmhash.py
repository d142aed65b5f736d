"""FarmHash's Fingerprint64, by which TensorFlow sorts strings into buckets.

The packages that wrap the original lack wheels for some platforms, and would need a C++ compiler.
"""

from __future__ import annotations

import struct

MASK = 2**64 - 1
K0, K1, K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
BLOCK = struct.Struct("<8Q")
TWO_WORDS = struct.Struct("<2Q")


def fingerprint(text: bytes) -> int:
    if len(text) <= 16:
        return _of_short(text)
    return _of_medium(text) if len(text) <= 64 else _of_long(text)


def _of_short(text: bytes) -> int:
    size = len(text)
    factor = K2 + 2 * size
    if size >= 8:
        a, b = int.from_bytes(text[:8], "little") + K2, int.from_bytes(text[-8:], "little")
        return _merge(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    if size >= 4:
        a, b = int.from_bytes(text[:4], "little"), int.from_bytes(text[-4:], "little")
        return _merge(size + (a << 3), b, factor)
    if size:
        a, b = text[0] + (text[size // 2] << 8), size + (text[-1] << 2)
        return _mix(a * K2 ^ b * K0) * K2 & MASK
    return K2


def _of_medium(text: bytes) -> int:
    size = len(text)
    factor = K2 + 2 * size
    (a, b), (d, c) = TWO_WORDS.unpack(text[:16]), TWO_WORDS.unpack(text[-16:])
    a, c, d = a * (K1 if size <= 32 else K2), c * factor, d * K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _merge(y, a + _rotate(b + K2, 18) + c, factor)
    if size <= 32:
        return z
    (e, f), (g, h) = TWO_WORDS.unpack(text[16:32]), TWO_WORDS.unpack(text[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _merge(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _of_long(text: bytes) -> int:
    seed = 81
    x, y = seed * K2 + int.from_bytes(text[:8], "little"), seed * K1 + 113
    z, v, w = _mix(y * K2 + 113) * K2, (0, 0), (0, 0)
    factor, weight = K1, 1
    # The last block ends where the text does, so it may overlap the one before.
    last = len(text) - BLOCK.size
    for start in (*range(0, last, BLOCK.size), last):
        if start == last:
            factor, weight = K1 + ((z & 0xFF) << 1), 9
            w0 = w[0] + (len(text) - 1) % BLOCK.size
            v, w = (v[0] + w0, v[1]), (v[0] + 2 * w0, w[1])
        words = BLOCK.unpack_from(text, start)
        x = _rotate(x + y + v[0] + words[1], 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _rotate(z + w[0], 33) * factor
        v = _absorb(words[:4], v[1] * factor, x + w[0])
        w = _absorb(words[4:], z + w[1], y + words[2])
        x, z = z, x
    return _merge(
        _merge(v[0], w[0], factor) + _mix(y) * K0 + z, _merge(v[1], w[1], factor) + x, factor
    )


def _absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    first = a + words[0]
    total = first + words[1] + words[2]
    b = _rotate(b + first + words[3], 21) + _rotate(total, 44)
    return (total + words[3]) & MASK, (b + first) & MASK


def _merge(u: int, v: int, factor: int) -> int:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor & MASK


def _mix(value: int) -> int:
    value &= MASK
    return value ^ value >> 47


def _rotate(value: int, bits: int) -> int:
    value &= MASK
    return (value >> bits | value << 64 - bits) & MASK
