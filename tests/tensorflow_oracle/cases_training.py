"""Random uses of the Training family."""

import numpy as np

from tensorflow_oracle.cases_images import image_shape, padding, pair, pool_window
from tensorflow_oracle.drawing import Case, cases


@cases("ReluGrad", "Relu6Grad")
def relu_grad(draw):
    shape = draw.shape()
    features = draw.with_extremes(draw.array(shape, high=8))
    return Case(gradients=draw.with_extremes(draw.array(shape)), features=features)


@cases("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad")
def grad_from_output(draw):
    shape = draw.shape()
    return Case(8, y=draw.array(shape, low=-1, high=1), dy=draw.array(shape))


@cases("LeakyReluGrad", "EluGrad", "SoftplusGrad")
def smooth_grad(draw):
    shape = draw.shape()
    forward = {"outputs" if draw.op == "EluGrad" else "features": draw.array(shape)}
    slope = {"alpha": draw.choice(0.2, -1.5)} if draw.op == "LeakyReluGrad" else {}
    return Case(8, gradients=draw.array(shape), **forward, **slope)


@cases("BiasAddGrad")
def bias_add_grad(draw):
    x = draw.array(draw.shape(1, 5, size=3), low=-1, high=1)
    return Case(16, out_backprop=x, data_format=draw.choice("NHWC", "NCHW"))


@cases("BroadcastGradientArgs")
def broadcast_gradient_args(draw):
    shape = draw.shape(0, 5)
    second = draw.shape() if draw.flag(0.1) else draw.broadcasting_to(shape)
    return Case(
        s0=np.array(draw.broadcasting_to(shape), draw.type()), s1=np.array(second, draw.type())
    )


def output_shape(shape, channels, window, strides, padding, explicit_paddings=()):
    pads = np.reshape(explicit_paddings or [0] * 8, (4, 2)).sum(axis=1)
    sides = []
    for axis in (1, 2):
        span = window[axis - 1]
        starts = shape[axis] if padding == "SAME" else shape[axis] + pads[axis] - span + 1
        sides.append(len(range(0, starts, strides[axis])))
    return [shape[0], *sides, channels]


@cases("MaxPoolGrad", "AvgPoolGrad")
def pool_grad(draw):
    shape, window = image_shape(draw, least=3), pool_window(draw)
    if draw.op == "MaxPoolGrad" and min(window["ksize"][1:3]) > 1:
        window |= padding(draw, most=1)
    geometry = {key: value for key, value in window.items() if key != "ksize"}
    pooled = output_shape(shape, shape[3], window["ksize"][1:3], **geometry)
    grad = draw.array(pooled)
    if draw.op == "AvgPoolGrad":
        return Case(8, orig_input_shape=np.int32(shape), grad=grad, **window)
    return Case(8, orig_input=draw.array(shape), orig_output=grad, grad=grad, **window)


@cases("Conv2DBackpropFilter", "Conv2DBackpropInput")
def conv_2d_backprop(draw):
    """TensorFlow's CPU kernels take no dilations."""
    shape = image_shape(draw, least=3)
    filter = [draw.integer(1, 3), draw.integer(1, 3), shape[3], draw.integer(1, 3)]
    geometry = {"strides": pair(draw, 3), **padding(draw)}
    dy = draw.array(output_shape(shape, filter[3], filter, **geometry), low=-1, high=1)
    if draw.op == "Conv2DBackpropFilter":
        x = draw.array(shape, low=-1, high=1)
        return Case(32, input=x, filter_sizes=np.int32(filter), out_backprop=dy, **geometry)
    sizes = np.int32(shape[1:3] if draw.flag(0.2) else shape)
    weights = draw.array(filter, low=-1, high=1)
    return Case(16, input_sizes=sizes, filter=weights, out_backprop=dy, **geometry)


def batch(draw):
    layout = draw.choice("NHWC", "NCHW", "NDHWC", "NCDHW")
    shape = [draw.size(3), *(draw.integer(2, 3) for _ in layout[1:])]
    attributes = {
        "data_format": layout,
        "is_training": draw.flag(),
        "epsilon": draw.choice(1e-3, 0.5),
    }
    return shape, [shape[layout.index("C")]], attributes


@cases("FusedBatchNormV3")
def fused_batch_norm(draw):
    shape, channels, attributes = batch(draw)
    factor = draw.choice(1.0, 0.25)
    moving = [0] if attributes["is_training"] and factor == 1 and draw.flag() else channels
    case = Case(
        32,
        x=draw.array(shape),
        scale=draw.array(channels, "float32"),
        offset=draw.array(channels, "float32"),
        mean=draw.array(moving, "float32"),
        variance=draw.array(moving, "float32", 0.5, 2),
        exponential_avg_factor=factor,
        **attributes,
    )
    if not (attributes["is_training"] and shape[0]):
        case.unwritten = (3, 4)
    return case


@cases("FusedBatchNormGradV3")
def fused_batch_norm_grad(draw):
    """TensorFlow takes channels first only in training, and misshapes an empty 5-D result."""
    shape, channels, attributes = batch(draw)
    attributes["is_training"] |= attributes["data_format"][1] == "C"
    shape[0] = max(shape[0], len(shape) - 4)
    return Case(
        64,
        y_backprop=draw.array(shape, low=-1, high=1),
        x=draw.array(shape, low=-1, high=1),
        scale=draw.array(channels, "float32"),
        reserve_space_1=draw.array(channels, "float32", -1, 1),
        reserve_space_2=draw.array(channels, "float32", 0.5, 2),
        reserve_space_3=np.float32(0),
        **attributes,
    )


@cases("SoftmaxCrossEntropyWithLogits")
def cross_entropy(draw):
    shape = [draw.size(), draw.integer(1, 6)]
    labels = draw.array(draw.broadcasting_to(shape), low=0, high=1)
    return Case(8, features=draw.array(shape), labels=labels)


@cases("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(draw):
    rows, classes = draw.size(), draw.size(6)
    labels = draw.random.integers(0, max(1, classes + draw.flag(0.2)), rows)
    return Case(8, features=draw.array([rows, classes]), labels=draw.index(labels))
