/* `Multiplier.apply` of ops/fixed_point.py, in 32-bit lanes. */
#pragma once

#include "simd.h"

typedef struct {
  u32v mantissa, left, right;
} Multiplier;

INLINE Multiplier multiplier_of(i32v mantissa, i32v exponent) {
  i32v zero = {0};
  return (Multiplier){(u32v)mantissa, (u32v)max_i32(exponent, zero),
                      (u32v)max_i32(-exponent, zero)};
}

INLINE Multiplier uniform_multiplier(const Rescale *rescale) {
  return multiplier_of(splat_32(rescale->mantissa), splat_32(rescale->exponent));
}

/* (a * b + bias) >> 31, computed in 64 bits. */
INLINE u32v multiply_q31(u32v a, u32v b, u32v bias) {
  u64v even = multiply_low_halves((u64v)a, (u64v)b) + ((u64v)bias & UINT32_MAX);
  u64v odd = multiply_low_halves((u64v)a >> 32, (u64v)b >> 32) + ((u64v)bias >> 32);
  return (u32v)((even >> 31) | (odd >> 31 << 32));
}

/* The value comes as a magnitude and a sign mask, since an int16 PRelu's product needs 33 bits.
 * Results that saturate every type are cut to 2^17. */
INLINE i32v rescale_magnitude(u32v magnitude, i32v is_negative, Multiplier by) {
  u32v shifted = min_u32(magnitude, ~(u32v){0} >> by.left) << by.left;
  /* The first rounding sends ties upward, and the second away from zero. */
  u32v high = multiply_q31(shifted, by.mantissa, (u32v)((1 << 30) + is_negative));
  u32v rounded = (high >> by.right) + ((high << 1 >> by.right) & 1);
  return negate_where(is_negative, (i32v)min_u32(rounded, (u32v)splat_32(1 << 17)));
}

INLINE u32v magnitude_of(i32v v) { return (u32v)negate_where(v >> 31, v); }

/* The same for one multiplier and values that stay within 2^30, in half the instructions. */
typedef struct {
  i32v mantissa, half, nudged_below;
  int left, right;
} SignedMultiplier;

INLINE SignedMultiplier signed_multiplier(const Rescale *by) {
  int right = max(-by->exponent, 0);
  return (SignedMultiplier){splat_32(by->mantissa), splat_32((INT64_C(1) << right) >> 1),
                            splat_32(right ? 0 : INT32_MIN), max(by->exponent, 0), right};
}

INLINE i32v shifted_left(i32v v, int bits) { return (i32v)((u32v)v << bits); }

/* The caller has shifted `v` left already. */
INLINE i32v rescale(i32v v, SignedMultiplier by) {
  i32v high = multiply_q31_signed(v, by.mantissa);
  i32v nudge = high < by.nudged_below; /* ties go away from zero */
  return (i32v)((u32v)high + (u32v)(by.half + nudge)) >> by.right;
}
