/* What differs between pools: how a cell is read, how two are combined, and the clamp. */
#pragma once

#include "../pool.h"
#include "../threads.h"
#include "simd.h"

/* Cells of type `cell` are gathered in lanes of type `total`. Always a compile-time constant. */
typedef struct {
  PoolKind kind;
  Type cell, total;
  bool rounds_to_f16; /* after every step */
} Reduction;

INLINE int64_t lanes_of(Reduction r) { return VECTOR_BYTES / size_of(r.total); }
INLINE int64_t cell_bytes(Reduction r) { return lanes_of(r) * size_of(r.cell); }

INLINE Vector splat_as(double value, Type type) {
  switch (type) {
    case F32: return (Vector)splat_f32(value);
    case I32: return (Vector)splat_32(value);
    case I16: return (Vector)splat_16(value);
    default: return splat_8(value);
  }
}

INLINE Vector empty_total(Reduction r) {
  if (r.kind != MAX || r.total == U8) return (Vector){0};
  return splat_as(r.total == F32 ? -INFINITY : r.total == I16 ? INT16_MIN : INT8_MIN, r.total);
}

INLINE f32v rounded_step(f32v v, Reduction r) {
  if (!r.rounds_to_f16) return v;
  Vector halves;
  store_f16(&halves, v);
  return widen_f16(&halves);
}

/* Integers that are summed in 32 bits have `zero_point` taken off. */
INLINE Vector read_cells(const void *from, i32v zero_point, Reduction r) {
  if (r.total == F32) {
    f32v v = load_floats(from, r.cell);
    return (Vector)(r.kind == L2 ? rounded_step(v * v, r) : v);
  }
  if (r.total == r.cell) return load(from);
  if (r.total == I16) return (Vector)widen_8_to_16(from, r.cell);
  i32v centred = load_integers(from, r.cell) - zero_point;
  return (Vector)(r.kind == L2 ? centred * centred : centred);
}

/* A float maximum keeps `total` on a tie, and where `next` is NaN. */
INLINE Vector combine(Vector total, Vector next, Reduction r) {
  if (r.kind != MAX) {
    if (r.total == F32) return (Vector)rounded_step((f32v)total + (f32v)next, r);
    return r.total == I16 ? (Vector)((u16v)total + (u16v)next) : (Vector)((u32v)total + (u32v)next);
  }
  switch (r.total) {
    case F32: return (Vector)max_f32((f32v)next, (f32v)total);
    case I16: return (Vector)max_i16((i16v)total, (i16v)next);
    case I8: return (Vector)max_i8((i8v)total, (i8v)next);
    default: return max_u8(total, next);
  }
}

INLINE Vector clamp_as(Vector v, Vector low, Vector high, Type type) {
  switch (type) {
    case F32: return (Vector)clamp_f32((f32v)v, (f32v)low, (f32v)high);
    case I32: return (Vector)min_i32(max_i32((i32v)v, (i32v)low), (i32v)high);
    case I16: return (Vector)min_i16(max_i16((i16v)v, (i16v)low), (i16v)high);
    case I8: return (Vector)min_i8(max_i8((i8v)v, (i8v)low), (i8v)high);
    default: return min_u8(max_u8(v, low), high);
  }
}

INLINE f32v float_result(f32v total, f32v divisor, Reduction r) {
  return r.kind == MAX ? total : r.kind == AVERAGE ? total / divisor : sqrt_f32(total / divisor);
}

INLINE void write_cells(void *to, Vector v, Reduction r) {
  if (r.total == F32) {
    store_floats(to, (f32v)v, r.cell);
  } else if (r.total == r.cell) {
    store(to, v);
  } else if (r.total == I16) {
    Vector bytes = narrow_16((i16v)v, (i16v)v, r.cell);
    memcpy(to, &bytes, LANES_16);
  } else {
    store_integers(to, (i32v)v, r.cell);
  }
}

/* Rows are written in order, so a vector may spill over anything up to the share's `end`. */
INLINE void write_cells_before(char *to, const char *end, Vector v, Reduction r) {
  if (__builtin_expect(end - to >= cell_bytes(r), true)) {
    write_cells(to, v, r);
  } else {
    Vector spare;
    write_cells(&spare, v, r);
    copy_short(to, &spare, end - to);
  }
}

/* One output row of a share, and the input that it reads. Lengths count bytes. */
typedef struct {
  int64_t index;           /* within its image */
  const char *image, *top; /* the image, and the first row of the windows */
  char *y;
  const char *x_end, *y_end;
  int64_t x_length, y_length;
} Row;

INLINE Row first_row(const Call *call, Share share, Type cell) {
  const Pool *pool = call->params;
  const char *x = call->inputs[0];
  char *y = call->outputs[0];
  Row row = {.index = share.begin % pool->rows.output};
  row.x_length = pool->columns.size * pool->channels * size_of(cell);
  row.y_length = pool->columns.output * pool->channels * size_of(cell);
  row.image = x + share.begin / pool->rows.output * pool->rows.size * row.x_length;
  row.top = row.image + pool->rows.first[row.index] * row.x_length;
  row.x_end = x + pool->batches * pool->rows.size * row.x_length;
  row.y = y + share.begin * row.y_length;
  row.y_end = y + share.end * row.y_length;
  return row;
}

/* False after the share's last row. */
INLINE bool advance(Row *row, const Pool *pool, int64_t rows) {
  row->y += rows * row->y_length;
  if (row->y == row->y_end) return false;
  row->index += rows;
  if (row->index == pool->rows.output) {
    row->index = 0;
    row->image += pool->rows.size * row->x_length;
  }
  row->top = row->image + pool->rows.first[row->index] * row->x_length;
  return true;
}
