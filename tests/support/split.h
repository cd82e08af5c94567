/* The AMX kernels' split, behind a function that alone is compiled for AVX-512. */
#ifndef HALFK_TESTS_SPLIT_H
#define HALFK_TESTS_SPLIT_H

#include <halfk/halfk.h>

/* Gives each plane as the bits of an fp32. */
void split_half(halfk_f16 x, uint32_t planes[2]);

#endif
