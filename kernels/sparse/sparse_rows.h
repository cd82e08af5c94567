/* The walk over a sparse matrix's block rows, for floating and fixed point alike.
 *
 * It is a template. The source that includes it first defines, for a group of 16 weights:
 *   group_sums, no_products()      the running sums of their products
 *   group_x, load_x(x, width)      what they multiply, for a block of that width
 *   add_products(sums, type, weights, x, width)
 *   add_sums(a, b)
 *   store_row_sums(destination, sums, width)    16 / width sums of 32 bits */
#ifndef HALFK_SPARSE_ROWS_H
#define HALFK_SPARSE_ROWS_H

enum { MOST_GROUPS = 2 };

struct block_form {
    size_t height, width;
    halfk_type type, x_type;
    bool wide_columns;
};

INLINE void add_block(const struct block_form form, group_sums *sums, const struct sparse_blocks *blocks,
                      size_t block, const void *x) {
    const size_t size = form.height * form.width;
    size_t column = column_of(blocks, block, form.wide_columns) * form.width;
    group_x inputs = load_x(element_at(x, form.x_type, column), form.width);
    UNROLLED (g, size / GROUP)
        sums[g] =
            add_products(sums[g], form.type, element_at(blocks->values, form.type, block * size + g * GROUP),
                         inputs, form.width);
}

INLINE void sum_block_rows(const struct block_form form, struct sparse_blocks *shared_blocks,
                           size_t block_rows, const void *x, void *row_sums) {
    const struct sparse_blocks blocks = *shared_blocks; /* a copy, which the stores cannot alias */
    const size_t groups = form.height * form.width / GROUP, chains = CHAINS > groups ? CHAINS / groups : 1;
    size_t block = 0;
    for (size_t row = 0; row < block_rows; row++) {
        group_sums sums[CHAINS][MOST_GROUPS];
        UNROLLED (i, chains * groups) sums[i / groups][i % groups] = no_products();
        size_t end = block + (size_t)blocks.counts[row];
        ROLLED for (; block + chains <= end; block += chains) {
            UNROLLED (c, chains) add_block(form, sums[c], &blocks, block + c, x);
        }
        UNROLLED (c, chains - 1)
            if (block < end) add_block(form, sums[c], &blocks, block++, x);
        UNROLLED (g, groups) {
            UNROLLED_FROM (c, 1, chains) sums[0][g] = add_sums(sums[0][g], sums[c][g]);
            size_t first_row = row * form.height + g * GROUP / form.width;
            store_row_sums(output_at(row_sums, HALFK_I32, first_row), sums[0][g], form.width);
        }
    }
    skip_blocks(shared_blocks, block_rows, block);
}

INLINE void sum_with_shape(struct block_form form, struct sparse_blocks *blocks, size_t block_rows,
                           const void *x, void *sums) {
    if (blocks->wide_columns) {
        form.wide_columns = true;
        sum_block_rows(form, blocks, block_rows, x, sums);
    } else {
        sum_block_rows(form, blocks, block_rows, x, sums);
    }
}

INLINE void sum_with_types(const halfk_type type, const halfk_type x_type, struct sparse_blocks *blocks,
                           size_t block_rows, const void *x, void *sums) {
    switch (tuned_block_of(blocks->height, blocks->width)) {
    case BLOCK_4X4:
        sum_with_shape((struct block_form){4, 4, type, x_type, false}, blocks, block_rows, x, sums);
        break;
    case BLOCK_8X4:
        sum_with_shape((struct block_form){8, 4, type, x_type, false}, blocks, block_rows, x, sums);
        break;
    case BLOCK_16X1:
        sum_with_shape((struct block_form){16, 1, type, x_type, false}, blocks, block_rows, x, sums);
        break;
    default: sum_with_shape((struct block_form){1, 16, type, x_type, false}, blocks, block_rows, x, sums);
    }
}

#endif
