/* PRelu for any alpha. Bytes with a constant alpha take the shorter way in lines.h. */
#pragma once

#include "../elementwise.h"
#include "fixed_point.h"

INLINE void float_prelu(Run run, const void *params, Type type) {
  (void)params;
  EACH_VECTOR_UNROLLED(i, run.count * size_of(type), LANES_32 * size_of(type), {
    f32v x = load_floats(run.x + i, type), alpha = load_floats(run.streams[0] + i, type);
    store_floats(run.y + i, select_f32(x < 0, x * alpha, x), type);
  });
}

/* With one scale for each channel, three int32 streams after alpha take the place of `negative`. */
typedef struct {
  Elementwise loops;
  Rescale positive;
  Rescale negative; /* its input zero point is alpha's */
} QuantizedPRelu;

enum { ALPHA, ALPHA_ZERO_POINT, MANTISSA, EXPONENT };

INLINE void quantized_prelu(Run run, const QuantizedPRelu *params, Type type) {
  bool is_per_channel = params->loops.stream_count > 1;
  bool has_byte_alpha = params->loops.streams[ALPHA].item_size == 1;
  Multiplier positive = uniform_multiplier(&params->positive);
  Multiplier negative = uniform_multiplier(&params->negative);
  i32v input_zero = splat_32(params->positive.input_zero_point);
  i32v output_zero = splat_32(params->positive.output_zero_point);
  i32v alpha_zero = splat_32(params->negative.input_zero_point);
  EACH_VECTOR(i, run.count, LANES_32, {
    if (is_per_channel) {
      alpha_zero = (i32v)load(run.streams[ALPHA_ZERO_POINT] + 4 * i);
      negative = multiplier_of((i32v)load(run.streams[MANTISSA] + 4 * i),
                               (i32v)load(run.streams[EXPONENT] + 4 * i));
    }
    i32v alpha = type == I16 && has_byte_alpha
                     ? load_integers(run.streams[ALPHA] + i, I8)
                     : load_integers(run.streams[ALPHA] + i * size_of(type), type);
    i32v centred = load_integers(run.x + i * size_of(type), type) - input_zero;
    i32v is_below = centred < 0;
    i32v factor = SELECT(is_below, alpha_zero - alpha, splat_32(1));
    Multiplier multiplier = {SELECT(is_below, negative.mantissa, positive.mantissa),
                             SELECT(is_below, negative.left, positive.left),
                             SELECT(is_below, negative.right, positive.right)};
    u32v magnitude = magnitude_of(centred) * magnitude_of(factor);
    i32v steps = rescale_magnitude(magnitude, factor >> 31, multiplier);
    store_integers(run.y + i * size_of(type), steps + output_zero, type);
  });
}

ELEMENTWISE_KERNEL(prelu_float32, float_prelu, F32)
ELEMENTWISE_KERNEL(prelu_float16, float_prelu, F16)
ELEMENTWISE_KERNEL(prelu_int8, quantized_prelu, I8)
ELEMENTWISE_KERNEL(prelu_uint8, quantized_prelu, U8)
ELEMENTWISE_KERNEL(prelu_int16, quantized_prelu, I16)
