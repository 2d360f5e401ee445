#if defined(__x86_64__)
#define NAME nnetkit_avx2_int8
#define LANES 8
#define FORMAT INT8_HALVES
#define TARGET "avx2,fma"
#include "build.h"
#endif
