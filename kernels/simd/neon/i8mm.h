/* I8MM's products of bytes. In assembly, so that the sums stay in their registers. */
#ifndef HALFK_NEON_I8MM_H
#define HALFK_NEON_I8MM_H

#include "extensions.h"
#include "pairs.h"

/* Each factor is two lines of eight signed bytes. Lane 2 i + j gains the dot product of a's line i and b's j.
 */
INLINE vpairs add_line_products(vpairs sums, vpairs a, vpairs b) {
    __asm__(WITH_I8MM "smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}

/* Each lane loses the squares of its four signed bytes. The magnitude of -128 fits only an unsigned one. */
INLINE vpairs subtract_squares(vpairs sums, vpairs bytes) {
    const int8x16_t magnitudes = vabsq_s8((int8x16_t)bytes);
    __asm__(WITH_I8MM "usdot %0.4s, %1.16b, %2.16b"
            : "+w"(sums)
            : "w"(magnitudes), "w"(vnegq_s8(magnitudes)));
    return sums;
}

#endif
