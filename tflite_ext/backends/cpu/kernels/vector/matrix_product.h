/* The integer matrix product behind convolutions, dense layers and BATCH_MATMUL. A row of its
 * first operand is one window of a staged band, so no window is copied. */
#pragma once

#include "../threads.h"
#include "matrix_results.h"

/* The results' rows are shared out in bands. A matrix is an image that is one pixel wide. */
typedef struct {
  int64_t count, rows;   /* the bands of an image, and the rows of results in each */
  int64_t height, width; /* of an image of results */
  int64_t stride, span;  /* of the windows, in rows of the input */
  int64_t pitch;         /* of `scratch`, for each thread; 0 where the stack has room */
  char *scratch;
} Bands;

typedef struct {
  int64_t threads, units; /* a unit is one panel of one band */
  int64_t input_place;    /* the weights are input 1 */
  Input input;
  Weights weights;
  Results results;
  Bands bands;
  const int32_t *windows; /* where each starts in a staged band, in bytes */
  int64_t group_bytes;    /* from the staged input of one group to that of the next */
  /* 32-bit sums hold only so many runs. Each chunk of them ends before this run. */
  int64_t chunks;
  const int32_t *chunk_ends;
  /* For weights that vary: the operands of each product, and the packed bytes for each thread. */
  const int64_t *input_order, *weights_order;
  int64_t packed_pitch;
} Product;

INLINE char *stage_of(const Bands *bands, Share share, char *stack) {
  return bands->pitch ? bands->scratch + share.index * bands->pitch : stack;
}

/* Stages what a band reads, and returns its rows of results. */
INLINE int64_t stage_windows(const Bands *bands, const Input *in, const char *x, int64_t image,
                             int64_t top, char *to, Layout layout) {
  int64_t rows = min(bands->rows, bands->height - top);
  stage_band(in, x, image, top * bands->stride, (rows - 1) * bands->stride + bands->span, to,
             layout);
  return rows;
}

OUTLINE void carry_sums(const Sums *b, const double *bias, double factor, double *totals) {
  for (int64_t r = 0; r < b->height; r++, totals += PANEL_COLUMNS) {
    for (int64_t c = 0; c < b->width; c += LANES_64) {
      f64v earlier = (f64v)load(bias ? bias + c : totals + c);
      store(totals + c, (Vector)(earlier + load_as_f64((int32_t *)b->sums[r] + c) * factor));
    }
  }
}

INLINE void multiply_in_chunks(const Product *p, Factors f, const int32_t *windows, Sums *b) {
  Multiply multiply = MULTIPLIES[b->layout][vectors_for(b->width) - 1];
  _Alignas(64) double totals[BLOCK_ROWS * PANEL_COLUMNS];
  for (int64_t chunk = 0, run = 0; chunk < p->chunks; run = p->chunk_ends[chunk++]) {
    if (chunk) {
      const double *bias = chunk == 1 ? p->results.wide_bias + b->column : NULL;
      carry_sums(b, bias, run <= p->weights.high_runs ? 256 : 1, totals);
    }
    f.begins = p->weights.begins + run, f.ends = p->weights.ends + run;
    f.runs = p->chunk_ends[chunk] - run;
    f.lanes = multiply(&f, windows, b->height, b->sums);
  }
  b->earlier = p->chunks > 1 ? totals : NULL;
  write_results(&p->results, b);
}

static void product_share(const Call *call, Share share) {
  const Product *p = call->params;
  const Weights *w = &p->weights;
  const Bands *bands = &p->bands;
  const char *x = call->inputs[p->input_place];
  _Alignas(64) char stack[STACK_STAGE_BYTES];
  BlockRow sums[BLOCK_ROWS];
  char *staged = stage_of(bands, share, stack), *packed = w->packed + share.index * p->packed_pitch;
  int64_t each = w->groups * w->panels, size = size_of(p->results.type), matrix = -1;
  for (int64_t unit = share.begin, band = unit / each; unit < share.end; band++) {
    int64_t image = band / bands->count, top = band % bands->count * bands->rows;
    if (p->weights_order && matrix != p->weights_order[image]) {
      matrix = p->weights_order[image];
      const char *matrices = call->inputs[1];
      pack_group(w, matrices + matrix * w->count * size_of(w->type), 0, packed);
    }
    int64_t source = p->input_order ? p->input_order[image] : image;
    int64_t count =
        bands->width * stage_windows(bands, &p->input, x, source, top, staged, w->layout);
    int64_t first = (image * bands->height + top) * bands->width;
    for (; unit < min(share.end, (band + 1) * each); unit++) {
      int64_t own = unit - band * each, group = w->groups > 1 ? own / w->panels : 0;
      int64_t panel = own - group * w->panels;
      Sums b = {.sums = sums, .width = panel_width(w, panel), .layout = w->layout};
      b.column = group * w->columns + panel * PANEL_COLUMNS;
      Factors f = whole_panel(w, panel_at(w, packed, group, panel), vectors_for(b.width),
                              staged + group * p->group_bytes);
      if (p->results.type == F32) {
        b.weight_sums = f.starts, f.starts = NO_STARTS;
        b.range_step = p->input.quantizer.is_by_row;
      }
      for (int64_t row = 0; row < count; row += BLOCK_ROWS) {
        b.height = min(count - row, BLOCK_ROWS);
        b.y = (char *)call->outputs[0] + ((first + row) * p->results.columns + b.column) * size;
        b.ranges = range_of(&p->input, source, top + row);
        multiply_in_chunks(p, f, p->windows + row, &b);
      }
    }
  }
}

INLINE int run_product(void *const *inputs, void *const *outputs, const Product *p) {
  if (!p->weights_order) pack_once(&p->weights, inputs[1]);
  if (!outputs) return 0;
  if (!find_ranges(&p->input.quantizer, inputs[p->input_place])) return p->input.quantizer.refusal;
  run_shared(product_share, &(Call){inputs, outputs, p}, p->units, p->threads);
  return 0;
}

VECTOR_KERNEL(matrix_product) { return run_product(inputs, outputs, params); }

/* A transposed convolution is one convolution for each place in a cell of its strides. Their
 * results lie side by side in `cells`, and are then moved to their places. */
typedef struct {
  Product product;
  int64_t images, height, line; /* of the output; a line is in bytes */
  int64_t cell_height, cell_line, above, before;
  char *cells;
} TransposedProduct;

VECTOR_KERNEL(transposed_product) {
  const TransposedProduct *p = params;
  const Bands *bands = &p->product.bands;
  if (!outputs) return run_product(inputs, NULL, &p->product);
  run_product(inputs, &(void *){p->cells}, &p->product);
  char *y = outputs[0];
  int64_t cell_bytes = p->cell_height * p->cell_line;
  for (int64_t image = 0; image < p->images; image++) {
    for (int64_t row = p->above; row < p->above + p->height; row++) {
      int64_t first = (image * bands->height + row / p->cell_height) * bands->width;
      const char *from = p->cells + first * cell_bytes + row % p->cell_height * p->cell_line;
      for (int64_t left = p->line, skip = p->before; left; skip = 0, from += cell_bytes) {
        int64_t bytes = min(left, p->cell_line - skip);
        memcpy(y, from + skip, bytes);
        y += bytes, left -= bytes;
      }
    }
  }
  return 0;
}
