/* The way in through TFLite's delegate interface. It makes no partition: each of our nodes gets
 * our functions in its own registration, so it keeps its place, and XNNPACK picks as it would. */
#include <stdio.h>
#include <stdlib.h>

#include "../tflite_ext_plugin.h"
#include "matching.h"

/* The `user_data` of one of our nodes. The interpreter frees it, so the delegate has no state. */
typedef struct {
  const NodePlan *plan;
  Instance instance;
  bool is_prepared;
  Registration stock; /* of a builtin for which we stand in */
  void *stock_data;
} Taken;

static int report(Context *context, const Refusal *refusal) {
  context->report_error(context, "%s", refusal->text);
  return FAILED;
}

static int call_stock(int (*function)(Context *, Node *), Context *context, Node *node) {
  Taken *taken = node->user_data;
  node->user_data = taken->stock_data;
  int status = function ? function(context, node) : OK;
  taken->stock_data = node->user_data;
  node->user_data = taken;
  return status;
}

static bool have_shapes(const Context *context, const Node *node, const NodePlan *plan, int count,
                        Refusal *refusal) {
  int indices[plan->input_count + plan->output_count + 1];
  if (!tfx_find_operands(plan, node, indices))
    return tfx_refuse(refusal, plan, "another delegate has changed its inputs");
  for (int i = 0; i < count; i++) {
    if (indices[i] < 0) continue;
    const IntArray *dims = context->tensors[indices[i]].dims;
    if (!tfx_has_shape(refusal, plan, i, dims->size, dims->items)) return false;
  }
  return true;
}

static int resize(Context *context, int index, const Operand *operand) {
  IntArray *dims = malloc(sizeof *dims + operand->rank * sizeof(int)); /* the runtime frees it */
  if (!dims) return FAILED;
  dims->size = operand->rank;
  for (int i = 0; i < operand->rank; i++) dims->items[i] = operand->shape[i];
  return context->resize_tensor(context, &context->tensors[index], dims);
}

static int finish_preparing(const Context *context, const Node *node) {
  Taken *taken = node->user_data;
  const NodePlan *plan = taken->plan;
  tfx_set_threads(&taken->instance, context->threads);
  taken->is_prepared = true;
  int indices[plan->input_count + plan->output_count + 1];
  if (!taken->instance.variant->packs_weights || !tfx_find_operands(plan, node, indices)) return OK;
  void *constants[plan->input_count];
  for (int i = 0; i < plan->input_count; i++)
    constants[i] = plan->operands[i].is_constant ? context->tensors[indices[i]].data : NULL;
  return taken->instance.variant->kernel(constants, NULL, taken->instance.params);
}

static int prepare_replaced(Context *context, Node *node) {
  Taken *taken = node->user_data;
  const NodePlan *plan = taken->plan;
  Refusal refusal;
  taken->is_prepared = false;
  if (!have_shapes(context, node, plan, plan->input_count, &refusal))
    return report(context, &refusal);
  for (int i = 0; i < plan->output_count; i++)
    if (resize(context, node->outputs->items[i], &plan->operands[plan->input_count + i]) != OK)
      return FAILED;
  return finish_preparing(context, node);
}

/* Stock computes some outputs in its Prepare, and sizes others in its Eval. */
static bool has_plain_outputs(const Context *context, const Node *node) {
  for (int i = 0; i < node->outputs->size; i++) {
    int kind = context->tensors[node->outputs->items[i]].allocation_type;
    if (kind != ARENA && kind != CALLERS_MEMORY) return false;
  }
  return true;
}

static int prepare_stand_in(Context *context, Node *node) {
  Taken *taken = node->user_data;
  const NodePlan *plan = taken->plan;
  Refusal refusal;
  taken->is_prepared = false;
  int status = call_stock(taken->stock.prepare, context, node);
  if (status != OK || !has_plain_outputs(context, node)) return status;
  if (!have_shapes(context, node, plan, plan->input_count + plan->output_count, &refusal))
    return plan->role == STANDS_IN ? report(context, &refusal) : OK;
  return finish_preparing(context, node);
}

/* A tensor of another size than Prepare saw would let the kernel overrun it. */
static bool find_data(const Context *context, const Node *node, const NodePlan *plan, void **data) {
  int count = plan->input_count + plan->output_count, indices[count + 1];
  if (!tfx_find_operands(plan, node, indices)) return false;
  for (int i = 0; i < count; i++) {
    data[i] = NULL;
    if (indices[i] < 0) continue;
    const Tensor *tensor = &context->tensors[indices[i]];
    size_t bytes = plan->operands[i].bytes;
    bool may_be_longer = plan->operands[i].is_constant;
    if (may_be_longer ? tensor->bytes < bytes : tensor->bytes != bytes) return false;
    if (bytes && !tensor->data) return false;
    data[i] = tensor->data;
  }
  return true;
}

static int invoke(Context *context, Node *node) {
  Taken *taken = node->user_data;
  const NodePlan *plan = taken->plan;
  void *data[plan->input_count + plan->output_count + 1];
  int status = FAILED;
  bool can_run = taken->is_prepared && find_data(context, node, plan, data);
  if (can_run) {
    tfx_set_threads(&taken->instance, context->threads);
    if ((status = tfx_run(&taken->instance, plan, data)) == OK) return OK;
  }
  if (plan->role != REPLACES) return call_stock(taken->stock.invoke, context, node);
  Refusal refusal;
  if (can_run) {
    tfx_refuse(&refusal, plan, "its kernel returned %d", status);
  } else {
    tfx_refuse(&refusal, plan, "a tensor is not as large as it was in Prepare");
  }
  return report(context, &refusal);
}

static void release(Context *context, void *user_data) {
  Taken *taken = user_data;
  if (taken->stock.free && taken->stock_data) taken->stock.free(context, taken->stock_data);
  tfx_close(&taken->instance);
  free(taken);
}

static bool take(Context *context, const NodePlan *plan) {
  LiveNode live = node_at(context, plan->index);
  Registration *registration = live.registration;
  /* A runtime offers a subgraph again after it has undone its delegates. */
  if (registration->invoke == invoke) return true;
  /* Such a kernel has no functions here for us to fall back on, so it stays stock's. */
  if (plan->role != REPLACES && registration->external) return true;
  Taken *taken = calloc(1, sizeof *taken);
  if (!taken || !tfx_open(&taken->instance, plan)) return free(taken), false;
  taken->plan = plan;
  if (plan->role == REPLACES) {
    if (registration->free && live.node->user_data)
      registration->free(context, live.node->user_data);
    /* Or the output could be given an input's memory. */
    if (registration->invoke) registration->in_place_flags = 0;
    /* XNNPACK takes a few custom ops by their names, and ignores their activations. */
    registration->builtin_code = CUSTOM;
    registration->custom_name = plan->exported_name;
    registration->external = NULL;
  } else {
    taken->stock = *registration;
    taken->stock_data = live.node->user_data;
  }
  live.node->user_data = taken;
  registration->prepare = plan->role == REPLACES ? prepare_replaced : prepare_stand_in;
  registration->invoke = invoke;
  registration->free = release;
  registration->profiling_string = NULL;
  return true;
}

static void refuse_layout(Refusal *refusal, const char *name) {
  snprintf(refusal->text, sizeof refusal->text,
           "tflite_ext: cannot run %.200s: this runtime lays out its C struct %s in an unknown way",
           tfx_graphs[0].node_count ? tfx_graphs[0].nodes->label : "the model", name);
}

static int take_nodes(Context *context, Delegate *delegate) {
  (void)delegate;
  Refusal refusal;
  if (!tfx_knows_context(context)) {
    refuse_layout(&refusal, "TfLiteContext");
    fprintf(stderr, "%s\n", refusal.text);
    return FAILED;
  }
  int node_count;
  const char *unknown = tfx_unknown_struct(context, &node_count);
  if (unknown) refuse_layout(&refusal, unknown);
  const GraphPlan *graph = unknown ? NULL : tfx_find_graph(context, node_count, &refusal);
  if (!graph) return report(context, &refusal);
  for (int i = 0; i < graph->node_count; i++) {
    if (take(context, &graph->nodes[i])) continue;
    tfx_refuse(&refusal, &graph->nodes[i], "out of memory");
    return report(context, &refusal);
  }
  return OK;
}

Delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                        size_t count, void (*report_error)(const char *)) {
  (void)keys, (void)values, (void)count, (void)report_error;
  Delegate *delegate = malloc(sizeof *delegate);
  if (delegate) *delegate = (Delegate){.prepare = take_nodes, .flags = ALLOW_DYNAMIC_TENSORS};
  return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
