/* MediaPipe's MaxPoolingWithArgmax2D. */
#pragma once

#include "../threads.h"
#include "simd.h"

typedef struct {
  int64_t threads, batches, channels;
  Axis rows, columns;
  double low, high;
} ArgmaxPool;

static void argmax_rows(const Call *call, Share share) {
  const ArgmaxPool p = *(const ArgmaxPool *)call->params;
  int64_t row_length = p.columns.size * p.channels, output_length = p.columns.output * p.channels;
  const float *x = call->inputs[0];
  const char *x_end = (const char *)(x + p.batches * p.rows.size * row_length);
  float *values = call->outputs[0], *indices = call->outputs[1];
  int64_t at = share.begin * output_length, end = share.end * output_length;
  f32v low = splat_f32(p.low), high = splat_f32(p.high);
  Vector spare;

  for (int64_t unit = share.begin; unit < share.end; unit++) {
    int64_t batch = unit / p.rows.output, i = unit % p.rows.output, rows = p.rows.count[i];
    const float *top = x + (batch * p.rows.size + p.rows.first[i]) * row_length;
    int64_t rows_skipped = p.rows.first[i] - (i * p.rows.stride - p.rows.before);
    for (int64_t j = 0; j < p.columns.output; j++, at += p.channels) {
      int64_t left = p.columns.first[j], columns = p.columns.count[j];
      int64_t corner =
          rows_skipped * p.columns.filter + left - (j * p.columns.stride - p.columns.before);
      for (int64_t c = 0; c < p.channels; c += LANES_32) {
        f32v best = splat_f32(-INFINITY), index = {0};
        for (int64_t u = 0; u < rows; u++)
          for (int64_t v = 0; v < columns; v++) {
            const float *cell = top + u * row_length + (left + v) * p.channels + c;
            f32v candidate = (f32v)load(readable((const char *)cell, x_end, &spare));
            index =
                select_f32(candidate > best, splat_f32(corner + u * p.columns.filter + v), index);
            best = max_f32(candidate, best);
          }
        store_before(values + at + c, values + end, clamp_f32(best, low, high));
        store_before(indices + at + c, indices + end, index + 0.1f);
      }
    }
  }
}

VECTOR_KERNEL(argmax_pool) {
  const ArgmaxPool *p = params;
  run_shared(argmax_rows, &(Call){inputs, outputs, params}, p->batches * p->rows.output,
             p->threads);
  return 0;
}
