/* Vectors of VECTOR_BYTES. Arithmetic, shifts and comparisons are the compiler's own operators,
 * and a cast keeps the bits. simd_x86.h and simd_neon.h add what C has no operator for. */
#pragma once

#include "../common.h"

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES)))
typedef VECTOR_OF(int8_t) i8v;
typedef VECTOR_OF(uint8_t) u8v;
typedef VECTOR_OF(int16_t) i16v;
typedef VECTOR_OF(uint16_t) u16v;
typedef VECTOR_OF(int32_t) i32v;
typedef VECTOR_OF(uint32_t) u32v;
typedef VECTOR_OF(int64_t) i64v;
typedef VECTOR_OF(uint64_t) u64v;
typedef VECTOR_OF(float) f32v;
typedef u8v Vector; /* lanes of any type */
typedef Vector UnalignedVector __attribute__((aligned(1), may_alias));

enum { LANES_16 = VECTOR_BYTES / 2, LANES_32 = VECTOR_BYTES / 4 };

#define SELECT(mask, yes, no) \
  ((__typeof__(yes))(((Vector)(mask) & (Vector)(yes)) | (~(Vector)(mask) & (Vector)(no))))

INLINE Vector load(const void *from) { return *(const UnalignedVector *)from; }
INLINE void store(void *to, Vector v) { *(UnalignedVector *)to = v; }

INLINE u8v splat_8(int64_t value) { return (u8v){0} + (uint8_t)value; }
INLINE i16v splat_16(int64_t value) { return (i16v){0} + (int16_t)value; }
INLINE i32v splat_32(int64_t value) { return (i32v){0} + (int32_t)value; }
INLINE f32v splat_f32(float value) { return value - (f32v){0}; }

INLINE f32v to_f32(i32v v) { return __builtin_convertvector(v, f32v); }
INLINE i32v truncate_f32(f32v v) { return __builtin_convertvector(v, i32v); }
INLINE i32v negate_where(i32v mask, i32v v) { return (v ^ mask) - mask; }

#ifdef __x86_64__
#include "simd_x86.h"
#else
#include "simd_neon.h"
#endif

INLINE f32v load_floats(const void *from, Type type) {
  return type == F16 ? widen_f16(from) : (f32v)load(from);
}

INLINE void store_floats(void *to, f32v v, Type type) {
  if (type == F16) {
    store_f16(to, v);
  } else {
    store(to, (Vector)v);
  }
}

INLINE i32v load_integers(const void *from, Type type) {
  return type == I16 ? widen_16_to_32(from) : widen_8_to_32(from, type);
}

/* Saturates to the type. */
INLINE void store_integers(void *to, i32v v, Type type) {
  i16v halves = narrow_32(v, v);
  Vector narrow = type == I16 ? (Vector)halves : narrow_16(halves, halves, type);
  memcpy(to, &narrow, LANES_32 * size_of(type));
}

/* As many parts as fill one vector of the type, saturated. */
INLINE Vector narrow_integers(const i32v *parts, Type type) {
  return type == I16 ? (Vector)narrow_32(parts[0], parts[1]) : narrow_32_to_8(parts, type);
}

/* For each index, that item and the next. A gather instruction is no faster on most processors. */
INLINE i32v gather_pairs(const int16_t *table, i32v indices) {
  i32v pairs;
  UNROLLED for (int i = 0; i < LANES_32; i++) {
    int32_t pair;
    memcpy(&pair, table + indices[i], sizeof pair);
    pairs[i] = pair;
  }
  return pairs;
}

/* Passes NaN through and keeps -0, as stock does. */
INLINE f32v clamp_f32(f32v v, f32v low, f32v high) { return min_f32(high, max_f32(low, v)); }

/* Runs the statement for each `i` that starts a vector. The last one overlaps its neighbour, so
 * `count` must be at least `lanes`, and the statement must not read what it writes. */
#define EACH_VECTOR(...) VECTOR_LOOP(, __VA_ARGS__)
#define EACH_VECTOR_UNROLLED(...) VECTOR_LOOP(PARTLY_UNROLLED, __VA_ARGS__) /* for short bodies */
#define VECTOR_LOOP(hint, i, count, lanes, ...)                 \
  do {                                                          \
    int64_t i, last_start = (count) - (lanes);                  \
    hint for (i = 0; i < last_start; i += (lanes)) __VA_ARGS__; \
    i = last_start;                                             \
    __VA_ARGS__;                                                \
  } while (0)

/* Sets each vector of `y` to the expression of its byte offset `i`. The last vector overlaps its
 * neighbour, but is computed first, so `y` may be the memory that the expression reads. */
#define MAP_VECTORS(y, i, bytes, ...)                                           \
  do {                                                                          \
    int64_t last_start = (bytes) - VECTOR_BYTES, i = last_start;                \
    Vector last = __VA_ARGS__;                                                  \
    for (i = 0; i < last_start; i += VECTOR_BYTES) store((y) + i, __VA_ARGS__); \
    store((y) + last_start, last);                                              \
  } while (0)

OUTLINE void copy_short(void *to, const void *from, int64_t bytes) { memcpy(to, from, bytes); }

/* Stores the first `count` lanes, or all if there are fewer. */
INLINE void store_some_integers(void *to, i32v v, int64_t count, Type type) {
  Vector spare;
  store_integers(count >= LANES_32 ? to : &spare, v, type);
  if (count < LANES_32) copy_short(to, &spare, count * size_of(type));
}

/* Where a whole vector can be read: at `from`, or in a copy if that is too near `end`. */
INLINE const void *readable(const char *from, const char *end, Vector *spare) {
  if (__builtin_expect(end - from >= VECTOR_BYTES, true)) return from;
  *spare = (Vector){0};
  copy_short(spare, from, end - from);
  return spare;
}

/* Stores a whole vector where `end` allows it. Later stores replace the surplus lanes. */
INLINE void store_before(float *to, const float *end, f32v v) {
  if (__builtin_expect(end - to >= LANES_32, true)) {
    store(to, (Vector)v);
  } else {
    f32v spare = v;
    copy_short(to, &spare, (end - to) * sizeof *to);
  }
}
