/* A chunk of int16 weights fills only 256 bits. */
#include "simd/avx2/fixed.h"
