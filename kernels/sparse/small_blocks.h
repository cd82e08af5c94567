/* Blocks of under 16 weights, and blocks of any shape, in vectors of four lanes.
 *
 * It is a template. The source that includes it first defines:
 *   number, quad                                 a sum, and a vector of four
 *   load_number(type, source)
 *   load_repeated(type, source, count)           1, 2 or 4 elements, repeated to fill a quad
 *   add_quad_products(sums, a, b)
 *   long_dot(form, weights, x, count)            of a multiple of LONG_STEP elements */
#ifndef HALFK_SPARSE_SMALL_BLOCKS_H
#define HALFK_SPARSE_SMALL_BLOCKS_H

/* ---- The listed shapes ---- */

enum { CHUNK = 4, CHAINS = LANES * REGISTERS > 64 ? 4 : 1 };

/* A block of one weight uses `single`, and any other `lanes`. */
typedef struct {
    quad lanes;
    number single;
} chunk_sums, chunk_x;

INLINE bool is_single(const struct block_form form) { return form.height * form.width == 1; }
INLINE number sum_of(quad x) { return (x[0] + x[2]) + (x[1] + x[3]); }

INLINE chunk_sums no_products(void) { return (chunk_sums){{0}, 0}; }

INLINE chunk_x load_x(const struct block_form form, const void *x) {
    if (is_single(form)) return (chunk_x){{0}, load_number(form.x_type, x)};
    return (chunk_x){load_repeated(form.x_type, x, form.width), 0};
}

INLINE chunk_sums add_products(const struct block_form form, chunk_sums sums, const void *weights,
                               chunk_x x) {
    if (is_single(form))
        sums.single += load_number(form.type, weights) * x.single;
    else
        sums.lanes = add_quad_products(sums.lanes, load_repeated(form.type, weights, CHUNK), x.lanes);
    return sums;
}

INLINE chunk_sums add_sums(chunk_sums a, chunk_sums b) {
    return (chunk_sums){a.lanes + b.lanes, a.single + b.single};
}

INLINE void store_row_sums(const struct block_form form, number *rows, chunk_sums sums) {
    if (is_single(form))
        *rows = sums.single;
    else if (form.width == 1)
        UNROLLED (r, CHUNK) rows[r] = sums.lanes[r];
    else if (form.width == 2)
        UNROLLED (r, 2) rows[r] = sums.lanes[2 * r] + sums.lanes[2 * r + 1];
    else
        *rows = sum_of(sums.lanes);
}

#include "sparse_rows.h"

/* A sparse_kernel for blocks of one weight that are not scattered. Four of them share a load of the weights.
 */
INLINE void sum_single_weights(const halfk_type type, const struct sparse_task *task) {
    const struct sparse_blocks blocks = *task->blocks; /* a copy, which the stores cannot alias */
    const halfk_type x_type = type == HALFK_I16 ? HALFK_I16 : HALFK_F32;
    const void *x = task->x.data;
    number *row_sums = task->sums;
    size_t block = 0;
    for (size_t row = 0, rows = task->rows; row < rows; row++) {
        const size_t end = block + (size_t)blocks.counts[row];
        chunk_sums sums = no_products();
        ROLLED for (; block + CHUNK <= end; block += CHUNK) {
            number inputs[CHUNK];
            UNROLLED (i, CHUNK)
                inputs[i] =
                    load_number(x_type, element_at(x, x_type, one_of_four_columns(&blocks, block, i)));
            sums.lanes += load_repeated(type, element_at(blocks.values, type, block), CHUNK) *
                          (quad){inputs[0], inputs[1], inputs[2], inputs[3]};
        }
        ROLLED for (; block < end; block++) sums.single +=
            load_number(type, element_at(blocks.values, type, block)) *
            load_number(x_type, element_at(x, x_type, column_of(&blocks, block, false)));
        row_sums[row] = sum_of(sums.lanes) + sums.single;
    }
    skip_blocks(task->blocks, task->rows, block);
}

/* ---- Any shape ---- */

enum { MOST_ROWS = 4 };

/* Up to MOST_ROWS rows of a block, which share its loads of x. If there are fewer, the last is repeated. */
struct some_rows {
    size_t count;             /* with the repeats: a constant */
    size_t starts[MOST_ROWS]; /* in elements, from the block's */
};

/* Only the lanes that are set in `kept` count. */
INLINE void add_quads(const struct block_form form, const struct some_rows rows, chunk_sums *sums,
                      const void *weights, const void *x, size_t column, int_quad kept) {
    quad inputs =
        (quad)(kept & (int_quad)load_repeated(form.x_type, element_at(x, form.x_type, column), CHUNK));
    UNROLLED (r, rows.count) {
        quad four = load_repeated(form.type, element_at(weights, form.type, rows.starts[r] + column), CHUNK);
        sums[r].lanes = add_quad_products(sums[r].lanes, (quad)(kept & (int_quad)four), inputs);
    }
}

/* Adds the products of a block's first `columns`. */
INLINE void add_rows(const struct block_form form, const struct some_rows rows, chunk_sums *sums,
                     const void *weights, const void *x, size_t columns) {
    size_t i = 0;
    if (columns < CHUNK) {
        ROLLED for (; i < columns; i++) {
            number input = load_number(form.x_type, element_at(x, form.x_type, i));
            UNROLLED (r, rows.count)
                sums[r].single +=
                    load_number(form.type, element_at(weights, form.type, rows.starts[r] + i)) * input;
        }
        return;
    }
    if (columns > LONG_STEP) {
        i = (columns - 1) / LONG_STEP * LONG_STEP;
        UNROLLED (r, rows.count)
            sums[r].single += long_dot(form, element_at(weights, form.type, rows.starts[r]), x, i);
    }
    ROLLED for (; i + CHUNK < columns; i += CHUNK) add_quads(form, rows, sums, weights, x, i, ~(int_quad){0});
    /* The last quad ends with the block, and leaves out the columns that it repeats. */
    int_quad is_new = (int_quad)((int_quad){3, 2, 1, 0} < (uint32_t)(columns - i));
    add_quads(form, rows, sums, weights, x, columns - CHUNK, is_new);
}

/* Sums the wanted rows of the first block row, and writes `count` sums. */
INLINE void sum_some_rows(const struct block_form form, const size_t count,
                          const struct sparse_blocks *blocks, struct range wanted, const struct sparse_x *x,
                          number *row_sums) {
    struct some_rows rows = {.count = count};
    chunk_sums sums[MOST_ROWS];
    UNROLLED (r, rows.count) {
        rows.starts[r] = (wanted.first + smaller(r, wanted.count - 1)) * form.width;
        sums[r] = no_products();
    }
    for (size_t block = 0; block < (size_t)blocks->counts[0]; block++) {
        size_t column = column_of(blocks, block, form.scattered) * form.width;
        add_rows(form, rows, sums, element_at(blocks->values, form.type, block * form.height * form.width),
                 element_at(x->data, form.x_type, column), smaller(form.width, x->count - column));
    }
    UNROLLED (r, rows.count) row_sums[r] = sum_of(sums[r].lanes) + sums[r].single;
}

/* A sparse_kernel, for any shape, and one type of weights and of x. */
INLINE void sum_any_shape(const halfk_type type, const halfk_type x_type, const struct sparse_task *task) {
    struct sparse_blocks blocks = *task->blocks; /* copies, which the stores cannot alias */
    const struct sparse_x x = task->x;
    const struct block_form form = {blocks.height, blocks.width, type, x_type, blocks.scattered, 1};
    size_t row = task->skipped;
    for (number *sums = task->sums, *end = sums + task->rows; sums < end;) {
        size_t step = smaller(smaller(blocks.height - row, (size_t)(end - sums)), CHAINS);
        ASSUME(step > 0);
        if (blocks.counts[0] == 0)
            UNROLLED (r, MOST_ROWS) sums[r] = 0;
        else if (step > 2)
            sum_some_rows(form, MOST_ROWS, &blocks, (struct range){row, step}, &x, sums);
        else if (step == 2)
            sum_some_rows(form, 2, &blocks, (struct range){row, 2}, &x, sums);
        else
            sum_some_rows(form, 1, &blocks, (struct range){row, 1}, &x, sums);
        sums += step;
        row += step;
        if (row < blocks.height) continue;
        skip_blocks(&blocks, 1, (size_t)blocks.counts[0]);
        row = 0;
    }
    *task->blocks = blocks;
}

/* A sparse_kernel, for weights of one type. */
INLINE void sum_small_blocks(const halfk_type type, const struct sparse_task *task) {
    switch (task->shape) {
    case BLOCK_8X1: sum_shape(BLOCK_8X1, type, task); break;
    case BLOCK_4X1: sum_shape(BLOCK_4X1, type, task); break;
    case BLOCK_1X4: sum_shape(BLOCK_1X4, type, task); break;
    case BLOCK_2X2: sum_shape(BLOCK_2X2, type, task); break;
    case BLOCK_1X1:
        if (CHAINS > 1 && !task->blocks->scattered)
            sum_single_weights(type, task);
        else
            sum_shape(BLOCK_1X1, type, task);
        break;
    default:
        if (type != HALFK_I16 && task->x.type == HALFK_F16)
            sum_any_shape(type, HALFK_F16, task);
        else
            sum_any_shape(type, type == HALFK_I16 ? HALFK_I16 : HALFK_F32, task);
    }
}

#endif
