// How a pack of float16 lies in a buffer. This does not need `shader-f16`.

alias Stored = vec2u;
const ELEMENTS_IN_A_WORD = 2;
const NAN = Pack(0x7e00u);

fn unpacked(words: Stored) -> Pack {
    return bits_of(vec4f(unpack2x16float(words.x), unpack2x16float(words.y)));
}

// To nearest, ties to even. pack2x16float may truncate, and leaves overflow undefined.
fn packed(pack: Pack) -> Stored {
    let lowest = Pack(0x38800000u);  // 2^-14, below which float16 steps get no finer
    let size = min(magnitude(pack), Pack(0x47800000u));  // 2^16 comes out as infinity
    let power = max(size & INFINITY, lowest);
    // Adding 2^13 times the power leaves the value, counted in float16 steps, in the last bits.
    let adder = power + Pack(13u << 23);
    let steps = bits_of(real(size) + real(adder)) - adder;
    let rounded = select(steps + (power >> Pack(13)) - (lowest >> Pack(13)), NAN, is_nan(pack));
    let signs = ((pack.xz & SIGN.xy) >> Stored(16)) | (pack.yw & SIGN.xy);
    return rounded.xz | (rounded.yw << Stored(16)) | signs;
}

// Element `at` of a tensor in every lane, given the word that holds it.
fn repeated(word: u32, at: u32) -> Pack {
    return bits_of(vec4f(unpack2x16float(word >> (at % 2 * 16)).x));
}
