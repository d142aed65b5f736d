import math

import numpy as np

from tensorflow_oracle.drawing import Case, cases


@cases("Identity StopGradient PreventGradient Shape Size Rank")
def one_input(draw):
    wide = {"out_type": "int64"} if draw.op in ("Shape", "Size") and draw.flag() else {}
    return Case(input=draw.array(draw.shape(0, 6, 3)), **wide)


@cases("IdentityN", "ShapeN")
def several_inputs(draw):
    kinds = [draw.type(), draw.type() if draw.op == "ShapeN" else "int32", draw.type()]
    return Case(input=[draw.array(draw.shape(), kind) for kind in kinds[: draw.integer(1, 3)]])


@cases("EnsureShape")
def ensure_shape(draw):
    shape = draw.shape()
    wanted = draw.choice(None, shape, [None if draw.flag() else size for size in shape])
    return Case(input=draw.array(shape), shape=wanted)


@cases("CheckNumerics")
def check_numerics(draw):
    x = draw.array(draw.shape())
    return Case(tensor=draw.with_extremes(x) if draw.flag() else x, message="checked")


@cases("Range")
def range_(draw):
    start, limit = draw.array([], None, -20, 20), draw.array([], None, -20, 20)
    delta = draw.array([], None, 1, 3)
    if (start > limit) == draw.flag(0.9):
        delta = np.asarray(-delta)
    return Case(start=start, limit=limit, delta=delta)


@cases("Fill")
def fill(draw):
    return Case(dims=draw.index(draw.shape() + [-1] * draw.flag(0.1)), value=draw.array([]))


@cases("OnesLike")
def like(draw):
    return Case(x=draw.array(draw.shape()))


@cases("OneHot")
def one_hot(draw):
    shape = draw.shape(0, 3)
    return Case(
        indices=draw.array(shape, draw.choice("uint8", "int32", "int64"), -1, 4),
        depth=draw.index(draw.size(), "int32"),
        on_value=draw.array([]),
        off_value=draw.array([]),
        axis=draw.integer(-1, len(shape)),
    )


@cases("BroadcastArgs")
def broadcast_args(draw):
    shape = draw.shape()
    s0, s1 = draw.broadcasting_to(shape), draw.broadcasting_to(shape) + [5] * draw.flag(0.1)
    return Case(s0=draw.index(s0, draw.type()), s1=draw.index(s1, draw.type()))


@cases("BroadcastTo")
def broadcast_to(draw):
    shape = draw.shape()
    return Case(input=draw.array(draw.broadcasting_to(shape)), shape=draw.index(shape))


@cases("Reshape")
def reshape(draw):
    shape = draw.shape()
    wanted = draw.random.permutation([math.prod(shape[:2]), *shape[2:], 1 + draw.flag(0.1)])
    wanted[: draw.integer(0, 1)] = -1
    return Case(tensor=draw.array(shape), shape=draw.index(wanted))


def any_axis(draw, rank):
    """Now and then it is one too many."""
    return draw.integer(-rank, rank - draw.flag(0.9))


@cases("ExpandDims")
def expand_dims(draw):
    shape = draw.shape()
    return Case(input=draw.array(shape), axis=draw.index(any_axis(draw, len(shape) + 1)))


@cases("Squeeze")
def squeeze(draw):
    shape = draw.shape(0, 5, 2)
    axes = [i - len(shape) for i, size in enumerate(shape) if draw.flag(0.5 if size == 1 else 0.1)]
    return Case(input=draw.array(shape), axis=axes)


@cases("Transpose", "ConjugateTranspose")
def transpose(draw):
    shape = draw.shape(0, 7, 2)
    order = draw.random.permutation(len(shape))
    order[: draw.flag(0.1)] = 1
    return Case(x=draw.array(shape), perm=draw.index(order))


@cases("ReverseV2")
def reverse(draw):
    shape = draw.shape(1, 5)
    axes = [any_axis(draw, len(shape)) for _ in range(draw.integer(0, 2))]
    return Case(tensor=draw.array(shape), axis=draw.index(axes))


@cases("Roll")
def roll(draw):
    shape, count = draw.shape(1, 4), draw.shape(0, 1, 3)
    axes = draw.array(count, "int32", -len(shape), len(shape) - draw.flag(0.9))
    return Case(input=draw.array(shape), shift=draw.array(count, "int64", -9, 9), axis=axes)


@cases("Tile")
def tile(draw):
    shape = draw.shape(0, 4, 3)
    return Case(input=draw.array(shape), multiples=draw.index([draw.size(2) for _ in shape]))


@cases("Pad", "PadV2", "MirrorPad")
def pad(draw):
    shape = draw.shape(0, 5, 3) if draw.op != "MirrorPad" else draw.shape(0, 3, 6)
    paddings = draw.array([len(shape), 2], draw.choice("int32", "int64"), -draw.flag(0.1), 2)
    rest = {
        "PadV2": {"constant_values": draw.array([])},
        "MirrorPad": {"mode": draw.choice("REFLECT", "SYMMETRIC")},
    }
    return Case(input=draw.array(shape), paddings=paddings, **rest.get(draw.op, {}))


def resized(shape, axis, size):
    return [size if i == axis % len(shape) else old for i, old in enumerate(shape)]


@cases("ConcatV2")
def concat(draw):
    shape = draw.shape(1, 6, 3)
    axis = any_axis(draw, len(shape))
    values = [draw.array(resized(shape, axis, draw.size())) for _ in range(draw.integer(2, 4))]
    return Case(values=values + [draw.array([7])] * draw.flag(0.1), axis=draw.index(axis))


@cases("Pack")
def pack(draw):
    shape = draw.shape()
    values = [draw.array(shape) for _ in range(draw.integer(1, 3))]
    return Case(values=values, axis=any_axis(draw, len(shape) + 1))


@cases("Unpack", "Split", "SplitV")
def split(draw):
    shape, count = draw.shape(1, 4), draw.integer(1, 3)
    axis = draw.integer(-len(shape), len(shape) - 1)
    sizes = {"Unpack": [1] * count, "Split": [draw.size()] * count}.get(draw.op)
    sizes = sizes or [draw.size() for _ in range(count)]
    value = draw.array(resized(shape, axis, sum(sizes) + (count > 1 and draw.flag(0.1))))
    if draw.op == "Unpack":
        return Case(value=value, num=count, axis=axis)
    if draw.op == "Split":
        return Case(axis=draw.index(axis, "int32"), value=value, num_split=count)
    sizes[0] = draw.choice(sizes[0], -1 if count > 1 else sizes[0])
    axis = draw.index(axis, "int32")
    return Case(value=value, size_splits=draw.index(sizes), axis=axis, num_split=count)


@cases("Slice")
def slice_(draw):
    shape, kind = draw.shape(0, 6), draw.choice("int32", "int64")
    begin = [draw.integer(0, size // 2) for size in shape]
    size = [draw.choice(-1, (size + 1) // 2 + 2 * draw.flag(0.1)) for size in shape]
    return Case(input=draw.array(shape), begin=draw.index(begin, kind), size=draw.index(size, kind))


@cases("StridedSlice")
def strided_slice(draw):
    shape, kind = draw.shape(1, 6), draw.choice("int32", "int64")
    count = draw.integer(1, len(shape))

    def mask(chance):
        return sum(draw.flag(chance) << bit for bit in range(count))

    return Case(
        input=draw.array(shape),
        begin=draw.array([count], kind, -2, 1),
        end=draw.array([count], kind, -5, 5),
        strides=draw.index([draw.choice(1, 1, 1, 2, -1, -2) for _ in range(count)], kind),
        begin_mask=mask(0.6),
        end_mask=mask(0.6),
        ellipsis_mask=mask(0.12),
        new_axis_mask=mask(0.15),
        shrink_axis_mask=mask(0.2),
    )


@cases("GatherV2")
def gather(draw):
    shape = draw.shape(1, 4)
    axis = draw.integer(0, len(shape) - 1)
    shared = draw.integer(0, axis)
    top = max(0, shape[axis] - draw.flag(0.9))
    indices = draw.array(shape[:shared] + draw.shape(0, 2), draw.choice("int32", "int64"), 0, top)
    axis = draw.index(axis - len(shape) * draw.flag())
    return Case(params=draw.array(shape), indices=indices, axis=axis, batch_dims=shared)


def index_tuples(draw, shape, outer):
    sizes = shape[: draw.integer(1, len(shape))]
    tops = np.maximum(sizes, 1) + draw.flag(0.15)
    return draw.index(draw.random.integers(0, tops, [*outer, len(sizes)]))


@cases("GatherNd")
def gather_nd(draw):
    shape = draw.shape(1, 4)
    return Case(params=draw.array(shape), indices=index_tuples(draw, shape, draw.shape(0, 2)))


@cases("ScatterNd", *(f"TensorScatter{how}" for how in ("Update", "Add", "Sub", "Max", "Min")))
def scatter(draw):
    shape, outer = draw.shape(1, 4), draw.shape(1, 2, 3)
    indices = index_tuples(draw, shape, outer)
    given = {"indices": indices, "updates": draw.array(outer + shape[indices.shape[-1] :])}
    if draw.op != "ScatterNd":
        return Case(tensor=draw.array(shape), **given)
    policy = draw.choice("", "ERROR", "IGNORE" if all(shape) else "")
    return Case(shape=draw.index(shape, indices.dtype), bad_indices_policy=policy, **given)


@cases("Select")
def select(draw):
    shape = draw.shape()
    condition = draw.array(draw.choice([], shape[:1], shape, shape, [5]), "bool")
    return Case(condition=condition, x=draw.array(shape), y=draw.array(shape))


@cases("SelectV2")
def select_v2(draw):
    shape = draw.shape()
    condition, t, e = (draw.broadcasting_to(shape) for _ in range(3))
    return Case(condition=draw.array(condition, "bool"), t=draw.array(t), e=draw.array(e))


@cases("Where")
def where(draw):
    return Case(condition=draw.array(draw.shape(1, 4), None, -1, 1))


@cases("InvertPermutation")
def invert_permutation(draw):
    order = draw.random.permutation(draw.size(6)) + draw.flag(0.1)
    return Case(x=draw.index(order, draw.type()))


@cases("StridedSliceGrad", "TensorStridedSliceUpdate")
def into_a_slice(draw):
    shape, step = draw.shape(2, 4), draw.choice(1, 2, -1)
    part = list(np.empty(shape)[::step, None, ..., 1:].shape)
    part[0] += draw.flag(0.1) and all(part)
    bounds = {"begin": [0, 0, 0, 1], "end": [0] * 4, "strides": [step, 1, 1, 1]}
    given = {key: draw.index(values, "int32") for key, values in bounds.items()}
    given |= {"begin_mask": 1, "end_mask": 9, "new_axis_mask": 2, "ellipsis_mask": 4}
    if draw.op == "StridedSliceGrad":
        return Case(shape=draw.index(shape, "int32"), dy=draw.array(part), **given)
    return Case(input=draw.array(shape), value=draw.array(draw.broadcasting_to(part)), **given)


@cases("DynamicStitch")
def stitch(draw):
    inner, rows = draw.shape(0, 2), draw.integer(1, 5)
    indices = [draw.index(draw.random.permutation(rows), "int32")]
    indices += [draw.array(draw.shape(0, 2, 2), "int32", 0, rows - 1)] * draw.integer(0, 2)
    return Case(indices=indices, data=[draw.array([*x.shape, *inner]) for x in indices])
