/* Small and odd blocks with int16 weights. Sums are unsigned, since they may wrap. */
#include "block_form.h"
#include "contract.h"
#include "simd/quad.h"

typedef uint32_t number;
typedef int_quad quad;

enum { LONG_STEP = 16 };

INLINE quad load_repeated(const halfk_type type, const void *source, const size_t count) {
    (void)type;
    return repeat_i16(source, count);
}

INLINE number load_number(const halfk_type type, const int16_t *source) {
    (void)type;
    return (number)(int32_t)*source;
}

INLINE quad add_quad_products(quad sums, quad a, quad b) { return sums + a * b; }

/* The compiler vectorises this. */
INLINE number long_dot(const struct block_form form, const int16_t *weights, const int16_t *x, size_t count) {
    (void)form;
    number sum = 0;
    for (size_t i = 0; i < count / LONG_STEP * LONG_STEP; i++) sum += (number)(weights[i] * x[i]);
    return sum;
}

#include "small_blocks.h"

static void sum_rows(const struct sparse_task *task) {
    NOTE_RUN(small_fixed_sparse);
    sum_small_blocks(HALFK_I16, task);
}

const struct sparse_kernels KERNEL(small_fixed_sparse) = {sum_rows};
