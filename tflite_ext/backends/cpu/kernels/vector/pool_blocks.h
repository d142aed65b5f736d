/* Cuts the output of a direct pool into blocks, and picks the function for each. */
#pragma once

#include "pool_direct.h"

enum { TALLEST_BAND = 12 }; /* its edges and its middle share input, which should stay in cache */

typedef struct {
  Reduction reduction;
  BlockFunction carefully, quickly;
} Direct;

/* Some rows of a share. */
typedef struct {
  const Pool *pool;
  const Direct *direct;
  const Row *row;
  int64_t height, pixel;
} Band;

INLINE Block block_at(const Band *band, int64_t i, int64_t height, int64_t j, int64_t width) {
  const Pool *pool = band->pool;
  const Row *row = band->row;
  return (Block){
      .x = row->top + i * pool->rows.stride * row->x_length + pool->columns.first[j] * band->pixel,
      .y = row->y + i * row->y_length + j * band->pixel,
      .height = height,
      .width = width,
      .rows = pool->rows.count[row->index],
      .columns = pool->columns.count[j],
      .divisor = pool->row_divisors[row->index] * pool->column_divisors[j],
  };
}

INLINE bool has_pattern(const Band *band, Block block) {
  return band->direct->quickly && block.rows >= 2 && block.rows <= 3 && block.columns >= 2 &&
         block.columns <= 3;
}

INLINE Runs runs_in(const Band *band, int64_t width) {
  return runs_of(band->pool, width, true, band->direct->reduction.cell);
}

INLINE bool spills(const Band *band, int64_t width) {
  return runs_in(band, width).length < cell_bytes(band->direct->reduction);
}

/* Whether what spills from output pixel (i, j) stays within the input and the share. */
INLINE bool has_room(const Band *band, int64_t i, int64_t j) {
  const Pool *pool = band->pool;
  Block b = block_at(band, i, 1, j, 1);
  const char *last_cell = b.x + (b.rows - 1) * pool->rows.dilation * band->row->x_length +
                          (b.columns - 1) * pool->columns.dilation * band->pixel;
  return band->row->x_end - last_cell >= 2 * VECTOR_BYTES && band->row->y_end - b.y >= VECTOR_BYTES;
}

INLINE void pool_block(const Band *band, bool is_quick, Block block) {
  if (block.height == 0 || block.width == 0) return;
  (is_quick ? band->direct->quickly : band->direct->carefully)(band->pool, band->row, &block);
}

/* For output columns whose windows are alike. */
static void pool_columns(const Band *band, int64_t begin, int64_t end, bool may_spill) {
  Block all = block_at(band, 0, band->height, begin, end - begin);
  bool does_spill = spills(band, all.width);
  bool is_quick = has_pattern(band, all) && (may_spill || !does_spill);
  if (is_quick && (does_spill || runs_in(band, all.width).is_halved))
    while (all.height && !has_room(band, all.height - 1, end - 1)) all.height--;
  pool_block(band, is_quick, all);
  for (int64_t i = all.height; i < band->height; i++) {
    int64_t split = end - 1;
    while (split > begin && !has_room(band, i, split - 1)) split--;
    if (!does_spill && spills(band, split - begin)) split = begin;
    pool_block(band, true, block_at(band, i, 1, begin, split - begin));
    pool_block(band, false, block_at(band, i, 1, split, end - split));
  }
}

static void pool_edge(const Band *band, int64_t begin, int64_t end, bool may_spill) {
  for (int64_t j = begin; j < end; j++) pool_columns(band, j, j + 1, may_spill);
}

/* The rows must all be whole, unless there is only one. Either the middle or the edges may spill,
 * provided that the other is written afterwards. */
static void pool_band(const Pool *pool, const Row *row, int64_t height, const Direct *direct) {
  Band band = {pool, direct, row, height, pool->channels * size_of(direct->reduction.cell)};
  int64_t begin = pool->columns.whole_begin, end = pool->columns.whole_end;
  bool edges_spill = begin < end && spills(&band, 1) && !spills(&band, end - begin);
  if (begin < end && !edges_spill) pool_columns(&band, begin, end, true);
  pool_edge(&band, end, pool->columns.output, edges_spill);
  pool_edge(&band, 0, begin, edges_spill);
  if (edges_spill) pool_columns(&band, begin, end, false);
}

static void pool_directly(const Call *call, Share share, const Direct *direct) {
  const Pool *pool = call->params;
  Row row = first_row(call, share, direct->reduction.cell);
  for (int64_t left = share.end - share.begin, height; left > 0; left -= height) {
    height = row.index < pool->rows.whole_begin ? 1 : max(pool->rows.whole_end - row.index, 1);
    height = min(min(height, left), TALLEST_BAND);
    pool_band(pool, &row, height, direct);
    advance(&row, pool, height);
  }
}
