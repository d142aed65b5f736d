// How a pack of float16 lies in a buffer. This does not need `shader-f16`.

alias Stored = vec2u;
const ELEMENTS_IN_A_WORD = 2;
const FINEST_POWER = Pack(0x38800000u);  // 2^-14, below which float16 steps get no finer

fn unpacked(words: Stored) -> Pack {
    return bits_of(vec4f(unpack2x16float(words.x), unpack2x16float(words.y)));
}

// To nearest, ties to even. pack2x16float may truncate, so it is given only exact values.
fn packed(pack: Pack) -> Stored {
    let power = max(pack & INFINITY, FINEST_POWER);
    var words: Stored;
    if max(max(power.x, power.y), max(power.z, power.w)) < 0x47000000u {  // 2^15
        // Beside 1.5 * 2^13 times its power, a value of either sign is rounded to float16 steps.
        let adder = power + Pack(0x06c00000u);
        let exact = real(pack) + real(adder) + real(power + Pack(0x86c00000u));
        words = Stored(pack2x16float(exact.xy), pack2x16float(exact.zw));
    } else {
        let sizes = float16_magnitudes(pack);
        words = sizes.xz | (sizes.yw << Stored(16));
    }
    return words | (((pack.xz >> Stored(16)) | (pack.yw & SIGN.xy)) & Stored(0x80008000u));
}

// Slower, but right for overflow and NaN too, which pack2x16float leaves undefined.
fn float16_magnitudes(pack: Pack) -> Pack {
    let size = min(magnitude(pack), Pack(0x47800000u));  // 2^16 comes out as infinity
    let power = max(size & INFINITY, FINEST_POWER);
    // Adding 2^13 times the power leaves the value, counted in float16 steps, in the last bits.
    let adder = power + Pack(13u << 23);
    let steps = bits_of(real(size) + real(adder)) - adder;
    return select(steps + ((power - FINEST_POWER) >> Pack(13)), Pack(0x7e00u), is_nan(pack));
}

// Element `at` of a tensor in every lane, given the word that holds it.
fn repeated(word: u32, at: u32) -> Pack {
    return bits_of(vec4f(unpack2x16float(word >> (at % 2 * 16)).x));
}
