/* Multiplies a range of a sparse matrix's rows by x.
 *
 * A row often has only a few blocks, so applying the bias and activation row by row would cost as much as the
 * sums. A kernel therefore sums a batch of rows into a buffer, and the epilogue runs over that in vectors. */
#include "product.h"

#include <string.h>

enum { BATCH = 256 };

/* The kernels may write a few sums before the batch and after it, and the epilogue reads whole vectors. */
union batch {
    float floating[LONGEST_SIDE + BATCH + SUMS_STEP];
    int32_t fixed[LONGEST_SIDE + BATCH + SUMS_STEP];
};

/* Tells a kernel that starts at `stored_row` which of its sums belong to rows of zeros. */
static struct sliced_rows sliced_from(struct row_padding padding, size_t block_height, size_t stored_row) {
    if (!padding.zeros) return (struct sliced_rows){0};
    size_t slices = (padding.height + padding.zeros) / block_height;
    return (struct sliced_rows){slices, padding.zeros, stored_row / block_height % slices};
}

/* Turns the batch's sums into those rows of y, in each replica. */
static void finish_rows(const struct sparse_product *p, union batch *batch, struct range rows) {
    if (p->x.type == HALFK_I16) {
        struct fixed_epilogue epilogue = {
            p->y, p->y_type, p->bias, p->shift, p->activation.kind == HALFK_RELU, p->rounds_and_saturates};
        select_fixed_sparse(p->target)->finish(&epilogue, batch->fixed + LONGEST_SIDE, rows.first,
                                               rows.count);
    } else {
        struct epilogue epilogue = {.c = p->y,
                                    .bias = p->bias,
                                    .c_type = p->y_type,
                                    .bias_type = HALFK_F32,
                                    .alpha = 1,
                                    .activation = p->activation};
        float *sums = batch->floating + LONGEST_SIDE;
        memset(sums + rows.count, 0, SUMS_STEP * sizeof *sums); /* leftovers could be slow subnormals */
        select_finish(p->target)(&epilogue, sums, 0, (halfk_tile){0, rows.first, 1, rows.count});
    }
    for (size_t copy = 1; copy < p->replicas; copy++)
        memcpy(output_at(p->y, p->y_type, copy * p->replica_stride + rows.first),
               output_at(p->y, p->y_type, rows.first), rows.count * size_of(p->y_type));
}

void halfk_multiply_sparse_rows(const struct sparse_product *product, struct sparse_blocks blocks,
                                struct range rows) {
    if (rows.count == 0) return;
    _Alignas(CACHE_LINE) union batch batch;
    struct sparse_task task = {&blocks, shape_of(&blocks), .x = product->x,
                               .sums = batch.fixed + LONGEST_SIDE};
    sparse_kernel *sum_rows = select_sparse(product->target, task.shape, blocks.type);
    struct row_padding padding = product->padding;
    size_t stored = stored_row_of(padding, rows.first),
           end = stored_row_of(padding, rows.first + rows.count - 1) + 1;
    for (size_t row = rows.first; stored < end;) {
        /* A range may start inside a block row. Its first batch is then short, and ends between two. */
        task.skipped = stored ? stored % blocks.height : 0;
        task.rows = smaller(BATCH - task.skipped % LONGEST_SIDE, end - stored);
        task.sliced = sliced_from(padding, blocks.height, stored);
        sum_rows(&task);
        stored += task.rows;
        size_t count = rows_before(padding, stored) - row;
        finish_rows(product, &batch, (struct range){row, count});
        row += count;
    }
}
