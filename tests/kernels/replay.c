/* Runs kernel calls read from stdin and writes their outputs to stdout, so that kernels can be
 * tested where Python cannot load them: under sanitizers, and for other processors.
 *
 * Words have 8 bytes. A block is its size, its item size and its bytes. A call is: the symbol and
 * the parameter struct, as blocks; the numbers of pointers, inputs and outputs; each pointer's
 * offset in the struct, and its block; each input as a block; each output's size and item size;
 * and how many times to make it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { MAX_BLOCKS = 128, MAX_TENSORS = 24, UNWRITTEN = 0xA5 };

static void *allocations[MAX_BLOCKS];
static int allocation_count, is_misaligned;

static void require(int condition, const char *problem) {
  if (condition) return;
  fprintf(stderr, "replay: %s\n", problem);
  exit(1);
}

static uint64_t read_word(void) {
  uint64_t word;
  require(fread(&word, sizeof word, 1, stdin) == 1, "the script ends early");
  return word;
}

/* The memory ends exactly where the block does. In every other call it is aligned only to an item.
 */
static char *allocate(uint64_t size, uint64_t item_size) {
  uint64_t offset = is_misaligned ? item_size : 0;
  require(allocation_count < MAX_BLOCKS, "too many blocks");
  void **memory = &allocations[allocation_count++];
  require(!posix_memalign(memory, 64, offset + size), "out of memory");
  return memset((char *)*memory + offset, UNWRITTEN, size);
}

static void *read_block(void) {
  uint64_t size = read_word();
  char *block = allocate(size, read_word());
  require(fread(block, 1, size, stdin) == size, "the script ends early");
  return block;
}

static void replay_call(void) {
  const char *symbol = read_block();
  tfx_kernel kernel = (tfx_kernel)dlsym(RTLD_DEFAULT, symbol);
  require(kernel != NULL, symbol);
  char *params = read_block();
  uint64_t pointer_count = read_word(), input_count = read_word(), output_count = read_word();
  for (uint64_t i = 0; i < pointer_count; i++) {
    uint64_t offset = read_word();
    *(void **)(params + offset) = read_block();
  }

  void *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];
  uint64_t sizes[MAX_TENSORS];
  for (uint64_t i = 0; i < input_count; i++) inputs[i] = read_block();
  for (uint64_t i = 0; i < output_count; i++) {
    sizes[i] = read_word();
    outputs[i] = allocate(sizes[i], read_word());
  }
  for (uint64_t calls = read_word(); calls; calls--)
    require(kernel(inputs, outputs, params) == 0, symbol);
  for (uint64_t i = 0; i < output_count; i++) fwrite(outputs[i], 1, sizes[i], stdout);
  while (allocation_count) free(allocations[--allocation_count]);
}

int main(void) {
  for (; ungetc(getchar(), stdin) != EOF; is_misaligned ^= 1) replay_call();
  return 0;
}
