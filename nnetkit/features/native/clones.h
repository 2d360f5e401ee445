/* Marks a hot function that is also built for AVX2, chosen when the module loads.
   Neither build fuses multiply-adds, so both give the same bits. */
#ifndef NNETKIT_CLONES_H
#define NNETKIT_CLONES_H

#include <stdlib.h> /* defines __GLIBC__, whose loader makes the choice */

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define CLONED __attribute__((target_clones("avx2", "default")))
#else
#define CLONED
#endif

#endif
