/* The one signature that every kernel has, ours and users' alike. */
#pragma once

#if defined(TFX_IN_PLUGIN) /* an exported library shows only its own entry points */
#define TFX_EXPORT
#elif defined(_WIN32)
#define TFX_EXPORT __declspec(dllexport)
#else
#define TFX_EXPORT __attribute__((visibility("default")))
#endif

/* From one of our own kernels: no fault, but this Eval is to be done by the op's `eval`. */
enum { TFX_LEAVE_TO_PYTHON = -0x7fffffff };

/* Returns 0 for success. */
typedef int (*tfx_kernel)(void *const *inputs, void *const *outputs, const void *params);
