/* The int16 method, with a multiplication for each two products. */
#define METHOD int16_attention
#define CROSSES false

#include "pair_tile.h"

#include "int16.h"
