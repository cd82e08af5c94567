/* Compiled once for each instruction set, with LOOPS (the set's name), VECTOR_BYTES and LANE (a type). */
#include "loops.h"

#include <stdint.h>

#define UNROLL _Pragma("GCC unroll 32")

__extension__ typedef LANE lane;
typedef lane numbers __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t bits __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* Independent chains: enough to cover the FMA's latency on every pipe, and few enough for the registers. */
#if defined(__aarch64__) || defined(__AVX512F__)
enum { CHAINS = 24 };
#else
enum { CHAINS = 14 };
#endif
enum { STEPS = 1 << 16, LANES = VECTOR_BYTES / sizeof(lane), SUMS = 8, STREAMS = 4 };

/* The volatile inputs and outputs keep the compiler from merging or dropping any of the work. */
static void multiply(void) {
    volatile lane start = 1, growth = (lane)0x1p-14F;
    numbers chains[CHAINS], rate = (numbers){0} + growth;
    UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = (numbers){0} + start;
    for (int step = 0; step < STEPS; step++) {
        UNROLL for (int i = 0; i < CHAINS; i++) chains[i] += chains[i] * rate;
    }
    volatile numbers sink;
    UNROLL for (int i = 0; i < CHAINS; i++) sink = chains[i];
    (void)sink;
}

__attribute__((always_inline)) static inline void read_streams(const bits *data, size_t bytes,
                                                               size_t streams) {
    size_t length = bytes / sizeof *data / streams, width = SUMS / streams;
    bits sums[SUMS] = {{0}};
    for (const bits *at = data; at < data + length; at += width) {
        UNROLL for (size_t i = 0; i < SUMS; i++) sums[i] ^= at[i / width * length + i % width];
    }
    volatile bits sink;
    UNROLL for (int i = 0; i < SUMS; i++) sink = sums[i];
    (void)sink;
}

static void read_in_order(const void *data, size_t bytes) { read_streams(data, bytes, 1); }
static void read_in_streams(const void *data, size_t bytes) { read_streams(data, bytes, STREAMS); }

const loop_set LOOPS = {multiply, 2.0 * LANES *CHAINS *STEPS, read_in_order, read_in_streams};
