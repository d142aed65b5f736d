"""Random nodes for the property tests."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from support.models import Case

QUANTIZED = ["int8", "uint8", "int16"]
SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf]
scales = st.sampled_from([0.1, 0.11, 0.5, 1.0, 0.4, 1e-3]) | st.floats(2**-10, 8, width=32)
extreme_scales = scales | st.sampled_from([1e-7, 3e4])


@st.composite
def arrays(draw, dtype, shape, moderate=False):
    generator = np.random.default_rng(draw(st.integers(0, 2**16)))
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        values = np.array(generator.normal(0, 4, shape), dtype)
        limits = np.finfo(dtype)
        edges = SPECIAL if moderate else [*SPECIAL, limits.max, -limits.smallest_subnormal]
    else:
        limits = np.iinfo(dtype)
        values = np.array(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        edges = [limits.min, limits.max, 0]
    if chosen := draw(st.lists(st.sampled_from(edges), max_size=3)):
        replaced = generator.random(shape) < draw(st.sampled_from([0.1, 0.9]))
        np.copyto(values, generator.choice(np.array(chosen, dtype), shape), where=replaced)
    return values


def quantizations(dtype, scales=extreme_scales):
    limits = np.iinfo(dtype)
    return st.tuples(scales, st.just(0) | st.integers(limits.min, limits.max))


@st.composite
def sign_cases(draw):
    plain = ["float16", "float32", "float64", "int32", "int64", "uint32"]
    dtype = draw(st.sampled_from(plain + QUANTIZED * 2))
    shape = draw(
        hnp.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=4)
        | st.tuples(st.integers(1, 300))
    )
    case = Case(draw(st.sampled_from(["Abs", "Neg"])), draw(arrays(dtype, shape)))
    if dtype in QUANTIZED and draw(st.integers(0, 3)):
        case.x_q = draw(quantizations(dtype))
        case.y_q = draw(st.just(case.x_q) | quantizations(dtype))
    return case


@st.composite
def prelu_cases(draw):
    dtype = draw(st.sampled_from(["float16", "float32", "float32", "float64", *QUANTIZED]))
    rank, smallest = draw(st.integers(0, 7)), draw(st.sampled_from([1, 1, 1, 0]))
    full = draw(
        hnp.array_shapes(
            min_dims=rank, max_dims=rank, min_side=smallest, max_side=3 if rank > 3 else 7
        )
    )

    def operand(keep):
        shape = [size if draw(keep) else 1 for size in full]
        return tuple(shape[0 if draw(keep) else draw(st.integers(0, rank)) :])

    x_shape = operand(st.just(True) if draw(st.booleans()) else st.booleans())
    alpha_shape = operand(st.booleans())
    alpha_dtype = draw(st.sampled_from(["int8", "int16"])) if dtype == "int16" else dtype
    case = Case("PRelu", draw(arrays(dtype, x_shape)), draw(arrays(alpha_dtype, alpha_shape)))
    case.alpha_is_input = draw(st.booleans())
    if dtype in QUANTIZED:
        case.x_q, case.y_q = draw(quantizations(dtype)), draw(quantizations(dtype))
        case.alpha_q = draw(quantizations(alpha_dtype, scales))
        axes = [axis for axis, size in enumerate(alpha_shape) if size > 1]
        if axes and draw(st.booleans()):
            axis = draw(st.sampled_from(axes))
            pairs = [draw(quantizations(alpha_dtype, scales)) for _ in range(alpha_shape[axis])]
            case.alpha_q = (*map(list, zip(*pairs, strict=True)), axis)
    return case


@st.composite
def pool_cases(draw, builtin=False, ops=("MaxPool", "AveragePool", "L2Pool")):
    op = draw(st.sampled_from(ops))
    dtype = draw(st.sampled_from(["float16", "float32", *QUANTIZED[: 2 if op == "L2Pool" else 3]]))

    def pair(largest):
        return [draw(st.integers(1, largest)) for _ in range(2)]

    options = {"filter": pair(4), "strides": pair(3)}
    options["activation"] = draw(st.sampled_from(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"]))
    scheme = draw(
        st.sampled_from(["VALID", "SAME", *([] if builtin else ["pads", "pads", "global"])])
    )
    if scheme == "pads":
        options["pads"] = [draw(st.integers(0, options["filter"][i // 2])) for i in range(4)]
    elif scheme == "global":
        options = {"global": True, "activation": options["activation"]}
    else:
        options["padding"] = scheme
    if not builtin:
        options["layout"] = draw(st.sampled_from(["NHWC", "NCHW"]))
        options["exclude_padding"] = draw(st.booleans())
        options["rounding"] = draw(st.sampled_from(["floor", "ceil"]))
        options["mixed_precision"] = draw(st.booleans())
        if scheme != "global" and not draw(st.integers(0, 2)):
            options["dilations"] = pair(3)
    batch, channels = draw(st.sampled_from([1, 1, 2, 0])), draw(st.sampled_from([1, 2, 3, 10]))
    sides = [draw(st.sampled_from([5, 9, 8, 4, 7, 3, 2, 1, 12, 0])) for _ in range(2)]
    shape = (
        (batch, channels, *sides) if options.get("layout") == "NCHW" else (batch, *sides, channels)
    )
    case = Case(op, draw(arrays(dtype, shape, moderate=op != "MaxPool")), options=options)
    if dtype in QUANTIZED and (op == "L2Pool" or draw(st.integers(0, 5))):
        case.x_q = draw(quantizations(dtype))
        case.y_q = draw(st.just(case.x_q) | quantizations(dtype))
    return case
