#include "elementwise.h"

static void run_erf(const Run *run, const void *params) {
  (void)params;
  for (int64_t i = 0; i < run->count; i++) ((float *)run->y)[i] = erff(((const float *)run->x)[i]);
}

KERNEL(tfx_erf) { return map_elements(run_erf, inputs, outputs, params); }

static void run_erfc(const Run *run, const void *params) {
  (void)params;
  const float *x = (const float *)run->x;
  for (int64_t i = 0; i < run->count; i++) ((float *)run->y)[i] = erfcf(x[i]);
}

KERNEL(tfx_erfc) { return map_elements(run_erfc, inputs, outputs, params); }
