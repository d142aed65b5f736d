/* The matrix kernels for SSE2 or NEON. */
#define MATRIX_KERNELS
#include "isa_baseline.c"
