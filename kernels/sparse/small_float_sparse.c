/* Small and odd blocks with fp16 or fp32 weights. */
#include "block_form.h"
#include "contract.h"
#include "simd/quad.h"

typedef float number;
typedef float_quad quad;

enum { LONG_STEP = 2 * LANES };

INLINE quad load_repeated(const halfk_type type, const void *source, const size_t count) {
    return type == HALFK_F16 ? repeat_f16(source, count) : repeat_f32(source, count);
}

INLINE number load_number(const halfk_type type, const void *source) {
    return load_repeated(type, source, 1)[0];
}

INLINE quad add_quad_products(quad sums, quad a, quad b) { return multiply_add_quads(a, b, sums); }

INLINE number long_dot(const struct block_form form, const void *weights, const void *x, size_t count) {
    vfloat sums[2] = {0};
    ROLLED for (size_t i = 0; i < count; i += LONG_STEP) {
        UNROLLED (c, 2)
            sums[c] = multiply_add(load_as(form.type, weights, i + c * LANES, LANES),
                                   load_as(form.x_type, x, i + c * LANES, LANES), sums[c]);
    }
    return sum_lanes(sums[0] + sums[1]);
}

#include "small_blocks.h"

static void sum_rows(const struct sparse_task *task) {
    NOTE_RUN(small_float_sparse);
    if (task->blocks->type == HALFK_F16)
        sum_small_blocks(HALFK_F16, task);
    else
        sum_small_blocks(HALFK_F32, task);
}

const struct sparse_kernels KERNEL(small_float_sparse) = {sum_rows};
