// The second pass, over the totals that pool_across left. An item is an item of the output.

fn run(invocation: u32) { y[invocation] = packed(gathered(invocation)); }

fn result(item: u32) -> Pack {
    let place = locate(item, OUTPUT_HEIGHT());
    let rows = row_windows[place.row];
    var total = empty();
    for (var tap = 0; tap < rows.count; tap++) {
        let at = item_at(place, rows.first + tap * ROW_DILATION(), HEIGHT());
        if LANES == 4 { total = combine(total, scratch[at]); }
        else { total = combine(total, Pack(scratch[at / 4][at % 4])); }
    }
    return finish(total, rows, column_windows[place.column]);
}
