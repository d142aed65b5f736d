/* Which of the compiled instruction sets this processor and its operating system can run. */
#include "common.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_f16c(void) {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

TFX_EXPORT int tfx_widest_vector_bytes(void) {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c()) return 16;
  bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi");
  return has_avx512 ? 64 : 32;
}
#else
TFX_EXPORT int tfx_widest_vector_bytes(void) { return 16; }
#endif
