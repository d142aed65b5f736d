/* The one signature that every kernel has, ours and users' alike. */
#pragma once

#define TFX_EXPORT __attribute__((visibility("default")))

/* Returns 0 for success. */
typedef int (*tfx_kernel)(void *const *inputs, void *const *outputs, const void *params);
