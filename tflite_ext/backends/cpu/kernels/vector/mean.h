/* The mean of [outer, reduced, inner] along its middle axis. */
#pragma once

#include "../threads.h"
#include "fixed_point.h"

enum { LINES_AT_ONCE = 32 }; /* so many bytes add up within 16 bits */

/* A line is `width` values: as many rows of `inner` as fill some vectors. Where `inner` is 1,
 * `width` is the number of sums that are finished together. */
typedef struct {
  int64_t threads, outer, reduced, inner, width;
  Rescale rescale; /* of a sum; its input zero point is that of the sum */
  int64_t pitch;   /* sums for each thread: `width`, and room for a vector */
  int32_t *sums;
} Mean;

INLINE int32_t integer_at(const char *x, int64_t i, Type type) {
  return type == I16  ? ((const int16_t *)x)[i]
         : type == I8 ? ((const int8_t *)x)[i]
                      : (uint8_t)x[i];
}

INLINE void add_to(int32_t *sums, i32v v) { store(sums, (Vector)((i32v)load(sums) + v)); }

/* Reads up to a vector past each line, and adds the surplus to sums that nobody uses. */
INLINE void add_lines(int32_t *sums, const char *x, int64_t lines, int64_t width, Type type) {
  for (int64_t c = 0; c < width; c += type == I16 ? LANES_32 : LANES_16) {
    const char *from = x + c * size_of(type);
    i16v bytes = {0};
    i32v words = {0};
    PARTLY_UNROLLED for (int64_t line = 0; line < lines; line++, from += width * size_of(type)) {
      if (type == I16) {
        words += widen_16_to_32(from);
      } else {
        bytes += widen_8_to_16(from, type);
      }
    }
    if (type == I16) {
      add_to(sums + c, words);
    } else {
      add_to(sums + c, widen_16_to_32(&bytes));
      add_to(sums + c + LANES_32, widen_16_to_32((const int16_t *)&bytes + LANES_32));
    }
  }
}

INLINE void sum_columns(const Mean *p, int32_t *restrict sums, const char *x, Type type) {
  int64_t count = p->reduced * p->inner, width = p->width, inner = p->inner;
  int64_t lines = max(0, count - (width % LANES_16 ? LANES_16 : 0)) / width;
  memset(sums, 0, p->pitch * sizeof *sums);
  for (int64_t line = 0; line < lines; line += LINES_AT_ONCE)
    add_lines(sums, x + line * width * size_of(type), min(lines - line, LINES_AT_ONCE), width,
              type);
  for (int64_t at = lines * width; at < count; at += width)
    for (int64_t c = 0, end = min(width, count - at); c < end; c++)
      sums[c] += integer_at(x, at + c, type);
  for (int64_t c = width - 1; c >= inner; c--) sums[c - inner] += sums[c];
}

INLINE void finish_means(const Mean *p, const int32_t *sums, int64_t count, char *y, Type type) {
  SignedMultiplier by = signed_multiplier(&p->rescale);
  for (int64_t i = 0; i < count; i += LANES_32) {
    i32v centred = (i32v)((u32v)load(sums + i) - (uint32_t)p->rescale.input_zero_point);
    u32v steps = (u32v)rescale(shifted_left(centred, by.left), by);
    steps += (uint32_t)p->rescale.output_zero_point;
    store_some_integers(y + i * size_of(type), (i32v)steps, count - i, type);
  }
}

INLINE void mean_share(const Call *call, Share share, Type type) {
  const Mean *p = call->params;
  int64_t reduced = p->reduced, size = size_of(type);
  int32_t *restrict sums = p->sums + share.index * p->pitch;
  for (int64_t i = share.begin, count; i < share.end; i += count) {
    const char *x = (const char *)call->inputs[0] + i * reduced * p->inner * size;
    count = p->inner == 1 ? min(share.end - i, p->width) : 1;
    if (p->inner > 1) sum_columns(p, sums, x, type);
    for (int64_t row = 0; p->inner == 1 && row < count; row++, x += reduced * size) {
      int32_t sum = 0;
      for (int64_t j = 0; j < reduced; j++) sum += integer_at(x, j, type);
      sums[row] = sum;
    }
    finish_means(p, sums, count * p->inner, (char *)call->outputs[0] + i * p->inner * size, type);
  }
}

SHARED_KERNEL(mean_int8, Mean, outer, mean_share, I8)
SHARED_KERNEL(mean_uint8, Mean, outer, mean_share, U8)
SHARED_KERNEL(mean_int16, Mean, outer, mean_share, I16)
