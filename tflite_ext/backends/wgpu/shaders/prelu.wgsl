// PRelu. An item never crosses the end of the innermost loop, which is loop 0.

// A large float16 tensor takes two packs in a run, so that as many bytes are in flight.
fn run(invocation: u32) {
    var packs: array<Pack, RUN>;
    unrolled pack below RUN {
        packs[pack] = gathered(invocation * RUN + pack);
    }
    unrolled pack below RUN {
        y[invocation * RUN + pack] = packed(packs[pack]);
    }
}

fn result(item: u32) -> Pack {
    var rest = item * LANES;
    var at = vec2u();  // in x and in alpha
    for (var level = 0; level < LOOPS() - 1; level++) {
        at += rest % u32(EXTENT(level)) * strides(level);
        rest /= u32(EXTENT(level));
    }
    at += rest * strides(LOOPS() - 1);

    // Along the innermost loop, an operand either is contiguous or repeats one value.
    let word = at % 4 / ELEMENTS_IN_A_WORD;
    var values: Pack;
    if LANES == 4 && X_STRIDE(0) == 1 { values = unpacked(x[at.x / 4]); }
    else { values = repeated(x[at.x / 4][word.x], at.x); }
    var slopes: Pack;
    if LANES == 4 && ALPHA_STRIDE(0) == 1 { slopes = unpacked(alpha[at.y / 4]); }
    else { slopes = repeated(alpha[at.y / 4][word.y], at.y); }

    return select(values, product(values, slopes), values > SIGN);
}

fn strides(level: i32) -> vec2u { return vec2u(u32(X_STRIDE(level)), u32(ALPHA_STRIDE(level))); }
