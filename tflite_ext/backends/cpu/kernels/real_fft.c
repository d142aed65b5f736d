/* SignalRfft in int16, at a length that is a power of two. It rounds as ops/signal/kiss_fft.py. */
#include "common.h"

typedef struct {
  int64_t rows, samples, size; /* size is half of the transform's length */
  const int16_t *circle, *split;
  char *halves; /* two arrays of `size` complex values, which the stages use in turn */
} RealFft;

typedef struct {
  int16_t re, im;
} Complex;

static int16_t rounded(int32_t product) { return (int16_t)((product + (1 << 14)) >> 15); }
static Complex plus(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
static Complex minus(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }

static Complex divided(Complex z, int divisor) {
  return (Complex){rounded(z.re * (INT16_MAX / divisor)), rounded(z.im * (INT16_MAX / divisor))};
}

static Complex times(Complex z, const int16_t *factors, int64_t at) {
  int32_t re = factors[2 * at], im = factors[2 * at + 1];
  return (Complex){rounded(z.re * re - z.im * im), rounded(z.re * im + z.im * re)};
}

/* Joins `radix` interleaved transforms of `count` values into one. */
static void stage(const RealFft *p, const Complex *from, Complex *to, int radix, int64_t count) {
  int64_t rest = p->size / (radix * count), leg = count * rest;
  for (int64_t k = 0; k < count; k++) {
    for (int64_t i = 0; i < rest; i++) {
      Complex x[4] = {0}, *y = to + k * rest + i;
      for (int r = 0; r < radix; r++) {
        x[r] = divided(from[(k * radix + r) * rest + i], radix);
        if (r) x[r] = times(x[r], p->circle, r * k * rest);
      }
      if (radix == 2) {
        y[0] = plus(x[0], x[1]), y[leg] = minus(x[0], x[1]);
        continue;
      }
      Complex even = plus(x[0], x[2]), odd = plus(x[1], x[3]);
      Complex across = minus(x[0], x[2]), side = minus(x[1], x[3]), turned = {side.im, -side.re};
      y[0] = plus(even, odd), y[2 * leg] = minus(even, odd);
      y[leg] = plus(across, turned), y[3 * leg] = minus(across, turned);
    }
  }
}

/* From the transform of the samples in pairs to that of the samples themselves. */
static void unpair(const RealFft *p, const Complex *z, Complex *y) {
  Complex first = divided(z[0], 2);
  y[0] = (Complex){first.re + first.im, 0}, y[p->size] = (Complex){first.re - first.im, 0};
  for (int64_t k = 1; k <= p->size / 2; k++) {
    Complex mirrored = {z[p->size - k].re, -z[p->size - k].im};
    Complex low = divided(z[k], 2), high = divided(mirrored, 2);
    Complex even = plus(low, high), odd = times(minus(low, high), p->split, k - 1);
    y[k] = (Complex){(even.re + odd.re) >> 1, (even.im + odd.im) >> 1};
    y[p->size - k] = (Complex){(even.re - odd.re) >> 1, (odd.im - even.im) >> 1};
  }
}

KERNEL(tfx_real_fft) {
  const RealFft *p = params;
  for (int64_t row = 0; row < p->rows; row++) {
    Complex *from = (Complex *)p->halves, *to = from + p->size;
    memset(from, 0, p->size * sizeof *from);
    memcpy(from, (const int16_t *)inputs[0] + row * p->samples, p->samples * sizeof(int16_t));
    int radix = __builtin_ctzll(p->size) % 2 ? 2 : 4;
    for (int64_t count = 1; count < p->size; count *= radix, radix = 4) {
      stage(p, from, to, radix, count);
      Complex *written = to;
      to = from, from = written;
    }
    unpair(p, from, (Complex *)outputs[0] + row * (p->size + 1));
  }
  return 0;
}
