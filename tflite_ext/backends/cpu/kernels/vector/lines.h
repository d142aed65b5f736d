/* Rescaled bytes as straight lines, which Prepare has checked against every input. */
#pragma once

#include "../elementwise.h"
#include "simd.h"

/* A rounded straight line in 16-bit lanes; lines.py fits it. */
typedef struct {
  u16v whole, fraction, phase, base;
} Line;

typedef struct {
  Elementwise loops;
  int64_t zero_point, whole, fraction, phase, base;
} LineMap;

INLINE Line uniform_line(const LineMap *line) {
  return (Line){(u16v)splat_16(line->whole), (u16v)splat_16(line->fraction),
                (u16v)splat_16(line->phase), (u16v)splat_16(line->base)};
}

INLINE i16v on_line(Line line, u16v x) {
  return (i16v)(x * line.whole + multiply_high_u16(x + line.phase, line.fraction) + line.base);
}

/* Abs: one line, over the distance from the zero point. */
INLINE void one_line(Run run, const LineMap *params, Type type) {
  Line line = uniform_line(params);
  u8v zero = splat_8(params->zero_point);
  EACH_VECTOR(i, run.count, VECTOR_BYTES, {
    u8v x = load(run.x + i);
    u8v distance = type == I8 ? (u8v)max_i8((i8v)x, (i8v)zero) - (u8v)min_i8((i8v)x, (i8v)zero)
                              : max_u8(x, zero) - min_u8(x, zero);
    u16v halves[2];
    split_bytes(distance, halves);
    store(run.y + i, join_bytes(on_line(line, halves[0]), on_line(line, halves[1]), type));
  });
}

INLINE i16v on_either_line(const Run *run, int64_t i, Line above, i16v zero, Type type) {
  Line below = {(u16v)load(run->streams[0] + 2 * i), (u16v)load(run->streams[1] + 2 * i),
                (u16v)load(run->streams[2] + 2 * i), (u16v)load(run->streams[3] + 2 * i)};
  i16v x = widen_8_to_16(run->x + i, type);
  return (i16v)((u16v)on_line(below, (u16v)min_i16(x, zero)) +
                (u16v)on_line(above, (u16v)max_i16(x, zero)));
}

/* PRelu and Neg: the sum of a line that is level below the zero point, and one that is level above
 * it. The second is each alpha's own, and comes in the streams. */
INLINE void two_lines(Run run, const LineMap *params, Type type) {
  Line above = uniform_line(params);
  above.base = (u16v){0}; /* the streams' bases include it */
  i16v zero = splat_16(params->zero_point);
  EACH_VECTOR(i, run.count, VECTOR_BYTES, {
    i16v first = on_either_line(&run, i, above, zero, type);
    i16v second = on_either_line(&run, i + LANES_16, above, zero, type);
    store(run.y + i, narrow_16(first, second, type));
  });
}

ELEMENTWISE_KERNEL(one_line_int8, one_line, I8)
ELEMENTWISE_KERNEL(one_line_uint8, one_line, U8)
ELEMENTWISE_KERNEL(two_lines_int8, two_lines, I8)
ELEMENTWISE_KERNEL(two_lines_uint8, two_lines, U8)
