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
  enum { ABREAST = 4 }; /* independent totals, to hide the latency of combining */
  int64_t lanes = lanes_of(r), left = cells.count, at = 0;
  i32v zero_point = splat_32(cells.zero_point);
  const char *from = cells.from;
  for (; left >= ABREAST * lanes; left -= ABREAST * lanes) {
    Vector totals[ABREAST];
    UNROLLED for (int i = 0; i < ABREAST; i++) totals[i] =
        prior ? load(prior + at + i * VECTOR_BYTES) : empty_total(r);
    for (int64_t tap = 0; tap < taps; tap++)
      UNROLLED for (int i = 0; i < ABREAST; i++) totals[i] =
          combine(totals[i], read_cells(from + tap * step + i * cell_bytes(r), zero_point, r), r);
    UNROLLED for (int i = 0; i < ABREAST; i++) store(to + at + i * VECTOR_BYTES, totals[i]);
    from += ABREAST * cell_bytes(r), at += ABREAST * VECTOR_BYTES;
  }
  for (Vector spare; left > 0; left -= lanes, from += cell_bytes(r), at += VECTOR_BYTES) {
    Vector total = prior ? load(prior + at) : empty_total(r);
    for (int64_t tap = 0; tap < taps; tap++)
      total = combine(total,
                      read_cells(readable(from + tap * step, cells.end, &spare), zero_point, r), r);
    store(to + at, total);
  }
}

INLINE void extend(char *to, char *running, const char *other, Cells cells, Reduction r) {
  i32v zero_point = splat_32(cells.zero_point);
  Vector spare;
  for (int64_t i = 0; i < cells.count; i += lanes_of(r)) {
    int64_t at = i * size_of(r.total);
    const void *from = readable(cells.from + i * size_of(r.cell), cells.end, &spare);
    Vector total = combine(load(running + at), read_cells(from, zero_point, r), r);
    store(running + at, total);
    store(to + at, combine(total, load(other + at), r));
  }
}
