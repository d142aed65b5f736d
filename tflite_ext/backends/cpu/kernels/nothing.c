#include "common.h"

/* For an empty output, whose tensors may have no memory at all. */
KERNEL(tfx_nothing) {
  (void)inputs, (void)outputs, (void)params;
  return 0;
}
