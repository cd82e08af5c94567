/* GEMM by FMA: covers a block with register tiles, strip of columns by strip. */
#include "gemm_tile.h"

/* A strip is whole panels, or whole vectors where those are wider. The scalar set's tiles are narrower still.
 */
enum { NARROW = REGISTERS < 32 && LANES < 8 ? 2 : (PANEL + TERM_LANES - 1) / TERM_LANES };

/* The most vectors that fit the registers beside `rows` rows, with their share of B and of A. */
INLINE size_t widest(const size_t rows) {
    size_t fit = GEMM_LANES > 1 ? (REGISTERS - 2 - rows) / rows : (REGISTERS - 1) / (rows + 1);
    if (rows == 1) fit = MOST_VECTORS; /* B's vectors are used once, and need not stay */
    return smaller(fit, MOST_VECTORS) / NARROW * NARROW;
}

/* Besides the widest tile, each height has this one and the NARROW one, for the last columns. */
INLINE size_t middling(const size_t rows) { return smaller(2 * NARROW, widest(rows)); }

INLINE void run_tile_of_width(const size_t rows, const size_t widest_rows, size_t vectors,
                              const enum b_use b_use, const struct tile_job *job) {
    if (vectors == widest(widest_rows))
        run_tile((struct tile_shape){rows, widest(widest_rows), b_use}, job);
    else if (vectors == middling(widest_rows))
        run_tile((struct tile_shape){rows, middling(widest_rows), b_use}, job);
    else
        run_tile((struct tile_shape){rows, NARROW, b_use}, job);
}

NOINLINE void run_converting_tile(size_t rows, size_t vectors, const struct tile_job *job) {
    UNROLL for (size_t height = 1; height <= GEMM_ROWS; height++) if (rows == height)
        run_tile_of_width(height, height, vectors, CONVERT_B, job);
}

NOINLINE void run_keeping_tile(size_t rows, size_t vectors, const struct tile_job *job) {
    UNROLL for (size_t height = GEMM_ROWS / 2 + 1; height <= GEMM_ROWS; height++) if (rows == height)
        run_tile_of_width(height, GEMM_ROWS, vectors, CONVERT_AND_KEEP_B, job);
}

NOINLINE void run_reusing_tile(size_t rows, size_t vectors, const struct tile_job *job) {
    UNROLL for (size_t height = (GEMM_ROWS + 1) / 2; height <= GEMM_ROWS; height++) if (rows == height)
        run_tile_of_width(height, GEMM_ROWS, vectors, USE_KEPT_B, job);
}

/* The width of the next strip, in vectors, for tiles as wide as those of `rows` rows. */
static size_t strip_vectors(size_t rows, size_t columns_left) {
    size_t readable = round_up(columns_left, PANEL) / TERM_LANES, wide = 0, middle = 0;
    UNROLL for (size_t height = 1; height <= GEMM_ROWS; height++) if (rows == height) wide = widest(height),
                                                                                      middle =
                                                                                          middling(height);
    /* Two middling strips beat a wide one and a narrow one. */
    if (readable >= wide && !(readable == 2 * middle && readable == wide + NARROW)) return wide;
    return readable >= middle ? middle : NARROW;
}

INLINE void aim_at_strip(struct tile_job *job, size_t column, size_t vectors) {
    const struct gemm_block *block = job->block;
    size_t next = column + vectors * TERM_LANES;
    job->column = column;
    job->b = block->b.data + offset_in_b(column, block->b.panel_stride);
    /* A vector that is wider than the last panel reads it twice. */
    job->panel_stride = block->tile.columns - column > PANEL ? block->b.panel_stride : 0;
    job->next_strip =
        next < block->tile.columns ? block->b.data + offset_in_b(next, block->b.panel_stride) : block->next_b;
    job->ahead = 0;
}

static void multiply(const struct gemm_block *block) {
    size_t all_rows = block->tile.rows, padded_depth = round_up(block->depth, CHUNK);
    size_t groups = divide_up(all_rows, GEMM_ROWS), tallest = smaller(all_rows, GEMM_ROWS);
    struct tile_job job = {.block = block,
                           .ahead_step = (uint32_t)(K_STEP * block->b.k_stride) / (uint32_t)groups};
    if (block->epilogue) job.quick = quick_epilogue_of(block->epilogue);

    for (size_t column = 0, vectors; column < block->tile.columns; column += vectors * TERM_LANES) {
        vectors = strip_vectors(tallest, block->tile.columns - column);
        aim_at_strip(&job, column, vectors);
        for (size_t row = 0, rows; row < all_rows; row += rows) {
            rows = group_rows(all_rows - row, GEMM_ROWS, 1);
            job.row = row;
            job.a = (const float *)block->a + row * padded_depth;
            if (groups == 1)
                run_converting_tile(rows, vectors, &job);
            else if (row == 0)
                run_keeping_tile(rows, vectors, &job);
            else
                run_reusing_tile(rows, vectors, &job);
            job.ahead += job.ahead_step * (block->depth / K_STEP);
        }
    }
}

const struct gemm_method KERNEL(gemm) = {
    .row_step = GEMM_ROWS,
    .column_step = TERM_LANES > PANEL ? TERM_LANES : PANEL,
    .row_padding = 1,
    .depth_padding = CHUNK,
    .depth = 512,
    .workspace_per_k = 4 * sizeof(vterm),
    .products_in_cycle = 2 * TERM_LANES,
    .pack_a = pack_a,
    .multiply = multiply,
};
