#include "elementwise.h"

#include "threads.h"

enum {
  TILE = 2048,         /* elements that a repeating operand is expanded to, roughly */
  LONGEST_TILED = 256, /* a longer period makes runs long enough as it is */
  BUFFER_BYTES = 4 * (TILE + 2 * LONGEST_TILED) + 64,
  GATHERED = 256, /* elements gathered at once where spans are too short for a run */
};

typedef struct {
  RunFunction function;
  const Elementwise *loops;
  const char *x, *streams[MAX_STREAMS];
  char *y;
} Mapping;

typedef struct {
  _Alignas(64) char x[BUFFER_BYTES], streams[MAX_STREAMS][BUFFER_BYTES], y[8 * SHORTEST_RUN];
} Buffers;

typedef struct {
  int64_t x, stream;
} Offsets;

INLINE Offsets start_of_span(const Elementwise *loops, uint64_t span) {
  Offsets start = {0, 0};
  for (int64_t i = 0; i < loops->outer_rank; i++) {
    const int64_t *loop = loops->outer + 3 * i;
    int64_t index = span;
    if (i + 1 < loops->outer_rank) index = span % loop[0], span /= loop[0];
    start.x += index * loop[1];
    start.stream += index * loop[2];
  }
  return start;
}

INLINE void gather_items(char *to, const char *from, const int64_t *at, int64_t count, int size) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + at[i] * size, size);
}

static const char *gather(char *to, const char *from, const int64_t *at, int64_t count, int size) {
  switch (size) {
    case 1: gather_items(to, from, at, count, 1); break;
    case 2: gather_items(to, from, at, count, 2); break;
    case 4: gather_items(to, from, at, count, 4); break;
    default: gather_items(to, from, at, count, 8);
  }
  if (count < SHORTEST_RUN) memset(to + count * size, 0, (SHORTEST_RUN - count) * size);
  return to;
}

/* Maps up to GATHERED elements from position `at`, whatever their spans. */
static void map_gathered(const Mapping *mapping, Buffers *buffers, int64_t at, int64_t count) {
  const Elementwise *loops = mapping->loops;
  int64_t x_at[GATHERED], stream_at[GATHERED];
  int64_t span = at / loops->span, within = at % loops->span, phase = within % loops->stream_period;
  for (int64_t i = 0; i < count; span++, within = phase = 0) {
    Offsets start = start_of_span(loops, span);
    for (; i < count && within < loops->span; i++, within++) {
      x_at[i] = start.x + (loops->x_period > 1 ? within : 0);
      stream_at[i] = start.stream + phase;
      if (++phase == loops->stream_period) phase = 0;
    }
  }
  char *y = mapping->y + at * loops->y_item_size;
  Run run = {.y = count < SHORTEST_RUN ? buffers->y : y, .count = max(count, SHORTEST_RUN)};
  run.x = gather(buffers->x, mapping->x, x_at, count, loops->x_item_size);
  for (int s = 0; s < loops->stream_count; s++) {
    int size = loops->streams[s].item_size;
    run.streams[s] = gather(buffers->streams[s], mapping->streams[s], stream_at, count, size);
  }
  mapping->function(&run, loops);
  if (run.y != y) memcpy(y, run.y, count * loops->y_item_size);
}

/* Fills `to` with `count` items: the period at `from`, over and over. It may write 32 bytes more.
 */
INLINE const char *tile(char *to, const char *from, int64_t period, int64_t count, int64_t size) {
  int64_t bytes = count * size, filled = period * size;
  if (period == 1) {
    uint32_t item = size == 1   ? *(const uint8_t *)from * 0x01010101u
                    : size == 2 ? *(const uint16_t *)from * 0x00010001u
                                : *(const uint32_t *)from;
    uint32_t
        __attribute__((vector_size(32))) items = {item, item, item, item, item, item, item, item};
    for (int64_t i = 0; i < bytes; i += sizeof items) memcpy(to + i, &items, sizeof items);
    return to;
  }
  memcpy(to, from, filled);
  for (; filled < bytes; filled *= 2) memcpy(to + filled, to, min(filled, bytes - filled));
  return to;
}

/* How many elements to map at a time: whole periods, and whole cache lines too where that fits. */
static int64_t run_length(int64_t period, int64_t count) {
  int64_t unit = period;
  while (unit % SHORTEST_RUN && 2 * unit <= TILE) unit *= 2;
  return max(1, min(TILE, count / 8) / unit) * unit;
}

/* Maps `count` elements of one span, from position `at`. */
static void map_in_span(const Mapping *mapping, Buffers *buffers, int64_t at, int64_t count) {
  const Elementwise *loops = mapping->loops;
  int64_t period = loops->stream_period, within = at % loops->span, phase = within % period;
  Offsets start = start_of_span(loops, at / loops->span);
  bool tiles_x = loops->x_period == 1,
       tiles_streams = period < loops->span && period <= LONGEST_TILED;
  int64_t length = tiles_x         ? run_length(1, count)
                   : tiles_streams ? run_length(period, count)
                                   : period;
  int64_t longest = min(count, length + SHORTEST_RUN);

  const char *x = mapping->x + start.x * loops->x_item_size, *streams[MAX_STREAMS];
  if (tiles_x) x = tile(buffers->x, x, 1, longest, loops->x_item_size);
  for (int s = 0; s < loops->stream_count; s++) {
    int64_t size = loops->streams[s].item_size;
    streams[s] = mapping->streams[s] + start.stream * size;
    if (tiles_streams)
      streams[s] = tile(buffers->streams[s], streams[s], period, phase + longest, size);
  }

  while (count > 0) {
    Run run = {.x = tiles_x ? x : x + within * loops->x_item_size,
               .y = mapping->y + at * loops->y_item_size};
    run.count = count <= longest ? count : length;
    if (!tiles_streams) run.count = min(run.count, period - phase);
    for (int s = 0; s < loops->stream_count; s++)
      run.streams[s] = streams[s] + phase * loops->streams[s].item_size;
    if (run.count < SHORTEST_RUN) {
      map_gathered(mapping, buffers, at, run.count); /* last, or nothing is tiled in the buffers */
    } else {
      mapping->function(&run, loops);
    }
    at += run.count, within += run.count, count -= run.count;
    if (!tiles_streams) phase = phase + run.count == period ? 0 : phase + run.count;
  }
}

/* Lays the operands of several short spans side by side, and maps them as one run. */
static void map_spans(const Mapping *mapping, Buffers *buffers, int64_t first, int64_t spans) {
  const Elementwise loops = *mapping->loops;
  Run run = {
      .x = loops.is_x_whole ? mapping->x + first * loops.span * loops.x_item_size : buffers->x,
      .y = mapping->y + first * loops.span * loops.y_item_size,
      .count = spans * loops.span};
  for (int s = -!loops.is_x_whole; s < loops.stream_count; s++) { /* -1 stands for x */
    int64_t size = s < 0 ? loops.x_item_size : loops.streams[s].item_size;
    int64_t period = s < 0 ? loops.x_period : loops.stream_period;
    const char *from = s < 0 ? mapping->x : mapping->streams[s];
    char *to = s < 0 ? buffers->x : buffers->streams[s];
    if (s >= 0) run.streams[s] = to;
    for (int64_t i = first; i < first + spans; i++, to += loops.span * size) {
      Offsets start = start_of_span(&loops, i);
      tile(to, from + (s < 0 ? start.x : start.stream) * size, period, loops.span, size);
    }
  }
  mapping->function(&run, mapping->loops);
}

static void map_share(const Call *call, Share share) {
  const Mapping *mapping = call->params;
  const Elementwise *loops = mapping->loops;
  Buffers buffers;
  int64_t end = min(share.end * SHORTEST_RUN, loops->count), span = loops->span;
  for (int64_t at = share.begin * SHORTEST_RUN, count; at < end; at += count) {
    int64_t within = at % span, spans = within ? 0 : min(end - at, TILE) / span;
    if (spans > 1 && spans * span >= SHORTEST_RUN) {
      count = spans * span;
      map_spans(mapping, &buffers, at / span, spans);
    } else if (span < SHORTEST_RUN) {
      count = min(end - at, within ? span - within : GATHERED);
      map_gathered(mapping, &buffers, at, count);
    } else {
      count = min(end - at, span - within);
      map_in_span(mapping, &buffers, at, count);
    }
  }
}

int map_elements(RunFunction function, void *const *inputs, void *const *outputs,
                 const Elementwise *loops) {
  Mapping mapping = {.function = function, .loops = loops, .x = inputs[0], .y = outputs[0]};
  for (int s = 0; s < loops->stream_count; s++)
    mapping.streams[s] = loops->streams[s].data ? loops->streams[s].data : inputs[1];
  int64_t units = (loops->count + SHORTEST_RUN - 1) / SHORTEST_RUN;
  run_shared(map_share, &(Call){.params = &mapping}, units, loops->threads);
  return 0;
}
