/* MediaPipe's two ops on landmarks. They see a few hundred points, too few for vectors. */
#include "common.h"

typedef struct {
  int64_t count, dimensions;
} TransformLandmarks;

KERNEL(tfx_transform_landmarks) {
  const TransformLandmarks *shape = params;
  const float *from = inputs[0], *matrix = inputs[1];
  float *to = outputs[0];
  for (int64_t i = 0; i < shape->count; i++, from += shape->dimensions, to += shape->dimensions) {
    to[0] = matrix[0] * from[0] + matrix[1] * from[1] + matrix[3];
    to[1] = matrix[4] * from[0] + matrix[5] * from[1] + matrix[7];
    if (shape->dimensions == 3) to[2] = from[2];
  }
  return 0;
}

typedef struct {
  const int64_t *subset;
  int64_t subset_size, left, right;
  double target_rotation, scale_x, scale_y, output_width, output_height;
} LandmarksToMatrix;

KERNEL(tfx_landmarks_to_matrix) {
  const LandmarksToMatrix *options = params;
  const float (*points)[3] = inputs[0];
  const float *left = points[options->left], *right = points[options->right];
  double angle =
      options->target_rotation - atan2((double)right[1] - left[1], (double)right[0] - left[0]);
  double rotation[2][2] = {{cos(angle), -sin(angle)}, {sin(angle), cos(angle)}};

  double scale[2] = {options->scale_x, options->scale_y};
  double crop[2] = {options->output_width, options->output_height};
  double middle[2], step[2];
  for (int axis = 0; axis < 2; axis++) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < options->subset_size; i++) {
      const float *point = points[options->subset[i]];
      double upright = rotation[axis][0] * point[0] + rotation[axis][1] * point[1];
      if (upright < low || isnan(upright)) low = upright;
      if (upright > high) high = upright;
    }
    middle[axis] = (low + high) / 2;
    step[axis] = (high - low) * scale[axis] / crop[axis];
  }

  float matrix[4][4] = {[2][2] = 1, [3][3] = 1};
  for (int row = 0; row < 2; row++) {
    double corner = 0;
    for (int axis = 0; axis < 2; axis++) {
      double back = rotation[axis][row];
      matrix[row][axis] = back * step[axis];
      corner += back * (middle[axis] - step[axis] * crop[axis] / 2);
    }
    matrix[row][3] = corner;
  }
  memcpy(outputs[0], matrix, sizeof matrix);
  return 0;
}
