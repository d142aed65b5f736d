import numpy as np

from tensorflow_oracle.drawing import Case, cases


def source(draw):
    """What the op draws from, in whichever of the three forms it takes."""
    if not draw.op.startswith("Stateless"):
        return {"seed": draw.integer(-(2**40), 2**40), "seed2": draw.integer(0, 2**31)}
    if not draw.op.endswith("V2"):
        return {"seed": draw.index([draw.integer(-(2**31), 2**31 - 1) for _ in range(2)])}
    key, *counter = draw.random.integers(0, 2**64, 3, np.uint64)
    counter[0] = draw.choice(counter[0], np.uint64(2**64 - 2))  # which carries into the high half
    alg = draw.index(draw.choice(1, 3), "int32")
    return {"key": np.array([key]), "counter": np.array(counter), "alg": alg}


@cases("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")
@cases("StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2")
def uniform(draw):
    return Case(shape=draw.index(draw.shape(0, 3, 6)), dtype=draw.type(), **source(draw))


@cases("RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2")
@cases("TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2")
def normal(draw):
    return Case(2, shape=draw.index(draw.shape(0, 3, 6)), dtype=draw.type(), **source(draw))


@cases("RandomUniformInt", "StatelessRandomUniformInt", "StatelessRandomUniformIntV2")
def integers(draw):
    widest = np.iinfo(draw.type())
    bounds = draw.choice((-3, 7), (0, 1000), (widest.min, widest.max), (0, 1), (2, 2))
    minval, maxval = (draw.index(bound, draw.type()) for bound in bounds)
    return Case(shape=draw.index(draw.shape(0, 3)), minval=minval, maxval=maxval, **source(draw))


@cases("Multinomial", "StatelessMultinomial")
def multinomial(draw):
    return Case(
        logits=draw.with_extremes(draw.array(draw.shape(2, 2, 5))),
        num_samples=draw.index(draw.size(7), "int32"),
        output_dtype=draw.choice("int32", "int64"),
        **source(draw),
    )


@cases("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter(draw):
    widest = np.iinfo(draw.type())
    return Case(seed=draw.array([2 + draw.flag(0.1)], None, widest.min, widest.max - 1))


@cases("StatelessRandomGetAlg")
def algorithm(draw):
    return Case()
