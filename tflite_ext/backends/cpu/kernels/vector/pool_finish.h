/* From a row of totals to a row of the output: divide, rescale, clamp and narrow. */
#pragma once

#include "fixed_point.h"
#include "pool_cells.h"

/* `factors` has one float for each total: its column's weight if rescaled, else its divisor. */
typedef void (*Finish)(const Pool *pool, const Row *row, const char *totals, const float *factors);

/* Ties go away from the stored zero. The float quotient is at most one off. */
INLINE i32v rounded_mean(i32v centred_sum, f32v real_divisor, i32v zero_point) {
  i32v divisor = truncate_f32(real_divisor);
  i32v sum = (i32v)((u32v)centred_sum + (u32v)(zero_point * divisor));
  u32v dividend = magnitude_of(sum) + (u32v)(divisor >> 1);
  i32v quotient = truncate_f32(to_f32((i32v)dividend) / real_divisor);
  i32v remainder = (i32v)(dividend - (u32v)quotient * (u32v)divisor);
  return negate_where(sum >> 31, quotient + (remainder < 0) - (remainder >= divisor));
}

INLINE i32v round_to_even(f32v v) {
  f32v limited = clamp_f32(v, splat_f32(-0x1p17f), splat_f32(0x1p17f));
  return truncate_f32(limited + 0x1.8p23f - 0x1.8p23f);
}

/* The integer nearest to the exact root, which the float root can round up past. */
INLINE i32v rounded_root(f32v square) {
  square = min_f32(square, splat_f32(0x1p18f));
  i32v root = truncate_f32(sqrt_f32(square) + 0.5f);
  f32v boundary = max_f32(to_f32(root) - 0.5f, (f32v){0});
  return root + (boundary * boundary > square);
}

INLINE void finish_rescaled_max(const Pool *pool, Row row, const char *totals, Type type) {
  Multiplier multiplier = uniform_multiplier(&pool->rescale);
  i32v input_zero = splat_32(pool->rescale.input_zero_point);
  i32v output_zero = splat_32(pool->rescale.output_zero_point);
  Vector low = splat_as(pool->low, I32), high = splat_as(pool->high, I32);
  for (int64_t at = 0; at < row.y_length; at += LANES_32 * size_of(type)) {
    i32v centred = load_integers(totals + at, type) - input_zero;
    i32v result = rescale_magnitude(magnitude_of(centred), centred >> 31, multiplier) + output_zero;
    write_cells_before(row.y + at, row.y_end, clamp_as((Vector)result, low, high, I32),
                       (Reduction){MAX, type, I32, false});
  }
}

INLINE void finish(const Pool *pool, Row row, const char *totals, const float *factors,
                   Reduction r) {
  bool is_rescaled = r.total != F32 && pool->is_rescaled;
  if (r.kind == MAX && is_rescaled) {
    finish_rescaled_max(pool, row, totals, r.cell);
    return;
  }
  float row_factor = is_rescaled ? pool->row_weights[row.index] : pool->row_divisors[row.index];
  i32v input_zero = splat_32(pool->rescale.input_zero_point);
  i32v output_zero = splat_32(pool->rescale.output_zero_point);
  Vector low = splat_as(pool->low, r.total), high = splat_as(pool->high, r.total);
  for (int64_t i = 0; i * size_of(r.cell) < row.y_length; i += lanes_of(r)) {
    Vector v = load(totals + i * size_of(r.total));
    if (r.kind != MAX) {
      f32v factor = row_factor * (f32v)load(factors + i);
      if (r.total == F32) {
        v = (Vector)float_result((f32v)v, factor, r);
      } else if (r.kind == L2) {
        v = (Vector)(rounded_root(to_f32((i32v)v) * factor) + output_zero);
      } else if (is_rescaled) {
        v = (Vector)(round_to_even(to_f32((i32v)v) * factor) + output_zero);
      } else {
        v = (Vector)rounded_mean((i32v)v, factor, input_zero);
      }
    }
    write_cells_before(row.y + i * size_of(r.cell), row.y_end, clamp_as(v, low, high, r.total), r);
  }
}
