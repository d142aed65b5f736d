/* What every kernel uses. A class of the same name mirrors each parameter struct; see params.py. */
#pragma once

#if defined(_WIN32) && !defined(__clang__)
#error "use clang or zig: gcc for Windows keeps wide vectors on a stack that it does not align"
#endif

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "kernel.h"

/* Constant arguments of such a function are folded away, so it serves as a template. */
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, unused))
#define UNROLLED _Pragma("GCC unroll 16")
#define PARTLY_UNROLLED _Pragma("GCC unroll 4")
/* Hides where a pointer comes from, or the compiler keeps a register for every offset from it. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

#define KERNEL(name) \
  TFX_EXPORT int name(void *const *inputs, void *const *outputs, const void *params)

typedef enum { F32, F16, I8, U8, I16, I32, I64 } Type;

INLINE int64_t size_of(Type type) {
  return type == I64 ? 8 : type == F32 || type == I32 ? 4 : type == F16 || type == I16 ? 2 : 1;
}

INLINE bool is_float(Type type) { return type == F32 || type == F16; }
INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

/* Window j has `count[j]` real cells, the first at `first[j]`. Windows from `whole_begin` up to
 * `whole_end` hold no padding. The other fields are those of `Axis` in ops/window.py. */
typedef struct {
  int64_t size, filter, stride, dilation, before, output, whole_begin, whole_end;
  const int64_t *first, *count;
} Axis;

/* The arguments of one kernel call, as threads share them. */
typedef struct {
  void *const *inputs;
  void *const *outputs;
  const void *params;
} Call;

/* `Rescale` of ops/fixed_point.py. */
typedef struct {
  int64_t input_zero_point, output_zero_point, mantissa, exponent;
} Rescale;
