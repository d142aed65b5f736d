/* Runs a model once through TFLite's classic C API, with an exported library as its delegate.
 *
 *     classic_host model.tflite INPUT.bin... OUTPUT.bin... */
#include <stdio.h>
#include <stdlib.h>

#include "tflite_ext_plugin.h"

/* From tensorflow/lite/c/c_api.h, which no wheel ships. Each struct is opaque. */
void *TfLiteModelCreateFromFile(const char *path);
void TfLiteModelDelete(void *model);
void *TfLiteInterpreterOptionsCreate(void);
void TfLiteInterpreterOptionsDelete(void *options);
void TfLiteInterpreterOptionsSetNumThreads(void *options, int threads);
void TfLiteInterpreterOptionsAddDelegate(void *options, struct TfLiteDelegate *delegate);
void *TfLiteInterpreterCreate(const void *model, const void *options);
void TfLiteInterpreterDelete(void *interpreter);
int TfLiteInterpreterAllocateTensors(void *interpreter);
int TfLiteInterpreterInvoke(void *interpreter);
int TfLiteInterpreterGetInputTensorCount(const void *interpreter);
void *TfLiteInterpreterGetInputTensor(const void *interpreter, int index);
void *TfLiteInterpreterGetOutputTensor(const void *interpreter, int index);
size_t TfLiteTensorByteSize(const void *tensor);
void *TfLiteTensorData(const void *tensor);

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), exit(1)))

static void transfer(void *tensor, const char *path, int is_input) {
  FILE *file = fopen(path, is_input ? "rb" : "wb");
  REQUIRE(tensor && file);
  void *data = TfLiteTensorData(tensor);
  size_t bytes = TfLiteTensorByteSize(tensor);
  REQUIRE((is_input ? fread(data, 1, bytes, file) : fwrite(data, 1, bytes, file)) == bytes);
  REQUIRE(fclose(file) == 0);
}

int main(int argc, char **argv) {
  void *model = TfLiteModelCreateFromFile(argv[1]), *options = TfLiteInterpreterOptionsCreate();
  struct TfLiteDelegate *plugin = tflite_plugin_create_delegate(NULL, NULL, 0, NULL);
  REQUIRE(model && plugin);
  TfLiteInterpreterOptionsSetNumThreads(options, 3);
  TfLiteInterpreterOptionsAddDelegate(options, plugin);
  void *interpreter = TfLiteInterpreterCreate(model, options);
  REQUIRE(interpreter && TfLiteInterpreterAllocateTensors(interpreter) == 0);

  char **paths = argv + 2;
  for (int i = 0; i < TfLiteInterpreterGetInputTensorCount(interpreter); i++)
    transfer(TfLiteInterpreterGetInputTensor(interpreter, i), *paths++, 1);
  REQUIRE(TfLiteInterpreterInvoke(interpreter) == 0);
  for (int i = 0; paths < argv + argc; i++)
    transfer(TfLiteInterpreterGetOutputTensor(interpreter, i), *paths++, 0);

  TfLiteInterpreterDelete(interpreter);
  tflite_plugin_destroy_delegate(plugin);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  return 0;
}
