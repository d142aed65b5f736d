// What every program starts with. Names in capitals that no .cl file defines come from the
// Python module beside it: see `Program` in gpu/recipe.py.

// A fused multiply-add rounds once, where the ops' definitions round twice.
#pragma OPENCL FP_CONTRACT OFF

// A function that reads a setting takes this parameter.
#define SETTINGS constant int *settings
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; lane++)

#if FLOAT_BITS == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef ELEMENT element;

// Neighbouring elements that move through memory as one word.
typedef union {
    WORD word;
    element at[LANES];
} Pack;

#if FLOAT_BITS == 16
// Converting half is core OpenCL; only arithmetic on it needs an extension.
typedef float real;

INLINE real to_real(element bits) { return vload_half(0, (const half *)&bits); }

INLINE element from_real(real value) {
    element bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}
#elif FLOAT_BITS
typedef element real;

INLINE real to_real(element value) { return value; }
INLINE element from_real(real value) { return value; }
#elif !ONLY_SIGN_BIT
// A number of quantisation steps. GPUs are much slower at long, so only what needs it asks.
#if WIDE_STEPS
typedef long steps;
#else
typedef int steps;
#endif

// `Multiplier.apply`: value * mantissa * 2^(exponent - 31), rounded twice as stock does.
INLINE steps rescale(steps value, int mantissa, int exponent) {
    const int left = max(exponent, 0), right = max(-exponent, 0);
    // A value that this limit cuts still saturates the output.
    const steps limit = (1 << 30) >> left;
    const steps shifted = left ? clamp(value, -limit, limit) << left : value;
    const steps high = ((long)shifted * mantissa + (1 << 30)) >> 31;
    // The shift rounds down, so a negative tie needs one less to move away from zero.
    return right ? (high + (1 << (right - 1)) - (high < 0)) >> right : high;
}

INLINE element saturate(steps value, int low, int high) {
    return clamp(value, (steps)low, (steps)high);
}
#endif
