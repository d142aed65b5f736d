/* The matrix kernels for AVX2. */
#define MATRIX_KERNELS
#include "isa_avx2.c"
