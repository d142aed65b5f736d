#include "matching.h"

#include <stdio.h>
#include <string.h>

static uint32_t crc_of_int(uint32_t crc, int32_t value) {
  return tfx_crc(crc, &value, sizeof value);
}

/* The three checksums mirror exporting/checksums.py in tflite_ext. */
static uint32_t wiring_crc(Context *context, int node_count) {
  uint32_t crc = 0;
  for (int index = 0; index < node_count; index++) {
    const Node *node = node_at(context, index).node;
    const IntArray *lists[] = {node->inputs, node->outputs};
    for (int list = 0; list < 2; list++) {
      for (int i = 0; i < lists[list]->size; i++)
        if (lists[list]->items[i] >= 0) crc = crc_of_int(crc, lists[list]->items[i]);
      crc = crc_of_int(crc, -1);
    }
  }
  return crc;
}

static uint32_t shapes_crc(Context *context, int node_count) {
  uint32_t crc = 0;
  for (int index = 0; index < node_count; index++) {
    const IntArray *inputs = node_at(context, index).node->inputs;
    for (int i = 0; i < inputs->size; i++) {
      if (inputs->items[i] < 0) continue;
      const IntArray *dims = context->tensors[inputs->items[i]].dims;
      if (dims) crc = tfx_crc(crc, dims->items, dims->size * sizeof(int));
      crc = crc_of_int(crc, -1);
    }
  }
  return crc;
}

static uint32_t quantization_crc(const Tensor *tensor) {
  const Affine *affine = tensor->quantization.affine;
  if (tensor->quantization.type != AFFINE || !affine || !affine->scale_bits) return 0;
  const IntArray *scales = affine->scale_bits, *zeros = affine->zero_points;
  if (!scales->size || (scales->size == 1 && !scales->items[0])) return 0;
  uint32_t crc = 0;
  for (int i = 0; i < scales->size; i++) {
    /* Newer runtimes keep one zero point where all are equal. */
    int zero = zeros && zeros->size ? zeros->items[tfx_at_most(zeros->size - 1, i)] : 0;
    crc = crc_of_int(crc_of_int(crc, scales->items[i]), zero);
  }
  return crc_of_int(crc, scales->size > 1 ? affine->axis : 0);
}

bool tfx_find_operands(const NodePlan *plan, const Node *node, int *indices) {
  /* In model.tflite, a node that we replace does not list the inputs that it leaves out. */
  const IntArray *inputs = node->inputs, *outputs = node->outputs;
  bool lists_all = inputs->size == plan->input_count;
  int next = 0;
  for (int i = 0; i < plan->input_count; i++) {
    bool is_given = plan->operands[i].type;
    indices[i] = (is_given || lists_all) && next < inputs->size ? inputs->items[next++] : -1;
    if (is_given != (indices[i] >= 0)) return false;
  }
  if (next != inputs->size || outputs->size != plan->output_count) return false;
  for (int i = 0; i < outputs->size; i++)
    if ((indices[plan->input_count + i] = outputs->items[i]) < 0) return false;
  return true;
}

static bool has_options(const NodePlan *plan, const void *options, size_t bytes) {
  if (bytes != plan->option_bytes) return false;
  return !bytes || (options && !memcmp(options, plan->options, bytes));
}

static bool is_the_op(const NodePlan *plan, LiveNode live, Refusal *refusal) {
  const Registration *registration = live.registration;
  const char *name = registration->builtin_code == CUSTOM ? registration->custom_name : NULL;
  /* Such a name has a checksum of the node in it, so it vouches for a builtin's options. */
  bool is_renamed = name && plan->exported_name && !strcmp(name, plan->exported_name);
  if (is_renamed && !plan->custom_name) return true;
  if (!is_renamed && (registration->builtin_code != plan->builtin_code ||
                      (name && strcmp(name, plan->custom_name))))
    return tfx_refuse(refusal, plan, "this model has another op there; load the exported model");
  if (name ? has_options(plan, live.node->custom_data, live.node->custom_data_size)
           : has_options(plan, live.node->builtin_data, plan->option_bytes))
    return true;
  return tfx_refuse(refusal, plan, "it has other options; export the library again");
}

static bool is_the_operand(const NodePlan *plan, int number, const Tensor *tensor,
                           Refusal *refusal) {
  const Operand *operand = &plan->operands[number];
  if (tensor->type != operand->type || tensor->sparsity || !tensor->dims)
    return tfx_refuse_operand(refusal, plan, number, "has another type");
  if (tensor->quantization.type > AFFINE || quantization_crc(tensor) != operand->quantization_crc)
    return tfx_refuse_operand(refusal, plan, number, "has another quantisation");
  bool is_constant = tensor->allocation_type == READ_ONLY;
  if (operand->is_constant)
    return tfx_has_content(refusal, plan, number, is_constant ? tensor->data : NULL, tensor->bytes);
  return !is_constant || tfx_refuse_operand(refusal, plan, number, "has become a constant");
}

static bool is_the_node(Context *context, int node_count, const NodePlan *plan, Refusal *refusal) {
  int count = plan->input_count + plan->output_count, indices[count + 1];
  if (plan->index >= node_count) return tfx_refuse(refusal, plan, "this model has no such node");
  LiveNode live = node_at(context, plan->index);
  if (!is_the_op(plan, live, refusal)) return false;
  if (!tfx_find_operands(plan, live.node, indices))
    return tfx_refuse(refusal, plan, "it has other inputs or outputs; export the library again");
  for (int i = 0; i < count; i++)
    if (indices[i] >= 0 && !is_the_operand(plan, i, &context->tensors[indices[i]], refusal))
      return false;
  return true;
}

const GraphPlan *tfx_find_graph(Context *context, int node_count, Refusal *refusal) {
  const char *other_model = "the library was exported for another model";
  if (tfx_graphs[0].node_count) {
    tfx_refuse(refusal, tfx_graphs[0].nodes, "%s, which has this node", other_model);
  } else {
    snprintf(refusal->text, sizeof refusal->text, "tflite_ext: %s", other_model);
  }
  /* Two subgraphs can be wired alike, as the branches of an IF often are, and signatures for two
   * batch sizes differ in nothing but their shapes. */
  uint32_t wiring = wiring_crc(context, node_count), shapes = shapes_crc(context, node_count);
  const GraphPlan *first_fit = NULL;
  for (const GraphPlan *graph = tfx_graphs; graph < tfx_graphs + tfx_graph_count; graph++) {
    bool fits = graph->wiring_crc == wiring;
    for (int i = 0; fits && i < graph->node_count; i++)
      fits = is_the_node(context, node_count, &graph->nodes[i], refusal);
    if (fits && graph->shapes_crc == shapes) return graph;
    if (fits && !first_fit) first_fit = graph;
  }
  return first_fit;
}
