/* The FMA method, for a B of halves. */
#include "simd/terms.h"

#define B_IS_HALVES true
#if defined(HALF_ARITHMETIC)
#define METHOD half_gemm
#else
#define METHOD fma_gemm
#endif

#include "fma.h"
