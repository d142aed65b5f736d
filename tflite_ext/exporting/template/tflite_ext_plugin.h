/* The ops of one model, for a stock TFLite or LiteRT runtime. README.md shows each way in. */
#ifndef TFLITE_EXT_PLUGIN_H
#define TFLITE_EXT_PLUGIN_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(TFX_IN_PLUGIN) /* as in a host */
#define TFLITE_EXT_API
#elif defined(_WIN32)
#define TFLITE_EXT_API __declspec(dllexport)
#else
#define TFLITE_EXT_API __attribute__((visibility("default")))
#endif

/* TFLite's external delegate. Apply it before the first allocation, and before other delegates.
 * It takes no options, follows the interpreter's number of threads, and can serve any number of
 * interpreters at once. */
struct TfLiteDelegate;
TFLITE_EXT_API struct TfLiteDelegate *tflite_plugin_create_delegate(
    const char *const *keys, const char *const *values, size_t count,
    void (*report_error)(const char *));
TFLITE_EXT_API void tflite_plugin_destroy_delegate(struct TfLiteDelegate *delegate);

/* Adds the ops to a LiteRtOptions, for LiteRtCreateCompiledModel. NULL if that fails.
 * Call it for each compiled model: those that share one result take turns in each node. */
struct LiteRtOptionsT;
typedef struct TfliteExtOps TfliteExtOps;
TFLITE_EXT_API TfliteExtOps *tflite_ext_add_litert_ops(struct LiteRtOptionsT *options, int threads);

/* Why a node refused or failed since the last call, or NULL. LiteRT ignores the status of a custom
 * op, so ask after each run. The text lasts until the next call. */
TFLITE_EXT_API const char *tflite_ext_take_litert_error(TfliteExtOps *ops);

/* Call it after LiteRtDestroyCompiledModel. */
TFLITE_EXT_API void tflite_ext_free_litert_ops(TfliteExtOps *ops);

#ifdef __cplusplus
}
#endif

#endif
