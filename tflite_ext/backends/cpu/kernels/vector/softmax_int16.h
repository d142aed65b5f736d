/* SOFTMAX of int16, as `Int16SoftmaxPlan.apply` does it. The output may be the input's memory. */
#pragma once

#include "../threads.h"
#include "fixed_point.h"

typedef struct {
  int64_t threads, rows, depth;
  Rescale rescale;
  const int16_t *exponential_curve, *reciprocal_curve;
  int64_t pitch;  /* a row, rounded up to whole vectors */
  int32_t *terms; /* for each thread */
} Int16Softmax;

INLINE int32_t interpolated(const int16_t *curve, uint32_t place) {
  int32_t left = curve[place >> 7], right = curve[(place >> 7) + 1];
  return left + (((right - left) * (int32_t)(place & 127) + 64) >> 7);
}

INLINE i32v interpolated_lanes(const int16_t *curve, i32v places) {
  i32v pairs = gather_pairs(curve, places >> 7), within = places & 127;
  return (multiply_pairs((i16v)pairs, (i16v)((128 - within) | within << 16)) + 64) >> 7;
}

INLINE void int16_softmax_share(const Call *call, Share share, int32_t last_place) {
  const Int16Softmax p = *(const Int16Softmax *)call->params;
  SignedMultiplier by = signed_multiplier(&p.rescale);
  int32_t *terms = p.terms + share.index * p.pitch;
  const char *end = (const char *)call->inputs[0] + 2 * share.end * p.depth;
  Vector spare;
  for (int64_t row = share.begin; row < share.end; row++) {
    const int16_t *x = (const int16_t *)call->inputs[0] + row * p.depth;
    int16_t *y = (int16_t *)call->outputs[0] + row * p.depth, best = INT16_MIN;
    for (int64_t j = 0; j < p.depth; j++) best = x[j] > best ? x[j] : best;
    for (int64_t j = 0; j < p.depth; j += LANES_32) {
      i32v below = widen_16_to_32(readable((const char *)(x + j), end, &spare)) - best;
      i32v place = rescale(shifted_left(below, by.left), by) + last_place;
      store(terms + j,
            (Vector)interpolated_lanes(p.exponential_curve,
                                       min_i32(max_i32(place, (i32v){0}), splat_32(last_place))));
    }
    int32_t sum = 0;
    for (int64_t j = 0; j < p.depth; j++) sum += terms[j];

    int shift = 31 - __builtin_clz(sum);
    int64_t fraction = ((((int64_t)sum << (30 - shift)) + (1 << 13)) >> 14) - (1 << 16);
    int32_t reciprocal = interpolated(p.reciprocal_curve, min(fraction, last_place));
    for (int64_t j = 0; j < p.depth; j += LANES_32) {
      u32v products = (u32v)load(terms + j) * reciprocal + (1u << (shift - 1));
      store_some_integers(y + j, (i32v)(products >> shift), p.depth - j, I16);
    }
  }
}

SHARED_KERNEL(softmax_int16, Int16Softmax, rows, int16_softmax_share, UINT16_MAX)
