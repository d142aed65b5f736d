/* Between float32 and quantised values, as ops/builtins/quantize.py does it. */
#pragma once

#include "../elementwise.h"
#include "simd.h"

typedef struct {
  Elementwise loops;
  double scale;
  int64_t zero_point, vector, divides_in_float32;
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

INLINE void quantize_away(Run run, const Affine *params, Type type) {
  double scale = params->scale;
  bool is_narrow = params->divides_in_float32;
  u32v zero = (u32v)splat_32(params->zero_point);
  f32v limit = splat_f32(params->scale * 0x1p30);
  EACH_VECTOR(i, run.count, LANES_32, {
    i32v x = (i32v)load(run.x + 4 * i);
    f32v magnitude = (f32v)(x & INT32_MAX);
    i32v fits = magnitude < limit;
    f32v size = (f32v)((i32v)magnitude & fits);
    Doubles steps = is_narrow ? __builtin_convertvector(size / (float)scale, Doubles) + 0.5
                              : __builtin_convertvector(size, Doubles) / scale + 0.5;
    i32v rounded = negate_where(x >> 31, __builtin_convertvector(steps, i32v) | (~fits & 1 << 30));
    rounded = SELECT(magnitude == magnitude, rounded, splat_32(INT32_MIN));
    store_integers(run.y + i * size_of(type), (i32v)((u32v)rounded + zero), type);
  });
}

INLINE void quantize_to_even(Run run, const Affine *params, Type type) {
  const float whole = 0x1.8p23f; /* adding this rounds to a whole number, in the lowest bits */
  float inverse = 1 / (float)params->scale;
  u32v zero = (u32v)splat_32(params->zero_point);
  EACH_VECTOR(i, run.count, LANES_32, {
    f32v steps = (f32v)load(run.x + 4 * i) * inverse;
    f32v bounded = clamp_f32(steps, splat_f32(-0x1p21f), splat_f32(0x1p21f));
    i32v rounded = (i32v)(bounded + whole) - (i32v)splat_f32(whole);
    rounded = SELECT(steps == steps, rounded, splat_32(INT32_MIN));
    store_integers(run.y + i * size_of(type), (i32v)((u32v)rounded + zero), type);
  });
}

INLINE int quantize(RunFunction away, RunFunction to_even, void *const *inputs,
                    void *const *outputs, const Affine *params) {
  if (!params->vector) return map_elements(away, inputs, outputs, &params->loops);
  int64_t remainder = params->loops.count % params->vector, size = params->loops.y_item_size;
  int64_t whole = params->loops.count - remainder;
  float last[SHORTEST_RUN] = {0};
  char results[SHORTEST_RUN * sizeof(int16_t)];
  int status = map_elements(to_even, inputs, outputs, &params->loops);
  if (remainder) {
    memcpy(last, (const float *)inputs[0] + whole, remainder * sizeof(float));
    away(&(Run){.x = (const char *)last, .y = results, .count = SHORTEST_RUN}, params);
    memcpy((char *)outputs[0] + whole * size, results, remainder * size);
  }
  return status;
}

#define QUANTIZE_KERNEL(name, type)                                                             \
  static void away_##name(const Run *run, const void *p) { quantize_away(*run, p, type); }      \
  static void even_##name(const Run *run, const void *p) { quantize_to_even(*run, p, type); }   \
  VECTOR_KERNEL(name) { return quantize(away_##name, even_##name, inputs, outputs, params); }

ELEMENTWISE_KERNEL(dequantize_int8, dequantize, I8)
ELEMENTWISE_KERNEL(dequantize_uint8, dequantize, U8)
ELEMENTWISE_KERNEL(dequantize_int16, dequantize, I16)
QUANTIZE_KERNEL(quantize_int8, I8)
QUANTIZE_KERNEL(quantize_uint8, U8)
QUANTIZE_KERNEL(quantize_int16, I16)
