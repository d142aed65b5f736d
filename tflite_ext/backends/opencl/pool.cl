// Three ways to visit the windows of [batch, HEIGHT, WIDTH, PACKS]. All of them total each row of
// a window and then the rows, as the definition does, so that they agree to the bit.

typedef struct __attribute__((aligned(TOTALS_ALIGNMENT))) {
    total at[LANES];
} Totals;

// An item's position in [batch, rows, OUTPUT_WIDTH, PACKS]. Neighbours read neighbouring memory.
typedef struct {
    int batch, row, column, pack;
} Place;

INLINE Place locate(SETTINGS, uint item, uint rows) {
    const uint pixel = item / PACKS, line = pixel / OUTPUT_WIDTH;
    return (Place){line / rows, line % rows, pixel % OUTPUT_WIDTH, item % PACKS};
}

INLINE Totals empty(SETTINGS) {
    Totals totals;
    EACH_LANE totals.at[lane] = EMPTY;
    return totals;
}

INLINE Totals cell(SETTINGS, global const WORD *x, Place place, int row, int column) {
    const Pack pack = {x[((place.batch * HEIGHT + row) * WIDTH + column) * PACKS + place.pack]};
    Totals terms;
    EACH_LANE terms.at[lane] = term(settings, pack.at[lane]);
    return terms;
}

INLINE Totals merge(SETTINGS, Totals so_far, Totals next) {
    EACH_LANE so_far.at[lane] = combine(settings, so_far.at[lane], next.at[lane]);
    return so_far;
}

INLINE Totals merge_row(SETTINGS, Totals so_far, global const WORD *x, Place place, int row,
                        Window columns) {
    for (int tap = 0; tap < columns.count; tap++) {
        const int column = columns.first + tap * COLUMN_DILATION;
        so_far = merge(settings, so_far, cell(settings, x, place, row, column));
    }
    return so_far;
}

INLINE WORD finished(SETTINGS, Totals totals, Window rows, Window columns) {
    Pack pack;
    EACH_LANE pack.at[lane] = finish(settings, totals.at[lane], rows, columns);
    return pack.word;
}

// Any window, in one pass. An item is a pack of the output.
kernel void pool_windows(uint items, SETTINGS, global const WORD *restrict x,
                         global WORD *restrict y, global const Window *restrict row_windows,
                         global const Window *restrict column_windows) {
    const uint item = get_global_id(0);
    if (item >= items) return;
    const Place place = locate(settings, item, OUTPUT_HEIGHT);
    const Window rows = row_windows[place.row], columns = column_windows[place.column];
    Totals totals = empty(settings);
    for (int tap = 0; tap < rows.count; tap++) {
        const int row = rows.first + tap * ROW_DILATION;
        // Float16 sums are the exception: they run on from one row into the next.
        const Totals start = FLOAT16_SUMS ? totals : empty(settings);
        const Totals end = merge_row(settings, start, x, place, row, columns);
        totals = FLOAT16_SUMS ? end : merge(settings, totals, end);
    }
    y[item] = finished(settings, totals, rows, columns);
}

// A large window, in two passes that cost its width plus its height instead of their product.
kernel void pool_across(uint items, SETTINGS, global const WORD *restrict x,
                        global Totals *restrict row_totals,
                        global const Window *restrict column_windows) {
    const uint item = get_global_id(0);
    if (item >= items) return;
    const Place place = locate(settings, item, HEIGHT);
    const Window columns = column_windows[place.column];
    row_totals[item] = merge_row(settings, empty(settings), x, place, place.row, columns);
}

kernel void pool_down(uint items, SETTINGS, global const Totals *restrict row_totals,
                      global WORD *restrict y, global const Window *restrict row_windows,
                      global const Window *restrict column_windows) {
    const uint item = get_global_id(0);
    if (item >= items) return;
    const Place place = locate(settings, item, OUTPUT_HEIGHT);
    const Window rows = row_windows[place.row];
    Totals totals = empty(settings);
    for (int tap = 0; tap < rows.count; tap++) {
        const int line = place.batch * HEIGHT + rows.first + tap * ROW_DILATION;
        const int at = (line * OUTPUT_WIDTH + place.column) * PACKS + place.pack;
        totals = merge(settings, totals, row_totals[at]);
    }
    y[item] = finished(settings, totals, rows, column_windows[place.column]);
}

#ifdef STRIP
// A small window whose size is compiled in. An item is STRIP packs of the output, one above the
// other, which share the totals of the input rows that they have in common.
kernel void pool_strips(uint items, SETTINGS, global const WORD *restrict x,
                        global WORD *restrict y, global const Window *restrict row_windows,
                        global const Window *restrict column_windows) {
    const uint item = get_global_id(0);
    if (item >= items) return;
    const Place place = locate(settings, item, (OUTPUT_HEIGHT + STRIP - 1) / STRIP);
    const int top = place.row * STRIP * ROW_STRIDE - ROWS_BEFORE;
    const int left = place.column * COLUMN_STRIDE - COLUMNS_BEFORE;

    // Padding reads the nearest cell and drops it. With no branch, all loads can be in flight.
    Totals row_totals[STRIP_SPAN];
    UNROLLED for (int down = 0; down < STRIP_SPAN; down++) {
        const int row = clamp(top + down, 0, HEIGHT - 1);
        row_totals[down] = empty(settings);
        UNROLLED for (int across = 0; across < COLUMN_FILTER; across++) {
            const int column = clamp(left + across, 0, WIDTH - 1);
            const bool is_real = row == top + down && column == left + across;
            Totals terms = cell(settings, x, place, row, column);
            EACH_LANE terms.at[lane] = is_real ? terms.at[lane] : EMPTY;
            row_totals[down] = merge(settings, row_totals[down], terms);
        }
    }

    const Window columns = column_windows[place.column];
    UNROLLED for (int window = 0; window < STRIP; window++) {
        const int row = place.row * STRIP + window;
        if (OUTPUT_HEIGHT % STRIP && row >= OUTPUT_HEIGHT) return;
        Totals totals = row_totals[window * ROW_STRIDE];
        UNROLLED for (int down = 1; down < ROW_FILTER; down++)
            totals = merge(settings, totals, row_totals[window * ROW_STRIDE + down]);
        const int pixel = (place.batch * OUTPUT_HEIGHT + row) * OUTPUT_WIDTH + place.column;
        y[pixel * PACKS + place.pack] = finished(settings, totals, row_windows[row], columns);
    }
}
#endif
