"""The random ops: stateful ones, which move on with every run, and the two stateless forms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, DType, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, scalar_shape, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, scalar, vector
from tflite_ext.ops.tensorflow.random import distributions
from tflite_ext.ops.tensorflow.random.distributions import bits, normal, truncated_normal, uniform
from tflite_ext.ops.tensorflow.random.philox import LONG, Philox
from tflite_ext.ops.tensorflow.types import FLOATS, INDICES, Index, Int32

Distribution: TypeAlias = Callable[[Philox, int, DType], Array]
State: TypeAlias = dict[str, Any]
Uint64: TypeAlias = Annotated[Array, ("uint64",)]

WORDS = (*INDICES, "uint32", "uint64")
PHILOX, AUTOMATIC = 1, 3  # as `alg` numbers them
SUMMARIES: dict[Distribution, str] = {
    uniform: "Uniform values from 0 to below 1",
    normal: "Values from the standard normal distribution",
    truncated_normal: "Normal values, drawn again when beyond 2",
    bits: "Integers over the type's whole range",
}


def _given_shape(shape: Tensor, *others: Tensor) -> Shape:
    return tuple(vector(shape, "shape"))


def _count(shape: Array) -> int:
    return math.prod(shape.tolist())


def _next_stream(state: State, seed: int, seed2: int, count: int) -> Philox:
    stream: Philox = state.get("stream") or Philox.seeded(seed, seed2)
    state["stream"] = stream.skipped(count * distributions.RESERVED_BLOCKS)
    return stream


def _seed_stream(seed: Array) -> Philox:
    require(seed.shape == (2,), f"seed has shape {list(seed.shape)}; it must be [2]")
    return Philox.scrambled(*seed.tolist())


def _key_stream(key: Array, counter: Array, alg: Array) -> Philox:
    require(key.shape == (1,), f"key has shape {list(key.shape)}; it must be [1]")
    require(counter.ndim == 1 and counter.size >= 2, "counter must be a vector of at least 2")
    require_rank(alg, "alg", 0, 0)
    problem = f"alg is {alg}; implemented is Philox, which {PHILOX} and {AUTOMATIC} choose"
    require(alg.item() in (PHILOX, AUTOMATIC), problem)
    return Philox(key.item(), int(counter[0]) + int(counter[1]) * LONG)


def stateful_op(name: str, draw: Distribution) -> type[TensorFlowOp]:
    def sample(
        shape: Index, *, seed: int = 0, seed2: int = 0, state: State, result_type: DType
    ) -> Array:
        stream = _next_stream(state, seed, seed2, _count(shape))
        return draw(stream, _count(shape), result_type).reshape(shape.tolist())

    return tf_op(name, FLOATS, _given_shape, summary=f"{SUMMARIES[draw]}.")(sample)


def seeded_op(name: str, draw: Distribution, types: Sequence[str] = FLOATS) -> type[TensorFlowOp]:
    def sample(shape: Index, seed: Annotated[Array, WORDS], *, result_type: DType) -> Array:
        return draw(_seed_stream(seed), _count(shape), result_type).reshape(shape.tolist())

    return tf_op(name, types, _given_shape, summary=f"{SUMMARIES[draw]}, from a seed.")(sample)


def keyed_op(name: str, draw: Distribution, types: Sequence[str] = FLOATS) -> type[TensorFlowOp]:
    def sample(
        shape: Index, key: Uint64, counter: Uint64, alg: Int32, *, result_type: DType
    ) -> Array:
        stream = _key_stream(key, counter, alg)
        return draw(stream, _count(shape), result_type).reshape(shape.tolist())

    summary = f"{SUMMARIES[draw]}, from a key and a counter."
    return tf_op(name, types, _given_shape, summary=summary)(sample)


stateful_uniform = stateful_op("RandomUniform", uniform)
stateful_normal = stateful_op("RandomStandardNormal", normal)
stateful_truncated = stateful_op("TruncatedNormal", truncated_normal)
seeded_uniform = seeded_op("StatelessRandomUniform", uniform)
seeded_normal = seeded_op("StatelessRandomNormal", normal)
seeded_truncated = seeded_op("StatelessTruncatedNormal", truncated_normal)
seeded_bits = seeded_op("StatelessRandomUniformFullInt", bits, WORDS)
keyed_uniform = keyed_op("StatelessRandomUniformV2", uniform)
keyed_normal = keyed_op("StatelessRandomNormalV2", normal)
keyed_truncated = keyed_op("StatelessTruncatedNormalV2", truncated_normal)
keyed_bits = keyed_op("StatelessRandomUniformFullIntV2", bits, WORDS)


def _integers(stream: Philox, shape: Array, minval: Array, maxval: Array) -> Array:
    return distributions.integers(stream, _count(shape), minval, maxval).reshape(shape.tolist())


@tf_op("RandomUniformInt", INDICES, _given_shape)
def stateful_integers(
    shape: Index, minval: Array, maxval: Array, *, seed: int = 0, seed2: int = 0, state: State
) -> Array:
    """Integers from `minval` to below `maxval`."""
    return _integers(_next_stream(state, seed, seed2, _count(shape)), shape, minval, maxval)


@tf_op("StatelessRandomUniformInt", INDICES, _given_shape)
def seeded_integers(shape: Index, seed: Index, minval: Array, maxval: Array) -> Array:
    """Integers from `minval` to below `maxval`, from a seed."""
    return _integers(_seed_stream(seed), shape, minval, maxval)


@tf_op("StatelessRandomUniformIntV2", INDICES, _given_shape)
def keyed_integers(
    shape: Index, key: Uint64, counter: Uint64, alg: Int32, minval: Array, maxval: Array
) -> Array:
    """Integers from `minval` to below `maxval`, from a key and a counter."""
    return _integers(_key_stream(key, counter, alg), shape, minval, maxval)


def _samples_shape(logits: Tensor, num_samples: Tensor, *seed: Tensor) -> Shape:
    require_rank(logits, "logits", 2, 2)
    require(logits.shape[1], "logits has no classes")
    return logits.shape[0], scalar(num_samples, "num_samples")


@tf_op("Multinomial", FLOATS, _samples_shape)
def stateful_categories(
    logits: Array, num_samples: Int32, *, seed: int = 0, seed2: int = 0, state: State
) -> Index:
    """Classes drawn for each row of logits."""
    samples = num_samples.item()
    reserved = len(logits) * 2 * (samples + -samples % 4)
    return distributions.categories(_next_stream(state, seed, seed2, reserved), logits, samples)


@tf_op("StatelessMultinomial", FLOATS, _samples_shape)
def seeded_categories(logits: Array, num_samples: Int32, seed: Index) -> Index:
    """Classes drawn for each row of logits, from a seed."""
    return distributions.categories(_seed_stream(seed), logits, num_samples.item())


def _key_and_counter(seed: Array) -> tuple[Array, Array]:
    stream = _seed_stream(seed)
    high, low = divmod(stream.counter, LONG)
    return np.array([stream.key], np.uint64), np.array([low, high], np.uint64)


@tf_op("StatelessRandomGetKeyCounter", INDICES, lambda seed: [(1,), (2,)])
def get_key_counter(seed: Array) -> tuple[Uint64, Uint64]:
    """The key and the counter that a seed stands for."""
    return _key_and_counter(seed)


@tf_op("StatelessRandomGetKeyCounterAlg", INDICES, lambda seed: [(1,), (2,), ()])
def get_key_counter_alg(seed: Array) -> tuple[Uint64, Uint64, Int32]:
    """The key and the counter that a seed stands for, and the number of Philox."""
    return (*_key_and_counter(seed), np.array(PHILOX))


@tf_op("StatelessRandomGetAlg", ["int32"], scalar_shape)
def get_alg() -> Array:
    """The number of Philox, the generator that the stateless ops use."""
    return np.array(PHILOX)
