/* GEMM as dot products, which streams a transposed B in place. It suits a few rows, where turning B into
 * panels would cost as much as the product. */
#include "packed_a.h"
#include "quick_epilogue.h"

enum {
    COLUMNS = 4,
    ROWS = IS_PORTABLE ? 1 : (REGISTERS - 1 - COLUMNS) / COLUMNS,
    STRIP = 16 /* columns that are finished together */
};

/* COLUMNS columns of B. */
struct columns {
    const char *data[COLUMNS];
    halfk_type type;
    bool rounds;
    size_t ahead; /* how far on to prefetch */
};

/* Adds up to a vector of values, from k on. */
INLINE void add_dots(const size_t rows, vfloat *sums, const char *a, size_t a_stride, const struct columns *b,
                     size_t k, size_t count) {
    vfloat columns[COLUMNS];
    UNROLLED (c, COLUMNS) columns[c] = load_rounded(b->type, b->rounds, b->data[c], k, count);
    UNROLLED (r, rows) {
        vfloat row = load_f32(a + r * a_stride + k * sizeof(float));
        UNROLLED (c, COLUMNS) sums[r * COLUMNS + c] = multiply_add(row, columns[c], sums[r * COLUMNS + c]);
    }
}

/* Adds whole cache lines of the columns, and returns how many values those are. */
INLINE size_t add_lines(const size_t rows, const halfk_type type, vfloat *sums, const char *a,
                        size_t a_stride, struct columns b, size_t depth) {
    const size_t line_depth = CACHE_LINE / size_of(type);
    size_t k = 0;
    for (b.type = type; k + line_depth <= depth; k += line_depth) {
        /* The CPU's own prefetcher does better with long columns, if there is little else to do. */
        if (type != HALFK_F32 || rows > 1 || depth < 768)
            UNROLLED (c, COLUMNS) prefetch_to_l2(b.data[c], b.ahead + k * size_of(type));
        UNROLLED_BY (i, line_depth, LANES) add_dots(rows, sums, a, a_stride, &b, k + i, LANES);
    }
    return k;
}

INLINE void run_tile(const size_t rows, const char *a, size_t a_stride, struct columns b, size_t depth,
                     float *results) {
    vfloat sums[ROWS * COLUMNS] = {0};
    size_t k = IS_PORTABLE           ? 0
               : b.type == HALFK_F16 ? add_lines(rows, HALFK_F16, sums, a, a_stride, b, depth)
               : b.type == HALFK_F32 ? add_lines(rows, HALFK_F32, sums, a, a_stride, b, depth)
                                     : add_lines(rows, HALFK_BF16, sums, a, a_stride, b, depth);
    ROLLED for (; k < depth; k += LANES) add_dots(rows, sums, a, a_stride, &b, k, depth - k);
    UNROLLED (r, rows) store_four_sums(results + r * STRIP, sums + r * COLUMNS);
}

/* `tile` lies within the block, and is up to ROWS by STRIP. */
NOINLINE void sum_strip(const struct gemm_block *block, halfk_tile tile, float *results) {
    const char *a = block->a + tile.row * block->a_stride;
    size_t stride = block->b.panel_stride;
    /* The first rows fetch for their own next tile, and the others for the next strip. */
    struct columns b = {.type = block->b_type,
                        .rounds = block->rounds_b,
                        .ahead = larger((tile.row == 0 ? COLUMNS : STRIP) * stride, 4096)};
    for (size_t column = 0; column < tile.columns; column += COLUMNS) {
        for (size_t c = 0; c < COLUMNS; c++) /* the last column stands in for those past it */
            b.data[c] = block->b.data + (tile.column + smaller(column + c, tile.columns - 1)) * stride;
        UNROLLED_FROM (height, 1, ROWS + 1)
            if (tile.rows == height) run_tile(height, a, block->a_stride, b, block->depth, results + column);
    }
}

static void deliver_strip(const struct gemm_block *block, halfk_tile tile, float *results) {
    for (size_t r = 0; (block->resumes || !block->epilogue) && r < tile.rows; r++) {
        float *saved = block->sums + (tile.row + r) * block->sums_stride + tile.column;
        UNROLLED_BY (c, STRIP, LANES) {
            vfloat sum = load_f32(results + r * STRIP + c);
            if (block->resumes) sum += load_f32(saved + c);
            store_f32(block->epilogue ? results + r * STRIP + c : saved + c, sum);
        }
    }
    tile.row += block->tile.row;
    tile.column += block->tile.column;
    if (block->epilogue) finish_tile(block->epilogue, results, STRIP, tile);
}

static void multiply(const struct gemm_block *block) {
    NOTE_RUN(dot_gemm);
    _Alignas(vfloat) float results[ROWS * STRIP] = {0};
    size_t rows = divide_up(block->tile.rows, divide_up(block->tile.rows, ROWS));
    for (size_t column = 0; column < block->tile.columns; column += STRIP) {
        for (size_t row = 0; row < block->tile.rows; row += rows) {
            halfk_tile tile = {row, column, smaller(rows, block->tile.rows - row),
                               smaller(STRIP, block->tile.columns - column)};
            sum_strip(block, tile, results);
            deliver_strip(block, tile, results);
        }
    }
}

/* Each output ends with a sum across a vector, which a long k must pay for. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    return shape->m <= 24 && shape->k > 16 * shape->m;
}

const struct gemm_method KERNEL(dot_gemm) = {
    .precisions = ANY_PRECISION,
    .b_form = B_COLUMNS,
    .pays = pays,
    .row_step = ROWS,
    .column_step = STRIP,
    .strip_columns = STRIP,
    .depth_step = 16,
    .depth_factor = 2,
    .products_in_cycle = LANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .multiply = multiply,
};
