/* The epilogue of a tile whose sums are in registers. */
#ifndef HALFK_FINISH_H
#define HALFK_FINISH_H

#include "contract.h"
#include "simd/vector.h"

#include <math.h>

#define FINISH KERNEL_OF(BASE_SET, finish)

/* The commonest epilogues, which are done straight from the registers: a bias, a clamp, and an fp16 output.
 */
struct quick_epilogue {
    bool applies, clamps;
    float low, high;
    halfk_f16 *c;
    size_t ldc;
    const void *bias;
    halfk_type bias_type;
};

INLINE struct quick_epilogue quick_epilogue_of(const struct epilogue *e) {
    halfk_activation_kind kind = e->activation.kind;
    bool clamps = kind == HALFK_RELU || kind == HALFK_CLIP;
    return (struct quick_epilogue){.applies = (clamps || kind == HALFK_IDENTITY) && e->c_type == HALFK_F16 &&
                                              e->alpha == 1 && e->beta == 0 && !e->residual,
                                   .clamps = clamps,
                                   .low = kind == HALFK_CLIP ? e->activation.alpha : 0,
                                   .high = kind == HALFK_CLIP ? e->activation.beta : INFINITY,
                                   .c = e->c,
                                   .ldc = e->ldc,
                                   .bias = e->bias,
                                   .bias_type = e->bias_type};
}

/* `sums` holds `rows` rows of `vectors`, of which `columns` lanes count. Either way gives the same bits. */
INLINE void finish_registers(const struct epilogue *e, struct quick_epilogue quick, vfloat *sums,
                             const size_t rows, const size_t vectors, size_t row, size_t column,
                             size_t columns) {
    const size_t count = rows * vectors;
    if (!quick.applies || columns < vectors * LANES) {
        vfloat spilled[2 * REGISTERS];
        UNROLLED (i, count) spilled[i] = sums[i];
        FINISH(e, (const float *)spilled, vectors * LANES,
               (halfk_tile){row, column, rows, smaller(columns, vectors * LANES)});
        return;
    }
    if (quick.bias) {
        UNROLLED (v, vectors) {
            vfloat bias = load_as(quick.bias_type, quick.bias, column + v * LANES, LANES);
            UNROLLED (r, rows) sums[r * vectors + v] += bias;
        }
    }
    if (quick.clamps)
        UNROLLED (i, count) sums[i] = clamp(sums[i], quick.low, quick.high);
    halfk_f16 *c = quick.c + row * quick.ldc + column;
    UNROLLED (r, rows)
        UNROLLED (v, vectors) store_f16(c + r * quick.ldc + v * LANES, sums[r * vectors + v]);
}

#endif
