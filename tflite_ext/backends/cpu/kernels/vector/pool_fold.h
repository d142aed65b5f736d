/* The two passes over a row from which a separable pool is built. Both work in whole vectors:
 * they may read up to `end`, and rows of totals have room for the surplus lanes. */
#pragma once

#include "pool_cells.h"

/* `count` cells at `from`. */
typedef struct {
  const char *from, *end;
  int64_t count, zero_point;
} Cells;

/* Combines `prior`, unless it is NULL, with `taps` runs of cells that lie `step` bytes apart.
 * `to` may be `prior` or the cells themselves. */
typedef void (*Fold)(char *to, const char *prior, const Cells *cells, int64_t step, int64_t taps);

/* Combines the cells into `running`, and puts that combined with `other` into `to`. */
typedef void (*Extend)(char *to, char *running, const char *other, const Cells *cells);

INLINE void fold(char *to, const char *prior, Cells cells, int64_t step, int64_t taps,
                 Reduction r) {
  enum { ABREAST = 8 }; /* independent totals, which hide latency and share the loop's overhead */
  int64_t lanes = lanes_of(r), left = cells.count, at = 0;
  i32v zero_point = splat_32(cells.zero_point);
  const char *from = cells.from;
  for (; left >= ABREAST * lanes; left -= ABREAST * lanes) {
    Vector totals[ABREAST];
    if (prior) {
      UNROLLED for (int i = 0; i < ABREAST; i++) {
        totals[i] = load(prior + at + i * VECTOR_BYTES);
      }
    } else {
      UNROLLED for (int i = 0; i < ABREAST; i++) { totals[i] = empty_total(r); }
    }
    for (int64_t tap = 0; tap < taps; tap++) {
      const char *run = from + tap * step;
      UNROLLED for (int i = 0; i < ABREAST; i++) {
        totals[i] = combine(totals[i], read_cells(run + i * cell_bytes(r), zero_point, r), r);
      }
    }
    UNROLLED for (int i = 0; i < ABREAST; i++) { store(to + at + i * VECTOR_BYTES, totals[i]); }
    from += ABREAST * cell_bytes(r), at += ABREAST * VECTOR_BYTES;
  }
  for (; left > 0; left -= lanes, from += cell_bytes(r), at += VECTOR_BYTES) {
    Vector total = prior ? load(prior + at) : empty_total(r), spare;
    if (cells.end - from >= (taps - 1) * step + VECTOR_BYTES) {
      for (int64_t tap = 0; tap < taps; tap++)
        total = combine(total, read_cells(from + tap * step, zero_point, r), r);
    } else {
      for (int64_t tap = 0; tap < taps; tap++)
        total = combine(
            total, read_cells(readable(from + tap * step, cells.end, &spare), zero_point, r), r);
    }
    store(to + at, total);
  }
}

INLINE void extend_vector(char *to, char *running, const char *other, Vector cells, Reduction r) {
  Vector total = combine(load(running), cells, r);
  store(running, total);
  store(to, combine(load(other), total, r));
}

INLINE void extend(char *to, char *running, const char *other, Cells cells, Reduction r) {
  i32v zero_point = splat_32(cells.zero_point);
  const char *from = cells.from;
  int64_t at = 0, last = (cells.count - 1) / lanes_of(r) * VECTOR_BYTES;
  PARTLY_UNROLLED for (; at < last; at += VECTOR_BYTES, from += cell_bytes(r)) {
    extend_vector(to + at, running + at, other + at, read_cells(from, zero_point, r), r);
  }
  Vector spare, tail = read_cells(readable(from, cells.end, &spare), zero_point, r);
  extend_vector(to + at, running + at, other + at, tail, r);
}
