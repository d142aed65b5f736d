// What a pool computes. Each cell becomes a `term`, terms `combine` into a total that starts as
// EMPTY, and `finish` turns the total into the output. pool.cl decides who visits which cells.

enum { KIND_MAX, KIND_AVERAGE, KIND_L2 };

typedef TOTAL total;

// One window along one axis: its real cells, and its factor of the divisor or of the weight.
typedef struct __attribute__((aligned(16))) {
    int first, count, divisor;
    float weight;
} Window;

#if FLOAT_BITS
#define EMPTY (KIND == KIND_MAX ? -INFINITY : 0.0f)

INLINE total rounded(SETTINGS, float value) {
    return FLOAT_BITS == 16 && FLOAT16_SUMS ? to_real(from_real(value)) : value;
}

INLINE total term(SETTINGS, element x) {
    return KIND == KIND_L2 ? rounded(settings, to_real(x) * to_real(x)) : to_real(x);
}

// Unlike fmax, this keeps the first of two zeros. NaN is never greater, so it is skipped.
INLINE total combine(SETTINGS, total so_far, total next) {
    if (KIND == KIND_MAX) return next > so_far ? next : so_far;
    return rounded(settings, so_far + next);
}

INLINE element finish(SETTINGS, total value, Window rows, Window columns) {
    if (KIND != KIND_MAX) value /= (float)rows.divisor * (float)columns.divisor;
    if (KIND == KIND_L2) value = sqrt(value);
    // Unlike clamp, this lets NaN and -0 through.
    const float low = as_float(LOW), high = as_float(HIGH);
    return from_real(value < low ? low : value > high ? high : value);
}
#else
#define EMPTY (KIND == KIND_MAX ? INT_MIN : 0)
// Past the range of every quantised type, but small enough for exact arithmetic in float.
#define SATURATING 0x1p20f

INLINE total term(SETTINGS, element x) {
    const total centred = x - ZERO_POINT;
    return KIND == KIND_L2 ? centred * centred : centred;
}

INLINE total combine(SETTINGS, total so_far, total next) {
    return KIND == KIND_MAX ? max(so_far, next) : so_far + next;
}

// The mean of the stored values, with ties away from the stored zero.
INLINE total stored_mean(SETTINGS, total centred_sum, total divisor) {
    const total sum = centred_sum + ZERO_POINT * divisor;
    const total magnitude = (abs(sum) + divisor / 2) / divisor;
    return sum < 0 ? -magnitude : magnitude;
}

// A device's sqrt may be a few bits off, so an exact comparison decides the rounding.
INLINE int nearest_root(float square) {
    const int below = sqrt(square);
    return below + (square >= (below + 0.5f) * (below + 0.5f));
}

INLINE element finish(SETTINGS, total value, Window rows, Window columns) {
    if (KIND == KIND_MAX) {
        if (!RESCALES) return saturate(ZERO_POINT + value, LOW, HIGH);
        return saturate(OUTPUT_ZERO_POINT + rescale(value, MANTISSA, EXPONENT), LOW, HIGH);
    }
    if (!RESCALES) {
        const total divisor = min((long)rows.divisor * columns.divisor, (long)MAX_DIVISOR);
        return saturate(stored_mean(settings, value, divisor), LOW, HIGH);
    }
    const float weight = rows.weight * columns.weight;
    const float mean = clamp((float)value * weight, -SATURATING, SATURATING);
    const steps result = KIND == KIND_L2 ? nearest_root(mean) : (int)rint(mean);
    return saturate(OUTPUT_ZERO_POINT + result, LOW, HIGH);
}
#endif
