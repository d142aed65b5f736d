/* Pooling in one pass, cell by cell in row-major order. The fastest way for small windows. */
#pragma once

#include "pool_cells.h"

/* `groups` of `length` bytes of output, whose windows all have the same real cells and divisor.
 * At stride 1 neighbouring windows form one group, so that vectors span pixels. */
typedef struct {
  const char *x;
  char *y;
  int64_t groups, length, x_step;
  int64_t rows, columns, row_step, column_step;
  int64_t divisor;
} Windows;

typedef struct {
  Vector start, divisor, low, high;
} Constants;

INLINE Constants constants_of(const Pool *pool, const Windows *w, Reduction r) {
  Constants k = {empty_total(r), {0}, splat_as(pool->low, r.total), splat_as(pool->high, r.total)};
  if (r.kind != MAX && r.total == F32) k.divisor = (Vector)splat_f32(w->divisor);
  if (r.kind != MAX && r.total == I16) {
    /* Slightly more than the reciprocal, so that ties go away from zero. Exact up to 9 cells. */
    k.divisor = (Vector)splat_16(min(32768 / (int)w->divisor + 1, INT16_MAX));
    k.start =
        (Vector)splat_16((w->divisor - w->rows * w->columns) * pool->rescale.input_zero_point);
  }
  return k;
}

INLINE Vector window_result(Vector total, const Constants *k, Reduction r) {
  if (r.total == F32) total = (Vector)float_result((f32v)total, (f32v)k->divisor, r);
  if (r.total == I16 && r.kind != MAX) total = (Vector)multiply_q15((i16v)total, (i16v)k->divisor);
  return clamp_as(total, k->low, k->high, r.total);
}

/* For any windows, up to the very ends of the tensors. */
INLINE void pool_carefully(const Pool *pool, const Row *row, Windows w, Reduction r) {
  Constants k = constants_of(pool, &w, r);
  const char *x_end = row->x_end, *y_end = row->y_end;
  Vector spare;
  for (int64_t group = 0; group < w.groups; group++)
    for (int64_t i = 0; i < w.length; i += lanes_of(r) * size_of(r.cell)) {
      Vector total = k.start;
      for (int64_t u = 0; u < w.rows; u++)
        for (int64_t v = 0; v < w.columns; v++) {
          const char *cell = w.x + group * w.x_step + u * w.row_step + v * w.column_step + i;
          total = combine(total, read_cells(readable(cell, x_end, &spare), (i32v){0}, r), r);
        }
      write_cells_before(w.y + group * w.length + i, y_end, window_result(total, &k, r), r);
    }
}

/* For windows of a constant size, whose last vectors can spill harmlessly. */
INLINE void pool_unrolled(const Pool *pool, Windows w, int rows, int columns, Reduction r) {
  Constants k = constants_of(pool, &w, r);
  for (int64_t group = 0; group < w.groups; group++, w.x += w.x_step, w.y += w.length)
    for (int64_t i = 0; i < w.length; i += lanes_of(r) * size_of(r.cell)) {
      Vector total = k.start;
      UNROLLED for (int u = 0; u < rows; u++) UNROLLED for (int v = 0; v < columns; v++) total =
          combine(total, read_cells(w.x + u * w.row_step + v * w.column_step + i, (i32v){0}, r), r);
      write_cells(w.y + i, window_result(total, &k, r), r);
    }
}

/* Takes off the end of `w` what lies within a vector of either tensor's end, and returns it. */
INLINE Windows split_off_end(Windows *w, const Row *row) {
  const char *last_cell = w->x + (w->rows - 1) * w->row_step + (w->columns - 1) * w->column_step;
  int64_t x_room = row->x_end - last_cell, y_room = row->y_end - w->y;
  Windows end = *w;
  if (w->groups == 1) {
    w->length = min(w->length, min(x_room, y_room) / VECTOR_BYTES * VECTOR_BYTES);
    end.x += w->length, end.y += w->length, end.length -= w->length;
    return end;
  }
  int64_t reach = (w->length + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
  while (w->groups && ((w->groups - 1) * w->x_step + reach > x_room ||
                       (w->groups - 1) * w->length + reach > y_room))
    w->groups--;
  end.groups -= w->groups;
  if (end.groups) end.x += w->groups * w->x_step, end.y += w->groups * w->length;
  return end;
}

INLINE void pool_windows(const Pool *pool, const Row *row, Windows w, Reduction r) {
  if (!r.rounds_to_f16 && w.rows >= 2 && w.rows <= 3 && w.columns >= 2 && w.columns <= 3) {
    Windows end = split_off_end(&w, row);
    if (w.rows == 2 && w.columns == 2) pool_unrolled(pool, w, 2, 2, r);
    if (w.rows == 2 && w.columns == 3) pool_unrolled(pool, w, 2, 3, r);
    if (w.rows == 3 && w.columns == 2) pool_unrolled(pool, w, 3, 2, r);
    if (w.rows == 3 && w.columns == 3) pool_unrolled(pool, w, 3, 3, r);
    if (!end.groups || !end.length) return;
    w = end;
  }
  pool_carefully(pool, row, w, r);
}

INLINE void pool_row_directly(const Pool *pool, const Row *row, Reduction r) {
  const Axis *columns = &pool->columns;
  int64_t pixel = pool->channels * size_of(r.cell);
  for (int64_t j = 0, alike; j < columns->output; j += alike) {
    alike = j == columns->whole_begin ? columns->whole_end - j : 1;
    Windows w = {
        .x = row->top + columns->first[j] * pixel,
        .y = row->y + j * pixel,
        .groups = columns->stride == 1 ? 1 : alike,
        .length = columns->stride == 1 ? alike * pixel : pixel,
        .x_step = columns->stride * pixel,
        .rows = pool->rows.count[row->index],
        .columns = columns->count[j],
        .row_step = pool->rows.dilation * row->x_length,
        .column_step = columns->dilation * pixel,
        .divisor = pool->row_divisors[row->index] * pool->column_divisors[j],
    };
    pool_windows(pool, row, w, r);
  }
}

typedef void (*RowFunction)(const Pool *pool, const Row *row);

INLINE void pool_directly(const Call *call, Share share, RowFunction pool_row, Type cell) {
  Row row = first_row(call, share, cell);
  do pool_row(call->params, &row);
  while (advance(&row, call->params));
}
