/* Checking tflite.h against the runtime. Numbers are judged before any pointer is followed, so a
 * runtime that differs is refused and not crashed. */
#include "layout.h"

/* A context is a member of the C++ object that its `impl` points to. */
enum { LARGEST_SUBGRAPH_OBJECT = 4096, LOWEST_ADDRESS = 4096 };

static bool is_below(int value, int limit) { return 0 <= value && value < limit; }

static bool is_address(uintptr_t value) { return value >= LOWEST_ADDRESS; }

static bool may_point_to_ints(const void *pointer) {
  return !pointer || (is_address((uintptr_t)pointer) && (uintptr_t)pointer % sizeof(int) == 0);
}

bool tfx_knows_context(const Context *context) {
  return (uintptr_t)context - (uintptr_t)context->impl < LARGEST_SUBGRAPH_OBJECT &&
         context->tensor_count < INT32_MAX && context->threads >= -1 &&
         context->threads < 1 << 20 && is_address((uintptr_t)context->get_execution_plan) &&
         is_address((uintptr_t)context->resize_tensor) &&
         is_address((uintptr_t)context->report_error) &&
         is_address((uintptr_t)context->get_node_and_registration);
}

/* Nothing has a buffer handle until a delegate gives one, which makes the field a good mark.
 * TFLite 2.14 leaves `affine` uninitialised in a tensor that is not quantised. */
static bool is_tensor(const Tensor *tensor) {
  return is_below(tensor->type, 64) && is_below(tensor->allocation_type, 16) &&
         is_below(tensor->quantization.type, 16) && tensor->data_is_stale <= 1 &&
         tensor->is_variable <= 1 && (tensor->buffer_handle == -1 || tensor->delegate) &&
         may_point_to_ints(tensor->dims) && may_point_to_ints(tensor->dims_signature) &&
         (tensor->quantization.type != AFFINE || may_point_to_ints(tensor->quantization.affine));
}

static bool are_tensors_of(const Context *context, const IntArray *indices) {
  if (!indices || !may_point_to_ints(indices) || indices->size < 0) return false;
  for (int i = 0; i < indices->size; i++)
    if (indices->items[i] < -1 || indices->items[i] >= (int)context->tensor_count) return false;
  return true;
}

static bool is_registration(const Registration *registration) {
  if (registration->builtin_code == CUSTOM) return is_address((uintptr_t)registration->custom_name);
  return is_below(registration->builtin_code, 1000) && is_below(registration->version, 100);
}

const char *tfx_unknown_struct(Context *context, int *node_count) {
  for (size_t i = 0; i < context->tensor_count; i++)
    if (!context->tensors || !is_tensor(&context->tensors[i])) return "TfLiteTensor";
  IntArray *plan;
  if (context->get_execution_plan(context, &plan) != OK) return "TfLiteContext";
  int last = -1;
  for (int i = 0; i < plan->size; i++) last = plan->items[i] > last ? plan->items[i] : last;
  /* The runtime keeps each node and its registration side by side, in one array. */
  uintptr_t end_of_previous = 0;
  for (*node_count = 0; *node_count <= last; ++*node_count) {
    LiveNode live = node_at(context, *node_count);
    if (!live.node || (uintptr_t)live.registration - (uintptr_t)live.node != sizeof(Node))
      return "TfLiteNode";
    if ((uintptr_t)live.node < end_of_previous) return "TfLiteRegistration";
    if (live.node->delegate) break;
    if (!are_tensors_of(context, live.node->inputs) ||
        !are_tensors_of(context, live.node->outputs) || live.node->custom_data_size < 0)
      return "TfLiteNode";
    if (!is_registration(live.registration)) return "TfLiteRegistration";
    end_of_previous = (uintptr_t)(live.registration + 1);
  }
  return NULL;
}
