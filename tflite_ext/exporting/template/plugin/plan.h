/* What Prepare worked out in Python, as constant data. The files in plans/ define it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../kernels/kernel.h"

/* An input or output, as Prepare saw it. */
typedef struct {
  int type; /* a TfLiteType, or 0 for an optional input that is left out */
  int rank;
  const int *shape;
  size_t bytes;
  uint32_t quantization_crc;
  bool is_constant;
  uint32_t content_crc;
} Operand;

/* A node's kernel for one instruction set. */
typedef struct {
  tfx_kernel kernel;
  const void *params;
  /* With `bind`, each interpreter has a copy of the parameters, which `bind` completes. */
  size_t params_bytes, scratch_bytes;
  int most_threads;
  bool packs_weights; /* when `kernel` is called with the constant inputs and no outputs */
  void (*bind)(void *params, char *scratch, int threads);
} Variant;

/* By vector width: 16, 32 and 64 bytes. */
#ifdef __x86_64__
#define VARIANTS(sse2, avx2, avx512, neon) {&sse2, &avx2, &avx512}
#else
#define VARIANTS(sse2, avx2, avx512, neon) {&neon}
#endif

typedef enum {
  REPLACES,  /* we run the node, and no other delegate sees it */
  STANDS_IN, /* a builtin that keeps stock's Prepare; we run it if no other delegate takes it */
  STANDS_IN_IF_IT_FITS, /* the same, where a run can change the shapes; stock runs the others */
} Role;

typedef struct {
  const char *label;
  int index;
  Role role;
  const char *exported_name; /* its custom name in model.tflite, if we replace it */
  int builtin_code;          /* in the original model; -1 if its options cannot be checked */
  const char *custom_name;
  const char *options; /* the custom options, or the start of a builtin's parameter struct */
  size_t option_bytes;
  int input_count, output_count;
  const Operand *operands;
  const Variant *variants[3];
} NodePlan;

typedef struct {
  uint32_t wiring_crc; /* of the tensor indices of all its nodes, by which we recognise it */
  uint32_t shapes_crc; /* of the declared shapes of their inputs, which only breaks a tie */
  int node_count;
  const NodePlan *nodes;
} GraphPlan;

/* Every subgraph of the model, starting with the one that has the most nodes of ours. */
extern const GraphPlan tfx_graphs[];
extern const int tfx_graph_count;

static inline int64_t tfx_at_most(int64_t limit, int64_t value) {
  return value < limit ? value : limit;
}
