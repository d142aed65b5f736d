/* The depthwise convolution. The rows of a window are interleaved into planes, so that a lane has
 * two or four rows of one channel, and one multiplication serves them all. */
#pragma once

#include "matrix_product.h"

/* A run of the weights is one lane: one column of the window, in one plane. */
typedef struct {
  int64_t threads, units; /* a unit is one band */
  Input input;
  Weights weights;
  Results results;
  Bands bands;
  int64_t filter_height, dilation;
  int64_t planes_at, plane_bytes; /* after the staged band */
  int64_t window_bytes;           /* in a plane, from one window to the next */
} Depthwise;

INLINE void interleave_rows(i32v *to, const char *from, int64_t step, int64_t count, int rows,
                            Layout layout) {
  for (int64_t i = 0; i < count; i += LANES_32) {
    i32v lanes = {0};
    UNROLLED for (int r = 0; r < rows; r++) {
      const char *row = from + r * step + i * staged_size(layout);
      i32v values = layout == QUADS ? widen_8_to_32(row, U8) : widen_16_to_32(row);
      /* A sign that spreads into an unused half is multiplied by zero. */
      lanes = layout == QUADS || !r ? lanes | shifted_left(values, 8 * r) : pair_of(lanes, values);
    }
    *to++ = lanes;
  }
}

INLINE void fill_planes(const Depthwise *p, char *plane, const char *top, Layout layout) {
  int64_t depth = 4 / staged_size(layout), count = p->input.pitch;
  int64_t step = p->dilation * count * staged_size(layout);
  for (int64_t row = 0; row < p->filter_height; row += depth, plane += p->plane_bytes) {
    const char *from = top + row * step;
    switch (min(p->filter_height - row, depth)) {
      case 1: interleave_rows((i32v *)plane, from, step, count, 1, layout); break;
      case 2: interleave_rows((i32v *)plane, from, step, count, 2, layout); break;
      case 3: interleave_rows((i32v *)plane, from, step, count, 3, QUADS); break;
      default: interleave_rows((i32v *)plane, from, step, count, 4, QUADS);
    }
  }
}

enum { MOST_HELD_TAPS = 10 };

/* One vector of channels, with the weights in registers. */
INLINE void sum_few_taps(const Factors *f, int64_t step, int64_t count, int64_t v, int64_t vectors,
                         BlockRow *block, int taps, Layout layout) {
  i32v w[MOST_HELD_TAPS], start = f->starts[v];
  int64_t offsets[MOST_HELD_TAPS];
  UNROLLED for (int t = 0; t < taps; t++) {
    w[t] = ((const i32v *)f->lanes)[t * vectors + v];
    offsets[t] = f->begins[t];
  }
  const char *at = f->staged + v * VECTOR_BYTES;
  for (int64_t i = 0; i < count; i++, at += step) {
    i32v sum = start;
    OPAQUE(at);
    UNROLLED for (int t = 0; t < taps; t++) {
      sum = add_products(sum, (i32v)load(at + offsets[t]), w[t], layout);
    }
    block[i][v] = sum;
  }
}

/* Four windows at a time. Those past the last one repeat it. */
INLINE void sum_many_taps(const Factors *f, int64_t step, int64_t count, int64_t v, int64_t vectors,
                          BlockRow *block, Layout layout) {
  for (int64_t first = 0; first < count; first += 4) {
    const char *at[4];
    i32v sums[4];
    UNROLLED for (int i = 0; i < 4; i++) {
      at[i] = f->staged + v * VECTOR_BYTES + min(first + i, count - 1) * step;
      sums[i] = f->starts[v];
    }
    for (int64_t t = 0; t < f->runs; t++) {
      i32v w = ((const i32v *)f->lanes)[t * vectors + v];
      UNROLLED for (int i = 0; i < 4; i++) {
        sums[i] = add_products(sums[i], (i32v)load(at[i] + f->begins[t]), w, layout);
      }
    }
    UNROLLED for (int i = 0; i < 4; i++) block[first + i][v] = sums[i];
  }
}

INLINE void sum_taps(const Factors *f, int64_t step, const Sums *b, Layout layout) {
  int64_t vectors = vectors_for(b->width);
  int three_by_three = layout == QUADS ? 3 : 6, five_by_five = 10;
  for (int64_t v = 0; v < vectors; v++) {
    if (f->runs == three_by_three) {
      sum_few_taps(f, step, b->height, v, vectors, b->sums, three_by_three, layout);
    } else if (layout == QUADS && f->runs == five_by_five) {
      sum_few_taps(f, step, b->height, v, vectors, b->sums, five_by_five, layout);
    } else {
      sum_many_taps(f, step, b->height, v, vectors, b->sums, layout);
    }
  }
}

INLINE void depthwise_band(const Call *call, int64_t band, char *staged, Layout layout) {
  const Depthwise *p = call->params;
  const Weights *w = &p->weights;
  const Bands *bands = &p->bands;
  BlockRow sums[BLOCK_ROWS];
  char *planes = staged + p->planes_at;
  int64_t image = band / bands->count, top = band % bands->count * bands->rows;
  int64_t rows = stage_windows(bands, &p->input, call->inputs[0], image, top, staged, layout);
  int64_t size = size_of(p->results.type);
  Sums b = {.sums = sums, .ranges = range_of(&p->input, image, 0), .layout = layout};
  for (int64_t row = 0; row < rows; row++) {
    fill_planes(p, planes, staged + row * bands->stride * p->input.pitch * staged_size(layout),
                layout);
    int64_t first = (image * bands->height + top + row) * bands->width;
    for (int64_t left = 0; left < bands->width; left += BLOCK_ROWS) {
      b.height = min(bands->width - left, BLOCK_ROWS);
      for (int64_t panel = 0; panel < w->panels; panel++) {
        b.column = panel * PANEL_COLUMNS, b.width = panel_width(w, panel);
        b.y = (char *)call->outputs[0] + ((first + left) * w->columns + b.column) * size;
        Factors f = whole_panel(w, panel_at(w, w->packed, 0, panel), vectors_for(b.width),
                                planes + left * p->window_bytes + 4 * b.column);
        if (b.ranges) b.weight_sums = f.starts, f.starts = NO_STARTS;
        sum_taps(&f, p->window_bytes, &b, layout);
        write_results(&p->results, &b);
      }
    }
  }
}

static void depthwise_share(const Call *call, Share share) {
  const Depthwise *p = call->params;
  _Alignas(64) char stack[STACK_STAGE_BYTES];
  char *staged = stage_of(&p->bands, share, stack);
  for (int64_t band = share.begin; band < share.end; band++) {
#ifdef DOT_PRODUCT
    if (p->weights.layout == QUADS) {
      depthwise_band(call, band, staged, QUADS);
      continue;
    }
#endif
    depthwise_band(call, band, staged, PAIRS);
  }
}

VECTOR_KERNEL(depthwise) {
  const Depthwise *p = params;
  pack_once(&p->weights, inputs[1]);
  if (!outputs) return 0;
  if (!find_ranges(&p->input.quantizer, inputs[0])) return p->input.quantizer.refusal;
  run_shared(depthwise_share, &(Call){inputs, outputs, p}, p->units, p->threads);
  return 0;
}
