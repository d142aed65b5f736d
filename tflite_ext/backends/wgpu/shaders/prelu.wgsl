// PRelu. An item never crosses the end of the innermost loop, which is loop 0.

// In a large float16 tensor a run takes a pack from each half, to have as many bytes in flight.
fn run(invocation: u32) {
    var packs: array<Pack, RUN>;
    unrolled pack below RUN {
        packs[pack] = gathered(invocation + pack * items());
    }
    unrolled pack below RUN {
        y[invocation + pack * items()] = packed(packs[pack]);
    }
}

fn result(item: u32) -> Pack {
    var walk = Walk(item * LANES, vec2u());
    unrolled level below KNOWN_LOOPS {
        walk = stepped(walk, level);
    }
    for (var level = KNOWN_LOOPS; level < LOOPS() - 1; level++) { walk = stepped(walk, level); }
    let at = walk.at + walk.rest * strides(LOOPS() - 1);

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

// What is left of an output's index, and where the loops so far lead in x and in alpha.
struct Walk { rest: u32, at: vec2u }

fn stepped(walk: Walk, level: i32) -> Walk {
    let extent = u32(EXTENT(level));
    return Walk(walk.rest / extent, walk.at + walk.rest % extent * strides(level));
}

fn strides(level: i32) -> vec2u { return vec2u(u32(X_STRIDE(level)), u32(ALPHA_STRIDE(level))); }
