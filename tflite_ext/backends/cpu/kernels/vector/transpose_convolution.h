/* MediaPipe's Convolution2DTransposeBias. The axes are those of the convolution that it undoes.
 *
 * An input pixel times one row of the filter gives a stamp: `filter * output_channels` values that
 * lie side by side in an output row. So a row of stamps is a matrix product. */
#pragma once

#include "../threads.h"
#include "simd.h"

enum { PIXELS_AT_ONCE = 8 };

typedef struct {
  int64_t threads, batches, input_channels, output_channels;
  Axis rows, columns;
  int64_t pitch;  /* a stamp's length, rounded up to whole vectors */
  float *weights; /* [filter rows, input channels, pitch], then a stamp of biases */
  float *stamps;  /* for each thread, [input columns, pitch] */
} TransposeConvolution;

/* Weights may be computed at run time, so each call rearranges them. */
static void pack_weights(const TransposeConvolution *p, const float *weights, const float *bias) {
  int64_t depth = p->input_channels;
  float *biases = p->weights + p->rows.filter * depth * p->pitch;
  for (int64_t out = 0; out < p->output_channels; out++) {
    for (int64_t u = 0; u < p->rows.filter; u++)
      for (int64_t v = 0; v < p->columns.filter; v++)
        for (int64_t in = 0; in < depth; in++)
          p->weights[(u * depth + in) * p->pitch + v * p->output_channels + out] = *weights++;
    for (int64_t v = 0; v < p->columns.filter; v++)
      biases[v * p->output_channels + out] = bias[out];
  }
}

/* Where stamps go: `step` apart, and never beyond `end`. */
typedef struct {
  float *to;
  const float *end;
  int64_t step;
  const float *start_values; /* NULL for zeros */
} Stamps;

INLINE void stamp_pixels(const TransposeConvolution *p, const float *x, const float *weights,
                         Stamps stamps, int pixels) {
  int64_t depth = p->input_channels, pitch = p->pitch;
  /* Backward, so that the surplus lanes of a stamp's last vector are overwritten afterwards. */
  for (int64_t n = (stamps.step - 1) / LANES_32 * LANES_32; n >= 0; n -= LANES_32) {
    f32v sums[PIXELS_AT_ONCE];
    f32v start = stamps.start_values ? (f32v)load(stamps.start_values + n) : (f32v){0};
    UNROLLED for (int j = 0; j < pixels; j++) { sums[j] = start; }
    for (int64_t in = 0; in < depth; in++) {
      f32v weight = (f32v)load(weights + in * pitch + n);
      UNROLLED for (int j = 0; j < pixels; j++) {
        sums[j] = multiply_add(splat_f32(x[j * depth + in]), weight, sums[j]);
      }
    }
    UNROLLED for (int j = 0; j < pixels; j++) {
      store_before(stamps.to + j * stamps.step + n, stamps.end, sums[j]);
    }
  }
}

static void stamp_row(const TransposeConvolution *p, const float *x, int64_t u, Stamps stamps) {
  const float *weights = p->weights + u * p->input_channels * p->pitch;
  for (int64_t left = p->columns.output, pixels; left > 0; left -= pixels) {
    pixels = left >= PIXELS_AT_ONCE ? PIXELS_AT_ONCE : 1;
    if (pixels == 1) {
      stamp_pixels(p, x, weights, stamps, 1);
    } else {
      stamp_pixels(p, x, weights, stamps, PIXELS_AT_ONCE);
    }
    x += pixels * p->input_channels;
    stamps.to += pixels * stamps.step;
  }
}

static void add_stamps(const TransposeConvolution *p, const float *restrict stamps,
                       float *restrict y) {
  int64_t channels = p->output_channels;
  for (int64_t j = 0; j < p->columns.output; j++, stamps += p->pitch) {
    int64_t left = (j * p->columns.stride - p->columns.before) * channels;
    int64_t end = min(p->columns.filter * channels, p->columns.size * channels - left);
    for (int64_t n = max(0, -left); n < end; n++) y[left + n] += stamps[n];
  }
}

static void convolve_rows(const Call *call, Share share) {
  const TransposeConvolution *p = call->params;
  const Axis *rows = &p->rows, *columns = &p->columns;
  int64_t channels = p->output_channels, stamp_length = columns->filter * channels;
  int64_t input_length = columns->output * p->input_channels,
          output_length = columns->size * channels;
  const float *biases = p->weights + rows->filter * p->input_channels * p->pitch;
  float *scratch = p->stamps + share.index * columns->output * p->pitch;
  bool stamps_tile = rows->filter == rows->stride && columns->filter == columns->stride &&
                     columns->size == columns->output * columns->stride;

  for (int64_t unit = share.begin; unit < share.end; unit++) {
    int64_t batch = unit / rows->size, row = unit % rows->size + rows->before;
    float *y = (float *)call->outputs[0] + unit * output_length;
    if (!stamps_tile)
      for (int64_t j = 0; j < output_length; j += channels)
        memcpy(y + j, biases, channels * sizeof *y);
    for (int64_t i = min(row / rows->stride, rows->output - 1); i >= 0; i--) {
      int64_t u = row - i * rows->stride;
      if (u >= rows->filter) break;
      const float *x = (const float *)call->inputs[0] + (batch * rows->output + i) * input_length;
      if (stamps_tile) {
        const float *end = y + (share.end - unit) * output_length;
        stamp_row(p, x, u, (Stamps){y, end, stamp_length, biases});
      } else {
        stamp_row(p, x, u, (Stamps){scratch, scratch + columns->output * p->pitch, p->pitch, NULL});
        add_stamps(p, scratch, y);
      }
    }
  }
}

VECTOR_KERNEL(transpose_convolution) {
  const TransposeConvolution *p = params;
  pack_weights(p, inputs[1], inputs[2]);
  run_shared(convolve_rows, &(Call){inputs, outputs, params}, p->batches * p->rows.size,
             p->threads);
  return 0;
}
