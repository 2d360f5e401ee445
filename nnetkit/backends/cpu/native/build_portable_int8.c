#define NAME nnetkit_portable_int8
#define LANES 4
#define FORMAT INT8_PAIRS
#include "build.h"
