/* The parameters of every two-dimensional pool; pool.py fills them from a `PoolPlan`. */
#pragma once

#include "common.h"

typedef enum { MAX, AVERAGE, L2 } PoolKind;

typedef struct {
  int64_t threads, batches, channels;
  Axis rows, columns;
  const int64_t *row_divisors, *column_divisors;
  int64_t largest_divisor;
  double low, high;
  int64_t is_rescaled;
  Rescale rescale;                           /* its input zero point is set in any case */
  const float *row_weights, *column_weights; /* for rescaled sums */
} Pool;

/* A share of a pool is a range of output rows, counted across batches. */
INLINE int64_t output_rows(const Pool *pool) { return pool->batches * pool->rows.output; }
