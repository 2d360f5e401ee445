#if defined(__aarch64__)
#define NAME nnetkit_neon_dot
#define LANES 4
#define FORMAT INT8_QUADS
#if defined(__ARM_FEATURE_DOTPROD) /* already on */
#elif defined(__clang__)
#define TARGET "dotprod"
#else
#define TARGET "arch=armv8.2-a+dotprod"
#endif
#include "build.h"
#endif
