// The first of a large window's two passes, which cost its width plus its height instead of their
// product. An item is the total of one row of a window.

fn run(invocation: u32) { scratch[invocation] = gathered(invocation); }

fn result(item: u32) -> Pack {
    let place = locate(item, HEIGHT());
    return combine_row(empty(), place, place.row, column_windows[place.column]);
}
