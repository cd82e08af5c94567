/* The walk over a sparse matrix's block rows, for every listed shape, in floating and fixed point alike.
 *
 * It is a template. A block is cut into chunks of CHUNK weights, each of which holds whole rows. The source
 * that includes this first defines:
 *
 *   chunk_sums, no_products()                 the running sums of a chunk's products
 *   chunk_x, load_x(form, x)                  what a block's weights multiply
 *   add_products(form, sums, weights, x)
 *   add_sums(a, b)
 *   store_row_sums(form, destination, sums)   a sum of 32 bits for each of the chunk's rows
 *   CHAINS                                    the chunk_sums that hide add_products' latency */
#ifndef HALFK_SPARSE_ROWS_H
#define HALFK_SPARSE_ROWS_H

#include "block_form.h"
#include "contract.h"

enum { MOST_CHUNKS = 2, LONGEST_STEP = 4 };

INLINE size_t chunks_in(const struct block_form form) { return divide_up(form.height * form.width, CHUNK); }

INLINE void add_block(const struct block_form form, chunk_sums *sums, const void *weights, size_t column,
                      const struct sparse_x *x) {
    bool is_edge = form.scattered && form.width > 1 && column == x->count / form.width;
    chunk_x inputs = load_x(form, is_edge ? x->edge : element_at(x->data, form.x_type, column * form.width));
    UNROLLED (k, chunks_in(form))
        sums[k] = add_products(form, sums[k], element_at(weights, form.type, k * CHUNK), inputs);
}

/* Sums the block row that holds the blocks from `block` to `end`. */
INLINE void sum_block_row(const struct block_form form, const struct sparse_blocks *blocks, size_t block,
                          size_t end, const struct sparse_x *x, void *row_sums) {
    const size_t size = form.height * form.width, chunks = chunks_in(form),
                 chains = smaller(divide_up(CHAINS, chunks), form.step);
    ASSUME(chains > 0 && chunks > 0 && form.width > 0);
    chunk_sums sums[CHAINS][MOST_CHUNKS];
    UNROLLED (i, chains * chunks) sums[i / chunks][i % chunks] = no_products();
    ROLLED for (; block + form.step <= end; block += form.step) {
        UNROLLED (i, form.step)
            add_block(form, sums[i % chains], element_at(blocks->values, form.type, (block + i) * size),
                      form.step == LONGEST_STEP ? one_of_four_columns(blocks, block, i)
                                                : column_of(blocks, block + i, form.scattered),
                      x);
    }
    UNROLLED (k, chunks)
        UNROLLED_FROM (c, 1, chains) sums[0][k] = add_sums(sums[0][k], sums[c][k]);
    ASSUME(end - block < form.step);
    ROLLED for (; block < end; block++) {
        add_block(form, sums[0], element_at(blocks->values, form.type, block * size),
                  column_of(blocks, block, form.scattered), x);
    }
    UNROLLED (k, chunks)
        store_row_sums(form, output_at(row_sums, HALFK_I32, k * CHUNK / form.width), sums[0][k]);
}

INLINE void sum_block_rows(const struct block_form form, const struct sparse_task *task) {
    const struct sparse_blocks blocks = *task->blocks; /* copies, which the stores cannot alias */
    const struct sparse_x x = task->x;
    size_t block_rows = (task->skipped + task->rows + form.height - 1) / form.height, block = 0;
    int32_t *row_sums = (int32_t *)task->sums - task->skipped;
    struct sliced_rows sliced = task->sliced;
    for (size_t row = 0; row < block_rows; row++) {
        size_t end = block + (size_t)blocks.counts[row];
        sum_block_row(form, &blocks, block, end, &x, row_sums);
        block = end;
        row_sums += form.height;
        if (form.height == 1 || ++sliced.slice != sliced.slices) continue;
        sliced.slice = 0;
        row_sums -= sliced.zeros;
    }
    skip_blocks(task->blocks, block_rows, block);
}

/* A sparse_kernel, for one listed shape and one type of weights. */
INLINE void sum_shape(const enum block_shape shape, const halfk_type type, const struct sparse_task *task) {
    const halfk_type staged = type == HALFK_I16 ? HALFK_I16 : HALFK_F32;
    struct block_form form = {
        block_shapes[shape].height, block_shapes[shape].width, type, staged, false, LONGEST_STEP};
    if (CHAINS > 1 && !task->blocks->scattered) {
        sum_block_rows(form, task);
        return;
    }
    /* Scattered blocks wait for x, and scalar code is kept short, so one loop serves all their kinds. */
    form.x_type = type != HALFK_I16 && task->x.type == HALFK_F16 ? HALFK_F16 : staged;
    form.scattered = task->blocks->scattered;
    form.step = smaller(CHAINS, 2);
    sum_block_rows(form, task);
}

INLINE void sum_large_blocks(const halfk_type type, const struct sparse_task *task) {
    switch (task->shape) {
    case BLOCK_8X4: sum_shape(BLOCK_8X4, type, task); break;
    case BLOCK_4X4: sum_shape(BLOCK_4X4, type, task); break;
    case BLOCK_1X16: sum_shape(BLOCK_1X16, type, task); break;
    default: sum_shape(BLOCK_16X1, type, task);
    }
}

#endif
