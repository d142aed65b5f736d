/* AArch64 NEON. simd_x86.h has the same functions, and describes them. */
#pragma once

#define BINARY(name, type, native, instruction) \
  INLINE type name(type a, type b) { return (type)instruction((native)a, (native)b); }

/* NEON's own maximum orders the two zeros and propagates NaN. */
INLINE f32v max_f32(f32v a, f32v b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
INLINE f32v min_f32(f32v a, f32v b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
INLINE f32v sqrt_f32(f32v v) { return vsqrtq_f32(v); }
INLINE f32v select_f32(i32v mask, f32v yes, f32v no) { return SELECT(mask, yes, no); }
INLINE bool any_lane(i32v mask) { return vmaxvq_u32((uint32x4_t)mask); }
INLINE f32v multiply_add(f32v a, f32v b, f32v sum) { return vfmaq_f32(sum, a, b); }

BINARY(max_i8, i8v, int8x16_t, vmaxq_s8)
BINARY(min_i8, i8v, int8x16_t, vminq_s8)
BINARY(max_u8, u8v, uint8x16_t, vmaxq_u8)
BINARY(min_u8, u8v, uint8x16_t, vminq_u8)
BINARY(max_i16, i16v, int16x8_t, vmaxq_s16)
BINARY(min_i16, i16v, int16x8_t, vminq_s16)
BINARY(max_i32, i32v, int32x4_t, vmaxq_s32)
BINARY(min_i32, i32v, int32x4_t, vminq_s32)
BINARY(min_u16, u16v, uint16x8_t, vminq_u16)
BINARY(min_u32, u32v, uint32x4_t, vminq_u32)
BINARY(saturating_add_u8, u8v, uint8x16_t, vqaddq_u8)
BINARY(saturating_sub_u8, u8v, uint8x16_t, vqsubq_u8)
BINARY(multiply_q31_signed, i32v, int32x4_t, vqrdmulhq_s32)
BINARY(multiply_q15, i16v, int16x8_t, vqrdmulhq_s16)

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  uint32x4_t low = vmull_u16(vget_low_u16(a), vget_low_u16(b)), high = vmull_high_u16(a, b);
  return vuzp2q_u16((uint16x8_t)low, (uint16x8_t)high);
}

INLINE u64v multiply_low_halves(u64v a, u64v b) { return vmull_u32(vmovn_u64(a), vmovn_u64(b)); }

INLINE i32v multiply_pairs(i16v a, i16v b) {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

INLINE i16v widen_8_to_16(const void *from, Type type) {
  return type == I8 ? (i16v)vmovl_s8(vld1_s8(from)) : (i16v)vmovl_u8(vld1_u8(from));
}

INLINE i32v widen_8_to_32(const void *from, Type type) {
  uint32_t four;
  memcpy(&four, from, sizeof four);
  int16x8_t halves =
      type == I8 ? vmovl_s8(vcreate_s8(four)) : (int16x8_t)vmovl_u8(vcreate_u8(four));
  return vmovl_s16(vget_low_s16(halves));
}

INLINE i32v widen_16_to_32(const void *from) { return vmovl_s16(vld1_s16(from)); }
INLINE f32v widen_f16(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u16(from)); }
INLINE void store_f16(void *to, f32v v) { vst1_u16(to, (uint16x4_t)vcvt_f16_f32(v)); }

INLINE Vector narrow_16(i16v a, i16v b, Type type) {
  return type == I8 ? (Vector)vqmovn_high_s16(vqmovn_s16(a), b)
                    : (Vector)vqmovun_high_s16(vqmovun_s16(a), b);
}

INLINE i16v narrow_32(i32v a, i32v b) { return vqmovn_high_s32(vqmovn_s32(a), b); }

INLINE Vector narrow_32_to_8(const i32v parts[4], Type type) {
  return narrow_16(narrow_32(parts[0], parts[1]), narrow_32(parts[2], parts[3]), type);
}

INLINE void split_bytes(u8v v, u16v halves[2]) {
  halves[0] = vmovl_u8(vget_low_u8(v));
  halves[1] = vmovl_high_u8(v);
}

INLINE Vector join_bytes(i16v a, i16v b, Type type) { return narrow_16(a, b, type); }

INLINE Vector even_lanes(Vector a, Vector b, int size) {
  if (size == 1) return vuzp1q_u8(a, b);
  return size == 2 ? (Vector)vuzp1q_u16((u16v)a, (u16v)b) : (Vector)vuzp1q_u32((u32v)a, (u32v)b);
}

typedef struct {
  uint8x16x4_t parts[4];
} ByteTable;

INLINE void load_table(ByteTable *table, const uint8_t *bytes) { memcpy(table, bytes, 256); }

INLINE u8v look_up(const ByteTable *table, u8v index) {
  uint8x16_t found = vqtbl4q_u8(table->parts[0], index);
  found = vqtbx4q_u8(found, table->parts[1], index - 64);
  found = vqtbx4q_u8(found, table->parts[2], index - 128);
  return vqtbx4q_u8(found, table->parts[3], index - 192);
}
