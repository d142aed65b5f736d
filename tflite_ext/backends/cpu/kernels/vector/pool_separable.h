/* Pooling one axis at a time, at a cost that hardly depends on the window. For each output row,
 * the input rows are folded into a line of totals, and then the line is folded across. Both treat
 * a row as one flat run, so few channels, or NCHW's single one, still fill the vectors. */
#pragma once

#include "pool_blocks.h"
#include "pool_finish.h"
#include "pool_fold.h"
#include "signed_zeros.h"

typedef struct {
  Pool pool;
  const float *factors;
  int64_t queues_rows;  /* windows overlap enough for a `Queue` to pay */
  int64_t padded_width; /* pixels of the line with its padding; 0 to fold each window by itself */
  int64_t pitch;        /* bytes from one scratch row to the next */
  int64_t scratch_rows; /* for each thread */
  char *scratch;
} Separable;

typedef struct {
  Reduction reduction;
  Fold fold_cells, fold_totals;
  Extend extend;
  Finish finish;
  const Direct *in_order; /* for float maxima, where both zeros tie; else NULL */
} Passes;

enum { LINE, PARTIAL, TOTALS, RUNNING, SUFFIXES }; /* the scratch rows */
enum { ROWS_AT_ONCE = 8, LONGEST_PLAIN_FOLD = 6 };

/* The input rows of the current window, in two parts. For each row from `oldest` up to `pivot`,
 * scratch has its total with the later ones. RUNNING has the total from `pivot` up to `newest`.
 * Nothing is ever subtracted, so this serves maxima, and float sums keep their accuracy. */
typedef struct {
  const char *image;
  int64_t oldest, pivot, newest;
} Queue;

typedef struct {
  const Separable *params;
  const Passes *passes;
  char *scratch;
  int64_t pixel; /* bytes of one pixel's totals */
  Vector empty;
  Row row;
  Queue queue;
  const char *scanned, *negative_zero; /* the input searched so far, and its last row with -0 */
} Sweep;

INLINE char *scratch_row(const Sweep *s, int64_t index) {
  return s->scratch + index * s->params->pitch;
}

INLINE void fill_empty(const Sweep *s, char *to, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) store(to + at, s->empty);
}

INLINE Cells input_row(const Sweep *s, int64_t index) {
  const Pool *pool = &s->params->pool;
  return (Cells){s->row.image + index * s->row.x_length, s->row.x_end,
                 pool->columns.size * pool->channels, pool->rescale.input_zero_point};
}

static void fold_down(const Sweep *s, char *to, const char *prior, int64_t first, int64_t count) {
  int64_t dilation = s->params->pool.rows.dilation;
  /* A few rows at a time, which is as many as the prefetcher follows. */
  for (int64_t done = 0; done < count; done += ROWS_AT_ONCE, prior = to) {
    Cells cells = input_row(s, first + done * dilation);
    s->passes->fold_cells(to, prior, &cells, dilation * s->row.x_length,
                          min(count - done, ROWS_AT_ONCE));
  }
}

static void fold_down_queued(Sweep *s, char *line, int64_t first, int64_t count) {
  Queue *queue = &s->queue;
  int64_t end = first + count;
  char *running = scratch_row(s, RUNNING);
  if (queue->image != s->row.image || first >= queue->pivot) {
    *queue = (Queue){s->row.image, first, end - 1, end - 1};
    fill_empty(s, running, s->params->pool.columns.size * s->pixel);
    if (count == 1)
      fill_empty(s, scratch_row(s, SUFFIXES), s->params->pool.columns.size * s->pixel);
    const char *later = NULL;
    for (int64_t i = count - 2; i >= 0; i--) {
      fold_down(s, scratch_row(s, SUFFIXES + i), later, first + i, 1);
      later = scratch_row(s, SUFFIXES + i);
    }
  }
  const char *suffix = scratch_row(s, SUFFIXES + first - queue->oldest);
  Cells newest = input_row(s, end - 1);
  if (queue->newest == end) {
    Cells totals = {running, running + s->params->pitch, newest.count, 0};
    s->passes->fold_totals(line, suffix, &totals, 0, 1);
  } else {
    fold_down(s, running, running, queue->newest, end - 1 - queue->newest);
    s->passes->extend(line, running, suffix, &newest);
    queue->newest = end;
  }
}

INLINE void fold_pixels(const Sweep *s, char *to, const char *prior, const char *from,
                        int64_t pixels, int64_t spacing, int64_t taps) {
  Cells totals = {from, scratch_row(s, RUNNING), pixels * s->params->pool.channels, 0};
  s->passes->fold_totals(to, prior, &totals, spacing * s->pixel, taps);
}

/* Folds the window at every position of the padded line. A long window is folded as a few groups
 * of neighbouring taps, whose totals all positions share. */
static void fold_across(const Sweep *s) {
  const Axis *columns = &s->params->pool.columns;
  int64_t positions = (columns->output - 1) * columns->stride + 1;
  int64_t taps = columns->filter, spacing = columns->dilation;
  char *partial = scratch_row(s, PARTIAL), *totals = scratch_row(s, TOTALS);
  const char *from = scratch_row(s, LINE), *leftover = NULL;
  while (taps > LONGEST_PLAIN_FOLD) {
    int64_t group = 3;
    while (group < LONGEST_PLAIN_FOLD && (group + 1) * (group + 1) <= taps) group++;
    int64_t rest = taps % group;
    const char *rest_from = from + (taps - rest) * spacing * s->pixel;
    if (rest == 1 && from != partial) {
      leftover = rest_from;
    } else if (rest) {
      fold_pixels(s, totals, leftover, rest_from, positions, spacing, rest);
      leftover = totals;
    }
    taps /= group;
    fold_pixels(s, partial, NULL, from, positions + (taps - 1) * group * spacing, spacing, group);
    from = partial, spacing *= group;
  }
  fold_pixels(s, totals, leftover, from, positions, spacing, taps);
}

/* Keeps the positions at which a window starts. */
static void apply_stride(const Sweep *s, char *to, const char *from) {
  const Axis *columns = &s->params->pool.columns;
  int64_t pixel = s->pixel, step = columns->stride * pixel;
  const char *end = to + columns->output * pixel;
  if (columns->stride == 2 && (pixel == 1 || pixel == 2 || pixel == 4)) {
    for (; to < end; to += VECTOR_BYTES, from += 2 * VECTOR_BYTES)
      store(to, even_lanes(load(from), load(from + VECTOR_BYTES), pixel));
  } else if (pixel <= 16) {
    for (; to < end; to += pixel, from += step) memcpy(to, from, 16);
  } else {
    for (; to < end; to += pixel, from += step)
      for (int64_t at = 0; at < pixel; at += VECTOR_BYTES) store(to + at, load(from + at));
  }
}

/* Returns the totals of the current output row. */
static const char *fold_row(Sweep *s) {
  const Separable *p = s->params;
  const Axis *rows = &p->pool.rows, *columns = &p->pool.columns;
  char *line = scratch_row(s, LINE) + (p->padded_width ? columns->before * s->pixel : 0);
  char *totals = scratch_row(s, TOTALS);
  if (p->queues_rows) {
    fold_down_queued(s, line, rows->first[s->row.index], rows->count[s->row.index]);
  } else {
    fold_down(s, line, NULL, rows->first[s->row.index], rows->count[s->row.index]);
  }
  if (!p->padded_width) {
    for (int64_t j = 0; j < columns->output; j++)
      fold_pixels(s, totals + j * s->pixel, NULL, line + columns->first[j] * s->pixel, 1,
                  columns->dilation, columns->count[j]);
    return totals;
  }
  store(line + columns->size * s->pixel, s->empty); /* over the surplus lanes */
  fold_across(s);
  if (columns->stride == 1) return totals;
  apply_stride(s, scratch_row(s, PARTIAL), totals);
  return scratch_row(s, PARTIAL);
}

/* Whether the current windows' rows may hold a -0. Each row is searched once. */
static bool reads_negative_zero(Sweep *s) {
  const Axis *rows = &s->params->pool.rows;
  const Row *row = &s->row;
  const char *bottom = row->top + (rows->count[row->index] - 1) * rows->dilation * row->x_length;
  const char *next = rows->dilation == 1 && s->scanned > row->top ? s->scanned : row->top;
  for (; next <= bottom; next += row->x_length)
    if (holds_negative_zero(next, row->x_length, row->x_end, s->passes->reduction.cell))
      s->negative_zero = next;
  s->scanned = next;
  return s->negative_zero && s->negative_zero >= row->top;
}

static void pool_separably(const Call *call, Share share, const Passes *passes) {
  const Separable *p = call->params;
  Sweep s = {
      .params = p,
      .passes = passes,
      .scratch = p->scratch + share.index * p->scratch_rows * p->pitch,
      .pixel = p->pool.channels * size_of(passes->reduction.total),
      .empty = empty_total(passes->reduction),
      .row = first_row(call, share, passes->reduction.cell),
      .scanned = call->inputs[0],
  };
  fill_empty(&s, scratch_row(&s, LINE), p->padded_width * s.pixel);
  do {
    const char *totals = fold_row(&s);
    if (passes->in_order && reads_negative_zero(&s) &&
        holds_zero(totals, p->pool.columns.output * s.pixel)) {
      pool_band(&p->pool, &s.row, 1, passes->in_order);
    } else {
      passes->finish(&p->pool, &s.row, totals, p->factors);
    }
  } while (advance(&s.row, &p->pool, 1));
}
