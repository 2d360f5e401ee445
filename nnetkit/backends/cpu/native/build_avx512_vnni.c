#if defined(__x86_64__)
#define NAME nnetkit_avx512_vnni
#define LANES 16
#define FORMAT INT8_QUADS
#define TARGET "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
#include "build.h"
#endif
