/* Copies that only rearrange: MIRROR_PAD, TILE and RESIZE_NEAREST_NEIGHBOR. */
#pragma once

#include "../threads.h"
#include "simd.h"

enum { LARGEST_PIECE = 64 };

/* The output is a series of lines, each of `items` items. Offsets into the input are in bytes. */
typedef struct {
  int64_t threads, lines, items, item_bytes;
  const int64_t *line_offsets, *item_offsets;
  int64_t run_begin, run_end; /* these items lie side by side in the input, and are one copy */
} Gather;

INLINE void copy_piece(char *to, const char *from, int piece) {
  if (piece < VECTOR_BYTES) memcpy(to, from, piece);
  UNROLLED for (int i = 0; i + VECTOR_BYTES <= piece; i += VECTOR_BYTES) {
    store(to + i, load(from + i));
  }
}

/* An item is one piece, or two that overlap. With no piece it is left to the C library. */
INLINE void copy_items(const Gather *p, char *to, const char *from, int64_t begin, int64_t end,
                       int piece, bool is_whole) {
  int64_t size = is_whole ? piece : p->item_bytes;
  PARTLY_UNROLLED for (int64_t i = begin; i < end; i++) {
    const char *item = from + p->item_offsets[i];
    if (!piece) memcpy(to + i * size, item, size);
    copy_piece(to + i * size, item, piece);
    if (!is_whole) copy_piece(to + (i + 1) * size - piece, item + size - piece, piece);
  }
}

INLINE void gather_lines(const Call *call, Share share, int piece, bool is_whole) {
  const Gather p = *(const Gather *)call->params;
  int64_t line_bytes = p.items * p.item_bytes, run_bytes = (p.run_end - p.run_begin) * p.item_bytes;
  char *to = (char *)call->outputs[0] + share.begin * line_bytes;
  for (int64_t line = share.begin; line < share.end; line++, to += line_bytes) {
    const char *from = (const char *)call->inputs[0] + p.line_offsets[line];
    if (line > share.begin && p.line_offsets[line] == p.line_offsets[line - 1]) {
      memcpy(to, to - line_bytes, line_bytes);
      continue;
    }
    copy_items(&p, to, from, 0, p.run_begin, piece, is_whole);
    if (!run_bytes) continue;
    memcpy(to + p.run_begin * p.item_bytes, from + p.item_offsets[p.run_begin], run_bytes);
    copy_items(&p, to, from, p.run_end, p.items, piece, is_whole);
  }
}

INLINE void gather_share(const Call *call, Share share, int largest) {
  int64_t size = ((const Gather *)call->params)->item_bytes;
  if (size > 2 * largest) return gather_lines(call, share, 0, false);
#define PIECE(piece)                                                \
  if (size == piece) return gather_lines(call, share, piece, true); \
  if (size > piece) return gather_lines(call, share, piece, false);
  PIECE(64)
  PIECE(32)
  PIECE(16)
  PIECE(8)
  PIECE(4)
  PIECE(2)
#undef PIECE
  gather_lines(call, share, 1, true);
}

SHARED_KERNEL(gather, Gather, lines, gather_share, LARGEST_PIECE)
