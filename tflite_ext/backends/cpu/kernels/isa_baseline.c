/* The vector kernels for SSE2 or NEON, which every x86-64 or AArch64 processor has. */
#define ISA baseline
#define VECTOR_BYTES 16
#include "vector/for_isa.h"
