/* Block-sparse matvec with fp16 or fp32 weights. */
#include "contract.h"
#include "simd/vector.h"

enum { GROUP = 16, PARTS = GROUP / LANES, CHAINS = PARTS >= 4 ? 2 : 4 / PARTS };

typedef struct {
    vfloat part[PARTS];
} group_sums, group_x;

INLINE group_sums no_products(void) { return (group_sums){0}; }

INLINE group_x load_x(const float *x, const size_t width) {
    group_x inputs;
    UNROLLED (p, PARTS)
        inputs.part[p] = width == 1 ? splat(*x) : width == 4 ? load_quad(x) : load_f32(x + p * LANES);
    return inputs;
}

INLINE group_sums add_products(group_sums sums, const halfk_type type, const void *weights, group_x x,
                               const size_t width) {
    (void)width;
    UNROLLED (p, PARTS)
        sums.part[p] = multiply_add(load_as(type, weights, p * LANES, LANES), x.part[p], sums.part[p]);
    return sums;
}

INLINE group_sums add_sums(group_sums a, group_sums b) {
    UNROLLED (p, PARTS) a.part[p] += b.part[p];
    return a;
}

INLINE void store_row_sums(float *rows, group_sums sums, const size_t width) {
    if (width == 1) {
        UNROLLED (p, PARTS) store_f32(rows + p * LANES, sums.part[p]);
    } else if (width == 4) {
        store_quad_sums(rows, sums.part);
    } else {
        UNROLLED_FROM (p, 1, PARTS) sums.part[0] += sums.part[p];
        *rows = sum_lanes(sums.part[0]);
    }
}

#include "sparse_rows.h"

static void sum_tuned(struct sparse_blocks *blocks, size_t block_rows, const void *x, void *sums) {
    if (blocks->type == HALFK_F16)
        sum_with_types(HALFK_F16, HALFK_F32, blocks, block_rows, x, sums);
    else
        sum_with_types(HALFK_F32, HALFK_F32, blocks, block_rows, x, sums);
}

static void sum_general(const struct sparse_blocks *blocks, size_t first_row, size_t rows, struct sparse_x x,
                        void *sums) {
    for (size_t r = 0; r < rows; r++) {
        vfloat sum = splat(0);
        for (size_t block = 0; block < (size_t)blocks->counts[0]; block++) {
            size_t column = column_of(blocks, block, blocks->wide_columns) * blocks->width;
            size_t first = (block * blocks->height + first_row + r) * blocks->width;
            size_t width = smaller(blocks->width, x.count - column);
            for (size_t i = 0; i < width; i += LANES)
                sum = multiply_add(load_as(blocks->type, blocks->values, first + i, width - i),
                                   load_as(x.type, x.data, column + i, width - i), sum);
        }
        ((float *)sums)[r] = sum_lanes(sum);
    }
}

const struct float_sparse_kernels KERNEL(float_sparse) = {sum_tuned, sum_general};
