/* TensorListSetItem inside a loop. See `Journal` in ops/tensorflow/lists/set_item.py. */
#include "common.h"

enum { FIRST_HANDLE, LAST_INDEX }; /* in `start` */
enum { COUNT, HAS_KERNEL };        /* in `progress` */

typedef struct {
  int64_t capacity, item_bytes;
  const int32_t *start;
  int32_t *progress, *indices;
  char *items;
} SetItem;

KERNEL(tfx_set_item) {
  const SetItem *journal = params;
  const int32_t *start = journal->start, count = journal->progress[COUNT];
  int32_t handle = *(const int32_t *)inputs[0], index = *(const int32_t *)inputs[1];
  bool is_own_result = start[FIRST_HANDLE] && handle == start[FIRST_HANDLE] + count;
  if (!is_own_result || count == journal->capacity || index < 0 || index > start[LAST_INDEX]) {
    journal->progress[HAS_KERNEL] = true;
    return TFX_LEAVE_TO_PYTHON;
  }
  journal->indices[count] = index;
  if (journal->item_bytes)
    memcpy(journal->items + count * journal->item_bytes, inputs[2], journal->item_bytes);
  journal->progress[COUNT]++;
  *(int32_t *)outputs[0] = handle + 1;
  return 0;
}
