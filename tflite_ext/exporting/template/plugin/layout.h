/* Whether the runtime lays out its structs as tflite.h says. */
#pragma once

#include "../kernels/tflite.h"

/* Until this is true, not even `report_error` can be trusted. */
bool tfx_knows_context(const Context *context);

/* The name of a struct that the runtime lays out differently, or else NULL, and then
 * `node_count` is the number of the model's own nodes, without those of delegates. */
const char *tfx_unknown_struct(Context *context, int *node_count);
