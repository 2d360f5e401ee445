#if defined(__x86_64__)
#define NAME nnetkit_avx512_bf16
#define LANES 16
#define FORMAT BFLOAT16
#define TARGET "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16"
#include "build.h"
#endif
