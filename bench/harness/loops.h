/* The yardsticks' inner loops. Each set is compiled with its own instruction set's flags. */
#ifndef BENCH_LOOPS_H
#define BENCH_LOOPS_H

#include <stddef.h>

enum { READ_STEP = 512 }; /* a read's length is a multiple of this, and its address of 64 */

typedef struct {
    void (*multiply)(void);
    double operations; /* in one call of multiply: two for each multiply-add */
    void (*read_in_order)(const void *data, size_t bytes);
    void (*read_in_streams)(const void *data,
                            size_t bytes); /* several at once, which suits some prefetchers */
} loop_set;

/* The baseline is what needs no flag: SSE2 on x86-64, and NEON on Arm64. */
extern const loop_set baseline_loops, avx2_loops, avx512_loops, avx512fp16_loops, amx_loops, neon_fp16_loops;
extern const loop_set avx2_int16_loops, avx_vnni_loops, avx512_int16_loops, avx512_vnni_loops;
extern const loop_set i8mm_loops, sme_loops;

#endif
