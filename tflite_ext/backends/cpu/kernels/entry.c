/* The functions that the interpreter calls for our nodes. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "kernel.h"
#include "tflite.h"

/* Mirrors `Binding` in bridge/abi/structs.py. */
typedef struct {
  tfx_kernel kernel; /* NULL where `callback` runs the node, in Python */
  const void *params;
  const size_t *bytes; /* of each input and output, as Prepare saw them */
  int (*callback)(intptr_t has_moved);
  int32_t status;
  int64_t runs;
  void **addresses; /* of each input and output, as `callback` last had them */
  const int *shapes; /* for a stand-in: each input's and output's rank and sizes, or NULL */
  int (*stock_invoke)(const Context *, const Node *);
} Binding;

enum { SIZE_CHANGED = INT32_MIN };

/* bridge/abi/layout.py compares this with the structs that it has checked against the runtime. */
TFX_EXPORT const size_t *tfx_layout(void) {
  static const size_t layout[] = {
      sizeof(Tensor),
      offsetof(Tensor, data),
      offsetof(Tensor, dims),
      offsetof(Tensor, allocation_type),
      offsetof(Tensor, bytes),
      offsetof(Context, tensors),
      offsetof(Node, inputs),
      offsetof(Node, outputs),
      offsetof(Node, user_data),
      offsetof(Node, custom_data),
      sizeof(Binding),
      offsetof(Binding, kernel),
      offsetof(Binding, params),
      offsetof(Binding, bytes),
      offsetof(Binding, callback),
      offsetof(Binding, status),
      offsetof(Binding, runs),
      offsetof(Binding, addresses),
      offsetof(Binding, shapes),
      offsetof(Binding, stock_invoke),
  };
  return layout;
}

/* A tensor of another size than Prepare saw would let the kernel overrun it. */
static int gather(const Context *context, const IntArray *indices, const size_t *bytes,
                  void **pointers) {
  for (int i = 0; i < indices->size; i++) {
    pointers[i] = NULL;
    if (indices->items[i] < 0) continue;
    const Tensor *tensor = &context->tensors[indices->items[i]];
    /* A constant counts its whole buffer, which may be longer than its shape needs. */
    int may_be_longer = tensor->allocation_type == READ_ONLY;
    if (may_be_longer ? tensor->bytes < bytes[i] : tensor->bytes != bytes[i]) return 0;
    if (bytes[i] && !tensor->data) return 0;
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

static int run_in_python(const Context *context, const Node *node, Binding *binding) {
  int has_moved = note_moves(context, node->inputs, binding->addresses);
  has_moved |= note_moves(context, node->outputs, binding->addresses + node->inputs->size);
  return binding->callback(has_moved) == OK ? OK : FAILED;
}

static int run(const Context *context, const Node *node, Binding *binding) {
  binding->runs++;
  int input_count = node->inputs->size;
  if (!binding->kernel) return run_in_python(context, node, binding);
  void *pointers[input_count + node->outputs->size + 1];
  int status = SIZE_CHANGED;
  if (gather(context, node->inputs, binding->bytes, pointers) &&
      gather(context, node->outputs, binding->bytes + input_count, pointers + input_count))
    status = binding->kernel(pointers, pointers + input_count, binding->params);
  if (status == OK) return OK;
  if (status == TFX_LEAVE_TO_PYTHON) return run_in_python(context, node, binding);
  binding->status = status;
  return FAILED;
}

/* The Eval of a node that we took, whose `user_data` is its binding. */
TFX_EXPORT int tfx_invoke(const Context *context, const Node *node) {
  return run(context, node, node->user_data);
}

/* The rest of `shapes` if these tensors have the shapes at its start, or else NULL. */
static const int *after_shapes(const Context *context, const IntArray *indices, const int *shapes) {
  for (int i = 0; shapes && i < indices->size; i++) {
    if (indices->items[i] < 0) continue;
    const IntArray *dims = context->tensors[indices->items[i]].dims;
    int is_same = dims->size == *shapes && !memcmp(dims->items, shapes + 1, *shapes * sizeof(int));
    shapes = is_same ? shapes + 1 + *shapes : NULL;
  }
  return shapes;
}

/* The Eval of a builtin that stock prepared. Stock's own runs at shapes that we did not prepare
   for, and on values that our kernel refuses, so that any error is stock's. */
TFX_EXPORT int tfx_stand_in(const Context *context, const Node *node) {
  Binding *binding = (Binding *)node->custom_data; /* `user_data` stays stock's */
  if (after_shapes(context, node->outputs, after_shapes(context, node->inputs, binding->shapes))) {
    int status = run(context, node, binding);
    if (binding->status == OK) return status;
    binding->status = OK;
    binding->runs--;
  }
  return binding->stock_invoke(context, node);
}

/* Mirrors `STOPWATCH` in bridge/execution/stopwatches.py. A node can move, but its list of outputs cannot. */
typedef struct {
  const IntArray *outputs;
  int (*invoke)(const Context *, const Node *);
  int64_t nanoseconds;
  int64_t calls;
} Stopwatch;

static _Thread_local struct {
  Stopwatch *watches; /* sorted by `outputs` */
  int count;
  int64_t nested; /* the time of the nodes that the running one has called, as WHILE does */
} timing;

TFX_EXPORT void tfx_use_stopwatches(Stopwatch *watches, int count) {
  timing.watches = watches;
  timing.count = count;
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare_outputs(const void *outputs, const void *watch) {
  uintptr_t a = (uintptr_t)outputs, b = (uintptr_t)((const Stopwatch *)watch)->outputs;
  return (a > b) - (a < b);
}

/* The Eval of any node while it is profiled. */
TFX_EXPORT int tfx_timed_invoke(const Context *context, const Node *node) {
  Stopwatch *watch =
      bsearch(node->outputs, timing.watches, timing.count, sizeof(Stopwatch), compare_outputs);
  if (!watch) return FAILED;
  int64_t earlier = timing.nested;
  timing.nested = 0;
  int64_t start = now();
  int status = watch->invoke(context, node);
  int64_t elapsed = now() - start;
  watch->nanoseconds += elapsed - timing.nested;
  watch->calls++;
  timing.nested = earlier + elapsed;
  return status;
}
