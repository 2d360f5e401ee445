#if defined(__aarch64__)
#define NAME nnetkit_neon_dot
#define LANES 4
#define FORMAT INT8_QUADS
#include "build.h"
#endif
