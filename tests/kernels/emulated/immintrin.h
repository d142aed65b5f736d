/* Stands in for the compiler's header, so that the AVX-512 kernels run on any x86-64 processor.
 * SIMDe supplies the intrinsics; those that Debian's version lacks are put together here. */
#pragma once

/* Emulated vectors, inlined into every kernel, would take the compiler many minutes. */
#define always_inline unused

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#undef TARGET

#define LANE(type, v) ((type __attribute__((vector_size(sizeof v))))v)[i]
#define LANE_BY_LANE(signature, type, expression)                            \
  static inline __m512i signature {                                          \
    type __attribute__((vector_size(64))) result;                            \
    for (unsigned i = 0; i < 64 / sizeof(type); i++) result[i] = expression; \
    return (__m512i)result;                                                  \
  }

LANE_BY_LANE(_mm512_cvtepu8_epi16(__m256i v), int16_t, LANE(uint8_t, v))
LANE_BY_LANE(_mm512_cvtepu8_epi32(__m128i v), int32_t, LANE(uint8_t, v))
LANE_BY_LANE(_mm512_cvtepi8_epi32(__m128i v), int32_t, LANE(int8_t, v))
LANE_BY_LANE(_mm512_cvtepi16_epi32(__m256i v), int32_t, LANE(int16_t, v))
LANE_BY_LANE(_mm512_mulhi_epu16(__m512i a, __m512i b), uint16_t,
             (uint32_t)LANE(uint16_t, a) * LANE(uint16_t, b) >> 16)
LANE_BY_LANE(_mm512_cvttps_epi32(__m512 v), int32_t,
             fabsf(LANE(float, v)) < 0x1p31f ? (int32_t)LANE(float, v) : INT32_MIN)

#define _mm512_testn_epi32_mask(a, b) (uint16_t) ~_mm512_test_epi32_mask(a, b)

typedef int32_t EightIntegers __attribute__((vector_size(32)));
#define _mm512_cvtepi32_pd(v) __builtin_convertvector((EightIntegers)(v), __m512d)

static inline void _mm512_mask_storeu_epi8(void *to, uint64_t mask, __m512i v) {
  for (int i = 0; i < 64; i++) {
    if (mask >> i & 1) ((int8_t *)to)[i] = LANE(int8_t, v);
  }
}

typedef _Float16 Halves __attribute__((vector_size(32)));
#define _mm512_cvtph_ps(v) __builtin_convertvector((Halves)(v), __m512)
#define _mm512_cvtps_ph(v, rounding) __builtin_convertvector(v, Halves)

/* Debian's alias for this one takes four arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
