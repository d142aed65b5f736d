/* Quantised arithmetic on two operands, as `Arithmetic.apply` of ops/builtins/binary.py does it.
 * The output may be the memory of either input. */
#pragma once

#include "../elementwise.h"
#include "fixed_point.h"

typedef enum { SUM, SQUARED_DIFFERENCE, PRODUCT, GREATER, LESSER } BinaryKind;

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
} Binary;

typedef struct {
  const char *coarse, *fine;
  i32v coarse_zero, coarse_factor, fine_zero, fine_sign, result_zero;
  int fine_shift;
  SignedMultiplier fine_by, result_by;
  Vector low, high;
} Operands;

INLINE Vector greater(Vector a, Vector b, Type type) {
  if (type == U8) return max_u8(a, b);
  return type == I8 ? (Vector)max_i8((i8v)a, (i8v)b) : (Vector)max_i16((i16v)a, (i16v)b);
}

INLINE Vector lesser(Vector a, Vector b, Type type) {
  if (type == U8) return min_u8(a, b);
  return type == I8 ? (Vector)min_i8((i8v)a, (i8v)b) : (Vector)min_i16((i16v)a, (i16v)b);
}

INLINE i32v combined_lanes(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  i32v coarse = load_integers(p->coarse + at, type), fine = load_integers(p->fine + at, type);
  if (type != I16) coarse -= p->coarse_zero, fine -= p->fine_zero; /* int16 has no zero points */
  i32v raw = coarse * (kind == PRODUCT ? fine : p->coarse_factor);
  if (kind == PRODUCT) return rescale(shifted_left(raw, p->result_by.left), p->result_by);
  raw += negate_where(p->fine_sign, rescale(shifted_left(fine, p->fine_shift), p->fine_by));
  return rescale(kind == SUM ? raw : raw * raw, p->result_by);
}

INLINE Vector combined(const Operands *p, int64_t at, BinaryKind kind, Type type) {
  if (kind == GREATER) return greater(load(p->coarse + at), load(p->fine + at), type);
  if (kind == LESSER) return lesser(load(p->coarse + at), load(p->fine + at), type);
  i32v parts[4];
  UNROLLED for (int i = 0; i < 4 / size_of(type); i++) {
    parts[i] = combined_lanes(p, at + i * LANES_32 * size_of(type), kind, type) + p->result_zero;
  }
  return lesser(greater(narrow_integers(parts, type), p->low, type), p->high, type);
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
