/* GEMM as dot products, which streams a transposed B in place. It suits a few rows, where turning B into
 * panels would cost as much as the product. */
#include "epilogue/finish.h"
#include "packed_a.h"

enum {
    COLUMNS = 4,
    ROWS = (REGISTERS - 1 - COLUMNS) / COLUMNS,
    STRIP = 16 /* columns that are finished together */
};

/* Adds up to a vector of values, from `offset` past k, which starts a chunk. */
INLINE void add_dots(const size_t rows, vfloat *sums, const float *a, const char *const *b, size_t k,
                     size_t offset, size_t count) {
    vfloat columns[COLUMNS];
    UNROLLED (c, COLUMNS) columns[c] = load_as(HALFK_F16, b[c], k + offset, count);
    UNROLLED (r, rows) {
        vfloat row = load_f32(a + k * rows + (offset / CHUNK * rows + r) * CHUNK + offset % CHUNK);
        UNROLLED (c, COLUMNS) sums[r * COLUMNS + c] = multiply_add(row, columns[c], sums[r * COLUMNS + c]);
    }
}

INLINE void run_tile(const size_t rows, const float *a, const char *const *b, size_t ahead, size_t depth,
                     float *results) {
    vfloat sums[ROWS * COLUMNS] = {0};
    size_t k = 0;
    for (; k + 2 * CHUNK <= depth; k += 2 * CHUNK) {
        UNROLLED (c, COLUMNS) prefetch_to_l2(b[c], ahead + k * sizeof(halfk_f16));
        UNROLLED_BY (i, 2 * CHUNK, LANES) add_dots(rows, sums, a, b, k, i, LANES);
    }
    for (; k < depth; k += LANES) add_dots(rows, sums, a, b, 0, k, depth - k);
    UNROLLED (r, rows) store_four_sums(results + r * STRIP, sums + r * COLUMNS);
}

/* `tile` lies within the block, and is one group of rows by up to STRIP columns. */
NOINLINE void sum_strip(const struct gemm_block *block, halfk_tile tile, float *results) {
    const float *a = (const float *)block->a + tile.row * round_up(block->depth, CHUNK);
    size_t stride = block->b.panel_stride;
    for (size_t column = 0; column < tile.columns; column += COLUMNS) {
        const char *b[COLUMNS]; /* the last column stands in for those past it */
        for (size_t c = 0; c < COLUMNS; c++)
            b[c] = block->b.data + (tile.column + smaller(column + c, tile.columns - 1)) * stride;
        /* The first group fetches for its own next tile, and the others for the next strip. */
        size_t ahead = (tile.row == 0 ? COLUMNS : STRIP) * stride;
        UNROLLED_FROM (height, 1, ROWS + 1)
            if (tile.rows == height) run_tile(height, a, b, ahead, block->depth, results + column);
    }
}

static void deliver_strip(const struct gemm_block *block, halfk_tile tile, float *results) {
    for (size_t r = 0; block->sums && r < tile.rows; r++) {
        float *saved = block->sums + (tile.row + r) * block->sums_stride + tile.column;
        UNROLLED_BY (c, STRIP, LANES) {
            vfloat sum = load_f32(results + r * STRIP + c);
            if (block->resumes) sum += load_f32(saved + c);
            store_f32(block->epilogue ? results + r * STRIP + c : saved + c, sum);
        }
    }
    tile.row += block->tile.row;
    tile.column += block->tile.column;
    if (block->epilogue) FINISH(block->epilogue, results, STRIP, tile);
}

static void multiply(const struct gemm_block *block) {
    _Alignas(vfloat) float results[ROWS * STRIP] = {0};
    for (size_t column = 0; column < block->tile.columns; column += STRIP) {
        for (size_t row = 0, rows; row < block->tile.rows; row += rows) {
            rows = group_rows(block->tile.rows - row, ROWS, 1);
            halfk_tile tile = {row, column, rows, smaller(STRIP, block->tile.columns - column)};
            sum_strip(block, tile, results);
            deliver_strip(block, tile, results);
        }
    }
}

const struct gemm_method KERNEL(dot_gemm) = {
    .row_step = ROWS,
    .column_step = STRIP,
    .row_padding = 1,
    .depth_padding = CHUNK,
    .depth = 1024,
    .products_in_cycle = LANES,
    .pack_a = pack_a,
    .multiply = multiply,
};
