/* The int16 method, for cores whose multipliers are as many as their adders. */
#define METHOD int16_gemm
#define CROSSES false

#include "int16.h"
