/* The matrix kernels for AVX-512. */
#define MATRIX_KERNELS
#include "isa_avx512.c"
