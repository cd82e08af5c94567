/* Large blocks with int16 weights, and the epilogue of any. Sums are unsigned wherever they may wrap. */
#include "contract.h"
#include "fixed.h"

#include "sparse_rows.h"

static void sum_rows(const struct sparse_task *task) {
    NOTE_RUN(fixed_sparse);
    sum_large_blocks(HALFK_I16, task);
}

/* The compiler vectorises these loops. */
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

const struct fixed_sparse_kernels KERNEL(fixed_sparse) = {sum_rows, finish};
