/* PAD, as lines of the input with a filler byte between them. */
#include "common.h"

typedef struct {
  int64_t lines, line_bytes, output_bytes, filler;
  const int64_t *places; /* of each line in the output */
} Pad;

KERNEL(tfx_pad) {
  const Pad *p = params;
  char *y = outputs[0];
  int64_t done = 0;
  for (int64_t line = 0; line < p->lines; done = p->places[line++] + p->line_bytes) {
    memset(y + done, p->filler, p->places[line] - done);
    memcpy(y + p->places[line], (const char *)inputs[0] + line * p->line_bytes, p->line_bytes);
  }
  memset(y + done, p->filler, p->output_bytes - done);
  return 0;
}
