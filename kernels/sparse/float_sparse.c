/* Large blocks with fp16 or fp32 weights. */
#include "block_form.h"
#include "contract.h"
#include "simd/quad.h"

enum { CHUNK = 16, PARTS = CHUNK / LANES, CHAINS = LANES > 4 ? 4 : REGISTERS / 16 };

typedef struct {
    vfloat part[PARTS];
} chunk_sums, chunk_x;

INLINE chunk_sums no_products(void) { return (chunk_sums){0}; }

INLINE vfloat load_x_part(const struct block_form form, const void *x, const size_t part) {
    if (form.width == CHUNK) return load_as(form.x_type, x, part * LANES, LANES);
    if (form.x_type == HALFK_F32) return form.width == 1 ? splat(*(const float *)x) : load_quad(x);
    float_quad widened = repeat_f16(x, form.width);
    return load_quad((const float *)&widened);
}

INLINE chunk_x load_x(const struct block_form form, const void *x) {
    chunk_x inputs;
    UNROLLED (p, PARTS) inputs.part[p] = load_x_part(form, x, p);
    return inputs;
}

INLINE chunk_sums add_products(const struct block_form form, chunk_sums sums, const void *weights,
                               chunk_x x) {
    UNROLLED (p, PARTS)
        sums.part[p] = multiply_add(load_as(form.type, weights, p * LANES, LANES), x.part[p], sums.part[p]);
    return sums;
}

INLINE chunk_sums add_sums(chunk_sums a, chunk_sums b) {
    UNROLLED (p, PARTS) a.part[p] += b.part[p];
    return a;
}

INLINE void store_row_sums(const struct block_form form, float *rows, chunk_sums sums) {
    if (form.width == 1) {
        UNROLLED (p, PARTS) store_f32(rows + p * LANES, sums.part[p]);
    } else if (form.width == 4) {
        store_quad_sums(rows, sums.part);
    } else {
        UNROLLED_FROM (p, 1, PARTS) sums.part[0] += sums.part[p];
        *rows = sum_lanes(sums.part[0]);
    }
}

#include "sparse_rows.h"

static void sum_rows(const struct sparse_task *task) {
    NOTE_RUN(float_sparse);
    if (task->blocks->type == HALFK_F16)
        sum_large_blocks(HALFK_F16, task);
    else
        sum_large_blocks(HALFK_F32, task);
}

const struct sparse_kernels KERNEL(float_sparse) = {sum_rows};
