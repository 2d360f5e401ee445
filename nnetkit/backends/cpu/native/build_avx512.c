#if defined(__x86_64__)
#define NAME nnetkit_avx512
#define KERNELS nnetkit_avx512_kernels
#define LANES 16
#define FORMAT FLOAT32
#define TARGET "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"
#include "build.h"
#endif
