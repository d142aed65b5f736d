"""Philox 4x32-10 (Salmon and others, 2011), keyed and counted as TensorFlow does it."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np

from tflite_ext.core.tensor import Array

ROUNDS = 10
MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint32)
SCRAMBLING_KEY = 0x02461E29_3EC8F720
BLOCKS_AT_ONCE = 8192  # keeps the rounds within the processor's cache
WORD, LONG = 2**32, 2**64
_HALF = np.uint64(32)


@dataclass(frozen=True)
class Philox:
    """A place in a stream of blocks of four 32-bit words: a 64-bit key and a 128-bit counter."""

    key: int
    counter: int

    @classmethod
    def seeded(cls, seed: int, seed2: int) -> Philox:
        """The stream of a stateful op. Two zeros ask for a seed that differs every time."""
        if not seed and not seed2:
            seed, seed2 = (int.from_bytes(os.urandom(8)) for _ in range(2))
        return cls(seed % LONG, seed2 % LONG * LONG)

    @classmethod
    def scrambled(cls, first: int, second: int) -> Philox:
        """The stream of a stateless op, for which neither half of the seed need be strong."""
        mixer = cls(SCRAMBLING_KEY, first % LONG + second % LONG * LONG)
        a, b, c, d = mixer.words(4).tolist()
        return cls(a + b * WORD, (c + d * WORD) * LONG)

    def skipped(self, blocks: int) -> Philox:
        return Philox(self.key, (self.counter + blocks) % LONG**2)

    def words(self, count: int) -> Array:
        """The next `count` words."""
        return self.blocks(np.arange(-(-count // 4), dtype=np.uint64)).ravel()[:count]

    def blocks(self, offsets: Array) -> Array:
        """The blocks that lie so far ahead, a row for each. `offsets` is a uint64 vector."""
        result = np.empty((offsets.size, 4), np.uint32)
        for start in range(0, offsets.size, BLOCKS_AT_ONCE):
            part = slice(start, start + BLOCKS_AT_ONCE)
            result[part, 0::2], result[part, 1::2] = (x.T for x in self._mixed(offsets[part]))
        return result

    def _mixed(self, offsets: Array) -> tuple[Array, Array]:
        """Words 0 and 2 of each block, and words 1 and 3."""
        high, low = divmod(self.counter, LONG)
        lows = np.uint64(low) + offsets
        halves = np.stack([lows, np.uint64(high) + (lows < offsets)])
        even, odd = halves.astype(np.uint32), (halves >> _HALF).astype(np.uint32)
        key = np.array([[self.key % WORD], [self.key // WORD]], np.uint32)
        for _ in range(ROUNDS):
            products = (even * MULTIPLIERS)[::-1]
            even, odd = (
                (products >> _HALF).astype(np.uint32) ^ odd ^ key,
                products.astype(np.uint32),
            )
            key += KEY_STEPS
        return even, odd
