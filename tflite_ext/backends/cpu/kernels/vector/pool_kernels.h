/* Each pool in each type. pool.py chooses between the direct and the separable kernel. */
#pragma once

#include "pool_blocks.h"
#include "pool_separable.h"

#define POOL_KERNEL(name, ...)                                                                    \
  static void share_##name(const Call *call, Share share) { __VA_ARGS__; }                        \
  VECTOR_KERNEL(name) {                                                                           \
    const Pool *pool = params;                                                                    \
    run_shared(share_##name, &(Call){inputs, outputs, params}, output_rows(pool), pool->threads); \
    return 0;                                                                                     \
  }

#define BLOCK(function, name, ...)                                                      \
  static void function##_##name(const Pool *pool, const Row *row, const Block *block) { \
    pool_##function(pool, *row, *block, (Reduction){__VA_ARGS__});                      \
  }

#define DIRECT(name, ...)                                                                       \
  BLOCK(carefully, name, __VA_ARGS__, false)                                                    \
  BLOCK(quickly, name, __VA_ARGS__, false)                                                      \
  static const Direct direct_##name = {{__VA_ARGS__, false}, carefully_##name, quickly_##name}; \
  POOL_KERNEL(direct_##name, pool_directly(call, share, &direct_##name))

#define IN_FLOAT16(name, kind)                                                          \
  BLOCK(carefully, name, kind, F16, F32, true)                                          \
  static const Direct direct_##name = {{kind, F16, F32, true}, carefully_##name, NULL}; \
  POOL_KERNEL(direct_##name, pool_directly(call, share, &direct_##name))

#define FOLD(name, ...)                                                                  \
  static void fold_##name(char *to, const char *prior, const Cells *cells, int64_t step, \
                          int64_t taps) {                                                \
    fold(to, prior, *cells, step, taps, (Reduction){__VA_ARGS__, false});                \
  }

#define SEPARABLE(name, totals, in_order, ...)                                                \
  FOLD(name, __VA_ARGS__)                                                                     \
  static void extend_##name(char *to, char *running, const char *other, const Cells *cells) { \
    extend(to, running, other, *cells, (Reduction){__VA_ARGS__, false});                      \
  }                                                                                           \
  static void finish_##name(const Pool *pool, const Row *row, const char *from,               \
                            const float *factors) {                                           \
    finish(pool, *row, from, factors, (Reduction){__VA_ARGS__, false});                       \
  }                                                                                           \
  static const Passes passes_##name = {{__VA_ARGS__, false}, fold_##name,   fold_##totals,    \
                                       extend_##name,        finish_##name, in_order};        \
  POOL_KERNEL(separable_##name, pool_separably(call, share, &passes_##name))

DIRECT(max_float32, MAX, F32, F32)
DIRECT(max_float16, MAX, F16, F32)
DIRECT(max_int8, MAX, I8, I8)
DIRECT(max_uint8, MAX, U8, U8)
DIRECT(max_int16, MAX, I16, I16)
DIRECT(average_float32, AVERAGE, F32, F32)
DIRECT(average_float16, AVERAGE, F16, F32)
DIRECT(average_int8, AVERAGE, I8, I16)
DIRECT(average_uint8, AVERAGE, U8, I16)
DIRECT(l2_float32, L2, F32, F32)
DIRECT(l2_float16, L2, F16, F32)

IN_FLOAT16(average_float16_sums, AVERAGE)
IN_FLOAT16(l2_float16_sums, L2)

FOLD(sum_int32, AVERAGE, I32, I32)

/* The name, the fold for its totals, the direct form where order can matter, and the reduction. */
SEPARABLE(max_float32, max_float32, &direct_max_float32, MAX, F32, F32)
SEPARABLE(max_float16, max_float32, &direct_max_float16, MAX, F16, F32)
SEPARABLE(max_int8, max_int8, NULL, MAX, I8, I8)
SEPARABLE(max_uint8, max_uint8, NULL, MAX, U8, U8)
SEPARABLE(max_int16, max_int16, NULL, MAX, I16, I16)
SEPARABLE(average_float32, average_float32, NULL, AVERAGE, F32, F32)
SEPARABLE(average_float16, average_float32, NULL, AVERAGE, F16, F32)
SEPARABLE(average_int8, sum_int32, NULL, AVERAGE, I8, I32)
SEPARABLE(average_uint8, sum_int32, NULL, AVERAGE, U8, I32)
SEPARABLE(average_int16, sum_int32, NULL, AVERAGE, I16, I32)
SEPARABLE(l2_float32, average_float32, NULL, L2, F32, F32)
SEPARABLE(l2_float16, average_float32, NULL, L2, F16, F32)
SEPARABLE(l2_int8, sum_int32, NULL, L2, I8, I32)
SEPARABLE(l2_uint8, sum_int32, NULL, L2, U8, I32)
