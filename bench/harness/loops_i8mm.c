/* The peak of int16 products as Arm's digits, which take three smmla for each 32. */
#include "loops.h"

#include "../../kernels/simd/neon/extensions.h"

#define UNROLL _Pragma("GCC unroll 32")

typedef int sums __attribute__((vector_size(16)));

enum { CHAINS = 24, STEPS = 1 << 16 };

static void multiply(void) {
    volatile int start = 3;
    sums chains[CHAINS], a = (sums){0} + start;
    UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = (sums){0} + start;
    for (int step = 0; step < STEPS; step++) {
        UNROLL for (int i = 0; i < CHAINS;
                    i++) __asm__ volatile(WITH_I8MM "smmla %0.4s, %1.16b, %1.16b" : "+w"(chains[i]) : "w"(a));
    }
}

const loop_set i8mm_loops = {.multiply = multiply, .operations = 2.0 * CHAINS * STEPS * 32 / 3};
