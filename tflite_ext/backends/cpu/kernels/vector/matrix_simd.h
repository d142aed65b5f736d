/* The instructions that only the matrix kernels use. Sums wrap, as stock's do. */
#pragma once

#include "simd.h"

typedef VECTOR_OF(double) f64v;
typedef int32_t HalfOf32 __attribute__((vector_size(VECTOR_BYTES / 2)));
enum { LANES_64 = VECTOR_BYTES / 8 };

#if VECTOR_BYTES == 64
#define DOT_PRODUCT(name) _mm512_##name##_epi32
#elif defined(HAS_DOT_PRODUCT)
#define DOT_PRODUCT(name) _mm256_##name##_avx_epi32
#endif

/* x86 multiplies unsigned bytes by signed ones, so this is added to each signed input. */
#ifdef __x86_64__
enum { BYTE_OFFSET = 128 };
#else
enum { BYTE_OFFSET = 0 };
#endif

INLINE i32v wrapping_add(i32v a, i32v b) { return (i32v)((u32v)a + (u32v)b); }

/* Each lane of `x` and of `w` holds two 16-bit values. */
INLINE i32v add_pair_products(i32v sum, i32v x, i32v w) {
#if defined(DOT_PRODUCT) && defined(__x86_64__)
  return (i32v)DOT_PRODUCT(dpwssd)((Integers)sum, (Integers)x, (Integers)w);
#else
  return wrapping_add(sum, multiply_pairs((i16v)x, (i16v)w));
#endif
}

#ifdef DOT_PRODUCT
/* Each lane holds four bytes. */
INLINE i32v add_quad_products(i32v sum, i32v x, i32v w) {
#ifdef __x86_64__
  return (i32v)DOT_PRODUCT(dpbusd)((Integers)sum, (Integers)x, (Integers)w);
#else
  /* Older compilers declare the intrinsic only where the whole file may use it. */
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
  return sum;
#endif
}
#endif

/* A bit for each lane that has none of these bits. */
INLINE uint32_t lanes_without(i32v v, int32_t bits) {
#if VECTOR_BYTES == 64
  return _mm512_testn_epi32_mask((Integers)v, (Integers)splat_32(bits));
#elif defined(__x86_64__)
  return X86(movemask_ps)((f32v)((v & bits) == 0));
#else
  return vaddvq_s32(((v & bits) == 0) & (i32v){1, 2, 4, 8});
#endif
}

/* As `truncate_f32`, and INT32_MIN for anything below that. */
INLINE i32v truncate_down(f32v v) {
#ifdef __x86_64__
  return (i32v)X86(cvttps_epi32)(v);
#else
  return vcvtq_s32_f32(v);
#endif
}

/* Bits 16 to 23 of each lane, side by side at the start of the vector. */
INLINE Vector third_bytes(i32v v) {
#if VECTOR_BYTES == 64
  i32v order = {0x0e0a0602, 0x1e1a1612, 0x2e2a2622, 0x3e3a3632};
  return (Vector)_mm512_permutexvar_epi8((Integers)order, (Integers)v);
#elif VECTOR_BYTES == 32
  Integers halves = _mm256_shuffle_epi8((Integers)v, (Integers)splat_32(0x0e0a0602));
  return (Vector)_mm256_permutevar8x32_epi32(halves, (Integers)(i32v){0, 4});
#else
  i16v halves = narrow_32((v >> 16) & 255, (v >> 16) & 255);
  return narrow_16(halves, halves, U8);
#endif
}

/* Stores the first `count` of a vector's LANES_32 items, each of `size` bytes. */
INLINE void store_items(void *to, Vector v, int64_t count, int size) {
  if (count >= LANES_32) {
    memcpy(to, &v, LANES_32 * size);
    return;
  }
#if VECTOR_BYTES == 64
  _mm512_mask_storeu_epi8(to, (UINT64_C(1) << count * size) - 1, (Integers)v);
#else
  Vector spare = v;
  copy_short(to, &spare, count * size);
#endif
}

INLINE f64v load_as_f64(const int32_t *from) {
  HalfOf32 half;
  memcpy(&half, from, sizeof half);
#if VECTOR_BYTES == 64
  return _mm512_cvtepi32_pd((__m256i)half);
#elif VECTOR_BYTES == 32
  return _mm256_cvtepi32_pd((__m128i)half);
#else
  return __builtin_convertvector(half, f64v);
#endif
}

/* a * b / 2^15, ties upward, for any values but two of -2^15. */
INLINE i16v multiply_fractions(i16v a, i16v b) {
#if defined(__x86_64__) && VECTOR_BYTES == 16
  u16v high = (u16v)_mm_mulhi_epi16((Integers)a, (Integers)b), low = (u16v)a * (u16v)b;
  return (i16v)(high + high + (((low >> 14) + 1) >> 1));
#else
  return multiply_q15(a, b);
#endif
}

INLINE i16v saturating_add_i16(i16v a, i16v b) {
#ifdef __x86_64__
  return (i16v)X86(adds_epi16)((Integers)a, (Integers)b);
#else
  return vqaddq_s16(a, b);
#endif
}
