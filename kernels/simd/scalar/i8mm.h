/* neon/i8mm.h in plain C, so that any Arm CPU can read a B that was packed for I8MM. */
#ifndef HALFK_SCALAR_I8MM_H
#define HALFK_SCALAR_I8MM_H

#include "pairs.h"

typedef int8_t vbytes __attribute__((vector_size(sizeof(vpairs))));

NOINLINE vpairs add_line_products(vpairs sums, vpairs a, vpairs b) {
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t i = 0; i < 8; i++)
            sums[lane] += (uint32_t)(((vbytes)a)[lane / 2 * 8 + i] * ((vbytes)b)[lane % 2 * 8 + i]);
    return sums;
}

NOINLINE vpairs subtract_squares(vpairs sums, vpairs bytes) {
    for (size_t i = 0; i < sizeof bytes; i++)
        sums[i / 4] -= (uint32_t)(((vbytes)bytes)[i] * ((vbytes)bytes)[i]);
    return sums;
}

#endif
