/* The FMA method, for a B that must not pass through fp16. */
#define B_IS_HALVES false
#define METHOD float_gemm

#include "fma.h"
