/* SME's peak on halves. It runs only where halfk has SME's kernels, and nothing in the program holds ZA. */
#include "loops.h"

#include "../../kernels/simd/neon/extensions.h"

enum { PRODUCTS = 1 << 22 }; /* in each of the four tiles, at any vector length */

/* Streaming mode clears every vector register, of which a call must keep these eight. */
static void multiply(void) {
    size_t bytes;
    __asm__ volatile(WITH_SME "rdsvl %0, #1" : "=r"(bytes));
    size_t steps = PRODUCTS / (bytes / 4 * bytes / 2);
    __asm__ volatile(WITH_SME "smstart\n"
                              "ptrue p0.b\n"
                              "index z0.h, #1, #3\n" /* zeros would draw less power */
                              "orr z0.h, z0.h, #0x3800\n"
                              "1:\n"
                              "fmopa za0.s, p0/m, p0/m, z0.h, z0.h\n"
                              "fmopa za1.s, p0/m, p0/m, z0.h, z0.h\n"
                              "fmopa za2.s, p0/m, p0/m, z0.h, z0.h\n"
                              "fmopa za3.s, p0/m, p0/m, z0.h, z0.h\n"
                              "subs %0, %0, #1\n"
                              "b.ne 1b\n"
                              "smstop"
                     : "+r"(steps)
                     :
                     : "cc", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
}

const loop_set sme_loops = {.multiply = multiply, .operations = 2.0 * 4 * PRODUCTS};
