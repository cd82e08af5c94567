/* The peak of x86's products of int16 pairs. Compiled once for each instruction set, as loops.c is. */
#include "loops.h"

#define UNROLL _Pragma("GCC unroll 32")

typedef LANE pairs __attribute__((vector_size(VECTOR_BYTES)));

enum { CHAINS = VECTOR_BYTES == 64 ? 24 : 12, STEPS = 1 << 16, PRODUCTS = VECTOR_BYTES / 2 };

/* In assembly, since a compiler would take a constant product out of the loop. */
static inline pairs add_products(pairs sums, pairs a) {
#if defined(__AVX512VNNI__)
    __asm__ volatile("vpdpwssd %1, %1, %0" : "+v"(sums) : "v"(a));
#elif defined(__AVXVNNI__)
    __asm__ volatile("%{vex%} vpdpwssd %1, %1, %0" : "+x"(sums) : "x"(a));
#else
    pairs products;
    __asm__ volatile("vpmaddwd %2, %2, %1; vpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a));
#endif
    return sums;
}

static void multiply(void) {
    volatile int start = 3;
    pairs chains[CHAINS], a = (pairs){0} + start;
    UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = (pairs){0} + start;
    for (int step = 0; step < STEPS; step++) {
        UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = add_products(chains[i], a);
    }
}

const loop_set LOOPS = {.multiply = multiply, .operations = 2.0 * CHAINS * STEPS * PRODUCTS};
