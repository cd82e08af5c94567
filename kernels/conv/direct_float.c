/* Direct convolution by FMA. */
#include "direct_tile.h"

typedef vfloat vsum;
enum { LOADS = 1, HAS_RUNS = false };

/* A word from beyond the window has a weight of zero, but it may not be finite. */
INLINE vsum add_step(const struct strip_shape shape, size_t pixel, vsum sum, const vint *words,
                     const vfloat *weights, uint32_t lanes) {
    (void)shape, (void)pixel, (void)lanes;
#if defined(HALFK_AVX512_SIMD_H)
    if (shape.lanes_per_output > 1) {
        __asm__("vfmadd231ps %2, %1, %0%{%3%}"
                : "+v"(sum)
                : "v"(*words), "v"(*weights), "Yk"((__mmask16)lanes));
        return sum;
    }
#endif
    return accumulate(sum, (vfloat)*words, *weights);
}

INLINE vsum add_sums(vsum first, vsum second) { return first + second; }

INLINE vfloat add_run(const struct strip_shape shape, const struct direct_tile *tile, size_t run,
                      size_t pixel, size_t vector, vsum sum, vfloat before) {
    (void)shape, (void)tile, (void)run, (void)pixel, (void)vector;
    return sum + before;
}

#include "direct.h"

static void multiply(const struct direct_block *block) {
    NOTE_RUN(direct_float);
    run_strips((struct direct_tile){.block = block});
}

const struct direct_kernels KERNEL(direct_float) = {LANES, PIXELS, 1, LOADS, HAS_MASKS, .multiply = multiply};
