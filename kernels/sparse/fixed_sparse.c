/* Block-sparse matvec with int16 weights. Sums are unsigned wherever they may wrap. */
#include "contract.h"
#include "fixed.h"

#include "sparse_rows.h"

static void sum_tuned(struct sparse_blocks *blocks, size_t block_rows, const void *x, void *sums) {
    sum_with_types(HALFK_I16, HALFK_I16, blocks, block_rows, x, sums);
}

/* The compiler vectorises the plain loops from here on. */
static void sum_general(const struct sparse_blocks *blocks, size_t first_row, size_t rows, struct sparse_x x,
                        void *sums) {
    for (size_t r = 0; r < rows; r++) {
        uint32_t sum = 0;
        for (size_t block = 0; block < (size_t)blocks->counts[0]; block++) {
            size_t column = column_of(blocks, block, blocks->wide_columns) * blocks->width;
            size_t first = (block * blocks->height + first_row + r) * blocks->width;
            const int16_t *weights = (const int16_t *)blocks->values + first;
            const int16_t *inputs = (const int16_t *)x.data + column;
            size_t width = smaller(blocks->width, x.count - column);
            for (size_t i = 0; i < width; i++) sum += (uint32_t)(weights[i] * inputs[i]);
        }
        ((uint32_t *)sums)[r] = sum;
    }
}

static void finish(const struct fixed_epilogue *shared_epilogue, int32_t *restrict sums, size_t first_row,
                   size_t rows) {
    const struct fixed_epilogue e = *shared_epilogue; /* a copy, which the stores cannot alias */
    /* Adding the highest bit that is shifted out rounds half up, and cannot wrap. */
    int32_t rounds = e.rounds_and_saturates && e.shift > 0;
    unsigned highest_lost = rounds ? e.shift - 1 : 0;
    bool saturates = e.rounds_and_saturates && e.y_type == HALFK_I16;
    int32_t low = e.relu ? 0 : saturates ? INT16_MIN : INT32_MIN, high = saturates ? INT16_MAX : INT32_MAX;

    for (size_t i = 0; e.bias && i < rows; i++)
        sums[i] = (int32_t)((uint32_t)sums[i] + (uint32_t)e.bias[first_row + i]);
    for (size_t i = 0; i < rows; i++) {
        int32_t y = (sums[i] >> e.shift) + ((sums[i] >> highest_lost) & rounds);
        sums[i] = y < low ? low : y > high ? high : y;
    }
    if (e.y_type == HALFK_I16)
        for (size_t i = 0; i < rows; i++) ((int16_t *)e.y)[first_row + i] = (int16_t)sums[i];
    else
        for (size_t i = 0; i < rows; i++) ((int32_t *)e.y)[first_row + i] = sums[i];
}

const struct fixed_sparse_kernels KERNEL(fixed_sparse) = {sum_tuned, sum_general, finish};
