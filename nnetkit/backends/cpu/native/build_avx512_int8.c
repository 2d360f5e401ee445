#if defined(__x86_64__)
#define NAME nnetkit_avx512_int8
#define LANES 16
#define FORMAT INT8_HALVES
#define TARGET "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"
#include "build.h"
#endif
