/* SIN and COS in float32, at any angle. The output may be the input's own memory. */
#pragma once

#include "../elementwise.h"
#include "simd.h"

OUTLINE f32v wave_of_huge_angles(f32v x, f32v y, i32v is_huge, bool is_cosine) {
  for (int i = 0; i < LANES_32; i++) {
    if (is_huge[i]) y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
  }
  return y;
}

INLINE f32v wave_of(f32v x, bool is_cosine) {
  /* Adding this rounds to a whole number, and leaves that number's parity in the lowest bit. */
  const float whole = 0x1.8p23f;
  f32v turns = x * 0.31830988f;
  f32v shifted = (is_cosine ? turns + 0.5f : turns) + whole;
  f32v k = is_cosine ? shifted - whole - 0.5f : shifted - whole;
  /* Pi in four parts. The first three have eight bits, so their products with k are exact. */
  f32v r = x - k * 0x1.92p1f - k * 0x1.fap-11f - k * 0x1.54p-19f - k * 0x1.10b462p-29f;
  f32v s = r * r;
  f32v tail = 1 / 362880.f + s * (-1 / 39916800.f + s * (1 / 6227020800.f));
  f32v y = r + r * (s * (-1 / 6.f + s * (1 / 120.f + s * (-1 / 5040.f + s * tail))));
  y = clamp_f32((f32v)((u32v)y ^ (u32v)shifted << 31), splat_f32(-1), splat_f32(1));
  i32v is_huge = (f32v)((i32v)x & INT32_MAX) > 1e5f;
  return __builtin_expect(any_lane(is_huge), false) ? wave_of_huge_angles(x, y, is_huge, is_cosine)
                                                    : y;
}

INLINE void wave(Run run, const void *params, bool is_cosine) {
  (void)params;
  MAP_VECTORS(run.y, i, run.count * 4, (Vector)wave_of((f32v)load(run.x + i), is_cosine));
}

ELEMENTWISE_KERNEL(sin, wave, false)
ELEMENTWISE_KERNEL(cos, wave, true)
