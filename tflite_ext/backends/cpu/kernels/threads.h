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
