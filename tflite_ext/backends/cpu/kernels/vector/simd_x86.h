/* SSE2, AVX2 and AVX-512. simd_neon.h has the same functions. */
#pragma once

#if VECTOR_BYTES == 64
#define X86(name) _mm512_##name
#define LOAD_HALF(from) _mm256_loadu_si256(from)
#define LOAD_QUARTER(from) _mm_loadu_si128(from)
typedef __m512i Integers;
#elif VECTOR_BYTES == 32
#define X86(name) _mm256_##name
#define LOAD_HALF(from) _mm_loadu_si128(from)
#define LOAD_QUARTER(from) _mm_loadl_epi64(from)
typedef __m256i Integers;
#else
#define X86(name) _mm_##name
#define LOAD_HALF(from) _mm_loadl_epi64(from)
typedef __m128i Integers;
#endif

#define BINARY(name, type, instruction) \
  INLINE type name(type a, type b) { return (type)X86(instruction)((Integers)a, (Integers)b); }

/* These give `b` on a tie, and where either is NaN. */
INLINE f32v max_f32(f32v a, f32v b) { return X86(max_ps)(a, b); }
INLINE f32v min_f32(f32v a, f32v b) { return X86(min_ps)(a, b); }
INLINE f32v sqrt_f32(f32v v) { return X86(sqrt_ps)(v); }

INLINE f32v select_f32(i32v mask, f32v yes, f32v no) {
#if VECTOR_BYTES == 32
  return _mm256_blendv_ps(no, yes, (f32v)mask);
#else
  return SELECT(mask, yes, no);
#endif
}

INLINE bool any_lane(i32v mask) {
#if VECTOR_BYTES == 64
  return _mm512_movepi8_mask((Integers)mask);
#else
  return X86(movemask_epi8)((Integers)mask);
#endif
}

BINARY(max_u8, u8v, max_epu8)
BINARY(min_u8, u8v, min_epu8)
BINARY(max_i16, i16v, max_epi16)
BINARY(min_i16, i16v, min_epi16)
BINARY(saturating_add_u8, u8v, adds_epu8)
BINARY(saturating_sub_u8, u8v, subs_epu8)
BINARY(multiply_high_u16, u16v, mulhi_epu16)
BINARY(multiply_low_halves, u64v, mul_epu32)

/* The products of the lanes, with each two neighbours added up. */
INLINE i32v multiply_pairs(i16v a, i16v b) {
  return (i32v)X86(madd_epi16)((Integers)a, (Integers)b);
}

#if VECTOR_BYTES > 16

BINARY(max_i8, i8v, max_epi8)
BINARY(min_i8, i8v, min_epi8)
BINARY(max_i32, i32v, max_epi32)
BINARY(min_i32, i32v, min_epi32)
BINARY(min_u16, u16v, min_epu16)
BINARY(min_u32, u32v, min_epu32)
BINARY(multiply_q15, i16v, mulhrs_epi16) /* a * b / 2^15, ties upward; |a| is below 2^13 */

INLINE f32v multiply_add(f32v a, f32v b, f32v sum) { return X86(fmadd_ps)(a, b, sum); }

INLINE i16v widen_8_to_16(const void *from, Type type) {
  return (i16v)(type == I8 ? X86(cvtepi8_epi16)(LOAD_HALF(from))
                           : X86(cvtepu8_epi16)(LOAD_HALF(from)));
}

INLINE i32v widen_8_to_32(const void *from, Type type) {
  return (i32v)(type == I8 ? X86(cvtepi8_epi32)(LOAD_QUARTER(from))
                           : X86(cvtepu8_epi32)(LOAD_QUARTER(from)));
}

INLINE i32v widen_16_to_32(const void *from) { return (i32v)X86(cvtepi16_epi32)(LOAD_HALF(from)); }
INLINE f32v widen_f16(const void *from) { return X86(cvtph_ps)(LOAD_HALF(from)); }

INLINE void store_f16(void *to, f32v v) {
  __auto_type halves = X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT);
  memcpy(to, &halves, sizeof halves);
}

#else /* SSE2 lacks those instructions. */

INLINE i8v max_i8(i8v a, i8v b) { return (i8v)(max_u8((u8v)a ^ 128, (u8v)b ^ 128) ^ 128); }
INLINE i8v min_i8(i8v a, i8v b) { return (i8v)(min_u8((u8v)a ^ 128, (u8v)b ^ 128) ^ 128); }
INLINE i32v max_i32(i32v a, i32v b) { return SELECT(a > b, a, b); }
INLINE i32v min_i32(i32v a, i32v b) { return SELECT(a < b, a, b); }
INLINE u16v min_u16(u16v a, u16v b) { return a - (u16v)_mm_subs_epu16((Integers)a, (Integers)b); }
INLINE u32v min_u32(u32v a, u32v b) { return SELECT(a < b, a, b); }

INLINE i16v multiply_q15(i16v a, i16v b) {
  return ((i16v)_mm_mulhi_epi16((Integers)(a * 4), (Integers)b) + 1) >> 1;
}

INLINE f32v multiply_add(f32v a, f32v b, f32v sum) { return a * b + sum; }

INLINE i16v widen_8_to_16(const void *from, Type type) {
  Integers doubled = _mm_unpacklo_epi8(LOAD_HALF(from), LOAD_HALF(from));
  return type == I8 ? (i16v)doubled >> 8 : (i16v)((u16v)doubled >> 8);
}

INLINE i32v widen_8_to_32(const void *from, Type type) {
  int32_t four;
  memcpy(&four, from, sizeof four);
  Integers doubled = _mm_unpacklo_epi8(_mm_cvtsi32_si128(four), _mm_cvtsi32_si128(four));
  Integers quadrupled = _mm_unpacklo_epi16(doubled, doubled);
  return type == I8 ? (i32v)quadrupled >> 24 : (i32v)((u32v)quadrupled >> 24);
}

INLINE i32v widen_16_to_32(const void *from) {
  return (i32v)_mm_unpacklo_epi16(LOAD_HALF(from), LOAD_HALF(from)) >> 16;
}

OUTLINE f32v widen_f16(const void *from) {
  i32v half = widen_16_to_32(from), magnitude = half & 0x7fff;
  i32v normal = (magnitude << 13) + ((127 - 15) << 23);
  i32v subnormal = (i32v)(to_f32(magnitude) * 0x1p-24f);
  i32v not_finite = (magnitude >= 0x7c00) & 0x7f800000;
  return (f32v)(SELECT(magnitude < 0x400, subnormal, normal) | not_finite | (half & INT32_MIN));
}

OUTLINE void store_f16(void *to, f32v v) {
  /* Adding 2^13 times the value's power of two leaves its rounded float16 mantissa lowest. */
  f32v magnitude = min_f32((f32v)((i32v)v & INT32_MAX), splat_f32(65536));
  i32v power = (i32v)max_f32(magnitude, splat_f32(0x1p-14f)) & 0x7f800000;
  i32v adder = power + (13 << 23);
  i32v mantissa = (i32v)(magnitude + (f32v)adder) - adder;
  i32v half = (power >> 13) - ((127 - 14) << 10) + mantissa;
  half |= ((v != v) & 0x200) | (((i32v)v >> 31) & ~0x7fff);
  _mm_storel_epi64(to, _mm_packs_epi32((Integers)half, (Integers)half));
}

#endif

/* a * b / 2^31, ties upward. Every lane of `b` holds the same value, which is not negative. */
INLINE i32v multiply_q31_signed(i32v a, i32v b) {
#if VECTOR_BYTES > 16
  i64v even = (i64v)X86(mul_epi32)((Integers)a, (Integers)b) + (1 << 30);
  i64v odd = (i64v)X86(mul_epi32)((Integers)((u64v)a >> 32), (Integers)b) + (1 << 30);
  Integers low = (Integers)((u64v)even >> 31), high = (Integers)(odd + odd);
#if VECTOR_BYTES == 64
  return (i32v)_mm512_mask_blend_epi32(0xaaaa, low, high);
#else
  return (i32v)_mm256_blend_epi32(low, high, 0xaa);
#endif
#else /* SSE2 multiplies only unsigned values, so 2^31 is added to `a`, and `b` comes off again. \
       */
  u64v raised = (u64v)(a ^ INT32_MIN);
  u64v even = multiply_low_halves(raised, (u64v)b) + (1 << 30);
  u64v odd = multiply_low_halves(raised >> 32, (u64v)b) + (1 << 30);
  return (i32v)((u32v)((even >> 31) | (odd >> 31 << 32)) - (u32v)b);
#endif
}

/* The pack instructions work on each 16 bytes apart, which interleaves their two operands. */
INLINE Integers in_order(Integers packed) {
#if VECTOR_BYTES == 64
  i64v order = {0, 2, 4, 6, 1, 3, 5, 7};
  return _mm512_permutexvar_epi64((Integers)order, packed);
#elif VECTOR_BYTES == 32
  return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
#else
  return packed;
#endif
}

/* `split_bytes` widens to two vectors in whatever order is cheapest, and `join_bytes` undoes that
 * order, saturating. */
INLINE void split_bytes(u8v v, u16v halves[2]) {
  halves[0] = (u16v)X86(unpacklo_epi8)((Integers)v, (Integers){0});
  halves[1] = (u16v)X86(unpackhi_epi8)((Integers)v, (Integers){0});
}

INLINE Vector join_bytes(i16v a, i16v b, Type type) {
  return (Vector)(type == I8 ? X86(packs_epi16)((Integers)a, (Integers)b)
                             : X86(packus_epi16)((Integers)a, (Integers)b));
}

/* The lanes of `a` and then of `b`, saturated to half their width. */
INLINE Vector narrow_16(i16v a, i16v b, Type type) {
  return (Vector)in_order((Integers)join_bytes(a, b, type));
}

INLINE i16v narrow_32(i32v a, i32v b) {
  return (i16v)in_order(X86(packs_epi32)((Integers)a, (Integers)b));
}

INLINE Vector narrow_32_to_8(const i32v parts[4], Type type) {
  i16v a = (i16v)X86(packs_epi32)((Integers)parts[0], (Integers)parts[1]);
  i16v b = (i16v)X86(packs_epi32)((Integers)parts[2], (Integers)parts[3]);
  Integers packed = (Integers)join_bytes(a, b, type);
#if VECTOR_BYTES == 64
  i32v order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return (Vector)_mm512_permutexvar_epi32((Integers)order, packed);
#elif VECTOR_BYTES == 32
  return (Vector)_mm256_permutevar8x32_epi32(packed, (Integers)(i32v){0, 4, 1, 5, 2, 6, 3, 7});
#else
  return (Vector)packed;
#endif
}

/* Every second lane of `a` and then of `b`, for lanes of `size` bytes. */
INLINE Vector even_lanes(Vector a, Vector b, int size) {
  if (size == 1) return narrow_16((i16v)a & 255, (i16v)b & 255, U8);
  if (size == 2) return (Vector)narrow_32((i32v)((u32v)a << 16) >> 16, (i32v)((u32v)b << 16) >> 16);
  return (Vector)in_order((Integers)X86(shuffle_ps)((f32v)a, (f32v)b, _MM_SHUFFLE(2, 0, 2, 0)));
}

/* A table of 256 bytes, in the form that `look_up` reads fastest. */
#if VECTOR_BYTES == 64

typedef struct {
  Integers parts[4];
} ByteTable;

INLINE void load_table(ByteTable *table, const uint8_t *bytes) { memcpy(table, bytes, 256); }

INLINE u8v look_up(const ByteTable *table, u8v index) {
  Integers low = _mm512_permutex2var_epi8(table->parts[0], (Integers)index, table->parts[1]);
  Integers high = _mm512_permutex2var_epi8(table->parts[2], (Integers)index, table->parts[3]);
  return (u8v)_mm512_mask_blend_epi8(_mm512_movepi8_mask((Integers)index), low, high);
}

#elif VECTOR_BYTES == 32

/* A shuffle reads a row of 16 bytes, or gives 0 for a negative index. So each row holds its
 * difference from the row before, and the rows up to the index's own add up to the result. */
typedef struct {
  Vector rows[2][8];
} ByteTable;

INLINE void load_table(ByteTable *table, const uint8_t *bytes) {
  for (int half = 0; half < 2; half++) {
    Vector before = {0};
    for (int i = 0; i < 8; i++, bytes += 16) {
      Vector row = (Vector)_mm256_broadcastsi128_si256(LOAD_HALF((const void *)bytes));
      table->rows[half][i] = row ^ before;
      before = row;
    }
  }
}

INLINE u8v look_up(const ByteTable *table, u8v index) {
  u8v within = index & 127, low = {0}, high = {0};
  UNROLLED for (int i = 0; i < 8; i++, within -= 16) {
    low ^= (u8v)_mm256_shuffle_epi8((Integers)table->rows[0][i], (Integers)within);
    high ^= (u8v)_mm256_shuffle_epi8((Integers)table->rows[1][i], (Integers)within);
    __asm__(""
            : "+x"(within), "+x"(low), "+x"(high)); /* keeps the order, which needs few registers */
  }
  return (u8v)_mm256_blendv_epi8((Integers)low, (Integers)high, (Integers)index);
}

#else

typedef struct {
  const uint8_t *bytes;
} ByteTable;

INLINE void load_table(ByteTable *table, const uint8_t *bytes) { table->bytes = bytes; }

INLINE u8v look_up(const ByteTable *table, u8v index) {
  u16v pairs = (u16v)index;
  UNROLLED for (int i = 0; i < LANES_16; i++) {
    pairs[i] = table->bytes[((u16v)index)[i] & 255] | table->bytes[((u16v)index)[i] >> 8] << 8;
  }
  return (u8v)pairs;
}

#endif
