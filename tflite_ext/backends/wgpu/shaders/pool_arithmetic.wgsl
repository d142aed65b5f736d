// What a pool computes. Each cell becomes a `term`, terms `combine` into a total that starts
// `empty`, and `finish` turns the total into the output. A maximum's totals are `ranked`.

const KIND_MAX = 0;
const KIND_L2 = 2;

// Turns floats into signed integers in the same order, with -0 as -1, and turns those back.
fn ranked(bits: Pack) -> Pack { return bits ^ (Pack(vec4i(bits) >> Pack(31)) >> Pack(1)); }

// Of two ranks. Of two zeros it keeps the first.
fn greater(first: Pack, second: Pack) -> Pack {
    let are_zeros = (first == ~Pack()) & (second == Pack());
    return select(Pack(max(vec4i(first), vec4i(second))), first, are_zeros);
}

fn empty() -> Pack { return select(Pack(), ranked(SIGN | INFINITY), KIND() == KIND_MAX); }

fn rounded(values: vec4f) -> Pack {
    if ELEMENTS_IN_A_WORD == 2 && FLOAT16_SUMS() == 1 { return unpacked(packed(bits_of(values))); }
    return bits_of(values);
}

fn term(cell: Pack) -> Pack {
    // NaN is skipped. One with its sign set ranks below `empty` as it is.
    if KIND() == KIND_MAX { return select(ranked(cell), empty(), vec4i(cell) > vec4i(INFINITY)); }
    if KIND() == KIND_L2 { return rounded(real(cell) * real(cell)); }
    return cell;
}

fn combine(so_far: Pack, next: Pack) -> Pack {
    if KIND() == KIND_MAX { return greater(so_far, next); }
    return rounded(real(so_far) + real(next));
}

fn finish(total: Pack, rows: Window, columns: Window) -> Pack {
    if KIND() == KIND_MAX { return clamped(ranked(total)); }
    // A sum is never -0, but a compiler may leave out the zero that it starts from.
    var mean = real(select(total, Pack(), total == SIGN));
    mean /= f32(rows.divisor) * f32(columns.divisor);
    if KIND() == KIND_L2 { mean = sqrt(mean); }
    return clamped(bits_of(mean));
}

// Unlike clamp, this lets NaN and -0 through.
fn clamped(value: Pack) -> Pack {
    let low = Pack(u32(LOW()));
    let high = Pack(u32(HIGH()));
    if low.x == (SIGN | INFINITY).x && high.x == INFINITY.x { return value; }
    let rank = clamp(vec4i(ranked(value)), vec4i(ranked(low)), vec4i(ranked(high)));
    return select(ranked(Pack(rank)), value, is_nan(value) | (value == SIGN));
}
