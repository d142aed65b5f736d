import math

import numpy as np

from tensorflow_oracle.drawing import Case, FlexCase, cases


def sparse(draw, shape, dtype=None, is_ordered=True):
    """The indices, the values and the dense shape."""
    indices = np.argwhere(draw.random.random(shape) < 0.4).astype(np.int64)
    indices = indices if is_ordered else draw.random.permutation(indices)
    return indices, draw.array([len(indices)], dtype), np.int64(shape)


def sizes(draw, least=1, most=3):
    return [draw.integer(1, 4) for _ in range(draw.integer(least, most))]


@cases("SparseReshape")
def reshape(draw):
    indices, _, shape = sparse(draw, old := sizes(draw))
    new = draw.choice(old[::-1], [-1], [old[-1], -1, 1], [math.prod(old) + 1], [-1, 5])
    return Case(input_indices=indices, input_shape=shape, new_shape=np.int64(new))


@cases("SparseReorder")
def reorder(draw):
    indices, values, shape = sparse(draw, sizes(draw), is_ordered=False)
    return Case(input_indices=indices, input_values=values, input_shape=shape)


@cases("SparseFillEmptyRows")
def fill_empty_rows(draw):
    indices, values, shape = sparse(draw, sizes(draw), is_ordered=draw.flag())
    return Case(indices=indices, values=values, dense_shape=shape, default_value=draw.array([]))


@cases("SparseSlice")
def slice_(draw):
    indices, values, shape = sparse(draw, sizes(draw))
    start, size = (draw.array(shape.shape, "int64", 0, most) for most in (2, 5))
    return Case(indices=indices, values=values, shape=shape, start=start, size=size)


@cases("SparseConcat")
def concat(draw):
    shape = sizes(draw)
    axis, parts = draw.integer(-len(shape), len(shape) - 1), []
    for _ in range(draw.integer(2, 3)):
        shape[axis] = draw.integer(1, 3)
        parts.append(sparse(draw, shape))
    indices, values, shapes = map(list, zip(*parts, strict=True))
    return Case(indices=indices, values=values, shapes=shapes, concat_dim=axis)


@cases("SparseToDense")
def to_dense(draw):
    indices, values, shape = sparse(draw, sizes(draw), is_ordered=draw.flag(0.7))
    return Case(
        sparse_indices=indices[:, 0] if shape.size == 1 and draw.flag() else indices,
        output_shape=shape - draw.flag(0.1),
        sparse_values=values if draw.flag() else draw.array([]),
        default_value=draw.array([]),
        validate_indices=draw.flag(),
    )


@cases("RaggedTensorToSparse")
def ragged_to_sparse(draw):
    count, splits = draw.size(), []
    for _ in range(draw.integer(1, 2)):
        splits.append(np.cumsum([0, *draw.array([count], "int64", 0, 3)]).astype(np.int64))
        count = int(splits[-1][-1])
    return Case(rt_nested_splits=splits, rt_dense_values=draw.array([count, *sizes(draw, 0, 1)]))


@cases("Unique")
def unique(draw):
    return Case(x=draw.array([draw.size(9)]), out_idx=draw.choice("int32", "int64"))


@cases(
    "SegmentSum",
    *(f"SparseSegment{a}{b}" for a in ("Sum", "Mean", "SqrtN") for b in ("", "WithNumSegments")),
)
def segments(draw):
    data = draw.array(sizes(draw))
    count = len(data) if draw.op == "SegmentSum" else draw.size(12)
    given = {"data": data, "segment_ids": draw.index(np.sort(draw.array([count], "int32", 0, 4)))}
    if draw.op != "SegmentSum":
        given["indices"] = draw.index(draw.array([count], "int32", 0, len(data) - draw.flag(0.9)))
    if draw.op.endswith("WithNumSegments"):
        given["num_segments"] = draw.index(draw.integer(4, 7))
    return Case(16, **given)


@cases("SparseTensorDenseMatMul")
def matrix_product(draw):
    (rows, depth, columns), flags = sizes(draw, 3, 3), (draw.flag(), draw.flag())
    indices, values, shape = sparse(draw, [depth, rows] if flags[0] else [rows, depth])
    b = draw.array([columns, depth] if flags[1] else [depth, columns])
    return Case(
        32,
        a_indices=indices,
        a_values=values,
        a_shape=shape,
        b=b,
        adjoint_a=flags[0],
        adjoint_b=flags[1],
    )


@cases("SparseCross")
def cross(draw):
    batch, kinds = draw.integer(1, 3), ("int64", "string")
    parts = [sparse(draw, [batch, 4], draw.choice(*kinds)) for _ in range(draw.integer(1, 2))]
    indices, values, shapes = map(list, zip(*parts, strict=True))
    dense = [draw.array([batch, 2], draw.choice(*kinds))] * draw.flag()
    return Case(
        indices=indices,
        values=values,
        shapes=shapes,
        dense_inputs=dense,
        hashed_output=draw.type() == "int64",
        num_buckets=draw.choice(0, 1000),
        hash_key=draw.choice(956888297470, 7),
        out_type=draw.type(),
        internal_type="string" if all(x.dtype == object for x in values + dense) else "int64",
    )


@cases("ParseExampleV2")
def parse_example(draw):
    import tensorflow as tf

    kinds = {"a": "int64", "b": "float32", "c": "string"}
    fields = {"a": "int64_list", "b": "float_list", "c": "bytes_list"}

    def example():
        message = tf.train.Example()
        for key in filter(lambda _: draw.flag(0.85), kinds):
            values = draw.array([2 if draw.flag(0.85) else draw.size()], kinds[key]).tolist()
            getattr(message.features.feature[key], fields[key]).value.extend(values)
        return message.SerializeToString()

    def text(keys):
        return np.array([key.encode() for key in keys], object)

    sparse_key, dense_key, ragged_key = draw.random.permutation(list(kinds)).tolist()
    shape = draw.choice([2], [2, 1], [-1], [-1, 2])
    default = [] if -1 in shape else draw.choice(shape, shape, [0])
    examples = np.array([example() for _ in range(draw.integer(1, 3))], object)
    return FlexCase(
        serialized=examples if draw.flag(0.7) else examples[:1].reshape(()),
        names=text([]),
        sparse_keys=text([sparse_key]),
        dense_keys=text([dense_key]),
        ragged_keys=text([ragged_key]),
        dense_defaults=[draw.array(default, kinds[dense_key])],
        num_sparse=1,
        sparse_types=[kinds[sparse_key]],
        ragged_value_types=[kinds[ragged_key]],
        ragged_split_types=[draw.choice("int32", "int64")],
        dense_shapes=[[None if size == -1 else size for size in shape]],
    )
