/* Any function of an 8-bit or 16-bit value, as a table of its results. The output may be the
 * input's own memory. */
#pragma once

#include "../elementwise.h"
#include "simd.h"

typedef struct {
  Elementwise loops;
  const void *results; /* in the order of the input's bits */
  int64_t is_signed;
  int64_t lowest; /* an input below this is an error */
  int64_t operand;
  const void *tail_results; /* for the last `tail_count` values, which are never in place */
  int64_t tail_count;
} Lookup;

INLINE void look_up_items(Run run, const Lookup *params, int from_size, int to_size) {
  if (from_size == 1 && to_size == 1) {
    ByteTable table;
    load_table(&table, params->results);
    MAP_VECTORS(run.y, i, run.count, look_up(&table, load(run.x + i)));
    return;
  }
  const char *results = params->results;
  PARTLY_UNROLLED for (int64_t i = 0; i < run.count; i++) {
    size_t index = from_size == 1 ? ((const uint8_t *)run.x)[i] : ((const uint16_t *)run.x)[i];
    memcpy(run.y + i * to_size, results + index * to_size, to_size);
  }
}

/* Comes before any result is written, so that whoever explains the error still has the input. */
INLINE bool has_refused_input(const void *x, const Lookup *params, int size) {
  int64_t count = params->loops.count, offset = params->is_signed ? 1 << (8 * size - 1) : 0;
  if (params->lowest + offset == 0) return false;
  uint8_t least_byte = UINT8_MAX;
  uint16_t least_word = UINT16_MAX;
  for (int64_t i = 0; i < count; i++) {
    if (size == 1) {
      uint8_t byte = ((const uint8_t *)x)[i] + offset;
      least_byte = byte < least_byte ? byte : least_byte;
    } else {
      uint16_t word = ((const uint16_t *)x)[i] + offset;
      least_word = word < least_word ? word : least_word;
    }
  }
  return (size == 1 ? least_byte : least_word) < params->lowest + offset;
}

INLINE void look_up_tail(const void *x, char *y, const Lookup *params, int from_size, int to_size) {
  for (int64_t i = params->loops.count - params->tail_count; i < params->loops.count; i++) {
    size_t index = from_size == 1 ? ((const uint8_t *)x)[i] : ((const uint16_t *)x)[i];
    memcpy(y + i * to_size, (const char *)params->tail_results + index * to_size, to_size);
  }
}

#define LOOKUP(from, to)                                                            \
  static void run_lookup_##from##_to_##to(const Run *run, const void *params) {     \
    look_up_items(*run, params, from / 8, to / 8);                                  \
  }                                                                                 \
  VECTOR_KERNEL(lookup_##from##_to_##to) {                                          \
    inputs += ((const Lookup *)params)->operand;                                    \
    if (has_refused_input(inputs[0], params, from / 8)) return 1;                   \
    int status = map_elements(run_lookup_##from##_to_##to, inputs, outputs, params);\
    look_up_tail(inputs[0], outputs[0], params, from / 8, to / 8);                  \
    return status;                                                                  \
  }

LOOKUP(8, 8)
LOOKUP(8, 16)
LOOKUP(8, 32)
LOOKUP(16, 8)
LOOKUP(16, 16)
LOOKUP(16, 32)
