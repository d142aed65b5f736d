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

/* The same while sums are below 2^22, where no quotient can round onto a tie. */
INLINE i32v small_rounded_mean(i32v centred_sum, f32v divisor, f32v zero_point) {
  f32v mean = (to_f32(centred_sum) + zero_point * divisor) / divisor;
  return truncate_f32(mean + (f32v)(((i32v)mean & INT32_MIN) | (i32v)splat_f32(0.5f)));
}

typedef enum { PLAIN, SMALL_SUMS, RESCALED } Arithmetic;

typedef struct {
  Multiplier multiplier;
  i32v input_zero, output_zero;
  Vector low, high;
  float row_factor;
} Finishing;

INLINE Vector finished(const char *totals, const float *factors, int64_t i, const Finishing *f,
                       Arithmetic how, Reduction r) {
  const char *from = totals + i * size_of(r.kind == MAX && how == RESCALED ? r.cell : r.total);
  if (r.kind == MAX && how != RESCALED) return load(from);
  if (r.kind == MAX) {
    i32v centred = load_integers(from, r.cell) - f->input_zero;
    return (Vector)(rescale_magnitude(magnitude_of(centred), centred >> 31, f->multiplier) +
                    f->output_zero);
  }
  f32v factor = f->row_factor * (f32v)load(factors + i);
  if (r.total == F32) return (Vector)float_result((f32v)load(from), factor, r);
  i32v sum = (i32v)load(from);
  if (r.kind == L2) return (Vector)(rounded_root(to_f32(sum) * factor) + f->output_zero);
  if (how == RESCALED) return (Vector)(round_to_even(to_f32(sum) * factor) + f->output_zero);
  if (how == SMALL_SUMS) return (Vector)small_rounded_mean(sum, factor, to_f32(f->input_zero));
  return (Vector)rounded_mean(sum, factor, f->input_zero);
}

INLINE void finish_as(const Pool *pool, Row row, const char *totals, const float *factors,
                      Arithmetic how, Reduction r) {
  Finishing f = {
      .multiplier = uniform_multiplier(&pool->rescale),
      .input_zero = splat_32(pool->rescale.input_zero_point),
      .output_zero = splat_32(pool->rescale.output_zero_point),
      .low = splat_as(pool->low, r.total),
      .high = splat_as(pool->high, r.total),
      .row_factor = r.kind != MAX && how == RESCALED ? pool->row_weights[row.index]
                                                     : pool->row_divisors[row.index],
  };
  int64_t i = 0, last = row.y_length / size_of(r.cell) - lanes_of(r);
  for (; i < last; i += lanes_of(r)) {
    Vector result = clamp_as(finished(totals, factors, i, &f, how, r), f.low, f.high, r.total);
    write_cells(row.y + i * size_of(r.cell), result, r);
  }
  Vector result = clamp_as(finished(totals, factors, i, &f, how, r), f.low, f.high, r.total);
  write_cells_before(row.y + i * size_of(r.cell), row.y_end, result, r);
}

INLINE void finish(const Pool *pool, Row row, const char *totals, const float *factors,
                   Reduction r) {
  if (r.total != F32 && (r.kind == L2 || pool->is_rescaled)) {
    finish_as(pool, row, totals, factors, RESCALED, (Reduction){r.kind, r.cell, I32, false});
  } else if (r.total == I32 && pool->largest_divisor << 8 * size_of(r.cell) <= 1 << 22) {
    finish_as(pool, row, totals, factors, SMALL_SUMS, r);
  } else {
    finish_as(pool, row, totals, factors, PLAIN, r);
  }
}
