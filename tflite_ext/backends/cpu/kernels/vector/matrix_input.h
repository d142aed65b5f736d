/* The first operand of a matrix product. A band of its rows at a time is staged: copied with its
 * padding, in the type that the multiplications take. Floats are quantised on the way. */
#pragma once

#include "matrix_weights.h"

/* A band that fits is staged on the stack, which stays in the cache from one node to the next. */
enum { STACK_STAGE_BYTES = 40 * 1024 };

/* As `Quantizer` in ops/builtins/dynamic_range.py. With `span` 0 the input holds integers. */
typedef struct {
  int64_t span, spans; /* how many values share a scale, and how many scales there are */
  int64_t is_by_row, is_asymmetric, is_vectorized;
  double least_range;
  int64_t refusal; /* the status for an input without a range, which says who is to run it */
  char *ranges;
} Quantizer;

typedef struct {
  float scale, inverse;
  int32_t zero_point;
} Range;

typedef struct {
  int64_t type, zero_point, count;
  int64_t height, line;         /* the rows of one image, and the values in a row */
  int64_t above, before, pitch; /* padding in rows and in values, and a staged row's values */
  int64_t is_transposed;
  Quantizer quantizer;
} Input;

#define BELOW_HALF 0x1.fffffep-2f /* with it, truncation sends exactly the ties away from zero */

/* False for values that are not finite, or so extreme that stock's arithmetic would not be. */
OUTLINE bool find_range(const Quantizer *q, const float *x, Range *range) {
  /* As integers, positive floats keep their order, and so do negative ones when unsigned. */
  i32v highs = {0};
  u32v lows = ~(u32v){0};
  int32_t high_bits = 0;
  uint32_t low_bits = ~(UINT32_C(1) << 31);
  int64_t i = 0;
  PARTLY_UNROLLED for (; i + LANES_32 <= q->span; i += LANES_32) {
    highs = max_i32(highs, (i32v)load(x + i));
    lows = min_u32(lows, ~(u32v)load(x + i));
  }
  for (int lane = 0; lane < LANES_32; lane++) {
    high_bits = highs[lane] > high_bits ? highs[lane] : high_bits;
    low_bits = lows[lane] < low_bits ? lows[lane] : low_bits;
  }
  for (; i < q->span; i++) {
    int32_t bits;
    memcpy(&bits, x + i, sizeof bits);
    high_bits = bits > high_bits ? bits : high_bits;
    low_bits = ~(uint32_t)bits < low_bits ? ~(uint32_t)bits : low_bits;
  }
  float low, high;
  low_bits = ~low_bits;
  memcpy(&low, &low_bits, sizeof low);
  memcpy(&high, &high_bits, sizeof high);
  if (!(high < 0x1p60f && low > -0x1p60f)) return false;
  float largest = high > -low ? high : -low;
  *range = (Range){1, 0, 0};
  if (largest < q->least_range) return !high_bits && low_bits == UINT32_C(1) << 31;
  if (q->is_asymmetric) {
    double scale = (q->is_vectorized ? high - low : (double)high - low) / 255;
    double below = low / scale, above = high / scale;
    double zero = 128 - below < 127 + above ? -128 - below : 127 - above;
    *range = (Range){scale, 1 / (float)scale, max(-128, min(127, round(zero)))};
  } else {
    *range = (Range){largest / 127, 127 / largest, 0};
  }
  /* Stock's vector code rounds this one value upward, and its code for the remainder does not. */
  for (i = q->span - q->span % 8; q->is_vectorized && i < q->span; i++)
    if (fabsf(x[i] * range->inverse) == BELOW_HALF) return false;
  return true;
}

INLINE bool find_ranges(const Quantizer *q, const float *x) {
  for (int64_t i = 0; i < q->spans; i++)
    if (!find_range(q, x + i * q->span, (Range *)q->ranges + i)) return false;
  return true;
}

/* The range of an image's row, or NULL for integers. */
INLINE const Range *range_of(const Input *in, int64_t image, int64_t row) {
  const Quantizer *q = &in->quantizer;
  if (!q->span) return NULL;
  return (const Range *)q->ranges + (q->is_by_row ? image * in->height + row : image);
}

INLINE int32_t staged_value(int32_t value, Layout layout) {
  return value + (layout == QUADS ? BYTE_OFFSET : 0);
}

/* These write whole vectors, so each may spoil what the next one writes. */
INLINE void stage_padding(char *to, int64_t count, int32_t zero, Layout layout) {
  Vector v = layout == QUADS ? splat_8(zero + BYTE_OFFSET) : (Vector)splat_16(zero);
  for (int64_t i = 0; i < count * staged_size(layout); i += VECTOR_BYTES) store(to + i, v);
}

INLINE void stage_floats(const Quantizer *q, const Range *range, char *to, const char *from,
                         const char *end, int64_t count, Layout layout) {
  float inverse = range->inverse, early = q->is_vectorized ? 0 : range->zero_point;
  int32_t late = q->is_vectorized ? range->zero_point : 0;
  i32v half = (i32v)splat_f32(q->is_vectorized ? 0.5f : BELOW_HALF);
  for (int64_t i = 0; i < count; i += VECTOR_BYTES) {
    i32v parts[4] = {0};
    UNROLLED for (int part = 0; part < 4; part++) {
      Vector spare;
      int64_t at = i + part * LANES_32;
      if (at >= count) break;
      f32v steps = (f32v)load(readable(from + 4 * at, end, &spare)) * inverse + early;
      parts[part] = wrapping_add(truncate_f32(steps + (f32v)(((i32v)steps & INT32_MIN) | half)),
                                 splat_32(late));
    }
    Vector bytes = narrow_32_to_8(parts, I8);
    if (layout == QUADS) {
      store(to + i, bytes ^ (uint8_t)BYTE_OFFSET);
    } else {
      store(to + 2 * i, (Vector)widen_8_to_16(&bytes, I8));
      store(to + 2 * i + VECTOR_BYTES, (Vector)widen_8_to_16((char *)&bytes + LANES_16, I8));
    }
  }
}

INLINE void stage_integers(char *to, const char *from, const char *end, int64_t count, Type type,
                           Layout layout) {
  int64_t lanes = VECTOR_BYTES / staged_size(layout);
  for (int64_t i = 0; i < count; i += lanes, to += VECTOR_BYTES) {
    Vector spare;
    const void *at = readable(from + i * size_of(type), end, &spare);
    store(to, layout == QUADS ? load(at) ^ (uint8_t)BYTE_OFFSET
              : type == I16   ? load(at)
                              : (Vector)widen_8_to_16(at, type));
  }
}

OUTLINE void stage_values(const Input *in, const Range *range, char *to, const char *x,
                          int64_t first, int64_t count, Layout layout) {
  const char *from = x + first * size_of(in->type), *end = x + in->count * size_of(in->type);
  if (range) {
    stage_floats(&in->quantizer, range, to, from, end, count, layout);
  } else if (layout == QUADS) {
    stage_integers(to, from, end, count, I8, QUADS);
  } else if (in->type == I8) {
    stage_integers(to, from, end, count, I8, PAIRS);
  } else if (in->type == U8) {
    stage_integers(to, from, end, count, U8, PAIRS);
  } else {
    stage_integers(to, from, end, count, I16, PAIRS);
  }
}

OUTLINE void stage_column(const Input *in, char *to, const char *x, int64_t first, Layout layout) {
  for (int64_t k = 0, at = first; k < in->line; k++, at += in->height) {
    int16_t value = in->type == I16 ? ((const int16_t *)x)[at] : ((const int8_t *)x)[at];
    if (layout == QUADS) {
      ((uint8_t *)to)[k] = value + BYTE_OFFSET;
    } else {
      memcpy(to + 2 * k, &value, sizeof value);
    }
  }
}

/* Stages `count` rows of a padded image, from row `top`. */
OUTLINE void stage_band(const Input *in, const char *x, int64_t image, int64_t top, int64_t count,
                        char *to, Layout layout) {
  int64_t size = staged_size(layout), first = image * in->height * in->line;
  bool is_one_run = in->pitch == in->line && !in->quantizer.is_by_row;
  for (int64_t row = top - in->above, stop = row + count, rows; row < stop; row += rows) {
    bool is_real = row >= 0 && row < in->height;
    const Range *range = range_of(in, image, is_real ? row : 0);
    int32_t zero = range ? range->zero_point : in->zero_point;
    rows = 1;
    if (!is_real) {
      stage_padding(to, in->pitch, zero, layout);
    } else if (in->is_transposed) {
      stage_column(in, to, x, first + row, layout);
    } else {
      if (is_one_run) rows = min(stop, in->height) - row;
      int64_t used = in->before + in->line;
      stage_padding(to, in->before, zero, layout);
      stage_values(in, range, to + in->before * size, x, first + row * in->line, rows * in->line,
                   layout);
      stage_padding(to + used * size, in->pitch - used, zero, layout);
    }
    to += rows * in->pitch * size;
  }
}
