/* MediaPipe's TransformTensorBilinear. */
#pragma once

#include "../threads.h"
#include "simd.h"

typedef struct {
  int64_t threads, height, width, channels, output_height, output_width;
  const float *zeros; /* one pixel, which a neighbour past the edge reads */
} Bilinear;

/* MediaPipe folds the half-pixel terms first, which decides samples on the border. */
INLINE float source_coordinate(const float *row, float u, float v) {
  return row[0] * u + row[1] * v + (row[3] + (row[0] * 0.5f + row[1] * 0.5f - 0.5f));
}

#define MIX(a, b, share) ((a) * (1 - (share)) + (b) * (share))

static void sample(const Bilinear *p, const float *image, float x, float y, float *to) {
  int64_t left = x, top = y, channels = p->channels;
  float across = x - left, down = y - top;
  const float *corners[2][2];
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++) {
      bool is_inside = top + i < p->height && left + j < p->width;
      corners[i][j] = is_inside ? image + ((top + i) * p->width + left + j) * channels : p->zeros;
    }
  const float *a = corners[0][0], *b = corners[0][1], *c = corners[1][0], *d = corners[1][1];
  int64_t i = 0;
  for (; i + LANES_32 <= channels; i += LANES_32) {
    f32v upper = MIX((f32v)load(a + i), (f32v)load(b + i), across);
    f32v lower = MIX((f32v)load(c + i), (f32v)load(d + i), across);
    store(to + i, (Vector)MIX(upper, lower, down));
  }
  for (; i < channels; i++) to[i] = MIX(MIX(a[i], b[i], across), MIX(c[i], d[i], across), down);
}

static void sample_rows(const Call *call, Share share) {
  const Bilinear *p = call->params;
  const float *matrix = call->inputs[1];
  float *to = (float *)call->outputs[0] + share.begin * p->output_width * p->channels;
  for (int64_t v = share.begin; v < share.end; v++)
    for (int64_t u = 0; u < p->output_width; u++, to += p->channels) {
      float x = source_coordinate(matrix, u, v), y = source_coordinate(matrix + 4, u, v);
      if (x >= 0 && x <= p->width - 1 && y >= 0 && y <= p->height - 1) {
        sample(p, call->inputs[0], x, y, to);
      } else {
        memset(to, 0, p->channels * sizeof *to);
      }
    }
}

VECTOR_KERNEL(bilinear) {
  const Bilinear *p = params;
  run_shared(sample_rows, &(Call){inputs, outputs, params}, p->output_height, p->threads);
  return 0;
}
