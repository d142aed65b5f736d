/* Compiles the kernels of all.h for the ISA, VECTOR_BYTES and TARGET that the includer defines. */
#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "the kernels need x86-64 or AArch64"
#endif

#include "../common.h"

#define PRAGMA_TEXT(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_TEXT(text)
#if defined(TARGET) && defined(__clang__)
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#elif defined(TARGET)
PRAGMA(GCC target(TARGET))
#endif

#define JOIN_TEXT(name, isa) name##_##isa
#define JOIN(name, isa) JOIN_TEXT(name, isa)
#define VECTOR_KERNEL(name) KERNEL(JOIN(tfx_##name, ISA))

#include "all.h"

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
