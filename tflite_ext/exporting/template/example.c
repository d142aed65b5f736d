/* Runs the exported model once through LiteRT's C API, with no Python.
 *
 *     example model.tflite INPUT.bin... OUTPUT.bin...
 *
 * There is one file of raw values for each input and output of the model's first signature. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "litert/c/litert_compiled_model.h"
#include "litert/c/litert_environment.h"
#include "litert/c/litert_model.h"
#include "litert/c/litert_options.h"
#include "litert/c/litert_tensor_buffer.h"
#include "tflite_ext_plugin.h"

enum { THREADS = 2, SIGNATURE = 0 };

#define TRY(call) require((call) == kLiteRtStatusOk, "failed", #call)

static void require(bool holds, const char *problem, const char *subject) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", problem, subject);
  _Exit(EXIT_FAILURE);
}

static LiteRtTensorBuffer make_buffer(LiteRtEnvironment environment, LiteRtTensor tensor,
                                      LiteRtTensorBufferRequirements requirements) {
  LiteRtRankedTensorType type;
  LiteRtTensorBuffer buffer;
  TRY(LiteRtGetRankedTensorType(tensor, &type));
  TRY(LiteRtCreateManagedTensorBufferFromRequirements(environment, &type, requirements, &buffer));
  return buffer;
}

static void transfer(LiteRtTensorBuffer buffer, const char *path, bool is_input) {
  size_t bytes;
  void *data;
  TRY(LiteRtGetTensorBufferPackedSize(buffer, &bytes));
  TRY(LiteRtLockTensorBuffer(buffer, &data, kLiteRtTensorBufferLockModeReadWrite));
  FILE *file = fopen(path, is_input ? "rb" : "wb");
  require(file, "cannot open", path);
  if (is_input) {
    require(fread(data, 1, bytes, file) == bytes && fgetc(file) == EOF, "wrong size", path);
  } else {
    require(fwrite(data, 1, bytes, file) == bytes, "cannot write", path);
  }
  require(fclose(file) == 0, "cannot close", path);
  TRY(LiteRtUnlockTensorBuffer(buffer));
}

int main(int argc, char **argv) {
  const char *usage = "example model.tflite INPUT.bin... OUTPUT.bin...";
  require(argc > 1, "usage", usage);
  LiteRtEnvironment environment;
  LiteRtModel model;
  LiteRtOptions options;
  LiteRtCompiledModel compiled;
  TRY(LiteRtCreateEnvironment(0, NULL, &environment));
  TRY(LiteRtCreateModelFromFile(environment, argv[1], &model));
  TRY(LiteRtCreateOptions(&options));
  TRY(LiteRtSetOptionsHardwareAccelerators(options, kLiteRtHwAcceleratorCpu));

  TfliteExtOps *ops = tflite_ext_add_litert_ops(options, THREADS);
  require(ops, "failed", "tflite_ext_add_litert_ops");
  TRY(LiteRtCreateCompiledModel(environment, model, options, &compiled));

  LiteRtSignature signature;
  LiteRtParamIndex inputs, outputs;
  TRY(LiteRtGetModelSignature(model, SIGNATURE, &signature));
  TRY(LiteRtGetNumSignatureInputs(signature, &inputs));
  TRY(LiteRtGetNumSignatureOutputs(signature, &outputs));
  require((size_t)argc == 2 + inputs + outputs, "usage", usage);
  char **paths = argv + 2;
  LiteRtTensorBuffer buffers[inputs + outputs];
  LiteRtTensor tensor;
  LiteRtTensorBufferRequirements requirements;
  for (size_t i = 0; i < inputs; i++) {
    TRY(LiteRtGetSignatureInputTensorByIndex(signature, i, &tensor));
    TRY(LiteRtGetCompiledModelInputBufferRequirements(compiled, SIGNATURE, i, &requirements));
    buffers[i] = make_buffer(environment, tensor, requirements);
    transfer(buffers[i], paths[i], true);
  }
  for (size_t i = 0; i < outputs; i++) {
    TRY(LiteRtGetSignatureOutputTensorByIndex(signature, i, &tensor));
    TRY(LiteRtGetCompiledModelOutputBufferRequirements(compiled, SIGNATURE, i, &requirements));
    buffers[inputs + i] = make_buffer(environment, tensor, requirements);
  }

  TRY(LiteRtRunCompiledModel(compiled, SIGNATURE, inputs, buffers, outputs, buffers + inputs));
  const char *error = tflite_ext_take_litert_error(ops);
  require(!error, "the outputs are not valid", error);
  for (size_t i = inputs; i < inputs + outputs; i++) transfer(buffers[i], paths[i], false);

  for (size_t i = 0; i < inputs + outputs; i++) LiteRtDestroyTensorBuffer(buffers[i]);
  LiteRtDestroyCompiledModel(compiled);
  tflite_ext_free_litert_ops(ops);
  LiteRtDestroyOptions(options);
  LiteRtDestroyModel(model);
  LiteRtDestroyEnvironment(environment);
  return EXIT_SUCCESS;
}
