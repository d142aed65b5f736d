/* Integer averages and L2 pools whose sums outgrow 32 bits: windows of 2^15 cells and more. */
#include "pool.h"
#include "threads.h"

enum { CHANNELS_AT_ONCE = 64 };

typedef struct {
  Pool pool;
  int64_t squares, item_size, is_signed;
} WideSums;

INLINE void add_cells(const WideSums *p, const void *x, int64_t at, int64_t count, int64_t *sums) {
  for (int64_t c = 0; c < count; c++) {
    int64_t stored = p->item_size == 2 ? ((const int16_t *)x)[at + c]
                     : p->is_signed    ? ((const int8_t *)x)[at + c]
                                       : ((const uint8_t *)x)[at + c];
    int64_t centred = stored - p->pool.rescale.input_zero_point;
    sums[c] += p->squares ? centred * centred : centred;
  }
}

static double pooled(const WideSums *p, int64_t sum, int64_t i, int64_t j) {
  const Pool *pool = &p->pool;
  if (pool->is_rescaled) {
    float steps = (float)sum * (pool->row_weights[i] * pool->column_weights[j]);
    return (p->squares ? round(sqrt(steps)) : rintf(steps)) + pool->rescale.output_zero_point;
  }
  /* From 2^47 on, every sum rounds to the zero point. */
  int64_t divisor = min(pool->row_divisors[i] * pool->column_divisors[j], INT64_C(1) << 47);
  int64_t stored = sum + pool->rescale.input_zero_point * divisor;
  return (stored + (stored < 0 ? -divisor : divisor) / 2) / divisor;
}

static void pool_window(const Call *call, int64_t unit, int64_t j, int64_t channel) {
  const WideSums *p = call->params;
  const Pool *pool = &p->pool;
  const Axis *rows = &pool->rows, *columns = &pool->columns;
  int64_t batch = unit / rows->output, i = unit % rows->output;
  int64_t count = min(pool->channels - channel, CHANNELS_AT_ONCE), sums[CHANNELS_AT_ONCE] = {0};
  for (int64_t u = 0; u < rows->count[i]; u++)
    for (int64_t v = 0; v < columns->count[j]; v++) {
      int64_t row = batch * rows->size + rows->first[i] + u * rows->dilation;
      int64_t pixel = row * columns->size + columns->first[j] + v * columns->dilation;
      add_cells(p, call->inputs[0], pixel * pool->channels + channel, count, sums);
    }
  int64_t at = (unit * columns->output + j) * pool->channels + channel;
  for (int64_t c = 0; c < count; c++) {
    int32_t result = fmin(fmax(pooled(p, sums[c], i, j), pool->low), pool->high);
    if (p->item_size == 2) {
      ((int16_t *)call->outputs[0])[at + c] = result;
    } else {
      ((uint8_t *)call->outputs[0])[at + c] = result;
    }
  }
}

static void pool_rows(const Call *call, Share share) {
  const Pool *pool = call->params;
  for (int64_t unit = share.begin; unit < share.end; unit++)
    for (int64_t j = 0; j < pool->columns.output; j++)
      for (int64_t c = 0; c < pool->channels; c += CHANNELS_AT_ONCE) pool_window(call, unit, j, c);
}

KERNEL(tfx_pool_wide_sums) {
  const Pool *pool = params;
  run_shared(pool_rows, &(Call){inputs, outputs, params}, output_rows(pool), pool->threads);
  return 0;
}
