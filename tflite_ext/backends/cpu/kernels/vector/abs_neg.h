/* Abs and Neg. Rescaled bytes are in lines.h and table.h. */
#pragma once

#include "../elementwise.h"
#include "fixed_point.h"

/* Integers are negated as unsigned, which wraps. */
INLINE Vector negated(Vector v, Type type) {
  switch (type) {
    case F32: return (Vector)((u32v)v ^ 0x80000000);
    case F16: return (Vector)((u16v)v ^ 0x8000);
    case I16: return (Vector)(-(u16v)v);
    case I32: return (Vector)(-(u32v)v);
    case I64: return (Vector)(-(u64v)v);
    default: return -v;
  }
}

INLINE Vector absolute(Vector v, Type type) {
  Vector negative = negated(v, type);
  switch (type) {
    case F32:
    case F16: return v & negative;
    case I8: return min_u8(v, negative);
    case I16: return (Vector)max_i16((i16v)v, (i16v)negative);
    case I32: return (Vector)max_i32((i32v)v, (i32v)negative);
    case I64: return SELECT((i64v)v < 0, negative, v);
    default: return v;
  }
}

INLINE void plain_abs(Run run, const Elementwise *loops, Type type) {
  EACH_VECTOR_UNROLLED(i, run.count * loops->x_item_size, VECTOR_BYTES,
                       store(run.y + i, absolute(load(run.x + i), type)));
}

INLINE void plain_neg(Run run, const Elementwise *loops, Type type) {
  EACH_VECTOR_UNROLLED(i, run.count * loops->x_item_size, VECTOR_BYTES,
                       store(run.y + i, negated(load(run.x + i), type)));
}

typedef struct {
  Elementwise loops;
  Rescale rescale;
  int64_t negates;
} RescaledAbsNeg;

INLINE void rescaled_abs_neg(Run run, const RescaledAbsNeg *params, Type type) {
  Multiplier multiplier = uniform_multiplier(&params->rescale);
  i32v input_zero = splat_32(params->rescale.input_zero_point);
  i32v output_zero = splat_32(params->rescale.output_zero_point);
  i32v negates = splat_32(-params->negates);
  EACH_VECTOR(i, run.count, LANES_32, {
    i32v centred = load_integers(run.x + i * size_of(type), type) - input_zero;
    i32v steps = rescale_magnitude(magnitude_of(centred), (centred > 0) & negates, multiplier);
    store_integers(run.y + i * size_of(type), steps + output_zero, type);
  });
}

/* Neg between equal scales: the sum of the two zero points minus x, saturated. */
typedef struct {
  Elementwise loops;
  int64_t zero_point_sum;
} Mirror;

INLINE void mirror(Run run, const Mirror *params, Type type) {
  uint8_t to_unsigned = type == I8 ? 128 : 0;
  int64_t sum = params->zero_point_sum + 2 * to_unsigned;
  u8v part = splat_8(min(sum, 255)), rest = splat_8(max(sum - 255, 0));
  EACH_VECTOR(i, run.count, VECTOR_BYTES, {
    u8v difference = saturating_sub_u8(part, load(run.x + i) ^ to_unsigned);
    store(run.y + i, saturating_add_u8(difference, rest) ^ to_unsigned);
  });
}

ELEMENTWISE_KERNEL(abs_float32, plain_abs, F32)
ELEMENTWISE_KERNEL(abs_float16, plain_abs, F16)
ELEMENTWISE_KERNEL(abs_int8, plain_abs, I8)
ELEMENTWISE_KERNEL(abs_int16, plain_abs, I16)
ELEMENTWISE_KERNEL(abs_int32, plain_abs, I32)
ELEMENTWISE_KERNEL(abs_int64, plain_abs, I64)
ELEMENTWISE_KERNEL(copy, plain_abs, U8)
ELEMENTWISE_KERNEL(neg_float32, plain_neg, F32)
ELEMENTWISE_KERNEL(neg_float16, plain_neg, F16)
ELEMENTWISE_KERNEL(neg_int8, plain_neg, I8)
ELEMENTWISE_KERNEL(neg_int16, plain_neg, I16)
ELEMENTWISE_KERNEL(neg_int32, plain_neg, I32)
ELEMENTWISE_KERNEL(neg_int64, plain_neg, I64)
ELEMENTWISE_KERNEL(mirror_int8, mirror, I8)
ELEMENTWISE_KERNEL(mirror_uint8, mirror, U8)
ELEMENTWISE_KERNEL(rescaled_abs_neg_int16, rescaled_abs_neg, I16)
