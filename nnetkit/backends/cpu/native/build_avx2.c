#if defined(__x86_64__)
#define NAME nnetkit_avx2
#define KERNELS nnetkit_avx2_kernels
#define LANES 8
#define FORMAT FLOAT32
#define TARGET "avx2,fma"
#include "build.h"
#endif
