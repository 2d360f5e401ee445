#define NAME nnetkit_portable
#define KERNELS nnetkit_portable_kernels
#define LANES 4
#define FORMAT FLOAT32
#include "build.h"
