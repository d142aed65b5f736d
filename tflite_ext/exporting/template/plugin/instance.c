#include "instance.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "system.h"

enum { CACHE_LINE = 64 };

int tfx_widest_vector_bytes(void);
void tfx_reserve_threads(int threads);

/* TFLITE_EXT_ISA can only narrow the choice, so no value of it can make a kernel fault. */
static int variant_number(void) {
  int widest = tfx_widest_vector_bytes() / 32;
  const char *name = getenv("TFLITE_EXT_ISA");
  if (name && !strcmp(name, "baseline")) return 0;
  return name && !strcmp(name, "avx2") ? tfx_at_most(1, widest) : widest;
}

static uintptr_t whole_lines(uintptr_t bytes) { return (bytes + CACHE_LINE - 1) & -CACHE_LINE; }

bool tfx_open(Instance *instance, const NodePlan *plan) {
  tfx_stay_loaded();
  const Variant *variant = plan->variants[variant_number()];
  *instance = (Instance){.variant = variant, .params = (void *)variant->params};
  if (!variant->bind) return true;
  size_t params_bytes = whole_lines(variant->params_bytes);
  instance->memory = calloc(1, CACHE_LINE + params_bytes + variant->scratch_bytes);
  if (!instance->memory) return false;
  instance->params = (void *)whole_lines((uintptr_t)instance->memory);
  instance->scratch = (char *)instance->params + params_bytes;
  memcpy(instance->params, variant->params, variant->params_bytes);
  tfx_set_threads(instance, 1);
  return true;
}

void tfx_close(Instance *instance) { free(instance->memory); }

void tfx_set_threads(Instance *instance, int threads) {
  const Variant *variant = instance->variant;
  if (threads < 1) threads = 1;
  if (!variant->bind || threads == instance->threads) return;
  instance->threads = threads;
  variant->bind(instance->params, instance->scratch, threads);
  tfx_reserve_threads(tfx_at_most(variant->most_threads, threads));
}

int tfx_run(const Instance *instance, const NodePlan *plan, void *const *tensors) {
  return instance->variant->kernel(tensors, tensors + plan->input_count, instance->params);
}

bool tfx_refuse(Refusal *refusal, const NodePlan *plan, const char *format, ...) {
  int used = snprintf(refusal->text, sizeof refusal->text, "tflite_ext: %.200s: ", plan->label);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(refusal->text + used, sizeof refusal->text - used, format, arguments);
  va_end(arguments);
  return false;
}

bool tfx_refuse_operand(Refusal *refusal, const NodePlan *plan, int operand, const char *problem) {
  bool is_input = operand < plan->input_count;
  return tfx_refuse(refusal, plan, "%s %d %s; export the library again",
                    is_input ? "input" : "output", is_input ? operand : operand - plan->input_count,
                    problem);
}

typedef struct {
  char text[96];
} ShapeText;

static ShapeText shape_text(int rank, const int *shape) {
  ShapeText out = {""};
  size_t used = 0;
  for (int i = 0; i < rank && used < sizeof out.text; i++)
    used += snprintf(out.text + used, sizeof out.text - used, i ? ", %d" : "%d", shape[i]);
  return out;
}

bool tfx_has_shape(Refusal *refusal, const NodePlan *plan, int operand, int rank,
                   const int *shape) {
  const Operand *planned = &plan->operands[operand];
  if (rank == planned->rank && (!rank || !memcmp(shape, planned->shape, rank * sizeof *shape)))
    return true;
  char problem[256];
  ShapeText found = shape_text(rank, shape), exported = shape_text(planned->rank, planned->shape);
  snprintf(problem, sizeof problem, "has the shape [%s], but was exported for [%s]", found.text,
           exported.text);
  return tfx_refuse_operand(refusal, plan, operand, problem);
}

/* A constant counts its whole buffer, which may be longer than its shape needs. */
bool tfx_has_content(Refusal *refusal, const NodePlan *plan, int operand, const void *data,
                     size_t bytes) {
  const Operand *planned = &plan->operands[operand];
  bool is_there = bytes >= planned->bytes && (data || !planned->bytes);
  if (is_there && tfx_crc(0, data, planned->bytes) == planned->content_crc) return true;
  return tfx_refuse_operand(refusal, plan, operand, "is not the constant that was exported");
}

uint32_t tfx_crc(uint32_t crc, const void *data, size_t bytes) {
  static const uint32_t of_nibble[16] = {
      0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4,
      0x4db26158, 0x5005713c, 0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
      0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
  };
  crc = ~crc;
  for (size_t i = 0; i < bytes; i++) {
    crc ^= ((const uint8_t *)data)[i];
    crc = crc >> 4 ^ of_nibble[crc & 15];
    crc = crc >> 4 ^ of_nibble[crc & 15];
  }
  return ~crc;
}
