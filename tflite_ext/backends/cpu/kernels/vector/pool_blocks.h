/* Cuts the output of a direct pool into blocks, and picks the function for each. */
#pragma once

#include "pool_direct.h"

enum { TALLEST_BAND = 12 }; /* its edges come after its middle, and should still find it in cache */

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

INLINE bool spills(const Band *band, Block block) {
  Runs runs = runs_of(band->pool, block.width, true, band->direct->reduction.cell);
  return runs.is_halved || runs.length < cell_bytes(band->direct->reduction);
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

/* The middle may spill, since the edges and the later rows are written after it. */
static void pool_middle(const Band *band, int64_t begin, int64_t end) {
  Block all = block_at(band, 0, band->height, begin, end - begin);
  bool is_quick = has_pattern(band, all);
  if (is_quick && spills(band, all))
    while (all.height && !has_room(band, all.height - 1, end - 1)) all.height--;
  pool_block(band, is_quick, all);
  for (int64_t i = all.height; i < band->height; i++) {
    int64_t split = end - 1;
    while (split > begin && !has_room(band, i, split - 1)) split--;
    pool_block(band, true, block_at(band, i, 1, begin, split - begin));
    pool_block(band, false, block_at(band, i, 1, split, end - split));
  }
}

/* The rows must all be whole, unless there is only one. */
static void pool_band(const Pool *pool, const Row *row, int64_t height, const Direct *direct) {
  Band band = {pool, direct, row, height, pool->channels * size_of(direct->reduction.cell)};
  const Axis *columns = &pool->columns;
  if (columns->whole_begin >= 0) pool_middle(&band, columns->whole_begin, columns->whole_end);
  for (int64_t j = 0; j < columns->output;
       j = j == columns->whole_begin ? columns->whole_end : j + 1) {
    if (j == columns->whole_begin) continue;
    Block edge = block_at(&band, 0, height, j, 1);
    pool_block(&band, has_pattern(&band, edge) && !spills(&band, edge), edge);
  }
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
