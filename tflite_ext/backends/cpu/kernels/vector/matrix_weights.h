/* The second operand of a matrix product: how it is packed, and how rows are multiplied by it. */
#pragma once

#include "fixed_point.h"
#include "matrix_simd.h"

/* What a 32-bit lane of each operand holds: four bytes or two 16-bit values. With BYTE_PAIRS the
 * weights are widened as they are read, which is faster where each is used only once. */
typedef enum { QUADS, PAIRS, BYTE_PAIRS } Layout;

/* A tile of sums stays in registers. A block of them is rescaled at one time. */
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { PANEL_VECTORS = 4 };
#else
enum { PANEL_VECTORS = 2 };
#endif
enum { PANEL_COLUMNS = PANEL_VECTORS * LANES_32, TILE_ROWS = 6, BLOCK_ROWS = 4 * TILE_ROWS };
enum { PACKED_HEADER = 64 };
typedef i32v BlockRow[PANEL_VECTORS];

/* The depth of the product is a list of runs, each of values that are neighbours in the staged
 * input. A panel holds a vector of first values for its sums, and then the lanes of each run. */
typedef struct {
  int64_t layout, type, zero_point;
  int64_t count, column_stride, depth_stride;   /* of the stored values; one stride is 1 */
  int64_t groups, columns, panels, panel_bytes; /* `columns` and `panels` are those of a group */
  int64_t runs;
  int64_t high_runs;            /* 16-bit weights are split, and these runs have the high bytes */
  const int32_t *begins, *ends; /* of each run, in bytes from a row's start in the staged input */
  const int32_t *sources;       /* where each group's runs are stored, or -1 for zeros */
  const int32_t *bias;          /* with `factor` times a column's sum, its first value */
  int64_t factor;
  char *packed; /* a header whose first byte says that it is filled, and the panels */
} Weights;

INLINE int staged_size(Layout layout) { return layout == QUADS ? 1 : 2; }

INLINE int64_t panel_width(const Weights *w, int64_t panel) {
  return min(w->columns - panel * PANEL_COLUMNS, PANEL_COLUMNS);
}

INLINE int64_t vectors_for(int64_t columns) { return (columns + LANES_32 - 1) / LANES_32; }

/* Four steps of the depth, of which `count` exist, for `width` columns. */
INLINE void read_weights(const Weights *w, const char *from, const char *end, int64_t count,
                         int64_t width, Type type, i32v values[4]) {
  int size = size_of(type), bits = 8 * size;
  if (w->column_stride == 1) {
    UNROLLED for (int k = 0; k < 4; k++) {
      Vector spare;
      const char *row = from + (k < count ? k : 0) * w->depth_stride * size;
      values[k] = load_integers(readable(row, end, &spare), type);
    }
    return;
  }
  int32_t words[2][LANES_32] = {0};
  for (int64_t lane = 0; lane < width; lane++) {
    const char *column = from + lane * w->column_stride * size;
    int32_t spare[2];
    if (count < 4) {
      spare[0] = spare[1] = 0;
      copy_short(spare, column, count * size);
      column = (const char *)spare;
    }
    UNROLLED for (int i = 0; i < size; i++) memcpy(&words[i][lane], column + 4 * i, 4);
  }
  UNROLLED for (int k = 0; k < 4; k++) {
    i32v top = shifted_left((i32v)load(words[k * size / 4]), 32 - bits - k * bits % 32);
    values[k] = type == U8 ? (i32v)((u32v)top >> 24) : top >> (32 - bits);
  }
}

INLINE i32v pair_of(i32v low, i32v high) { return (low & 0xffff) | shifted_left(high, 16); }

/* Returns the sum of each column. */
INLINE i32v pack_vector(const Weights *weights, const char *matrix, const char *end, int64_t group,
                        int64_t width, char *to, int64_t pitch, Type type) {
  const Weights w = *weights;
  i32v sum = {0};
  for (int64_t run = 0; run < w.runs; run++) {
    int64_t length = (w.ends[run] - w.begins[run]) / staged_size(w.layout);
    int64_t source = w.sources[group * w.runs + run];
    for (int64_t k = 0; k < length; k += 4) {
      i32v v[4] = {0};
      if (source >= 0) {
        const char *from = matrix + (source + k * w.depth_stride) * size_of(type);
        read_weights(&w, from, end, length - k, width, type, v);
        UNROLLED for (int i = 0; i < 4; i++) {
          v[i] = k + i < length ? v[i] - (int32_t)w.zero_point : (i32v){0};
          if (type == I16)
            v[i] = run < w.high_runs ? (v[i] + 128) >> 8 : ((v[i] + 128) & 255) - 128;
          sum = wrapping_add(sum, v[i]);
        }
      }
      if (w.layout == QUADS) {
        i32v even = pair_of(v[0], v[2]), odd = pair_of(v[1], v[3]);
        store(to, (Vector)(((u16v)even & 255) | (u16v)odd << 8));
        to += pitch;
        continue;
      }
      UNROLLED for (int i = 0; i < 4; i += 2) {
        if (k + i >= length) break;
        i16v pairs = (i16v)pair_of(v[i], v[i + 1]);
        if (w.layout == PAIRS) {
          store(to, (Vector)pairs);
        } else {
          Vector bytes = narrow_16(pairs, pairs, I8);
          memcpy(to, &bytes, LANES_16);
        }
        to += pitch;
      }
    }
  }
  return sum;
}

INLINE const char *panel_at(const Weights *w, const char *packed, int64_t group, int64_t panel) {
  return packed + PACKED_HEADER + (group * w->panels + panel) * w->panel_bytes;
}

OUTLINE void pack_group(const Weights *w, const char *matrix, int64_t group, char *packed) {
  const char *end = matrix + w->count * size_of(w->type);
  int64_t step = w->layout == BYTE_PAIRS ? LANES_16 : VECTOR_BYTES;
  for (int64_t column = 0; column < w->columns; column += LANES_32) {
    int64_t panel = column / PANEL_COLUMNS, v = column % PANEL_COLUMNS / LANES_32;
    int64_t vectors = vectors_for(panel_width(w, panel)),
            width = min(w->columns - column, LANES_32);
    char *starts = (char *)panel_at(w, packed, group, panel);
    char *to = starts + vectors * VECTOR_BYTES + v * step;
    const char *from = matrix + column * w->column_stride * size_of(w->type);
    int64_t pitch = vectors * step;
    i32v sum = w->type == I8   ? pack_vector(w, from, end, group, width, to, pitch, I8)
               : w->type == U8 ? pack_vector(w, from, end, group, width, to, pitch, U8)
                               : pack_vector(w, from, end, group, width, to, pitch, I16);
    u32v bias = (u32v)load(w->bias + group * w->columns + column);
    store(starts + v * VECTOR_BYTES, (Vector)(bias + (u32v)sum * (uint32_t)w->factor));
  }
}

/* Constant weights are packed by the first call. A call with no outputs does only that. */
INLINE void pack_once(const Weights *w, const char *matrix) {
  if (w->packed[0]) return;
  for (int64_t group = 0; group < w->groups; group++) pack_group(w, matrix, group, w->packed);
  w->packed[0] = true;
}

INLINE i32v add_products(i32v sum, i32v x, i32v w, Layout layout) {
#ifdef DOT_PRODUCT
  if (layout == QUADS) return add_quad_products(sum, x, w);
#endif
  (void)layout;
  return add_pair_products(sum, x, w);
}

/* Some runs of one panel, and the rows of the staged input that they multiply. */
typedef struct {
  const int32_t *begins, *ends;
  int64_t runs;
  const char *lanes;
  const i32v *starts;
  const char *staged;
} Factors;

static const i32v NO_STARTS[PANEL_VECTORS];

INLINE Factors whole_panel(const Weights *w, const char *panel, int64_t vectors,
                           const char *staged) {
  const i32v *starts = (const i32v *)panel;
  return (Factors){w->begins, w->ends, w->runs, (const char *)(starts + vectors), starts, staged};
}

INLINE const char *multiply_tile(const Factors *f, const int32_t *offsets, BlockRow *block,
                                 int height, int vectors, Layout layout) {
  const char *rows[TILE_ROWS], *lanes = f->lanes;
  i32v sums[TILE_ROWS][PANEL_VECTORS];
  UNROLLED for (int r = 0; r < height; r++) {
    rows[r] = f->staged + offsets[r];
    OPAQUE(rows[r]);
    UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = f->starts[v];
  }
  int64_t run = 0;
  do {
    int64_t k = f->begins[run], end = f->ends[run];
    do {
      i32v w[PANEL_VECTORS];
      UNROLLED for (int v = 0; v < vectors; v++) {
        w[v] = layout == BYTE_PAIRS ? (i32v)widen_8_to_16(lanes, I8) : *(const i32v *)lanes;
        lanes += layout == BYTE_PAIRS ? LANES_16 : VECTOR_BYTES;
      }
      UNROLLED for (int r = 0; r < height; r++) {
        int32_t x;
        memcpy(&x, rows[r] + k, sizeof x);
        UNROLLED for (int v = 0; v < vectors; v++) {
          sums[r][v] = add_products(sums[r][v], splat_32(x), w[v], layout);
        }
      }
    } while ((k += 4) < end);
  } while (++run < f->runs);
  UNROLLED for (int r = 0; r < height; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) block[r][v] = sums[r][v];
  }
  return lanes;
}

/* Fills `count` rows of a block, and returns the lanes that follow these runs. A last tile may
 * read more `offsets` than that. */
typedef const char *(*Multiply)(const Factors *, const int32_t *offsets, int64_t count, BlockRow *);

#define MULTIPLY(layout, vectors)                                                               \
  OUTLINE const char *multiply_##layout##_##vectors(const Factors *f, const int32_t *offsets,   \
                                                    int64_t count, BlockRow *block) {           \
    const char *next = NULL;                                                                    \
    int64_t r = 0;                                                                              \
    for (; layout != BYTE_PAIRS && r + 2 < count; r += TILE_ROWS)                               \
      next = multiply_tile(f, offsets + r, block + r, TILE_ROWS, vectors, layout);              \
    for (; r < count; r++) next = multiply_tile(f, offsets + r, block + r, 1, vectors, layout); \
    return next;                                                                                \
  }

#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define EACH_WIDTH(DO, layout) DO(layout, 1) DO(layout, 2) DO(layout, 3) DO(layout, 4)
#else
#define EACH_WIDTH(DO, layout) DO(layout, 1) DO(layout, 2)
#endif
#ifdef DOT_PRODUCT
#define EACH_MULTIPLY(DO) EACH_WIDTH(DO, QUADS) EACH_WIDTH(DO, PAIRS) EACH_WIDTH(DO, BYTE_PAIRS)
#else
#define EACH_MULTIPLY(DO) EACH_WIDTH(DO, PAIRS) EACH_WIDTH(DO, BYTE_PAIRS)
#endif
#define LISTED(layout, vectors) [layout][vectors - 1] = multiply_##layout##_##vectors,

EACH_MULTIPLY(MULTIPLY)
static const Multiply MULTIPLIES[3][PANEL_VECTORS] = {EACH_MULTIPLY(LISTED)};
