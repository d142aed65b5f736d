/* RSQRT in float32, with stock's two roundings. The output may be the input's own memory. */
#pragma once

#include "../elementwise.h"
#include "simd.h"

INLINE void reciprocal_root(Run run, const void *params, Type type) {
  (void)params;
  MAP_VECTORS(run.y, i, run.count * size_of(type), (Vector)(1 / sqrt_f32((f32v)load(run.x + i))));
}

ELEMENTWISE_KERNEL(rsqrt, reciprocal_root, F32)
