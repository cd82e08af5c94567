/* The contracts of the block-sparse kernels. */
#ifndef HALFK_SPARSE_KERNELS_H
#define HALFK_SPARSE_KERNELS_H

#include "selection.h"

/* Row-major blocks, in block rows, from some block row on. This is Lyra's layout too. */
struct sparse_blocks {
    const void *values;
    const void *columns;   /* each block's column, counted in blocks: uint16_t, or int32_t if scattered */
    const int32_t *counts; /* the blocks in each block row */
    size_t height, width;
    halfk_type type;
    bool
        scattered; /* so thinly over x that a copy of x would not pay, and it is read as the caller gave it */
};

/* The listed shapes, which have loops of their own. A large one is a multiple of 16 weights, and the rest are
 * small. Of two that would serve a matrix equally well, the later is taken. */
enum block_shape {
    BLOCK_8X4,
    BLOCK_1X16,
    BLOCK_16X1,
    BLOCK_4X4,
    BLOCK_8X1,
    BLOCK_4X1,
    BLOCK_1X4,
    BLOCK_2X2,
    BLOCK_1X1,
    BLOCK_OF_ANY_SHAPE,
    FIRST_SMALL_BLOCK = BLOCK_8X1
};

enum { LONGEST_SIDE = 16 }; /* of those shapes */

static const struct {
    uint8_t height, width;
} block_shapes[BLOCK_OF_ANY_SHAPE] = {{8, 4}, {1, 16}, {16, 1}, {4, 4}, {8, 1},
                                      {4, 1}, {1, 4},  {2, 2},  {1, 1}};

static inline enum block_shape shape_of(const struct sparse_blocks *blocks) {
    UNROLLED (i, BLOCK_OF_ANY_SHAPE)
        if (block_shapes[i].height == blocks->height && block_shapes[i].width == blocks->width)
            return (enum block_shape)i;
    return BLOCK_OF_ANY_SHAPE;
}

INLINE size_t column_of(const struct sparse_blocks *blocks, size_t block, bool scattered) {
    return scattered ? (size_t)((const int32_t *)blocks->columns)[block]
                     : ((const uint16_t *)blocks->columns)[block];
}

/* Of the four blocks from `first`, which are not scattered. Loads set the kernels' pace, so the four share
 * one. */
INLINE size_t one_of_four_columns(const struct sparse_blocks *blocks, size_t first, const size_t index) {
    uint64_t four;
    __builtin_memcpy(&four, (const uint16_t *)blocks->columns + first, sizeof four);
    return four >> 16 * (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? index : 3 - index) & UINT16_MAX;
}

/* Moves on by whole block rows, which hold `count` blocks. */
INLINE void skip_blocks(struct sparse_blocks *blocks, size_t block_rows, size_t count) {
    blocks->counts += block_rows;
    if (count == 0) return; /* a matrix without blocks may have NULL arrays */
    blocks->values = element_at(blocks->values, blocks->type, count * blocks->height * blocks->width);
    blocks->columns = element_at(blocks->columns, blocks->scattered ? HALFK_I32 : HALFK_I16, count);
}

/* Unless the blocks are scattered, x is F32 or I16, and covers whole blocks. */
struct sparse_x {
    const void *data;
    halfk_type type;
    size_t count;
    const void *edge; /* for scattered blocks of a listed shape: x's last, partial block, padded with zeros */
};

/* Where blocks of a listed shape are slices of taller ones, every `slices`-th block row may end in rows of
 * zeros, whose sums are dropped. All zero: there are none. */
struct sliced_rows {
    size_t slices, zeros;
    size_t slice; /* of the first block row */
};

/* To sum `rows` stored rows, from row `skipped` of the first block row, as float or int32_t. */
struct sparse_task {
    struct sparse_blocks *blocks;
    enum block_shape shape;
    size_t skipped, rows;
    struct sliced_rows sliced;
    struct sparse_x x;
    void *sums;
};

/* Moves the task's blocks past the block rows that it ends: with a listed shape, all that it begins. It may
 * write up to LONGEST_SIDE - 1 more sums on each side. */
typedef void sparse_kernel(const struct sparse_task *task);

struct sparse_kernels {
    sparse_kernel *sum_rows;
};

/* y = (relu(sum + bias) >> shift), where the sum wraps. */
struct fixed_epilogue {
    void *y;
    halfk_type y_type;
    const int32_t *bias; /* or NULL */
    unsigned shift;
    bool relu;
    bool rounds_and_saturates; /* else the shift rounds down, and the store wraps */
};

struct fixed_sparse_kernels {
    sparse_kernel *sum_rows;
    /* Writes `rows` of y from `first_row`, whose sum comes first. It overwrites the sums. */
    void (*finish)(const struct fixed_epilogue *epilogue, int32_t *sums, size_t first_row, size_t rows);
};

/* For the large shapes. */
extern const struct sparse_kernels BASE_KERNELS(float_sparse);
extern const struct fixed_sparse_kernels BASE_KERNELS(fixed_sparse), halfk_avx_vnni_fixed_sparse,
    halfk_avx512_vnni_fixed_sparse;
extern const struct kernel_choice halfk_float_sparse_choices[], halfk_fixed_sparse_choices[];

/* For all the others, which could not fill a vector of AVX-512. */
extern const struct sparse_kernels BASE_KERNELS(small_float_sparse), BASE_KERNELS(small_fixed_sparse);
extern const struct kernel_choice halfk_small_float_sparse_choices[], halfk_small_fixed_sparse_choices[];

INLINE const struct fixed_sparse_kernels *select_fixed_sparse(struct target target) {
    return select_kernel(target, halfk_fixed_sparse_choices);
}

/* The kernel that suits blocks of this shape and type. */
INLINE sparse_kernel *select_sparse(struct target target, enum block_shape shape, halfk_type type) {
    bool is_large = shape < FIRST_SMALL_BLOCK, is_fixed = type == HALFK_I16;
    if (is_large && is_fixed) return select_fixed_sparse(target)->sum_rows;
    /* Converting the weights is most of the work. */
    if (type == HALFK_F16 && target.tuning->narrow_conversions) target = with_narrow_vectors(target);
    const struct sparse_kernels *kernels =
        select_kernel(target, is_large   ? halfk_float_sparse_choices
                              : is_fixed ? halfk_small_fixed_sparse_choices
                                         : halfk_small_float_sparse_choices);
    return kernels->sum_rows;
}

#endif
