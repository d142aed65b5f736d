// Abs and Neg. An item is four words, of which only the sign bits change.

fn run(item: u32) {
    y[item] = (x[item] & Pack(~u32(CLEARED()))) ^ Pack(u32(FLIPPED()));
}
