/* The FMA method, for a B of halves. */
#include "simd/terms.h"

#define B_TYPE HALFK_F16
#if defined(HALF_ARITHMETIC)
#define METHOD half_gemm
#else
#define METHOD fma_gemm
#endif

#include "fma.h"
