/* Quantised arithmetic on two operands, as `Arithmetic.apply` of ops/builtins/binary.py does it.
 * The output may be the memory of either input. */
#pragma once

#include "../elementwise.h"
#include "fixed_point.h"

typedef enum { SUM, SQUARED_DIFFERENCE, SQUARED_DEVIATION, PRODUCT, GREATER, LESSER } BinaryKind;

/* Results in bytes are first estimated in float32, with 16 bits of fraction. The estimate lies
 * above the truth by less than `window`, so only a smaller fraction leaves the result in doubt. */
typedef struct {
  double weight, fine_weight, offset;
  int64_t negative_offset, window;
} Estimate;

/* For a sum, the operand with the coarser scale needs only an exact factor, which holds its sign.
 * The finer one is shifted left and rescaled. */
typedef struct {
  Elementwise loops;
  int64_t is_first_finer;
  int64_t coarse_zero_point, coarse_factor;
  Rescale fine;
  int64_t fine_shift, is_fine_subtracted;
  Rescale result;
  int64_t low, high;
  Estimate estimate;
} Binary;

/* A squared difference from a small, finer operand, such as a mean. That is rescaled only once. */
typedef struct {
  Binary binary;
  int64_t count;
  int32_t *rescaled; /* with the other operand's zero point in it, and room for a vector */
} SquaredDeviation;

enum { SQUARED_HEADROOM = 7 }; /* as in `SquaredDifference.ratios` */

typedef struct {
  const char *coarse, *fine;
  i32v coarse_zero, coarse_factor, fine_zero, fine_sign, result_zero;
  int fine_shift;
  SignedMultiplier fine_by, result_by;
  Vector low, high;
  f32v weight, fine_weight, offset;
  i32v negative_offset, window;
} Operands;

INLINE Vector greater(Vector a, Vector b, Type type) {
  if (type == U8) return max_u8(a, b);
  return type == I8 ? (Vector)max_i8((i8v)a, (i8v)b) : (Vector)max_i16((i16v)a, (i16v)b);
}

INLINE Vector lesser(Vector a, Vector b, Type type) {
  if (type == U8) return min_u8(a, b);
  return type == I8 ? (Vector)min_i8((i8v)a, (i8v)b) : (Vector)min_i16((i16v)a, (i16v)b);
}

/* What the last multiplier turns into the result. */
INLINE i32v raw_lanes(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  i32v coarse = load_integers(p->coarse + at, type);
  if (kind == SQUARED_DEVIATION) {
    i32v rescaled = (i32v)load((const int32_t *)p->fine + at);
    i32v deviation = shifted_left(coarse, SQUARED_HEADROOM - 1) - rescaled;
    return deviation * deviation;
  }
  i32v fine = load_integers(p->fine + at, type);
  if (type != I16) coarse -= p->coarse_zero, fine -= p->fine_zero; /* int16 has no zero points */
  if (kind == PRODUCT) return coarse * fine;
  fine = rescale(shifted_left(fine, p->fine_shift), p->fine_by);
  i32v sum = coarse * p->coarse_factor + negate_where(p->fine_sign, fine);
  return kind == SUM ? sum : sum * sum;
}

INLINE Vector exactly(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  i32v parts[4];
  int count = 4 / size_of(type);
  UNROLLED for (int i = 0; i < count; i++) {
    i32v raw = raw_lanes(p, at + i * LANES_32 * size_of(type), kind, type);
    parts[i] = rescale(raw, p->result_by) + p->result_zero;
  }
  return narrow_integers(parts, type);
}

INLINE i32v estimated_lanes(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  if (kind == SUM) {
    f32v rest = multiply_add(to_f32(load_integers(p->fine + at, type)), p->fine_weight, p->offset);
    return truncate_f32(multiply_add(to_f32(load_integers(p->coarse + at, type)), p->weight, rest));
  }
  i32v raw = raw_lanes(p, at, kind, type);
  f32v estimate = multiply_add(to_f32(raw), p->weight, p->offset);
  if (kind == PRODUCT) return truncate_f32(estimate) + ((raw >> 31) & p->negative_offset);
  return truncate_f32(min_f32(estimate, splat_f32(0x1p30f + 0x1p15f))); /* saturated, and sure */
}

INLINE Vector combined_bytes(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  i32v parts[4];
  u16v least;
  UNROLLED for (int i = 0; i < 4; i++) {
    i32v estimate = estimated_lanes(p, at + i * LANES_32, kind, type);
    least = i ? min_u16(least, (u16v)estimate) : (u16v)estimate;
    parts[i] = estimate >> 16;
  }
  bool is_in_doubt = any_lane(((i32v)least & 0xffff) < p->window);
  return __builtin_expect(is_in_doubt, false) ? exactly(p, at, kind, type)
                                              : narrow_integers(parts, type);
}

INLINE Vector combined(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  if (kind == GREATER) return greater(load(p->coarse + at), load(p->fine + at), type);
  if (kind == LESSER) return lesser(load(p->coarse + at), load(p->fine + at), type);
  Vector result = type == I16 ? exactly(p, at, kind, type) : combined_bytes(p, at, kind, type);
  return lesser(greater(result, p->low, type), p->high, type);
}

INLINE void binary(Run run, const Binary *params, BinaryKind kind, Type type) {
  Operands p = {
      .coarse = params->is_first_finer ? run.streams[0] : run.x,
      .fine = params->is_first_finer ? run.x : run.streams[0],
      .coarse_zero = splat_32(params->coarse_zero_point),
      .coarse_factor = splat_32(params->coarse_factor),
      .fine_zero = splat_32(params->fine.input_zero_point),
      .fine_sign = splat_32(-params->is_fine_subtracted),
      .result_zero = splat_32(params->result.output_zero_point),
      .fine_shift = params->fine_shift,
      .fine_by = signed_multiplier(&params->fine),
      .result_by = signed_multiplier(&params->result),
      .low = type == I16 ? (Vector)splat_16(params->low) : splat_8(params->low),
      .high = type == I16 ? (Vector)splat_16(params->high) : splat_8(params->high),
      .weight = splat_f32(params->estimate.weight),
      .fine_weight = splat_f32(params->estimate.fine_weight),
      .offset = splat_f32(params->estimate.offset),
      .negative_offset = splat_32(params->estimate.negative_offset),
      .window = splat_32(params->estimate.window),
  };
  MAP_VECTORS(run.y, i, run.count * size_of(type), combined(&p, i, kind, type));
}

#define BINARY_KERNELS(name, kind)                   \
  ELEMENTWISE_KERNEL(name##_int8, binary, kind, I8)  \
  ELEMENTWISE_KERNEL(name##_uint8, binary, kind, U8) \
  ELEMENTWISE_KERNEL(name##_int16, binary, kind, I16)

BINARY_KERNELS(sum, SUM)
BINARY_KERNELS(product, PRODUCT)
BINARY_KERNELS(maximum, GREATER)
BINARY_KERNELS(minimum, LESSER)
ELEMENTWISE_KERNEL(squared_difference_int8, binary, SQUARED_DIFFERENCE, I8)

static void run_squared_deviation(const Run *run, const void *params) {
  binary(*run, params, SQUARED_DEVIATION, I8);
}

VECTOR_KERNEL(squared_deviation_int8) {
  const SquaredDeviation *p = params;
  const char *fine = inputs[1];
  SignedMultiplier by = signed_multiplier(&p->binary.fine);
  i32v zero = splat_32(p->binary.fine.input_zero_point);
  i32v coarse_zero = shifted_left(splat_32(p->binary.coarse_zero_point), SQUARED_HEADROOM - 1);
  for (int64_t i = 0; i < p->count; i += LANES_32) {
    Vector spare;
    i32v centred = load_integers(readable(fine + i, fine + p->count, &spare), I8) - zero;
    i32v rescaled = rescale(shifted_left(centred, SQUARED_HEADROOM), by);
    store(p->rescaled + i, (Vector)(rescaled + coarse_zero));
  }
  void *operands[] = {inputs[0], p->rescaled};
  return map_elements(run_squared_deviation, operands, outputs, params);
}
