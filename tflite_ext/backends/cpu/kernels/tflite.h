/* TFLite's C structs, as far as they are used, so that no header of the runtime is needed.
 * Whoever includes this checks them against the runtime before writing to them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OK = 0, FAILED = 1 };
enum { READ_ONLY = 1, ARENA = 2, CALLERS_MEMORY = 6 };
enum { AFFINE = 1, CUSTOM = 32, ALLOW_DYNAMIC_TENSORS = 1 };

typedef struct {
  int size;
  int items[];
} IntArray;

typedef struct {
  IntArray *scale_bits, *zero_points;
  int axis;
} Affine;

typedef struct {
  int type;
  void *data;
  IntArray *dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  const void *allocation, *name, *delegate;
  int buffer_handle;
  uint8_t data_is_stale, is_variable;
  struct {
    int type;
    Affine *affine;
  } quantization;
  const void *sparsity, *dims_signature;
} Tensor;

typedef struct {
  IntArray *inputs, *outputs, *intermediates, *temporaries;
  void *user_data;
  const void *builtin_data, *custom_data;
  int custom_data_size;
  const void *delegate;
  bool might_have_side_effect;
} Node;

typedef struct Context Context;

typedef struct {
  const void *init;
  void (*free)(Context *, void *user_data);
  int (*prepare)(Context *, Node *);
  int (*invoke)(Context *, Node *);
  const void *profiling_string;
  int builtin_code;
  const char *custom_name;
  int version;
  const void *external, *async_kernel;
  uint64_t in_place_flags;
} Registration;

struct Context {
  size_t tensor_count;
  int (*get_execution_plan)(Context *, IntArray **);
  Tensor *tensors;
  void *impl;
  int (*resize_tensor)(Context *, Tensor *, IntArray *);
  void (*report_error)(Context *, const char *format, ...);
  const void *add_tensors;
  int (*get_node_and_registration)(Context *, int index, Node **, Registration **);
  const void *replace_nodes;
  int threads;
};

typedef struct TfLiteDelegate {
  void *data;
  int (*prepare)(Context *, struct TfLiteDelegate *);
  const void *buffer_handle_functions[3];
  int64_t flags;
  const void *opaque_builder;
  const void *room_for_later_fields[8];
} Delegate;

/* A node, and the registration that the runtime keeps beside it. */
typedef struct {
  Node *node;
  Registration *registration;
} LiveNode;

static inline LiveNode node_at(Context *context, int index) {
  LiveNode live = {0};
  context->get_node_and_registration(context, index, &live.node, &live.registration);
  return live;
}
