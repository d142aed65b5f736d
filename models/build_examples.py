"""Builds the example models and their inputs: python models/build_examples.py [FOLDER]

Both are the same edge detector, with Abs, PRelu, MaxPool and Neg as custom nodes.
"""

import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tflite_ext import ModelBuilder, Quantization, Tensor

SIZE = 64
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4
NOISE_FLOOR = 0.125
PIXELS = Quantization(1 / 255, -128)


def edge_detector(dtype: npt.DTypeLike) -> ModelBuilder:
    """A grey image in; vertical and horizontal edges out, dark on light, at half the size."""
    builder = ModelBuilder()
    is_quantized = np.dtype(dtype) == np.int8

    def tensor(size: int, scale: float, zero_point: int) -> Tensor:
        quantization = Quantization(scale, zero_point) if is_quantized else None
        return builder.tensor([1, size, size, 2], dtype, quantization)

    def constant(values: npt.ArrayLike, scale: float, stored: npt.DTypeLike = np.int8) -> Tensor:
        if not is_quantized:
            return builder.constant(np.array(values, np.float32))
        return builder.constant(Quantization(scale).quantize(values, stored), Quantization(scale))

    image = builder.input("image", [1, SIZE, SIZE, 1], dtype, PIXELS if is_quantized else None)
    weights = constant(np.stack([SOBEL, SOBEL.T])[..., None], 1 / 128)
    bias = constant([0, 0], PIXELS.scale / 128, np.int32)
    gradient = builder.builtin(
        "CONV_2D",
        [image, weights, bias],
        tensor(SIZE - 2, 1 / 127, 0),
        options={"padding": "VALID", "stride_w": 1, "stride_h": 1},
    )
    strength = builder.custom("Abs", [gradient], tensor(SIZE - 2, 1 / 255, -128))
    floor = constant([-NOISE_FLOOR], 1 / 128)
    margin = builder.builtin("ADD", [strength, floor], tensor(SIZE - 2, 1 / 255, -96))
    # What stays below the noise floor is damped, more so for horizontal edges.
    damped = builder.custom("PRelu", [margin, constant([0.25, 0.125], 1 / 128)])
    pooled = builder.custom(
        "MaxPool",
        [damped],
        tensor(SIZE // 2 - 1, 1 / 255, -96),
        options={"filter": 2, "strides": 2},
    )
    builder.output(builder.custom("Neg", [pooled], tensor(SIZE // 2 - 1, 1 / 255, 95)), "edges")
    return builder


def shapes_image() -> npt.NDArray[np.float32]:
    """A bright disc and a dark square on a gentle slope."""
    y, x = np.mgrid[:SIZE, :SIZE]
    image = 0.3 + 0.3 * x / SIZE
    image[(x - 22) ** 2 + (y - 22) ** 2 < 14**2] = 1
    image[36:56, 34:58] = 0
    return np.asarray(image, np.float32)[None, :, :, None]


def build(folder: Path) -> None:
    image = shapes_image()
    for name, pixels in {
        "edges_float": image,
        "edges_int8": PIXELS.quantize(image, np.int8),
    }.items():
        edge_detector(pixels.dtype).save(folder / f"{name}.tflite")
        np.save(folder / f"{name}.npy", pixels)


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
