/* One node in one interpreter, and the checks that both ways in share. */
#pragma once

#include "plan.h"

typedef struct {
  const Variant *variant;
  void *memory; /* holds `params` and `scratch` */
  void *params;
  char *scratch;
  int threads;
} Instance;

/* Picks the instruction set and allocates. False if memory runs out. */
bool tfx_open(Instance *instance, const NodePlan *plan);
void tfx_close(Instance *instance);

/* Starts the workers, so that a run need not. */
void tfx_set_threads(Instance *instance, int threads);

/* `tensors` are the inputs' data and then the outputs'. Returns the kernel's status. */
int tfx_run(const Instance *instance, const NodePlan *plan, void *const *tensors);

/* Why a node is refused, as a whole message. */
typedef struct {
  char text[512];
} Refusal;

/* Each of these returns false, after it has written the refusal. */
__attribute__((format(printf, 3, 4))) bool tfx_refuse(Refusal *refusal, const NodePlan *plan,
                                                      const char *format, ...);
bool tfx_refuse_operand(Refusal *refusal, const NodePlan *plan, int operand, const char *problem);

bool tfx_has_shape(Refusal *refusal, const NodePlan *plan, int operand, int rank, const int *shape);
bool tfx_has_content(Refusal *refusal, const NodePlan *plan, int operand, const void *data,
                     size_t bytes);

/* zlib's CRC-32. */
uint32_t tfx_crc(uint32_t crc, const void *data, size_t bytes);
