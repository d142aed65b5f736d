// What the pool kernels share, over [batch, HEIGHT, WIDTH, PACKS] items. All of them total each
// row of a window and then the rows, as the definition does.

// An item's position in [batch, rows, OUTPUT_WIDTH, PACKS]. Neighbours read neighbouring memory.
struct Place { batch: i32, row: i32, column: i32, pack: i32 }

fn locate(item: u32, rows: i32) -> Place {
    let pixel = item / u32(PACKS());
    let line = pixel / u32(OUTPUT_WIDTH());
    let column = i32(pixel % u32(OUTPUT_WIDTH()));
    return Place(i32(line / u32(rows)), i32(line % u32(rows)), column, i32(item % u32(PACKS())));
}

fn item_at(place: Place, row: i32, rows: i32) -> u32 {
    return u32(((place.batch * rows + row) * OUTPUT_WIDTH() + place.column) * PACKS() + place.pack);
}

fn cell(place: Place, row: i32, column: i32) -> Pack {
    let at = u32(((place.batch * HEIGHT() + row) * WIDTH() + column) * PACKS() + place.pack);
    if LANES == 4 { return unpacked(x[at]); }
    return repeated(x[at / 4][at % 4 / ELEMENTS_IN_A_WORD], at);
}

fn combine_row(start: Pack, place: Place, row: i32, columns: Window) -> Pack {
    var total = start;
    for (var tap = 0; tap < columns.count; tap++) {
        total = combine(total, term(cell(place, row, columns.first + tap * COLUMN_DILATION())));
    }
    return total;
}

// The output at a place, from a visit to each real cell of its window.
fn pooled(place: Place) -> Pack {
    let rows = row_windows[place.row];
    let columns = column_windows[place.column];
    // Float16 sums are the exception: they run on from one row into the next.
    let runs_on = FLOAT16_SUMS() == 1;
    var total = empty();
    for (var tap = 0; tap < rows.count; tap++) {
        let row = rows.first + tap * ROW_DILATION();
        let end = combine_row(select(empty(), total, runs_on), place, row, columns);
        total = select(combine(total, end), end, runs_on);
    }
    return finish(total, rows, columns);
}
