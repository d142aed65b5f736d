import numpy as np

from tensorflow_oracle.drawing import Case, cases

ROUNDING = 16
EQUATIONS = """
ab,bc->ac abc,cde->abde aecd,abcd->acbe ...ab,...bc->...ac a...b,b->...a aa->a aa-> ab->ba a->aa
ab,b->aab a,b->ab ab,ab-> ,a->a abB,Bc->c ...a->...
"""


@cases("Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Exp Expm1 Log Log1p")
@cases("Sqrt Rsqrt Square Reciprocal Erf Erfc Sigmoid Sign")
def inexact_unary(draw):
    reach = draw.choice(1, 4)
    return Case(
        ROUNDING, x=draw.with_extremes(draw.array(draw.shape(0, 6, 3), None, -reach, reach))
    )


@cases("Abs Neg Floor Ceil Round Rint Invert LogicalNot IsNan IsInf IsFinite")
def exact_unary(draw):
    x = draw.array(draw.shape())
    if x.dtype.kind == "f" and draw.flag():
        x = np.asarray(np.round(x * 2) / 2, x.dtype)
    return Case(x=draw.with_extremes(x))


@cases("Softplus Softsign Elu Selu Relu Relu6 LeakyRelu")
def activation(draw):
    alpha = {"alpha": draw.choice(0.3, -1.0, 2.5)} if draw.op == "LeakyRelu" else {}
    return Case(4, features=draw.with_extremes(draw.array(draw.shape(), None, -30, 30)), **alpha)


def pair(draw, low=-9, high=9):
    shape = draw.shape(0, 5, 3)
    shapes = [draw.broadcasting_to(shape) for _ in "xy"]
    if draw.flag(0.1):
        shapes = [[2, 3], [2]]
    return {
        key: draw.array(shape, None, low, high) for key, shape in zip("xy", shapes, strict=True)
    }


def with_extremes(draw, arrays):
    return {key: draw.with_extremes(x) for key, x in arrays.items()}


@cases("Add AddV2 Sub Maximum Minimum Less LessEqual Greater GreaterEqual")
@cases("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift LogicalAnd LogicalOr")
def exact_binary(draw):
    return Case(**with_extremes(draw, pair(draw)))


@cases("Mul RealDiv SquaredDifference Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py")
def inexact_binary(draw):
    return Case(ROUNDING, **with_extremes(draw, pair(draw)))


@cases("Div FloorDiv TruncateDiv FloorMod Mod TruncateMod")
def division(draw):
    arrays = pair(draw, -100, 100)
    if arrays["x"].dtype.kind == "f":
        arrays = with_extremes(draw, arrays)
    return Case(4 if draw.op == "Div" else None, **arrays)


@cases("Pow")
def power(draw):
    arrays = pair(draw, -3, 3)
    if arrays["y"].dtype.kind == "i" and draw.flag(0.8):
        arrays["y"] = np.asarray(np.abs(arrays["y"]) * arrays["y"].dtype.type(3))
    return Case(4 * ROUNDING, **arrays)


@cases("Equal", "NotEqual")
def equality(draw):
    return Case(**with_extremes(draw, pair(draw, -1, 1)), incompatible_shape_error=draw.flag())


@cases("ClipByValue")
def clip(draw):
    shape = draw.shape()
    low, high = (draw.array(draw.choice([], shape), None, *span) for span in ((-3, 1), (1, 3)))
    return Case(t=draw.array(shape), clip_value_min=low, clip_value_max=high)


@cases("BiasAdd")
def bias_add(draw):
    shape, layout = draw.shape(2, 5), draw.choice("NHWC", "NCHW")
    bias = draw.array([shape[1 if layout == "NCHW" else -1] + draw.flag(0.1)])
    return Case(value=draw.array(shape), bias=bias, data_format=layout)


@cases("Cast")
def cast(draw):
    target = draw.choice(*draw.types)
    x = draw.array(draw.shape(), None, 0 if target.startswith("u") else -100, 100)
    return Case(x=x, DstT=target, Truncate=draw.flag())


@cases("Bitcast")
def bitcast(draw):
    target = draw.choice("uint8", "int16", "int32", "uint64")
    ratio = np.dtype(target).itemsize // np.dtype(draw.type()).itemsize
    return Case(input=draw.array(draw.shape() + [ratio] * (ratio > 1)), type=target)


@cases("Sum Prod Mean Max Min All Any EuclideanNorm")
def reduction(draw):
    shape = draw.shape(0, 3 if draw.op == "Prod" else 5, 3)
    axes = [axis - len(shape) * draw.flag() for axis in range(len(shape)) if draw.flag()]
    axes += [draw.integer(-3, 3)] * draw.flag(0.1)
    x = draw.array(shape, None, -2, 2)
    if draw.op in ("Max", "Min"):
        x = draw.with_extremes(x)
    indices = draw.index(axes[0] if len(axes) == 1 and draw.flag() else axes)
    return Case(ROUNDING, input=x, axis=indices, keep_dims=draw.flag())


def any_axis(draw, shape):
    """Now and then it is one too many."""
    return draw.integer(-len(shape), len(shape) - draw.flag(0.9))


@cases("ArgMax", "ArgMin")
def arg_extreme(draw):
    shape = draw.shape(1, 5)
    axis, kind = draw.index(any_axis(draw, shape)), draw.choice("int32", "int64")
    return Case(input=draw.array(shape), dimension=axis, output_type=kind)


@cases("Cumsum", "Cumprod")
def scan(draw):
    shape = draw.shape(1, 5)
    flags = {"exclusive": draw.flag(), "reverse": draw.flag()}
    return Case(ROUNDING, x=draw.array(shape), axis=draw.index(any_axis(draw, shape)), **flags)


@cases("Softmax", "LogSoftmax")
def softmax(draw):
    return Case(ROUNDING, logits=draw.array(draw.shape(1, 5)))


@cases("L2Loss")
def l2_loss(draw):
    return Case(ROUNDING, t=draw.array(draw.shape(0, 3)))


@cases("TopKV2")
def top_k(draw):
    return Case(input=draw.array(draw.shape(1, 3, 6)), k=draw.index(draw.integer(0, 3)))


@cases("Bincount", "DenseBincount")
def bincount(draw):
    is_dense = draw.op == "DenseBincount"
    kind = draw.choice("int32", "int64") if is_dense else "int32"
    values = draw.array(draw.shape(1, 2, 6), kind, -draw.flag(0.1), 6)
    weights = draw.array(values.shape if draw.flag() else [0])
    size = draw.index(draw.size(8), kind)
    if is_dense:
        return Case(4, input=values, size=size, weights=weights, binary_output=draw.flag(0.3))
    return Case(4, arr=values, size=size, weights=weights)


@cases("RaggedBincount")
def ragged_bincount(draw):
    splits = np.cumsum([0, *(draw.size(6) for _ in range(draw.size()))])
    kind = draw.choice("int32", "int64")
    values = draw.array([splits[-1]], kind, 0, 6)
    # TensorFlow has kernels for these types alone.
    dtype = draw.choice("int32", "int64", "float32", "float64")
    return Case(
        4,
        splits=splits,
        values=values,
        size=draw.index(draw.size(8), kind),
        weights=draw.array(values.shape if draw.flag() else [0], dtype),
        binary_output=draw.flag(0.3),
    )


@cases(*(f"UnsortedSegment{fold}" for fold in ("Sum", "Prod", "Max", "Min")))
def segments(draw):
    shape, count = draw.shape(1, 2, 3), draw.integer(1, 4)
    ids = draw.array(shape, draw.choice("int32", "int64"), -1, count - draw.flag(0.9))
    data = draw.array(shape + draw.shape(0, 2), None, -2, 2)
    return Case(ROUNDING, data=data, segment_ids=ids, num_segments=draw.index(count))


@cases("Bucketize")
def bucketize(draw):
    boundaries = sorted(draw.integer(-6, 6) / 2 for _ in range(draw.size()))
    return Case(input=draw.array(draw.shape()), boundaries=boundaries)


@cases("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def product(draw):
    rows, inner, columns = draw.shape(3, 3)
    flips = draw.flag(), draw.flag()
    left = [rows, inner][:: -1 if flips[0] else 1]
    right = [inner + draw.flag(0.1), columns][:: -1 if flips[1] else 1]
    if draw.op == "MatMul":
        a, b = draw.array(left), draw.array(right)
        return Case(64, a=a, b=b, transpose_a=flips[0], transpose_b=flips[1])
    batch = draw.shape(0, 4, 2)
    x, y = (
        draw.array((batch if draw.op == "BatchMatMul" else draw.broadcasting_to(batch)) + matrix)
        for matrix in (left, right)
    )
    result = {"Tout": draw.type()} if draw.op == "BatchMatMulV3" else {}
    if result and draw.type() == "int32":
        x, y = x.astype(np.int8), y.astype(np.int8)
    return Case(64, x=x, y=y, adj_x=flips[0], adj_y=flips[1], **result)


@cases("Einsum")
def einsum(draw):
    equation = draw.choice(*EQUATIONS.split())
    sizes, batch = {label: draw.size(3) for label in "abcdeB"}, draw.shape(0, 2)

    def shape(term):
        parts = [draw.broadcasting_to(batch) if c == "." else [sizes[c]] for c in term]
        return [size for part in parts for size in part]

    terms = equation.replace("...", ".").partition("->")[0].split(",")
    return Case(64, inputs=[draw.array(shape(t), None, -2, 2) for t in terms], equation=equation)


def well_conditioned(draw):
    size = draw.size()
    x = draw.array([*draw.shape(0, 2), size, size], None, -1, 1)
    return x + (2 * size * np.eye(size)).astype(x.dtype)


@cases("MatrixInverse")
def inverse(draw):
    x = well_conditioned(draw)
    return Case(ROUNDING, input=np.zeros_like(x) if draw.flag(0.1) else x, adjoint=draw.flag())


@cases("MatrixDeterminant")
def determinant(draw):
    return Case(ROUNDING, input=well_conditioned(draw))


@cases("Cholesky")
def cholesky(draw):
    x = well_conditioned(draw)
    return Case(ROUNDING, input=x + x.conj().swapaxes(-1, -2))


@cases("MatrixSolve")
def solve(draw):
    x = well_conditioned(draw)
    return Case(ROUNDING, matrix=x, rhs=draw.array([*x.shape[:-1], 2]), adjoint=draw.flag())


@cases("MatrixBandPart")
def band(draw):
    lower, upper = map(np.asarray, draw.index([draw.integer(-1, 2), draw.integer(-1, 2)]))
    return Case(input=draw.array(draw.shape(2, 4, 5)), num_lower=lower, num_upper=upper)


@cases("Cross")
def cross(draw):
    shape = [*draw.shape(0, 2), 3]
    return Case(ROUNDING, a=draw.array(shape), b=draw.array(shape))


@cases("LowerBound", "UpperBound")
def search(draw):
    rows = draw.size()
    table, values = np.sort(draw.array([rows, draw.size(8)])), draw.array([rows, draw.size()])
    return Case(sorted_inputs=table, values=values, out_type=draw.choice("int32", "int64"))
