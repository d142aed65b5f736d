// A small window whose size is compiled in. An item is STRIP packs of the output, one above the
// other, which share the totals of the input rows that they have in common.

fn run(item: u32) {
    let strip = locate(item, (OUTPUT_HEIGHT() + STRIP - 1) / STRIP);
    let top = strip.row * STRIP * ROW_STRIDE - ROWS_BEFORE;
    let left = strip.column * COLUMN_STRIDE - COLUMNS_BEFORE;

    // Padding reads the nearest cell. With no branch, all loads can be in flight.
    var row_tallies: array<Tally, STRIP_SPAN>;
    unrolled down below STRIP_SPAN {
        let row = clamp(top + down, 0, HEIGHT() - 1);
        unrolled across below COLUMN_FILTER {
            let column = clamp(left + across, 0, WIDTH() - 1);
            let is_real = (row == top + down) & (column == left + across);
            var tally = tally_of(cell(strip, row, column), is_real);
            if across > 0 { tally = merged(row_tallies[down], tally); }
            row_tallies[down] = tally;
        }
    }

    unrolled window below STRIP {
        let place = Place(strip.batch, strip.row * STRIP + window, strip.column, strip.pack);
        if OUTPUT_HEIGHT() % STRIP != 0 && place.row >= OUTPUT_HEIGHT() { return; }
        var tally = row_tallies[window * ROW_STRIDE];
        unrolled down below ROW_FILTER {
            if down > 0 { tally = merged(tally, row_tallies[window * ROW_STRIDE + down]); }
        }
        y[item_at(place, place.row, OUTPUT_HEIGHT())] = packed(output_of(tally, place));
    }
}

// Cells summed, or for a maximum the extremes of their bits, which cost far less than ranks.
struct Tally { total: Pack, highest: vec4i, lowest: vec4i }

// The cell that padding reads is in the window, so the extremes do not mind seeing it twice.
fn tally_of(bits: Pack, is_real: bool) -> Tally {
    return Tally(select(empty(), term(bits), is_real), vec4i(bits), vec4i(bits));
}

fn merged(a: Tally, b: Tally) -> Tally {
    return Tally(combine(a.total, b.total), max(a.highest, b.highest), min(a.lowest, b.lowest));
}

fn output_of(tally: Tally, place: Place) -> Pack {
    if KIND() != KIND_MAX {
        return finish(tally.total, row_windows[place.row], column_windows[place.column]);
    }
    // As integers, positive floats are in order and negative ones are in reverse.
    let largest = Pack(select(tally.highest, tally.lowest, tally.highest < vec4i()));
    let is_either_zero = (largest == Pack()) & (Pack(tally.lowest) == SIGN);
    if any(is_either_zero | is_nan(largest)) { return pooled(place); }
    return clamped(largest);
}
