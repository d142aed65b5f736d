/* Of +0 and -0, a maximum is the first in row-major order. Folding down and then across loses that
 * order, so these searches find the rare rows where it could show. They may err towards true. */
#pragma once

#include "simd.h"

INLINE bool any(Vector mask) {
  uint64_t bits = 0;
  for (int i = 0; i < VECTOR_BYTES / 8; i++) bits |= ((u64v)mask)[i];
  return bits;
}

/* Read as an integer, -0 is the least of all. */
INLINE Vector least_bits(Vector a, Vector b, Type type) {
  return type == F32 ? (Vector)min_i32((i32v)a, (i32v)b) : (Vector)min_i16((i16v)a, (i16v)b);
}

INLINE Vector least_bits_in(const char *from, int64_t bytes, const char *end, Type type) {
  Vector least = {0}, spare;
  const char *last = from + bytes - VECTOR_BYTES;
  PARTLY_UNROLLED for (; from < last; from += VECTOR_BYTES) {
    least = least_bits(least, load(from), type);
  }
  return least_bits(least, load(readable(from, end, &spare)), type);
}

static bool holds_negative_zero(const char *from, int64_t bytes, const char *end, Type type) {
  if (type == F16) return any((Vector)((i16v)least_bits_in(from, bytes, end, F16) == INT16_MIN));
  return any((Vector)((i32v)least_bits_in(from, bytes, end, F32) == INT32_MIN));
}

static bool holds_zero(const char *totals, int64_t bytes) {
  i32v found = {0};
  int64_t at = 0;
  for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) found |= (f32v)load(totals + at) == 0;
  f32v tail = (f32v)load(totals + at);
  for (int64_t i = 0; i < (bytes - at) / 4; i++) found[0] |= tail[i] == 0;
  return any((Vector)found);
}
