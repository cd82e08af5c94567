/* The int16 method, for cores with more adders than multipliers. */
#define METHOD crossed_int16_attention
#define CROSSES true

#include "pair_tile.h"

#include "int16.h"
