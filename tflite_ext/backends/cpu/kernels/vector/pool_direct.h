/* Pooling in one pass over each window. The fastest way for small windows. */
#pragma once

#include "pool_cells.h"

/* A rectangle of output pixels whose windows have the same real cells and the same divisor. */
typedef struct {
  const char *x;
  char *y;
  int64_t height, width;
  int64_t rows, columns, divisor;
} Block;

typedef void (*BlockFunction)(const Pool *pool, const Row *row, const Block *block);

/* How a row of a block is covered with vectors: in `count` runs of `length` output bytes. At
 * stride 1 the row is a single run. So it is with one channel at stride 2, where two vectors of
 * totals are `halved` into one. Otherwise each pixel is a run. */
typedef struct {
  int64_t count, length, x_step;
  bool is_halved;
} Runs;

INLINE Runs runs_of(const Pool *pool, int64_t width, bool may_halve, Type cell) {
  int64_t pixel = pool->channels * size_of(cell), stride = pool->columns.stride;
  bool is_halved = may_halve && stride == 2 && pool->channels == 1;
  if (stride == 1 || is_halved) return (Runs){1, width * pixel, 0, is_halved};
  return (Runs){width, pixel, stride * pixel, false};
}

typedef struct {
  Vector start, divisor, low, high;
  int64_t row_step, column_step;
} Constants;

INLINE Constants constants_of(const Pool *pool, const Row *row, const Block *block, Reduction r) {
  Constants k = {
      .start = empty_total(r),
      .low = splat_as(pool->low, r.total),
      .high = splat_as(pool->high, r.total),
      .row_step = pool->rows.dilation * row->x_length,
      .column_step = pool->columns.dilation * pool->channels * size_of(r.cell),
  };
  if (r.kind != MAX && r.total == F32) k.divisor = (Vector)splat_f32(block->divisor);
  if (r.kind != MAX && r.total == I16) {
    /* Slightly more than the reciprocal, so that ties go away from zero. Exact up to 9 cells. */
    k.divisor = (Vector)splat_16(min(32768 / (int)block->divisor + 1, INT16_MAX));
    int64_t padding = block->divisor - block->rows * block->columns;
    k.start = (Vector)splat_16(padding * pool->rescale.input_zero_point);
  }
  return k;
}

INLINE Vector window_result(Vector total, const Constants *k, Reduction r) {
  if (r.total == F32) total = (Vector)float_result((f32v)total, (f32v)k->divisor, r);
  if (r.total == I16 && r.kind != MAX) total = (Vector)multiply_q15((i16v)total, (i16v)k->divisor);
  return clamp_as(total, k->low, k->high, r.total);
}

/* For any block: cell by cell in row-major order, and writing nothing outside the block. */
INLINE void pool_carefully(const Pool *pool, Row row, Block block, Reduction r) {
  Constants k = constants_of(pool, &row, &block, r);
  Runs runs = runs_of(pool, block.width, false, r.cell);
  Vector spare;
  for (int64_t i = 0; i < block.height; i++)
    for (int64_t run = 0; run < runs.count; run++) {
      const char *x = block.x + i * pool->rows.stride * row.x_length + run * runs.x_step;
      char *y = block.y + i * row.y_length + run * runs.length;
      for (int64_t at = 0; at < runs.length; at += cell_bytes(r)) {
        Vector total = k.start;
        for (int64_t u = 0; u < block.rows; u++)
          for (int64_t v = 0; v < block.columns; v++) {
            const char *cell = x + at + u * k.row_step + v * k.column_step;
            total = combine(total, read_cells(readable(cell, row.x_end, &spare), (i32v){0}, r), r);
          }
        write_cells_before(y + at, y + runs.length, window_result(total, &k, r), r);
      }
    }
}

/* Compile-time facts. `stacked` windows, each `shift` rows below the last, share input rows. */
typedef struct {
  int rows, columns;
  bool is_halved;
  int stacked, shift;
} Pattern;

enum { MAX_STACKED = 3 };

/* Only a float maximum uses `start`: it cannot start from a cell, which may be NaN. */
INLINE Vector row_total(const char *x, Vector start, const Constants *k, int columns, Reduction r) {
  OPAQUE(x);
  Vector total = read_cells(x, (i32v){0}, r);
  if (r.kind == MAX && r.total == F32) total = combine(start, total, r);
  UNROLLED for (int v = 1; v < columns; v++) {
    total = combine(total, read_cells(x + v * k->column_step, (i32v){0}, r), r);
  }
  return total;
}

INLINE void window_totals(Vector totals[], const char *x, const Constants *k, Pattern p,
                          Reduction r) {
  UNROLLED for (int u = 0; u < p.rows + (p.stacked - 1) * p.shift; u++) {
    bool continues = r.kind == MAX && r.total == F32 && p.stacked == 1 && u > 0;
    Vector across = row_total(x, continues ? totals[0] : k->start, k, p.columns, r);
    UNROLLED for (int i = 0; i < p.stacked; i++) {
      int tap = u - i * p.shift;
      if (tap == 0) totals[i] = r.kind == AVERAGE ? combine(k->start, across, r) : across;
      if (tap > 0 && tap < p.rows) totals[i] = continues ? across : combine(totals[i], across, r);
    }
    x += k->row_step;
    OPAQUE(x);
  }
}

INLINE void pool_vector(char *y, int64_t y_length, const char *x, const Constants *k, Pattern p,
                        Reduction r) {
  Vector totals[MAX_STACKED], next[MAX_STACKED];
  window_totals(totals, x, k, p, r);
  if (p.is_halved) window_totals(next, x + cell_bytes(r), k, p, r);
  UNROLLED for (int i = 0; i < p.stacked; i++) {
    if (p.is_halved) totals[i] = even_lanes(totals[i], next[i], size_of(r.total));
    write_cells(y + i * y_length, window_result(totals[i], k, r), r);
  }
}

/* A run's last vector overlaps its neighbour, as do a block's last rows. A run that is shorter than
 * a vector spills over what follows. */
INLINE void pool_pattern(const Pool *pool, Row row, Block block, Pattern p, Reduction r) {
  Constants k = constants_of(pool, &row, &block, r);
  Runs runs = runs_of(pool, block.width, true, r.cell);
  int64_t last = max(runs.length - cell_bytes(r), 0), x_row_step = pool->rows.stride * row.x_length;
  for (int64_t i = 0; i < block.height; i += p.stacked) {
    int64_t top = min(i, block.height - p.stacked);
    const char *x = block.x + top * x_row_step;
    char *y = block.y + top * row.y_length, *end = y + runs.count * runs.length;
    for (; y < end; x += runs.x_step, y += runs.length) {
      for (int64_t at = 0; at < last; at += cell_bytes(r))
        pool_vector(y + at, row.y_length, x + (at << p.is_halved), &k, p, r);
      pool_vector(y + last, row.y_length, x + (last << p.is_halved), &k, p, r);
    }
  }
}

INLINE void pool_unstacked(const Pool *pool, Row row, Block block, bool is_halved, Reduction r) {
  switch (10 * block.rows + block.columns) {
    case 22: pool_pattern(pool, row, block, (Pattern){2, 2, is_halved, 1, 0}, r); break;
    case 23: pool_pattern(pool, row, block, (Pattern){2, 3, is_halved, 1, 0}, r); break;
    case 32: pool_pattern(pool, row, block, (Pattern){3, 2, is_halved, 1, 0}, r); break;
    default: pool_pattern(pool, row, block, (Pattern){3, 3, is_halved, 1, 0}, r);
  }
}

/* For windows of 2 or 3 rows and columns. */
INLINE void pool_quickly(const Pool *pool, Row row, Block block, Reduction r) {
  Runs runs = runs_of(pool, block.width, true, r.cell);
  bool can_stack = block.rows == 3 && block.columns == 3 && pool->rows.dilation == 1 &&
                   runs.length >= cell_bytes(r);
  if (runs.is_halved) {
    pool_unstacked(pool, row, block, true, r);
  } else if (can_stack && pool->rows.stride == 1 && block.height >= 3) {
    pool_pattern(pool, row, block, (Pattern){3, 3, false, 3, 1}, r);
  } else if (can_stack && pool->rows.stride == 2 && block.height >= 2) {
    pool_pattern(pool, row, block, (Pattern){3, 3, false, 2, 2}, r);
  } else {
    pool_unstacked(pool, row, block, false, r);
  }
}
