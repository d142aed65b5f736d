/* The vector kernels for AVX2. */
#ifdef __x86_64__
#define ISA avx2
#define VECTOR_BYTES 32
#define TARGET "avx2,fma,f16c"
#include "vector/for_isa.h"
#endif
