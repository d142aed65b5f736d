/* Which of the compiled instruction sets this processor and its operating system can run.
 * It asks CPUID, since __builtin_cpu_supports always says no in a library that zig has linked. */
#include "common.h"

#ifdef __x86_64__
#include <cpuid.h>

/* The registers that the operating system must save when it switches threads, as bits of XCR0. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

typedef struct {
  unsigned eax, ebx, ecx, edx;
} Leaf;

/* All zeros if the processor has no such leaf. */
static Leaf leaf(unsigned number) {
  Leaf found = {0};
  __get_cpuid_count(number, 0, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static bool system_saves(unsigned registers) {
  if (!has_all(leaf(1).ecx, bit_OSXSAVE)) return false;
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return has_all(low, registers);
}

static bool has_avx2(void) {
  return system_saves(SAVES_YMM) && has_all(leaf(1).ecx, bit_AVX | bit_FMA | bit_F16C) &&
         has_all(leaf(7).ebx, bit_AVX2);
}

static bool has_avx512(void) {
  Leaf features = leaf(7);
  return system_saves(SAVES_ZMM) && has_all(features.ecx, bit_AVX512VBMI | bit_AVX512VNNI) &&
         has_all(features.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}

TFX_EXPORT int tfx_widest_vector_bytes(void) { return !has_avx2() ? 16 : has_avx512() ? 64 : 32; }

/* AVX-VNNI, which a processor may have or lack beside AVX-512. */
TFX_EXPORT int tfx_has_dot_product(void) {
  Leaf found = {0};
  if (leaf(7).eax) __get_cpuid_count(7, 1, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return has_all(found.eax, 1 << 4);
}
#else
TFX_EXPORT int tfx_widest_vector_bytes(void) { return 16; }

#ifdef __linux__
#include <sys/auxv.h>
TFX_EXPORT int tfx_has_dot_product(void) { return getauxval(AT_HWCAP) >> 20 & 1; }
#elif defined(__ARM_FEATURE_DOTPROD)
TFX_EXPORT int tfx_has_dot_product(void) { return true; }
#else
TFX_EXPORT int tfx_has_dot_product(void) { return false; }
#endif
#endif
