#if defined(__x86_64__)
#define NAME nnetkit_avx2_vnni
#define LANES 8
#define FORMAT INT8_QUADS
#define TARGET "avx2,fma"
#include "build.h"
#endif
