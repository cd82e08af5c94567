/* Direct convolution by FMA. */
#define METHOD direct_float

#include "contract.h"
#include "simd/vector.h"

typedef float band_value;
typedef vfloat vsum;

INLINE vsum add_word(vsum sum, vint word, vfloat weights) { return accumulate(sum, (vfloat)word, weights); }

INLINE vfloat biased(const struct direct_block *block, size_t column, vsum sum, vfloat bias) {
    return (void)block, (void)column, sum + bias;
}

#include "direct.h"

/* The pixels of one vector of columns. */
INLINE void move_column(const bool stores, const halfk_type type, void *matrix, size_t ld,
                        const size_t *places, size_t lanes, vfloat *x) {
    ROLLED for (size_t p = 0; p < PIXELS; p++) {
        if (stores)
            store_as(type, matrix, places[p] * ld, x[p], lanes);
        else
            x[p] += load_as(type, matrix, places[p] * ld, lanes);
    }
}

INLINE void move_tile(const bool stores, const struct direct_block *block, size_t pixel, size_t column,
                      vfloat *x, size_t vectors) {
    const struct epilogue *e = block->output;
    const size_t ld = stores ? e->ldc : e->ldr;
    ROLLED for (size_t v = 0; v < vectors; v++, column += LANES, x += PIXELS) {
        void *matrix = output_at(stores ? e->c : (void *)e->residual, e->c_type, column);
        if (e->c_type == HALFK_F16)
            move_column(stores, HALFK_F16, matrix, ld, block->places + pixel, block->columns - column, x);
        else
            move_column(stores, HALFK_F32, matrix, ld, block->places + pixel, block->columns - column, x);
    }
}

/* A pixel may repeat, and the residual may be the output, so all of it is read first. */
void KERNEL(finish_direct_tile)(const struct direct_block *block, size_t pixel, size_t column, void *sums,
                                size_t vectors) {
    const halfk_activation *activation = &block->output->activation;
    vfloat *x = sums;
    if (block->output->residual) move_tile(false, block, pixel, column, x, vectors);
    if (is_clamp(activation->kind)) {
        const bool clips = activation->kind == HALFK_CLIP;
        const float low = clips ? activation->alpha : 0, high = clips ? activation->beta : __builtin_inff();
        ROLLED for (size_t i = 0; i < vectors * PIXELS; i++) x[i] = clamp(x[i], low, high);
    } else if (activation->kind != HALFK_IDENTITY) {
        KERNEL(activate_vectors)(activation, x, vectors * PIXELS);
    }
    move_tile(true, block, pixel, column, x, vectors);
}

const struct direct_kernels KERNEL(METHOD) = {.multiply = multiply};
