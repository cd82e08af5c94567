/* Direct convolution in int16, for AVX-512 cores with adders to spare. */
#define CROSSES true

#include "direct_int16.h"
#include "simd/spans.h"

enum { CROSSED_PIXELS = PIXELS - PIXELS / 3, FOLDED = 8 };

/* For each of a tile's crossed pixels, sums the products of the first and the second load of every step. */
NOINLINE void correct_windows(const struct direct_block *block, size_t pixel, size_t run,
                              uint32_t *corrections) {
    const __m512i partners = (__m512i)(lane_numbers() ^ (int32_t)block->lanes_per_output);
    const struct window_load *vector = block->vectors + run * block->run_vectors,
                             *end = vector + block->run_vectors;
    const char *windows[CROSSED_PIXELS];
    vpairs sums[FOLDED] = {0};
    UNROLLED (i, CROSSED_PIXELS) {
        windows[i] = block->band + block->window_starts[pixel + i + i / 2];
        OPAQUE(windows[i]);
    }
    ROLLED do UNROLLED (i, CROSSED_PIXELS) {
        __m512i words = _mm512_loadu_si512(windows[i] + vector->offset);
        __asm__("" : "+v"(words)); /* or it is loaded twice */
        sums[i] = add_pair_products(
            sums[i], (vpairs)words,
            (vpairs)_mm512_maskz_permutexvar_epi32((__mmask16)vector->lanes, partners, words));
    }
    while (++vector != end);
    UNROLLED_FROM (i, 1, FOLDED) /* the vectors wait in a queue, and each two join its end as one */
        sums[(i - 1) % FOLDED] = add_neighbours(sums[(2 * i - 2) % FOLDED], sums[(2 * i - 1) % FOLDED]);
    _mm256_storeu_si256((void *)corrections,
                        _mm512_castsi512_si256((__m512i)add_neighbours(sums[FOLDED - 2], sums[FOLDED - 2])));
}

static void multiply(const struct direct_block *block) {
    NOTE_RUN(crossed_direct_int16);
    uint32_t corrections[MOST_DIRECT_RUNS * MOST_DIRECT_PIXELS];
    for (size_t pixel = 0; pixel < block->pixels; pixel += PIXELS)
        for (size_t run = 0; run < block->runs; run++)
            correct_windows(block, pixel, run, corrections + run * MOST_DIRECT_PIXELS + pixel);
    run_strips((struct direct_tile){.block = block, .corrections = corrections});
}

static bool pays(const struct tuning *tuning) { return tuning->spare_adders; }

const struct direct_kernels KERNEL(crossed_direct_int16) = {LANES,     PIXELS, 2,        LOADS,
                                                            HAS_MASKS, pays,   multiply, KERNEL(scale_band)};
