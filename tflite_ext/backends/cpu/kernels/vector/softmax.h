/* SOFTMAX of bytes, as `SoftmaxPlan.apply` does it. The output may be the input's own memory. */
#pragma once

#include "../threads.h"
#include "simd.h"

/* A row's float sum must run in stock's order, so rows are interleaved to hide its latency. */
enum { ROWS_TOGETHER = 4 };

typedef struct {
  int64_t threads, rows, depth;
  const float *exponentials; /* for 255 steps below the row's maximum, then 254, up to 0 */
  double output_scale, nudge;
  int64_t output_zero_point;
  int64_t block;  /* rows that are finished together */
  int64_t pitch;  /* floats for a block, and room for a vector */
  float *scratch; /* for each thread, a block's exponentials and then their factors */
} Softmax;

/* A byte's place among the values of its type, from 0 to 255. */
INLINE int64_t rank_at(const char *x, int64_t i, Type type) {
  return type == I8 ? (int64_t)((const int8_t *)x)[i] + 128 : ((const uint8_t *)x)[i];
}

INLINE int32_t row_maximum(const char *x, int64_t depth, Type type) {
  if (depth < 16) {
    int32_t best = rank_at(x, 0, type);
    for (int64_t j = 1; j < depth; j++) {
      best = max(best, rank_at(x, j, type));
      OPAQUE(best);
    }
    return best;
  }
  typedef uint8_t Bytes __attribute__((vector_size(16), aligned(1), may_alias));
  uint8_t flip = type == I8 ? 128 : 0;
  Bytes bests = *(const Bytes *)(x + depth - 16) ^ flip;
#if __clang_major__ >= 14 /* which would take gcc's loops lane by lane */
  for (int64_t j = 0; j < depth - 16; j += 16)
    bests = __builtin_elementwise_max(bests, (Bytes)(*(const Bytes *)(x + j) ^ flip));
  return __builtin_reduce_max(bests);
#else
  for (int64_t j = 0; j < depth - 16; j += 16) {
    Bytes next = *(const Bytes *)(x + j) ^ flip;
    for (int i = 0; i < 16; i++) bests[i] = next[i] > bests[i] ? next[i] : bests[i];
  }
  uint8_t best = 0;
  for (int i = 0; i < 16; i++) best = bests[i] > best ? bests[i] : best;
  return best;
#endif
}

INLINE void weigh_rows(const Softmax *p, const char *x, float *restrict weights, int rows,
                       int64_t depth, Type type) {
  const float *tables[ROWS_TOGETHER];
  float sums[ROWS_TOGETHER] = {0}, scale = p->output_scale;
  UNROLLED for (int r = 0; r < rows; r++) {
    tables[r] = p->exponentials + (255 - row_maximum(x + r * depth, depth, type));
  }
  for (int64_t j = 0; j < depth; j++) {
    UNROLLED for (int r = 0; r < rows; r++) {
      sums[r] += weights[r * depth + j] = tables[r][rank_at(x, r * depth + j, type)];
    }
  }
  float *factors = weights + p->pitch;
  UNROLLED for (int r = 0; r < rows; r++) {
    f32v factor = splat_f32(1.0f / (sums[r] * scale));
    for (int64_t j = 0; j < depth; j += LANES_32) store(factors + r * depth + j, (Vector)factor);
  }
}

INLINE i32v probabilities(const Softmax *p, const float *weights, f32v nudge, i32v zero) {
  return truncate_f32((f32v)load(weights) * (f32v)load(weights + p->pitch) + nudge) + zero;
}

INLINE void softmax_share(const Call *call, Share share, Type type, Type output_type) {
  const Softmax p = *(const Softmax *)call->params;
  float *weights = p.scratch + share.index * 2 * p.pitch;
  int64_t size = size_of(output_type), lanes = VECTOR_BYTES / size, part_count = 4 / size;
  f32v nudge = splat_f32(p.nudge);
  i32v zero = splat_32(p.output_zero_point);
  for (int64_t first = share.begin; first < share.end; first += p.block) {
    int64_t count = min(p.block, share.end - first) * p.depth, i = 0;
    const char *x = (const char *)call->inputs[0] + first * p.depth;
    char *y = (char *)call->outputs[0] + first * p.depth * size;
    for (; p.depth == 2 && i < count; i += 2) weigh_rows(&p, x + i, weights + i, 1, 2, type);
    for (; i + ROWS_TOGETHER * p.depth <= count; i += ROWS_TOGETHER * p.depth)
      weigh_rows(&p, x + i, weights + i, ROWS_TOGETHER, p.depth, type);
    for (; i < count; i += p.depth) weigh_rows(&p, x + i, weights + i, 1, p.depth, type);

    for (i = 0; i + lanes <= count; i += lanes) {
      i32v parts[4];
      UNROLLED for (int k = 0; k < part_count; k++) {
        parts[k] = probabilities(&p, weights + i + k * LANES_32, nudge, zero);
      }
      store(y + i * size, narrow_integers(parts, output_type));
    }
    for (; i < count; i += LANES_32)
      store_some_integers(y + i * size, probabilities(&p, weights + i, nudge, zero), count - i,
                          output_type);
  }
}

SHARED_KERNEL(softmax_int8_to_int8, Softmax, rows, softmax_share, I8, I8)
SHARED_KERNEL(softmax_int8_to_int16, Softmax, rows, softmax_share, I8, I16)
SHARED_KERNEL(softmax_uint8_to_uint8, Softmax, rows, softmax_share, U8, U8)
SHARED_KERNEL(softmax_uint8_to_int16, Softmax, rows, softmax_share, U8, I16)
