/* Broadcasting, threads and short tails, for every kernel that maps elements one to one. */
#pragma once

#include "common.h"

enum { MAX_STREAMS = 4, SHORTEST_RUN = 64 };

/* An array that follows the second input's index. NULL stands for that input itself. */
typedef struct {
  const void *data;
  int64_t item_size;
} Stream;

/* The output is a series of spans. Within one, each operand repeats with its period: 1 where it
 * is fixed, and `span` where it never repeats. The outer loops place each span in the operands.
 * Every elementwise kernel's parameters start with this struct. */
typedef struct {
  int64_t threads, count, x_item_size, y_item_size;
  int64_t span, x_period, stream_period;
  int64_t is_x_whole; /* it has the shape of the output */
  int64_t outer_rank;
  const int64_t *outer; /* extent, x stride and stream stride of each loop, innermost first */
  int64_t stream_count;
  Stream streams[MAX_STREAMS];
} Elementwise;

/* Contiguous operands of `count` elements, which is at least SHORTEST_RUN. */
typedef struct {
  const char *x, *streams[MAX_STREAMS];
  char *y;
  int64_t count;
} Run;

typedef void (*RunFunction)(const Run *run, const void *params);

int map_elements(RunFunction function, void *const *inputs, void *const *outputs,
                 const Elementwise *params);

/* Defines the kernel from a template `void function(Run, params, ...)`. */
#define ELEMENTWISE_KERNEL(name, function, ...)                \
  static void run_##name(const Run *run, const void *params) { \
    function(*run, params, __VA_ARGS__);                       \
  }                                                            \
  VECTOR_KERNEL(name) { return map_elements(run_##name, inputs, outputs, params); }
