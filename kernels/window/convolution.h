/* What depthwise convolution's paths share. Each adds a pixel's taps in the same order, so the choice of path
 * never shows in the result. */
#ifndef HALFK_CONVOLUTION_H
#define HALFK_CONVOLUTION_H

#include "contract.h"
#include "epilogue/finish.h"
#include "simd/terms.h"

/* fp32 sums start from the bias. fp16 sums take it once they are widened. */
enum { STARTS_FROM_BIAS = TERM_PARTS == 1 };

struct convolution {
    const struct epilogue *output;
    struct quick_epilogue quick;
    const void *first_sums; /* or NULL */
    const halfk_f16 *filter;
    size_t channels, filter_row_stride; /* of the output, and in elements */
};

/* Takes the bias out of `output` if the sums start from it. */
INLINE struct convolution convolution_of(struct epilogue *output, const halfk_f16 *filter,
                                         size_t taps_across) {
    const void *first_sums = STARTS_FROM_BIAS ? output->bias : NULL;
    if (STARTS_FROM_BIAS) output->bias = NULL;
    return (struct convolution){output,      quick_epilogue_of(output), first_sums, filter,
                                output->ldc, taps_across * output->ldc};
}

INLINE vterm first_sum(const struct convolution *c, size_t channel, size_t count) {
    if (!STARTS_FROM_BIAS || !c->first_sums) return zero_terms();
    return (vterm)load_as(c->quick.bias_type, c->first_sums, channel, count);
}

/* `sums` holds `pixels` rows of `vectors`, of which `count` lanes count. */
INLINE void finish_sums(const struct convolution *c, const vterm *sums, const size_t pixels,
                        const size_t vectors, size_t pixel, size_t channel, size_t count) {
    vfloat wide[2 * REGISTERS];
    UNROLLED (i, pixels * vectors * TERM_PARTS) wide[i] = widen_terms(sums[i / TERM_PARTS], i % TERM_PARTS);
    struct quick_epilogue quick = c->quick;
    if (STARTS_FROM_BIAS) quick.bias = NULL; /* it is already, but now the compiler knows */
    finish_registers(c->output, quick, wide, pixels, vectors * TERM_PARTS, pixel, channel, count);
}

#endif
