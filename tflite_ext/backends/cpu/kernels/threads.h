/* One pool of workers for the whole process. */
#pragma once

#include "common.h"

/* Units of work from `begin` up to `end`. `index` numbers the threads, to pick scratch memory. */
typedef struct {
  int64_t index, begin, end;
} Share;

typedef void (*Task)(const Call *call, Share share);

/* Runs `units` of work on at most `threads` threads, and returns when all are done. */
void run_shared(Task task, const Call *call, int64_t units, int64_t threads);

/* Defines the kernel from a template `void function(call, Share, ...)`. The struct has `threads`,
 * and counts the work in its field `units`. */
#define SHARED_KERNEL(name, Struct, units, function, ...)                                         \
  static void share_##name(const Call *call, Share share) { function(call, share, __VA_ARGS__); } \
  VECTOR_KERNEL(name) {                                                                           \
    const Struct *p = params;                                                                     \
    run_shared(share_##name, &(Call){inputs, outputs, params}, p->units, p->threads);             \
    return 0;                                                                                     \
  }
