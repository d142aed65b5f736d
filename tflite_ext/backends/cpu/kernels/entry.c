/* The function that the interpreter calls for each of our nodes. */
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "kernel.h"

/* The fields of TFLite's structs that are read here. bridge/structs.py checks the layout. */
typedef struct {
  int size;
  int items[];
} IntArray;

typedef struct {
  int type;
  void *data;
  IntArray *dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  void *unread[3];
  int unread_handle;
  char unread_flags[2];
  int quantization_type __attribute__((aligned(sizeof(void *))));
  void *unread_tail[3];
} Tensor;

typedef struct {
  size_t tensor_count;
  void *unread;
  Tensor *tensors;
} Context;

/* Mirrors `Binding` in bridge/structs.py. */
typedef struct {
  tfx_kernel kernel; /* NULL where `callback` runs the node, in Python */
  const void *params;
  const size_t *bytes; /* of each input and output, as Prepare saw them */
  int (*callback)(intptr_t has_moved);
  int64_t nanoseconds;
  int32_t is_timed;
  int32_t status;
  int64_t runs;
  void **addresses; /* of each input and output, as `callback` last had them */
} Binding;

typedef struct {
  IntArray *inputs;
  IntArray *outputs;
  void *unread[2];
  Binding *binding;
} Node;

enum { OK = 0, FAILED = 1, SIZE_CHANGED = INT32_MIN };

/* A tensor of another size than Prepare saw would let the kernel overrun it. */
static int gather(const Context *context, const IntArray *indices, const size_t *bytes,
                  void **pointers) {
  for (int i = 0; i < indices->size; i++) {
    pointers[i] = NULL;
    if (indices->items[i] < 0) continue;
    const Tensor *tensor = &context->tensors[indices->items[i]];
    if (tensor->bytes != bytes[i] || (bytes[i] && !tensor->data)) return 0;
    pointers[i] = tensor->data;
  }
  return 1;
}

/* Python keeps its views of the tensors for as long as they stay where they are. */
static int note_moves(const Context *context, const IntArray *indices, void **addresses) {
  int has_moved = 0;
  for (int i = 0; i < indices->size; i++) {
    void *data = indices->items[i] < 0 ? NULL : context->tensors[indices->items[i]].data;
    has_moved |= data != addresses[i];
    addresses[i] = data;
  }
  return has_moved;
}

static int run(const Context *context, const Node *node) {
  Binding *binding = node->binding;
  binding->runs++;
  int input_count = node->inputs->size;
  if (!binding->kernel) {
    int has_moved = note_moves(context, node->inputs, binding->addresses);
    has_moved |= note_moves(context, node->outputs, binding->addresses + input_count);
    return binding->callback(has_moved) == OK ? OK : FAILED;
  }
  void *pointers[input_count + node->outputs->size + 1];
  int status = SIZE_CHANGED;
  if (gather(context, node->inputs, binding->bytes, pointers) &&
      gather(context, node->outputs, binding->bytes + input_count, pointers + input_count))
    status = binding->kernel(pointers, pointers + input_count, binding->params);
  if (status == OK) return OK;
  binding->status = status;
  return FAILED;
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

TFX_EXPORT int tfx_invoke(const Context *context, const Node *node) {
  if (!node->binding->is_timed) return run(context, node);
  int64_t start = now();
  int status = run(context, node);
  node->binding->nanoseconds += now() - start;
  return status;
}
