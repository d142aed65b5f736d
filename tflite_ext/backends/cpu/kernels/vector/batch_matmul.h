/* BATCH_MATMUL of int8 values, as `BatchMatMulPlan.apply` does it. Both matrices are widened to 16
 * bits without their zero points, and multiplied two steps of the depth at a time. */
#pragma once

#include "../threads.h"
#include "fixed_point.h"

/* The results that are summed together, in registers. */
enum { BLOCK_ROWS = 4, BLOCK_VECTORS = 2, PANEL_COLUMNS = BLOCK_VECTORS * LANES_32 };

typedef struct {
  int64_t zero_point, is_transposed, count;
  const int64_t *order; /* which of the `count` matrices goes into each product */
} Matrices;

typedef struct {
  int64_t threads, blocks; /* of rows, in all the products */
  int64_t rows, depth, columns;
  Matrices first, second;
  Rescale result;
  int64_t row_pitch, pitch;
  int16_t *scratch; /* for each thread, a block of widened rows and then the second matrix */
} BatchMatMul;

/* Lays the second matrix out in panels. Each lane holds two neighbours of one column. At an odd
 * depth the last neighbour is 0, which cancels whatever lies past the end of a widened row. */
INLINE void pack_columns(const BatchMatMul *p, int16_t *restrict to, const int8_t *from,
                         const char *end) {
  int64_t depth = p->depth, columns = p->columns, padded_depth = depth + depth % 2;
  int16_t zero = p->second.zero_point;
  if (p->second.is_transposed) {
    for (int64_t c = 0; c < columns; c++, from += depth) {
      int16_t *lane = to + (c - c % PANEL_COLUMNS) * padded_depth + 2 * (c % PANEL_COLUMNS);
      for (int64_t k = 0; k < depth; k += LANES_16) {
        Vector spare;
        i16v wide = widen_8_to_16(readable((const char *)from + k, end, &spare), I8) - zero;
        int64_t pairs = min(padded_depth - k, LANES_16) / 2;
        PARTLY_UNROLLED for (int64_t i = 0; i < pairs; i++, lane += 2 * PANEL_COLUMNS) {
          memcpy(lane, (const int32_t *)&wide + i, 4);
        }
      }
      if (depth % 2) lane[1 - 2 * PANEL_COLUMNS] = 0;
    }
    return;
  }
  for (int64_t c = 0; c < columns; c += LANES_32) {
    int16_t *lanes = to + (c - c % PANEL_COLUMNS) * padded_depth + 2 * (c % PANEL_COLUMNS);
    const char *row = (const char *)from + c;
    for (int64_t k = 0; k < depth; k += 2, lanes += 2 * PANEL_COLUMNS) {
      Vector spare;
      i32v even = widen_8_to_32(readable(row + k * columns, end, &spare), I8) - zero, odd = {0};
      if (k + 1 < depth)
        odd = widen_8_to_32(readable(row + (k + 1) * columns, end, &spare), I8) - zero;
      store(lanes, (Vector)((even & 0xffff) | shifted_left(odd, 16)));
    }
  }
}

INLINE void widen_row(const BatchMatMul *p, int16_t *restrict to, const int8_t *matrix, int64_t row,
                      const char *end) {
  int64_t depth = p->depth, rows = p->rows;
  int16_t zero = p->first.zero_point;
  if (p->first.is_transposed) {
    for (int64_t k = 0; k < depth; k++) to[k] = matrix[k * rows + row] - zero;
    return;
  }
  for (int64_t k = 0; k < depth; k += LANES_16) {
    Vector spare;
    const char *from = (const char *)matrix + row * depth + k;
    store(to + k, (Vector)(widen_8_to_16(readable(from, end, &spare), I8) - zero));
  }
}

/* Writes `height` rows and `width` columns of the result. */
INLINE void multiply_block(const BatchMatMul *p, const int16_t *rows, const int16_t *panel,
                           int8_t *y, int64_t height, int64_t width) {
  i32v sums[BLOCK_ROWS][BLOCK_VECTORS] = {0};
  for (int64_t k = 0; k < p->depth; k += 2, panel += 2 * PANEL_COLUMNS) {
    UNROLLED for (int r = 0; r < BLOCK_ROWS; r++) {
      int32_t pair;
      memcpy(&pair, rows + r * p->row_pitch + k, sizeof pair);
      UNROLLED for (int v = 0; v < BLOCK_VECTORS; v++) {
        sums[r][v] += multiply_pairs((i16v)splat_32(pair), (i16v)load(panel + v * LANES_16));
      }
    }
  }
  SignedMultiplier by = signed_multiplier(&p->result);
  i32v zero = splat_32(p->result.output_zero_point);
  UNROLLED for (int r = 0; r < BLOCK_ROWS; r++) {
    UNROLLED for (int v = 0; v < BLOCK_VECTORS; v++) {
      if (r < height && v * LANES_32 < width)
        store_some_integers(y + r * p->columns + v * LANES_32, rescale(sums[r][v], by) + zero,
                            width - v * LANES_32, I8);
    }
  }
}

INLINE void batch_matmul_share(const Call *call, Share share, Type type) {
  const BatchMatMul p = *(const BatchMatMul *)call->params;
  const int8_t *first = call->inputs[0], *second = call->inputs[1];
  int64_t first_size = p.rows * p.depth, second_size = p.depth * p.columns;
  const char *first_end = (const char *)first + p.first.count * first_size * size_of(type);
  const char *second_end = (const char *)second + p.second.count * second_size * size_of(type);
  int16_t *rows = p.scratch + share.index * p.pitch, *panels = rows + BLOCK_ROWS * p.row_pitch;
  int64_t blocks_each = (p.rows + BLOCK_ROWS - 1) / BLOCK_ROWS, packed = -1;
  for (int64_t block = share.begin; block < share.end; block++) {
    int64_t batch = block / blocks_each, top = block % blocks_each * BLOCK_ROWS;
    int64_t height = min(p.rows - top, BLOCK_ROWS);
    if (packed != p.second.order[batch]) {
      packed = p.second.order[batch];
      pack_columns(&p, panels, second + packed * second_size, second_end);
    }
    const int8_t *matrix = first + p.first.order[batch] * first_size;
    for (int64_t r = 0; r < height; r++)
      widen_row(&p, rows + r * p.row_pitch, matrix, top + r, first_end);
    int8_t *y = (int8_t *)call->outputs[0] + (batch * p.rows + top) * p.columns;
    for (int64_t c = 0; c < p.columns; c += PANEL_COLUMNS)
      multiply_block(&p, rows, panels + c * (p.depth + p.depth % 2), y + c, height, p.columns - c);
  }
}

SHARED_KERNEL(batch_matmul, BatchMatMul, blocks, batch_matmul_share, I8)
