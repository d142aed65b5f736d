/* The matrix kernels for NEON with the dot product of Armv8.2. */
#ifdef __aarch64__
#define ISA dotprod
#define VECTOR_BYTES 16
#ifdef __clang__
#define TARGET "dotprod"
#else
#define TARGET "arch=armv8.2-a+dotprod"
#endif
#define MATRIX_KERNELS
#define HAS_DOT_PRODUCT
#include "vector/for_isa.h"
#endif
