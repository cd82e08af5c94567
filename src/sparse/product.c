#include "product.h"

#include <string.h>

/* Rows are summed in batches, and then finished as vectors, so that a short row costs little. */
enum { BATCH = 256 };

union sums {
    float floating[BATCH + SUMS_STEP];
    int32_t fixed[BATCH + SUMS_STEP];
};

static const struct fixed_sparse_kernels *fixed_kernels(const struct sparse_product *p) {
    return select_kernel(p->target, halfk_fixed_sparse_choices);
}

static const struct float_sparse_kernels *float_kernels(const struct sparse_product *p) {
    return select_kernel(p->target, halfk_float_sparse_choices);
}

/* `skipped` sums come before the first row's. */
static void finish_rows(const struct sparse_product *p, union sums *sums, size_t skipped, struct range rows) {
    if (p->x.type == HALFK_I16) {
        struct fixed_epilogue epilogue = {
            p->y, p->y_type, p->bias, p->shift, p->activation.kind == HALFK_RELU, p->rounds_and_saturates};
        fixed_kernels(p)->finish(&epilogue, sums->fixed + skipped, rows.first, rows.count);
    } else {
        struct epilogue epilogue = {.c = p->y,
                                    .bias = p->bias,
                                    .c_type = p->y_type,
                                    .bias_type = HALFK_F32,
                                    .alpha = 1,
                                    .activation = p->activation};
        memset(sums->floating + skipped + rows.count, 0, (SUMS_STEP / 2) * sizeof(float));
        select_finish(p->target)(&epilogue, sums->floating + skipped, 0,
                                 (halfk_tile){0, rows.first, 1, rows.count});
    }
    for (size_t copy = 1; copy < p->replicas; copy++)
        memcpy(output_at(p->y, p->y_type, copy * p->replica_stride + rows.first),
               output_at(p->y, p->y_type, rows.first), rows.count * size_of(p->y_type));
}

/* A range that starts or ends inside a block row still sums all of it. */
static void multiply_tuned(const struct sparse_product *p, struct sparse_blocks *blocks, struct range rows) {
    tuned_sparse_kernel *kernel = p->x.type == HALFK_I16 ? fixed_kernels(p)->tuned : float_kernels(p)->tuned;
    _Alignas(CACHE_LINE) union sums sums;
    int height_bits = __builtin_ctz((unsigned)blocks->height); /* tuned heights are powers of two */
    for (size_t row = rows.first, end = row + rows.count; row < end;) {
        size_t skipped = row & (blocks->height - 1), count = smaller(BATCH - skipped, end - row);
        kernel(blocks, (skipped + count + blocks->height - 1) >> height_bits, p->x.data, &sums);
        finish_rows(p, &sums, skipped, (struct range){row, count});
        row += count;
    }
}

static void multiply_general(const struct sparse_product *p, struct sparse_blocks *blocks,
                             struct range rows) {
    general_sparse_kernel *kernel =
        p->x.type == HALFK_I16 ? fixed_kernels(p)->general : float_kernels(p)->general;
    _Alignas(CACHE_LINE) union sums sums;
    size_t row_in_block = rows.first % blocks->height;
    for (size_t row = rows.first, end = row + rows.count; row < end; row += BATCH) {
        size_t count = smaller(BATCH, end - row);
        for (size_t done = 0, step; done < count; done += step) {
            step = smaller(blocks->height - row_in_block, count - done);
            kernel(blocks, row_in_block, step, p->x, sums.fixed + done);
            row_in_block += step;
            if (row_in_block < blocks->height) continue;
            skip_blocks(blocks, 1, (size_t)blocks->counts[0]);
            row_in_block = 0;
        }
        finish_rows(p, &sums, 0, (struct range){row, count});
    }
}

void halfk_multiply_sparse_rows(const struct sparse_product *product, struct sparse_blocks blocks,
                                struct range rows) {
    (product->tuned ? multiply_tuned : multiply_general)(product, &blocks, rows);
}
