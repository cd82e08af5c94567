/* The FMA method, for a B that must not pass through fp16. */
#define B_TYPE HALFK_F32
#define METHOD float_gemm

#include "fma.h"
