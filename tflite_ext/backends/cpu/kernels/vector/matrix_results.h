/* From a block of sums to results, as `Rescaling` and `Scaling` in ops/builtins/ do it.
 *
 * Each of stock's integer roundings is floor(sum * ratio + offset) in exact arithmetic, where the
 * offset may depend on the sum's sign. That is estimated with 16 bits of fraction, and the few
 * results that lie too near a whole number are then settled one at a time. */
#pragma once

#include "matrix_input.h"

/* An estimate is raised by MARGIN units of 2^-16, which is more than its error. */
enum { MARGIN = 8, CLEAR_OF_TIES = 0x10000 - 2 * MARGIN };
enum { SCALES_FIRST, WEIGHTS_FIRST, INPUT_FIRST };

/* Each table has an entry for each column, and a vector's worth more. */
typedef struct {
  int64_t type, columns, zero_point;
  double low, high;
  int64_t depends_on_sign;
  int64_t rounds_product; /* in float64, and then ties away from zero */
  const double *ratios, *offsets, *negative_offsets;
  const double *wide_bias;
  /* For bytes, the first three tables in units of 2^-16, with the zero point and the margin.
   * For floats, the weights' scale, the bias, and the order of the multiplications. */
  const float *first, *second, *third;
} Results;

/* Some rows of one panel's results. */
typedef struct {
  BlockRow *sums;
  int64_t height, width, column;
  char *y;
  const double *earlier; /* 16-bit results: what to add to the sums, PANEL_COLUMNS to a row */
  const Range *ranges;   /* floats: of the first row, and the step to the next */
  int64_t range_step;
  const i32v *weight_sums;
  Layout layout;
} Sums;

/* For a result near a tie. Splitting the sum keeps each product and addition exact. */
INLINE int32_t settled(const Results *p, double sum, int64_t column) {
  double ratio = p->ratios[column], offset = (sum < 0 ? p->negative_offsets : p->offsets)[column];
  double estimate = sum * ratio + offset, low = (int64_t)sum & 0xffff;
  int64_t steps = estimate + (estimate < 0 ? -0.5 : 0.5);
  if (p->rounds_product) {
    steps = round(sum * ratio);
  } else {
    steps -= (sum - low) * ratio + (offset - steps) + low * ratio < 0;
  }
  return max(p->low, min(p->high, steps + p->zero_point));
}

OUTLINE void settle(const Results *p, const Sums *b, int64_t row, int64_t first, uint32_t lanes) {
  for (int64_t c; lanes && (c = first + __builtin_ctz(lanes)) < b->width; lanes &= lanes - 1) {
    double sum = b->sums[row][first / LANES_32][c - first];
    int64_t column = b->column + c, at = row * p->columns + c;
    if (p->type == I16) {
      sum += b->earlier ? b->earlier[row * PANEL_COLUMNS + c] : p->wide_bias[column];
      ((int16_t *)b->y)[at] = settled(p, sum, column);
    } else {
      ((uint8_t *)b->y)[at] = settled(p, sum, column);
    }
  }
}

INLINE void settle_ties(const Results *p, const Sums *b, int64_t row, int64_t first, i32v v) {
  uint32_t lanes = lanes_without(v, CLEAR_OF_TIES);
  if (__builtin_expect(lanes, 0)) settle(p, b, row, first, lanes);
}

INLINE void write_bytes(const Results *p, const Sums *b, int64_t c, int64_t width, bool by_sign) {
  int64_t column = b->column + c, pitch = p->columns, height = b->height;
  f32v ratio = (f32v)load(p->first + column), offset = (f32v)load(p->second + column);
  f32v negative_offset = by_sign ? (f32v)load(p->third + column) : offset;
  i32v low = splat_32(0x1p16 * (p->low + 0.5));
  f32v high = splat_f32(0x1p16 * (p->high + 0.5));
  const i32v *sums = &b->sums[0][c / LANES_32];
  char *y = b->y + c;
  _Pragma("GCC unroll 2") for (int64_t r = 0; r < height; r++, sums += PANEL_VECTORS, y += pitch) {
    f32v own = by_sign ? SELECT(*sums >> 31, negative_offset, offset) : offset;
    i32v fixed =
        max_i32(truncate_down(min_f32(multiply_add(to_f32(*sums), ratio, own), high)), low);
    store_items(y, third_bytes(fixed), width, 1);
    settle_ties(p, b, r, c, fixed);
  }
}

INLINE void write_halves(const Results *p, const Sums *b, int64_t c, int64_t width, bool by_sign) {
  int64_t column = b->column + c, pitch = 2 * p->columns, height = b->height;
  /* Adding 1.5 * 2^36 leaves a number in the low bits of a double, in units of 2^-16. */
  double raised = 0x1.8p36 + p->zero_point + MARGIN * 0x1p-16;
  f64v ratio[2], offset[2], negative_offset[2];
  UNROLLED for (int i = 0; i < 2; i++) {
    ratio[i] = (f64v)load(p->ratios + column + i * LANES_64);
    offset[i] = (f64v)load(p->offsets + column + i * LANES_64) + raised;
    negative_offset[i] = (f64v)load(p->negative_offsets + column + i * LANES_64) + raised;
  }
  i16v low = splat_16(p->low), high = splat_16(p->high);
  const double *earlier = b->earlier ? b->earlier + c : p->wide_bias + column;
  int64_t earlier_pitch = b->earlier ? PANEL_COLUMNS : 0;
  const i32v *sums = &b->sums[0][c / LANES_32];
  char *y = b->y + 2 * c;
  for (int64_t r = 0; r < height; r++, sums += PANEL_VECTORS, y += pitch) {
    u64v fixed[2];
    UNROLLED for (int i = 0; i < 2; i++) {
      f64v sum = load_as_f64((const int32_t *)sums + i * LANES_64) +
                 (f64v)load(earlier + r * earlier_pitch + i * LANES_64);
      f64v own = by_sign ? SELECT(sum < 0, negative_offset[i], offset[i]) : offset[i];
      fixed[i] = (u64v)(sum * ratio[i] + own);
    }
    i32v steps = (i32v)even_lanes((Vector)(fixed[0] >> 16), (Vector)(fixed[1] >> 16), 4);
    store_items(y, (Vector)min_i16(max_i16(narrow_32(steps, steps), low), high), width, 2);
    settle_ties(p, b, r, c, (i32v)even_lanes((Vector)fixed[0], (Vector)fixed[1], 4));
  }
}

INLINE void write_floats(const Results *p, const Sums *b, int64_t c, int64_t width, bool by_row) {
  int64_t column = b->column + c, pitch = 4 * p->columns, height = b->height;
  f32v scale = (f32v)load(p->first + column), bias = (f32v)load(p->second + column);
  f32v order = (f32v)load(p->third + column), one = splat_f32(1);
  i32v is_joined = order == (float)SCALES_FIRST, is_early = order == (float)WEIGHTS_FIRST;
  f32v joined = SELECT(is_joined, scale, one), late = SELECT(is_joined, one, scale);
  f32v low = splat_f32(p->low), high = splat_f32(p->high), first = one, second = one;
  u32v weight_sums = (u32v)b->weight_sums[c / LANES_32], excess = {0};
  const i32v *sums = &b->sums[0][c / LANES_32];
  char *y = b->y + 4 * c;
  for (int64_t r = 0; r < height; r++, sums += PANEL_VECTORS, y += pitch) {
    if (by_row || !r) {
      f32v input_scale = splat_f32(b->ranges[r].scale);
      first = SELECT(is_early, scale, input_scale * joined);
      second = SELECT(is_early, input_scale, late);
      excess = weight_sums * (uint32_t)staged_value(b->ranges[r].zero_point, b->layout);
    }
    f32v real = to_f32((i32v)((u32v)*sums - excess)) * first * second + bias;
    store_items(y, (Vector)clamp_f32(real, low, high), width, 4);
  }
}

#define WRITE(name, function, variant)                                                    \
  OUTLINE void name(const Results *p, const Sums *b) {                                    \
    int64_t c = 0;                                                                        \
    for (; c + LANES_32 <= b->width; c += LANES_32) function(p, b, c, LANES_32, variant); \
    if (c < b->width) function(p, b, c, (b->width - c) % LANES_32, variant);              \
  }

WRITE(write_plain_bytes, write_bytes, false)
WRITE(write_signed_bytes, write_bytes, true)
WRITE(write_plain_halves, write_halves, false)
WRITE(write_signed_halves, write_halves, true)
WRITE(write_floats_of_image, write_floats, false)
WRITE(write_floats_of_rows, write_floats, true)

INLINE void write_results(const Results *p, const Sums *b) {
  if (p->type == F32) {
    (b->range_step ? write_floats_of_rows : write_floats_of_image)(p, b);
  } else if (p->type == I16) {
    (p->depends_on_sign ? write_signed_halves : write_plain_halves)(p, b);
  } else {
    (p->depends_on_sign ? write_signed_bytes : write_plain_bytes)(p, b);
  }
}
