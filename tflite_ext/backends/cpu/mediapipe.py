"""Recipes for MediaPipe's six ops."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.common import Axis
from tflite_ext.backends.cpu.params import Params, Scratch, table
from tflite_ext.backends.cpu.recipe import NOTHING, Recipe, Target, round_up
from tflite_ext.core.tensor import Array
from tflite_ext.ops.mediapipe.argmax_pool import ArgmaxPoolPlan
from tflite_ext.ops.mediapipe.landmarks_to_matrix import LandmarksToMatrixPlan
from tflite_ext.ops.mediapipe.transform_bilinear import BilinearPlan
from tflite_ext.ops.mediapipe.transform_landmarks import TransformLandmarksPlan
from tflite_ext.ops.mediapipe.transpose_convolution import TransposeConvolutionPlan
from tflite_ext.ops.mediapipe.unpool import UnpoolPlan

FLOAT = np.dtype(np.float32).itemsize


class Unpool(Params):
    threads: int
    batches: int
    channels: int
    rows: Axis
    columns: Axis


class ArgmaxPool(Unpool):
    low: float
    high: float


def argmax_pool_recipe(plan: ArgmaxPoolPlan, target: Target) -> Recipe:
    if not (cells := _cells(plan)):
        return NOTHING
    params = ArgmaxPool(
        threads=target.threads_for(cells * FLOAT),
        batches=plan.batches,
        channels=plan.channels,
        rows=Axis.of(plan.rows),
        columns=Axis.of(plan.columns),
        low=plan.low,
        high=plan.high,
    )
    return target.recipe("vector/argmax_pool.h", "argmax_pool", params, params.threads)


def unpool_recipe(plan: UnpoolPlan, target: Target) -> Recipe:
    if not (cells := _cells(plan)):
        return NOTHING
    params = Unpool(
        threads=target.threads_for(cells * FLOAT),
        batches=plan.batches,
        channels=plan.channels,
        rows=Axis.of(plan.rows),
        columns=Axis.of(plan.columns),
    )
    return target.recipe("vector/unpool.h", "unpool", params, params.threads)


def _cells(plan: ArgmaxPoolPlan | UnpoolPlan) -> int:
    return plan.batches * plan.rows.size * plan.columns.size * plan.channels


class TransposeConvolution(Params):
    threads: int
    batches: int
    input_channels: int
    output_channels: int
    rows: Axis
    columns: Axis
    pitch: int
    weights: Scratch
    stamps: Scratch


def transpose_convolution_recipe(plan: TransposeConvolutionPlan, target: Target) -> Recipe:
    rows, columns = plan.rows, plan.columns
    if plan.batches * plan.output_channels == 0:
        return NOTHING
    pitch = round_up(columns.filter * plan.output_channels, target.isa.vector_bytes // FLOAT)
    weights = rows.filter * plan.input_channels * pitch
    threads = target.threads_for(plan.batches * rows.output * columns.output * weights)
    params = TransposeConvolution(
        threads=threads,
        batches=plan.batches,
        input_channels=plan.input_channels,
        output_channels=plan.output_channels,
        rows=Axis.of(rows),
        columns=Axis.of(columns),
        pitch=pitch,
        weights=Scratch((weights + pitch) * FLOAT),
        stamps=Scratch(threads * columns.output * pitch * FLOAT),
    )
    return target.recipe("vector/transpose_convolution.h", "transpose_convolution", params, threads)


class Bilinear(Params):
    threads: int
    height: int
    width: int
    channels: int
    output_height: int
    output_width: int
    zeros: Array


def bilinear_recipe(plan: BilinearPlan, target: Target) -> Recipe:
    if plan.channels == 0:
        return NOTHING
    outputs = plan.output_height * plan.output_width * plan.channels
    params = Bilinear(
        threads=target.threads_for(outputs * 4 * FLOAT),
        height=plan.height,
        width=plan.width,
        channels=plan.channels,
        output_height=plan.output_height,
        output_width=plan.output_width,
        zeros=np.zeros(plan.channels, np.float32),
    )
    return target.recipe("vector/bilinear.h", "bilinear", params, params.threads)


class TransformLandmarks(Params):
    count: int
    dimensions: int


def transform_landmarks_recipe(plan: TransformLandmarksPlan, target: Target) -> Recipe:
    params = TransformLandmarks(count=plan.count, dimensions=plan.dimensions)
    return target.recipe("landmarks.c", "transform_landmarks", params)


class LandmarksToMatrix(Params):
    subset: Array
    subset_size: int
    left: int
    right: int
    target_rotation: float
    scale_x: float
    scale_y: float
    output_width: float
    output_height: float


def landmarks_to_matrix_recipe(plan: LandmarksToMatrixPlan, target: Target) -> Recipe:
    params = LandmarksToMatrix(
        subset=table(plan.subset),
        subset_size=len(plan.subset),
        left=plan.left,
        right=plan.right,
        target_rotation=plan.target_rotation,
        scale_x=plan.scale_x,
        scale_y=plan.scale_y,
        output_width=plan.output_width,
        output_height=plan.output_height,
    )
    return target.recipe("landmarks.c", "landmarks_to_matrix", params)
