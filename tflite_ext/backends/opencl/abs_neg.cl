// Abs and Neg. Floats arrive as integers of their size, so no device can flush a subnormal.

#if ONLY_SIGN_BIT
#define SIGN_BIT ((element)((element)1 << (8 * sizeof(element) - 1)))

INLINE element with_sign(SETTINGS, element x) {
    return NEGATES ? x ^ SIGN_BIT : x & ~SIGN_BIT;
}
#else
INLINE element with_sign(SETTINGS, element x) {
    if (RESCALES) {
        const int centred = x - ZERO_POINT;
        const int result = NEGATES || centred < 0 ? -centred : centred;
        return saturate(OUTPUT_ZERO_POINT + rescale(result, MANTISSA, EXPONENT), LOW, HIGH);
    }
    // Only unsigned negation is defined to wrap.
    return NEGATES || x < 0 ? (element)-(ulong)x : x;
}
#endif

// An item is a pack.
kernel void abs_neg_packs(uint items, SETTINGS, global const WORD *restrict x,
                       global WORD *restrict y) {
    const uint item = get_global_id(0);
    if (item >= items) return;
    Pack pack = {x[item]};
    EACH_LANE pack.at[lane] = with_sign(settings, pack.at[lane]);
    y[item] = pack.word;
}

// An item is one of the elements that follow the last whole pack.
kernel void abs_neg_tail(uint items, SETTINGS, global const element *restrict x,
                      global element *restrict y, global const int *tail) {
    if (get_global_id(0) >= items) return;
    const int at = tail[get_global_id(0)];
    y[at] = with_sign(settings, x[at]);
}
