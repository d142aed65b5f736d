/* MediaPipe's MaxUnpooling2D. The axes are those of the pool that it undoes. */
#pragma once

#include "../threads.h"
#include "simd.h"

typedef struct {
  int64_t threads, batches, channels;
  Axis rows, columns;
} Unpool;

static bool are_indices_within(const float *indices, int64_t count, double cells) {
  float limit = cells; /* the least float that is out of range */
  if (limit < cells) limit = nextafterf(limit, INFINITY);
  int32_t outside = 0;
  for (int64_t i = 0; i < count; i++) outside |= !((indices[i] > -1) & (indices[i] < limit));
  return !outside;
}

/* Where windows tile the output, each cell asks whether its window's index names it. */
static void unpool_tiled_rows(const Call *call, Share share) {
  const Unpool p = *(const Unpool *)call->params;
  int64_t row_length = p.columns.output * p.channels;
  const float *values = call->inputs[0], *indices = call->inputs[1];
  int64_t count = p.batches * p.rows.output * row_length;
  const char *values_end = (const char *)(values + count),
             *indices_end = (const char *)(indices + count);
  float *y = call->outputs[0], *to = y + share.begin * row_length * p.columns.filter;
  const float *end = y + share.end * row_length * p.columns.filter;
  Vector spare;

  for (int64_t row = share.begin; row < share.end; row++) {
    int64_t start = row / p.rows.filter * row_length,
            first_cell = row % p.rows.filter * p.columns.filter;
    for (int64_t at = start; at < start + row_length; at += p.channels)
      for (int64_t v = 0; v < p.columns.filter; v++, to += p.channels)
        for (int64_t c = 0; c < p.channels; c += LANES_32) {
          f32v index = (f32v)load(readable((const char *)(indices + at + c), indices_end, &spare));
          i32v value = (i32v)load(readable((const char *)(values + at + c), values_end, &spare));
          store_before(to + c, end,
                       (f32v)(value & (truncate_f32(index) == splat_32(first_cell + v))));
        }
  }
}

static int scatter(const Unpool *p, const float *values, const float *indices, float *y) {
  int64_t image_length = p->rows.size * p->columns.size * p->channels;
  memset(y, 0, p->batches * image_length * sizeof *y);
  for (int64_t batch = 0; batch < p->batches; batch++, y += image_length)
    for (int64_t i = 0; i < p->rows.output; i++)
      for (int64_t j = 0; j < p->columns.output; j++)
        for (int64_t c = 0; c < p->channels; c++) {
          int64_t cell = *indices++;
          int64_t row = i * p->rows.stride - p->rows.before + cell / p->columns.filter;
          int64_t column = j * p->columns.stride - p->columns.before + cell % p->columns.filter;
          if (row < 0 || row >= p->rows.size || column < 0 || column >= p->columns.size) return 1;
          y[(row * p->columns.size + column) * p->channels + c] = *values++;
        }
  return 0;
}

VECTOR_KERNEL(unpool) {
  const Unpool *p = params;
  int64_t count = p->batches * p->rows.output * p->columns.output * p->channels;
  int64_t cells = p->rows.filter * p->columns.filter;
  if (!are_indices_within(inputs[1], count, cells)) return 1;
  if (p->rows.stride != p->rows.filter || p->columns.stride != p->columns.filter ||
      cells > INT32_MAX)
    return scatter(p, inputs[0], inputs[1], outputs[0]);
  run_shared(unpool_tiled_rows, &(Call){inputs, outputs, params}, p->batches * p->rows.size,
             p->threads);
  return 0;
}
