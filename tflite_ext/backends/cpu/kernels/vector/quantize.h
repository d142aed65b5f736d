/* Between float32 and quantised values, as ops/builtins/quantize.py does it. */
#pragma once

#include "../elementwise.h"
#include "simd.h"

typedef struct {
  Elementwise loops;
  double scale;
  int64_t zero_point;
} Affine;

INLINE void dequantize(Run run, const Affine *params, Type type) {
  f32v scale = splat_f32(params->scale);
  i32v zero = splat_32(params->zero_point);
  EACH_VECTOR_UNROLLED(i, run.count, LANES_32, {
    i32v centred = load_integers(run.x + i * size_of(type), type) - zero;
    store(run.y + 4 * i, (Vector)(to_f32(centred) * scale));
  });
}

typedef double Doubles __attribute__((vector_size(2 * VECTOR_BYTES)));

INLINE void quantize(Run run, const Affine *params, Type type) {
  double scale = params->scale;
  u32v zero = (u32v)splat_32(params->zero_point);
  f32v limit = splat_f32(params->scale * 0x1p30);
  EACH_VECTOR(i, run.count, LANES_32, {
    i32v x = (i32v)load(run.x + 4 * i);
    f32v magnitude = (f32v)(x & INT32_MAX);
    i32v fits = magnitude < limit;
    Doubles steps = __builtin_convertvector((f32v)((i32v)magnitude & fits), Doubles) / scale + 0.5;
    i32v rounded = negate_where(x >> 31, __builtin_convertvector(steps, i32v) | (~fits & 1 << 30));
    rounded = SELECT(magnitude == magnitude, rounded, splat_32(INT32_MIN));
    store_integers(run.y + i * size_of(type), (i32v)((u32v)rounded + zero), type);
  });
}

ELEMENTWISE_KERNEL(dequantize_int8, dequantize, I8)
ELEMENTWISE_KERNEL(dequantize_uint8, dequantize, U8)
ELEMENTWISE_KERNEL(dequantize_int16, dequantize, I16)
ELEMENTWISE_KERNEL(quantize_int8, quantize, I8)
ELEMENTWISE_KERNEL(quantize_uint8, quantize, U8)
ELEMENTWISE_KERNEL(quantize_int16, quantize, I16)
