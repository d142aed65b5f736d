/* The vector kernels for AVX-512, as of Ice Lake and Zen 4. */
#ifdef __x86_64__
#define ISA avx512
#define VECTOR_BYTES 64
#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vnni,fma,f16c"
#include "vector/for_isa.h"
#endif
