"""Random uses of the Images family."""

import numpy as np

from tensorflow_oracle.drawing import Case, cases

KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()  # noqa: SIM905


def pair(draw, most):
    """An attribute with an entry for each axis of an NHWC image."""
    return [1, draw.integer(1, most), draw.integer(1, most), 1]


def image_shape(draw, channels=None, least=1):
    channels = draw.integer(1, 3) if channels is None else channels
    return [draw.size(2), draw.integer(least, 9), draw.integer(least, 9), channels]


def padding(draw, most=2):
    scheme = draw.choice("SAME", "VALID", "EXPLICIT")
    pads = [0, 0, *(draw.integer(0, most) for _ in range(4)), 0, 0]
    return {"padding": scheme, "explicit_paddings": pads if scheme == "EXPLICIT" else []}


@cases("Conv2D")
def conv_2d(draw):
    groups = draw.choice(1, 1, 2, 3)
    shape = [
        draw.integer(1, 3),
        draw.integer(1, 3),
        draw.integer(1, 3),
        groups * draw.integer(1, 2),
    ]
    return Case(
        32,
        input=draw.array(image_shape(draw, groups * shape[2], least=2), low=-1, high=1),
        filter=draw.array(shape, low=-1, high=1),
        strides=pair(draw, 3),
        dilations=pair(draw, 2),
        **padding(draw),
    )


@cases("DepthwiseConv2dNative")
def depthwise(draw):
    """TensorFlow's CPU kernel takes equal strides only, and ignores dilations."""
    shape, stride = image_shape(draw, least=3), draw.integer(1, 3)
    sides = [draw.integer(1, 3), draw.integer(1, 3)]
    return Case(
        16,
        input=draw.array(shape, low=-1, high=1),
        filter=draw.array([*sides, shape[3], draw.integer(1, 3)], low=-1, high=1),
        strides=[1, stride, stride, 1],
        **padding(draw),
    )


def windows(draw):
    scheme = draw.choice("SAME", "VALID")
    return {"strides": pair(draw, 3), "rates": pair(draw, 3), "padding": scheme}


@cases("ExtractImagePatches")
def patches(draw):
    return Case(images=draw.array(image_shape(draw)), ksizes=pair(draw, 3), **windows(draw))


@cases("Dilation2D")
def dilation(draw):
    shape = image_shape(draw)
    return Case(
        input=draw.with_extremes(draw.array(shape)),
        filter=draw.array([draw.integer(1, 3), draw.integer(1, 3), shape[3]]),
        **windows(draw),
    )


def new_size(draw):
    return np.int32([draw.size(12), draw.integer(1, 12)])


@cases("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
def resize(draw):
    flags = {"align_corners": draw.flag(0.3)}
    if draw.op != "ResizeArea":
        flags["half_pixel_centers"] = draw.flag()
    tolerance = None if draw.op == "ResizeNearestNeighbor" else 16
    return Case(tolerance, images=draw.array(image_shape(draw)), size=new_size(draw), **flags)


@cases("ScaleAndTranslate")
def scale_and_translate(draw):
    shape, size = image_shape(draw), new_size(draw)
    is_resize = draw.flag()
    return Case(
        64,
        images=draw.array(shape),
        size=size,
        scale=np.float32(size / shape[1:3]) if is_resize else draw.array([2], "float32", 0.2, 3),
        translation=np.zeros(2, "float32") if is_resize else draw.array([2], "float32", -2, 2),
        kernel_type=draw.choice(*KERNELS),
        antialias=draw.flag(),
    )


@cases("CropAndResize")
def crop_and_resize(draw):
    shape, count = image_shape(draw), draw.size()
    boxes = draw.array([count, 4], "float32", -0.2, 1.2)
    return Case(
        16,
        image=draw.array(shape),
        boxes=boxes.round() if draw.flag(0.2) else boxes,
        box_ind=draw.array([count], "int32", 0, max(0, shape[0] - draw.flag(0.9))),
        crop_size=np.int32([draw.size(5), draw.integer(1, 5)]),
        method=draw.choice("bilinear", "nearest"),
        extrapolation_value=draw.choice(0.0, -2.5),
    )


@cases("CombinedNonMaxSuppression")
def suppression(draw):
    batches, count, classes = draw.size(2), draw.size(30), draw.integer(1, 4)
    return Case(
        boxes=draw.array([batches, count, draw.choice(1, classes), 4], low=-0.2, high=1.2),
        scores=draw.array([batches, count, classes], low=0, high=1),
        max_output_size_per_class=np.int32(draw.size(8)),
        max_total_size=np.int32(draw.size(20)),
        iou_threshold=np.float32(draw.choice(0, 0.1, 0.3, 0.5, 1, 1.5)),
        score_threshold=np.float32(draw.choice(-np.inf, 0.2, 0.9)),
        pad_per_class=draw.flag(),
        clip_boxes=draw.flag(),
    )


def pool_window(draw):
    ksize = pair(draw, 3)
    return {"ksize": ksize, "strides": pair(draw, 3), "padding": draw.choice("SAME", "VALID")}


@cases("MaxPool")
def max_pool(draw):
    if draw.flag(0.3):
        over_channels = [1, 1, 1, draw.integer(2, 3)]
        x = draw.array(image_shape(draw, draw.choice(6, 6, 12, 5)))
        scheme = draw.choice("SAME", "VALID")
        return Case(input=x, ksize=over_channels, strides=over_channels, padding=scheme)
    x, window = draw.array(image_shape(draw, least=3)), pool_window(draw)
    if min(window["ksize"][1:3]) > 1:
        window |= padding(draw, most=1)
    return Case(input=x if x.dtype.kind == "f" else draw.with_extremes(x), **window)


@cases("AvgPool")
def avg_pool(draw):
    return Case(8, value=draw.array(image_shape(draw, least=3)), **pool_window(draw))


@cases("MaxPool3D", "AvgPool3D")
def pool_3d(draw):
    """TensorFlow has them in float32 alone, and shifts SAME windows that leave gaps."""
    ksize, scheme = [draw.integer(1, 3) for _ in range(3)], draw.choice("SAME", "VALID")
    return Case(
        8 if draw.op == "AvgPool3D" else None,
        input=draw.array([draw.size(2), *(draw.integer(3, 5) for _ in range(3)), 2], "float32"),
        ksize=[1, *ksize, 1],
        strides=[1, *(draw.integer(1, side if scheme == "SAME" else 3) for side in ksize), 1],
        padding=scheme,
    )


@cases("MaxPoolWithArgmax")
def max_pool_with_argmax(draw):
    """TensorFlow refuses an empty batch, which we take."""
    x = draw.array([draw.integer(1, 2), *image_shape(draw, least=3)[1:]])
    return Case(input=x, include_batch_in_index=draw.flag(), **pool_window(draw))
