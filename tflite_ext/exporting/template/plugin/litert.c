/* The way in through LiteRT's C API. That has one kernel and one `user_data` for each op name, so
 * model.tflite gives each of our nodes a name of its own. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../tflite_ext_plugin.h"
#include "instance.h"
#include "system.h"

/* LiteRT's declarations, as far as they are used. */
enum { OK = 0, FAILED = 3, MAX_RANK = 8 };

typedef struct {
  unsigned rank : 7, has_strides : 1;
  int32_t dimensions[MAX_RANK];
  uint32_t strides[MAX_RANK];
} Layout;

typedef struct {
  int element_type;
  Layout layout;
  char room_for_later_fields[256];
} TensorType;

typedef struct LiteRtTensorBufferT *Buffer;

typedef struct {
  int (*init)(void *, const void *options, size_t bytes);
  int (*get_output_layouts)(void *, size_t, const Layout *inputs, size_t, Layout *outputs);
  int (*run)(void *, size_t, const Buffer *inputs, size_t, Buffer *outputs);
  int (*destroy)(void *);
} OpKernel;

OPTIONAL_FUNCTION int LiteRtAddCustomOpKernelOption(struct LiteRtOptionsT *, const char *name,
                                                    int version, const OpKernel *, void *user_data);
OPTIONAL_FUNCTION int LiteRtGetTensorBufferTensorType(Buffer, TensorType *);
OPTIONAL_FUNCTION int LiteRtGetTensorBufferSize(Buffer, size_t *);
OPTIONAL_FUNCTION int LiteRtGetTensorBufferHostMemory(Buffer, void **);

typedef struct {
  __typeof__(&LiteRtAddCustomOpKernelOption) add_kernel;
  __typeof__(&LiteRtGetTensorBufferTensorType) type_of;
  __typeof__(&LiteRtGetTensorBufferSize) size_of;
  __typeof__(&LiteRtGetTensorBufferHostMemory) memory_of;
} Host;

typedef struct Op {
  struct Op *next;
  TfliteExtOps *owner;
  const NodePlan *plan;
  Instance instance;
  pthread_mutex_t turn; /* guards the scratch memory, and the fields below */
  bool has_other_options;
  const void *checked[]; /* for each operand that is a constant, where it was when it passed */
} Op;

struct TfliteExtOps {
  Host host;
  Op *first;
  pthread_mutex_t lock; /* guards `error` */
  Refusal error, taken_error;
};

/* Keeps the first error, since later ones may only follow from it. */
static int fail(TfliteExtOps *ops, const Refusal *refusal) {
  pthread_mutex_lock(&ops->lock);
  if (!ops->error.text[0]) {
    ops->error = *refusal;
    fprintf(stderr, "%s\n", refusal->text);
  }
  pthread_mutex_unlock(&ops->lock);
  return FAILED;
}

static int init(void *user_data, const void *options, size_t bytes) {
  Op *op = user_data;
  const NodePlan *plan = op->plan;
  pthread_mutex_lock(&op->turn);
  memset(op->checked, 0, plan->input_count * sizeof *op->checked);
  bool is_same = bytes == plan->option_bytes && (!bytes || !memcmp(options, plan->options, bytes));
  if (plan->custom_name && !is_same) op->has_other_options = true;
  pthread_mutex_unlock(&op->turn);
  return OK;
}

static int destroy(void *user_data) { return (void)user_data, OK; }

static bool has_counts(const Op *op, size_t inputs, size_t outputs, Refusal *refusal) {
  const NodePlan *plan = op->plan;
  if (op->has_other_options)
    return tfx_refuse(refusal, plan, "it has other options; export the library again");
  for (int i = 0; i < plan->input_count; i++) inputs -= plan->operands[i].type != 0;
  if (!inputs && outputs == (size_t)plan->output_count) return true;
  return tfx_refuse(refusal, plan, "it has other inputs or outputs; export the library again");
}

static bool has_layout(const NodePlan *plan, int operand, const Layout *layout, Refusal *refusal) {
  if (layout->rank > MAX_RANK || layout->has_strides)
    return tfx_refuse_operand(refusal, plan, operand, "has a layout that is not known");
  return tfx_has_shape(refusal, plan, operand, layout->rank, layout->dimensions);
}

static int get_output_layouts(void *user_data, size_t input_count, const Layout *inputs,
                              size_t output_count, Layout *outputs) {
  Op *op = user_data;
  const NodePlan *plan = op->plan;
  Refusal refusal;
  pthread_mutex_lock(&op->turn);
  bool fits = has_counts(op, input_count, output_count, &refusal);
  pthread_mutex_unlock(&op->turn);
  for (int i = 0; fits && i < plan->input_count; i++)
    if (plan->operands[i].type) fits = has_layout(plan, i, inputs++, &refusal);
  for (int i = 0; fits && i < plan->output_count; i++) {
    const Operand *operand = &plan->operands[plan->input_count + i];
    fits = operand->rank <= MAX_RANK || tfx_refuse(&refusal, plan, "LiteRT allows only 8 axes");
    outputs[i] = (Layout){.rank = operand->rank};
    for (int axis = 0; fits && axis < operand->rank; axis++)
      outputs[i].dimensions[axis] = operand->shape[axis];
  }
  if (fits) return OK;
  /* LiteRT ignores our status, but does fail on a layout with strides. */
  if (output_count) outputs[0] = (Layout){.has_strides = 1};
  return fail(op->owner, &refusal);
}

static bool find_data(Op *op, int number, Buffer buffer, void **data, Refusal *refusal) {
  const NodePlan *plan = op->plan;
  const Operand *operand = &plan->operands[number];
  const Host *host = &op->owner->host;
  TensorType type;
  size_t bytes;
  if (host->type_of(buffer, &type) != OK || type.element_type != operand->type)
    return tfx_refuse_operand(refusal, plan, number, "has another type");
  if (host->size_of(buffer, &bytes) != OK || bytes < operand->bytes)
    return tfx_refuse_operand(refusal, plan, number, "is smaller than it was exported");
  if (host->memory_of(buffer, data) != OK || (bytes && !*data))
    return tfx_refuse(refusal, plan, "a tensor is not in the host's memory");
  if (!operand->is_constant || op->checked[number] == *data) return true;
  if (!tfx_has_content(refusal, plan, number, *data, bytes)) return false;
  op->checked[number] = *data;
  return true;
}

static int run(void *user_data, size_t input_count, const Buffer *inputs, size_t output_count,
               Buffer *outputs) {
  Op *op = user_data;
  const NodePlan *plan = op->plan;
  int count = plan->input_count + plan->output_count;
  void *data[count + 1];
  Refusal refusal;
  pthread_mutex_lock(&op->turn);
  bool is_fine = has_counts(op, input_count, output_count, &refusal);
  for (int i = 0; is_fine && i < count; i++) {
    data[i] = NULL;
    if (!plan->operands[i].type) continue;
    is_fine = find_data(op, i, i < plan->input_count ? *inputs++ : *outputs++, &data[i], &refusal);
  }
  int status = is_fine ? tfx_run(&op->instance, plan, data) : OK;
  pthread_mutex_unlock(&op->turn);
  if (status != OK) is_fine = tfx_refuse(&refusal, plan, "its kernel returned %d", status);
  return is_fine ? OK : fail(op->owner, &refusal);
}

static bool add_op(TfliteExtOps *ops, const NodePlan *plan, int threads) {
  Op *op = calloc(1, sizeof *op + plan->input_count * sizeof *op->checked);
  if (!op || !tfx_open(&op->instance, plan)) return free(op), false;
  tfx_set_threads(&op->instance, threads);
  pthread_mutex_init(&op->turn, NULL);
  op->owner = ops;
  op->plan = plan;
  op->next = ops->first;
  ops->first = op;
  return true;
}

TfliteExtOps *tflite_ext_add_litert_ops(struct LiteRtOptionsT *options, int threads) {
  static const OpKernel kernel = {init, get_output_layouts, run, destroy};
  Host host = {
      IN_THE_HOST(LiteRtAddCustomOpKernelOption),
      IN_THE_HOST(LiteRtGetTensorBufferTensorType),
      IN_THE_HOST(LiteRtGetTensorBufferSize),
      IN_THE_HOST(LiteRtGetTensorBufferHostMemory),
  };
  if (!host.add_kernel || !host.type_of || !host.size_of || !host.memory_of) {
    fputs("tflite_ext: LiteRT's C API must be linked, or loaded globally, before us\n", stderr);
    return NULL;
  }
  TfliteExtOps *ops = calloc(1, sizeof *ops);
  if (!ops) return NULL;
  ops->host = host;
  pthread_mutex_init(&ops->lock, NULL);
  bool is_fine = true;
  for (const GraphPlan *graph = tfx_graphs; graph < tfx_graphs + tfx_graph_count; graph++)
    for (int i = 0; is_fine && i < graph->node_count; i++)
      if (graph->nodes[i].role == REPLACES) is_fine = add_op(ops, &graph->nodes[i], threads);
  for (Op *op = ops->first; is_fine && op; op = op->next)
    is_fine = host.add_kernel(options, op->plan->exported_name, 1, &kernel, op) == OK;
  if (is_fine) return ops;
  tflite_ext_free_litert_ops(ops);
  return NULL;
}

const char *tflite_ext_take_litert_error(TfliteExtOps *ops) {
  pthread_mutex_lock(&ops->lock);
  bool has_error = ops->error.text[0];
  if (has_error) ops->taken_error = ops->error;
  ops->error.text[0] = 0;
  pthread_mutex_unlock(&ops->lock);
  return has_error ? ops->taken_error.text : NULL;
}

void tflite_ext_free_litert_ops(TfliteExtOps *ops) {
  if (!ops) return;
  for (Op *op = ops->first, *next; op; op = next) {
    next = op->next;
    pthread_mutex_destroy(&op->turn);
    tfx_close(&op->instance);
    free(op);
  }
  pthread_mutex_destroy(&ops->lock);
  free(ops);
}
