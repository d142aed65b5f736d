// Products that are right to the bit on a device that flushes subnormals, as most do.

fn product(a: Pack, b: Pack) -> Pack {
    // No float16 is subnormal as a float32, and nor is the product of two.
    if ELEMENTS_IN_A_WORD == 2 { return bits_of(real(a) * real(b)); }
    let sign = (a ^ b) & SIGN;
    var size = magnitude(bits_of(real(a) * real(b)));
    let smaller = min(magnitude(a), magnitude(b));
    let larger = max(magnitude(a), magnitude(b));
    let is_doubtful = (min(smaller, size) < SMALLEST_NORMAL) & (smaller != Pack());
    if any(is_doubtful) {
        size = select(size, integer_product(smaller, larger), is_doubtful);
    }
    return sign | size;
}

// The product of two magnitudes, of which the smaller is not zero and is too small to overflow.
fn integer_product(smaller: Pack, larger: Pack) -> Pack {
    let a = normalized(smaller);
    let b = normalized(larger);
    // The upper 28 of the 48 bits, and in the last of them whether any lower one is set.
    let twelve = Pack(12);
    let mask = Pack(0xfff);
    let low = (a.digits & mask) * (b.digits & mask);
    let middle = (a.digits >> twelve) * (b.digits & mask) + (a.digits & mask) * (b.digits >> twelve)
        + (low >> twelve);
    let high = (((a.digits >> twelve) * (b.digits >> twelve)) << Pack(4)) + (middle >> Pack(8));
    let digits = high | Pack(((middle & Pack(0xff)) | (low & mask)) != Pack());

    let carry = vec4i(digits >> Pack(27));
    let exponent = a.exponent + b.exponent - 127 + carry;
    let dropped = Pack(min(3 + carry + max(1 - exponent, vec4i()), vec4i(30)));
    let is_odd = (digits >> dropped) & Pack(1);
    let rounded = (digits + (Pack(1) << (dropped - 1)) - 1 + is_odd) >> dropped;
    let finite = (Pack(max(exponent - 1, vec4i())) << Pack(23)) + rounded;
    return select(finite, larger, larger >= INFINITY);
}

// A magnitude as 24 digits that start with a one, and a biased exponent that may be negative.
struct Normalized { digits: Pack, exponent: vec4i }

fn normalized(size: Pack) -> Normalized {
    let digits = (size & (SMALLEST_NORMAL - 1)) | min(size & INFINITY, SMALLEST_NORMAL);
    let shift = 23 - firstLeadingBit(digits | Pack(1));
    return Normalized(digits << shift, vec4i(max(size >> Pack(23), Pack(1))) - vec4i(shift));
}
