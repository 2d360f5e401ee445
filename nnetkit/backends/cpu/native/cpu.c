/* What this CPU can run, and how large its cache is. */
#include <unistd.h>

#include "engine.h"

#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

static int always(void) { return 1; }

extern const Kernels nnetkit_portable_kernels;
extern const Multiplier nnetkit_portable, nnetkit_portable_int8;

#if defined(__x86_64__)
#include <cpuid.h>
#define HAS __builtin_cpu_supports

/* Older compilers have no names for these features. */
static int has_leaf_7_1(int bit) {
  unsigned a, b, c, d;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
         __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> bit & 1);
}

static int avx2(void) { return HAS("avx2") && HAS("fma"); }
static int avx2_vnni(void) { return avx2() && has_leaf_7_1(4); }
static int avx512(void) {
  return avx2() && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
}
static int avx512_vnni(void) { return avx512() && HAS("avx512vnni"); }
static int avx512_bf16(void) { return avx512() && has_leaf_7_1(5); }

extern const Kernels nnetkit_avx512_kernels, nnetkit_avx2_kernels;
extern const Multiplier nnetkit_avx512, nnetkit_avx512_bf16, nnetkit_avx512_vnni,
    nnetkit_avx512_int8, nnetkit_avx2, nnetkit_avx2_vnni, nnetkit_avx2_int8;

#elif defined(__aarch64__)
static int neon_dot(void) {
#if defined(__ARM_FEATURE_DOTPROD)
  return 1;
#elif defined(HWCAP_ASIMDDP)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return 0;
#endif
}

extern const Multiplier nnetkit_neon_dot;
#endif

const Build nnetkit_builds[] = {
#if defined(__x86_64__)
    {"avx512", "fp32", "avx512", avx512, &nnetkit_avx512, &nnetkit_avx512_kernels},
    {"avx512", "bf16", "avx512-bf16", avx512_bf16, &nnetkit_avx512_bf16, NULL},
    {"avx512", "int8", "avx512-vnni", avx512_vnni, &nnetkit_avx512_vnni, NULL},
    {"avx512", "int8", "avx512-int8", avx512, &nnetkit_avx512_int8, NULL},
    {"avx2", "fp32", "avx2", avx2, &nnetkit_avx2, &nnetkit_avx2_kernels},
    {"avx2", "int8", "avx2-vnni", avx2_vnni, &nnetkit_avx2_vnni, NULL},
    {"avx2", "int8", "avx2-int8", avx2, &nnetkit_avx2_int8, NULL},
#endif
#if defined(__aarch64__)
    {"neon", "fp32", "neon", always, &nnetkit_portable, &nnetkit_portable_kernels},
    {"neon", "int8", "neon-dot", neon_dot, &nnetkit_neon_dot, NULL},
    {"neon", "int8", "neon-int8", always, &nnetkit_portable_int8, NULL},
#else
    {"portable", "fp32", "portable", always, &nnetkit_portable, &nnetkit_portable_kernels},
    {"portable", "int8", "portable-int8", always, &nnetkit_portable_int8, NULL},
#endif
    {NULL, NULL, NULL, NULL, NULL, NULL},
};

int64_t nnetkit_cache_size(void) {
  int64_t bytes = 0;
#if defined(__APPLE__)
  size_t size = sizeof bytes;
  sysctlbyname("hw.l2cachesize", &bytes, &size, NULL, 0);
#elif defined(_SC_LEVEL2_CACHE_SIZE)
  bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  if (bytes < 128 << 10) bytes = 512 << 10; /* not reported */
  if (bytes > 2 << 20) bytes = 2 << 20;     /* a larger one is shared between cores */
  return bytes / (int64_t)sizeof(float);
}
