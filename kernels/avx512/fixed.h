/* A group of int16 weights fills only 256 bits. */
#include "avx2/fixed.h"
