/* The matrix kernels for AVX2 with the dot products of AVX-VNNI, as of Alder Lake. */
#ifdef __x86_64__
#define ISA avxvnni
#define VECTOR_BYTES 32
#define TARGET "avx2,fma,f16c,avxvnni"
#define MATRIX_KERNELS
#define HAS_DOT_PRODUCT
#include "vector/for_isa.h"
#endif
