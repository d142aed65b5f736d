// PRelu. The output is walked as LOOPS nested loops, of which loop 0 is the innermost.

typedef ALPHA_ELEMENT alpha_element;

typedef union {
    ALPHA_WORD word;
    alpha_element at[LANES];
} AlphaPack;

// How one channel of a quantised alpha scales negative inputs.
typedef struct __attribute__((aligned(16))) {
    int zero_point, mantissa, exponent;
} Channel;

#if FLOAT_BITS
INLINE element activate(SETTINGS, element x, alpha_element alpha, uint alpha_at,
                        global const Channel *channels) {
    // Multiplying first, needed or not, keeps the compiler from branching on each sign.
    const real value = to_real(x), sloped = value * to_real(alpha);
    return from_real(value >= 0 ? value : sloped);
}
#else
INLINE element activate(SETTINGS, element x, alpha_element alpha, uint alpha_at,
                        global const Channel *channels) {
    const Channel channel = channels[alpha_at / CHANNEL_STRIDE % CHANNELS];
    const int centred = x - ZERO_POINT;
    // Choosing the operands, not the result, spares a branch on which neighbours disagree.
    const bool is_negative = centred < 0;
    const steps slope = is_negative ? alpha - channel.zero_point : 1;
    const int mantissa = is_negative ? channel.mantissa : MANTISSA;
    const int exponent = is_negative ? channel.exponent : EXPONENT;
    return saturate(OUTPUT_ZERO_POINT + rescale(centred * slope, mantissa, exponent), LOW, HIGH);
}
#endif

// An item is a pack of the output. A pack never crosses the end of the innermost loop.
kernel void prelu(uint items, SETTINGS, global const element *restrict x,
                  global const alpha_element *restrict alpha, global WORD *restrict y,
                  global const Channel *restrict channels) {
    const uint item = get_global_id(0);
    if (item >= items) return;

    uint rest = item * LANES, x_at = 0, alpha_at = 0;
    for (int loop = 0; loop < LOOPS - 1; loop++) {
        const uint index = rest % EXTENT(loop);
        rest /= EXTENT(loop);
        x_at += index * X_STRIDE(loop);
        alpha_at += index * ALPHA_STRIDE(loop);
    }
    x_at += rest * X_STRIDE(LOOPS - 1);
    alpha_at += rest * ALPHA_STRIDE(LOOPS - 1);

    // Along the innermost loop, an operand either is contiguous or repeats one value.
    Pack pack;
    if (X_STRIDE(0)) pack.word = *(global const WORD *)(x + x_at);
    else EACH_LANE pack.at[lane] = x[x_at];
    AlphaPack slopes;
    if (ALPHA_STRIDE(0)) slopes.word = *(global const ALPHA_WORD *)(alpha + alpha_at);
    else EACH_LANE slopes.at[lane] = alpha[alpha_at];

    EACH_LANE {
        const uint slope_at = alpha_at + lane * ALPHA_STRIDE(0);
        pack.at[lane] = activate(settings, pack.at[lane], slopes.at[lane], slope_at, channels);
    }
    y[item] = pack.word;
}
