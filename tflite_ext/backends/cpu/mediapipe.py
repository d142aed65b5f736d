"""Recipes for MediaPipe's six ops."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.recipe import (
    NOTHING,
    Recipe,
    Target,
    axis_fields,
    round_up,
    scratch,
    table,
)
from tflite_ext.ops.mediapipe.argmax_pool import ArgmaxPoolPlan
from tflite_ext.ops.mediapipe.landmarks_to_matrix import LandmarksToMatrixPlan
from tflite_ext.ops.mediapipe.transform_bilinear import BilinearPlan
from tflite_ext.ops.mediapipe.transform_landmarks import TransformLandmarksPlan
from tflite_ext.ops.mediapipe.transpose_convolution import TransposeConvolutionPlan
from tflite_ext.ops.mediapipe.unpool import UnpoolPlan

FLOAT = np.dtype(np.float32).itemsize


def argmax_pool_recipe(plan: ArgmaxPoolPlan, target: Target) -> Recipe:
    return _window_recipe("argmax_pool", plan, target, plan.low, plan.high)


def unpool_recipe(plan: UnpoolPlan, target: Target) -> Recipe:
    return _window_recipe("unpool", plan, target)


def _window_recipe(
    kernel: str, plan: ArgmaxPoolPlan | UnpoolPlan, target: Target, *rest: float
) -> Recipe:
    cells = plan.batches * plan.rows.size * plan.columns.size * plan.channels
    if cells == 0:
        return NOTHING
    threads = target.threads_for(cells * FLOAT)
    axes = axis_fields((plan.rows, plan.columns))
    fields = (threads, plan.batches, plan.channels, *axes, *rest)
    return Recipe(target.symbol(kernel), fields, threads)


def transpose_convolution_recipe(plan: TransposeConvolutionPlan, target: Target) -> Recipe:
    rows, columns = plan.rows, plan.columns
    if plan.batches * plan.output_channels == 0:
        return NOTHING
    pitch = round_up(columns.filter * plan.output_channels, target.isa.vector_bytes // FLOAT)
    weights = rows.filter * plan.input_channels * pitch
    threads = target.threads_for(plan.batches * rows.output * columns.output * weights)
    fields = (
        *(threads, plan.batches, plan.input_channels, plan.output_channels),
        *axis_fields((rows, columns)),
        pitch,
        scratch(weights + pitch),
        scratch(threads * columns.output * pitch),
    )
    return Recipe(target.symbol("transpose_convolution"), fields, threads)


def bilinear_recipe(plan: BilinearPlan, target: Target) -> Recipe:
    if plan.channels == 0:
        return NOTHING
    threads = target.threads_for(plan.output_height * plan.output_width * plan.channels * 4 * FLOAT)
    fields = (
        *(threads, plan.height, plan.width, plan.channels, plan.output_height, plan.output_width),
        scratch(plan.channels),
    )
    return Recipe(target.symbol("bilinear"), fields, threads)


def transform_landmarks_recipe(plan: TransformLandmarksPlan, target: Target) -> Recipe:
    return Recipe("tfx_transform_landmarks", (plan.count, plan.dimensions))


def landmarks_to_matrix_recipe(plan: LandmarksToMatrixPlan, target: Target) -> Recipe:
    fields = (
        *(table(plan.subset), len(plan.subset), plan.left, plan.right),
        *(plan.target_rotation, plan.scale_x, plan.scale_y),
        *(float(plan.output_width), float(plan.output_height)),
    )
    return Recipe("tfx_landmarks_to_matrix", fields)
