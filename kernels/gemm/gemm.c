/* GEMM by FMA: covers a block with register tiles, strip of columns by strip. */
#include "gemm_tile.h"

/* A strip is whole panels, or whole vectors where those are wider. Only the scalar set has half a panel. */
enum {
    PANEL_VECTORS = (PANEL + TERM_LANES - 1) / TERM_LANES,
    NARROW = REGISTERS < 32 && LANES < 8 ? PANEL_VECTORS / 2 : PANEL_VECTORS
};

/* The most vectors that fit the registers beside `rows` rows, with their share of B and of A. */
INLINE size_t widest(const size_t rows) {
    size_t fit = (REGISTERS - 2 - rows) / rows;                           /* by columns */
    if (GEMM_LANES == 1) fit = larger(fit, (REGISTERS - 1) / (rows + 1)); /* by rows */
    return larger(smaller(fit, MOST_VECTORS) / PANEL_VECTORS * PANEL_VECTORS, NARROW);
}

/* Besides the widest tile, each height has this one and the NARROW one, for the last columns. */
INLINE size_t middling(const size_t rows) { return smaller(2 * NARROW, widest(rows)); }

INLINE void run_tiles_of_width(const size_t rows, const size_t widest_rows, size_t vectors,
                               const enum b_use b_use, size_t count, struct tile_job *job) {
    if (vectors == widest(widest_rows))
        run_tiles((struct tile_shape){rows, widest(widest_rows), b_use}, count, job);
    else if (vectors == middling(widest_rows))
        run_tiles((struct tile_shape){rows, middling(widest_rows), b_use}, count, job);
    else
        run_tiles((struct tile_shape){rows, NARROW, b_use}, count, job);
}

NOINLINE void run_converting_tile(size_t rows, size_t vectors, struct tile_job *job) {
    UNROLLED_FROM (height, 1, GEMM_ROWS + 1)
        if (rows == height) run_tiles_of_width(height, height, vectors, CONVERT_B, 1, job);
}

NOINLINE void run_keeping_tile(size_t rows, size_t vectors, struct tile_job *job) {
    UNROLLED_FROM (height, GEMM_ROWS / 2 + 1, GEMM_ROWS + 1)
        if (rows == height) run_tiles_of_width(height, GEMM_ROWS, vectors, CONVERT_AND_KEEP_B, 1, job);
}

NOINLINE void run_reusing_tiles(size_t rows, size_t vectors, size_t count, struct tile_job *job) {
    UNROLLED_FROM (height, (GEMM_ROWS + 1) / 2, GEMM_ROWS + 1)
        if (rows == height) run_tiles_of_width(height, GEMM_ROWS, vectors, USE_KEPT_B, count, job);
}

/* The width of the next strip, in vectors, for tiles as wide as those of `rows` rows. */
static size_t strip_vectors(size_t rows, size_t columns_left) {
    size_t readable = round_up(columns_left, PANEL) / TERM_LANES, wide = 0, middle = 0;
    UNROLLED_FROM (height, 1, GEMM_ROWS + 1) {
        if (rows != height) continue;
        wide = widest(height);
        middle = middling(height);
    }
    /* Two middling strips beat a wide one and a narrow one. */
    if (readable >= wide && !(readable == 2 * middle && readable == wide + NARROW)) return wide;
    return readable >= middle ? middle : NARROW;
}

/* The groups of rows share the prefetching evenly, but in whole rows of a row-major B. */
static size_t prefetch_step(size_t k_stride, size_t groups) {
    ASSUME(groups > 0);
    if (k_stride > CACHE_LINE) return divide_up(K_STEP, groups) * k_stride;
    return (uint32_t)(K_STEP * k_stride) / (uint32_t)groups;
}

INLINE void aim_at_strip(struct tile_job *job, size_t column, size_t vectors, size_t ahead_step) {
    const struct gemm_block *block = job->block;
    size_t next = column + vectors * TERM_LANES;
    job->row = 0;
    job->column = column;
    job->a = block->a;
    job->b = block->b.data + offset_in_b(column, block->b.panel_stride);
    /* A vector that is wider than the last panel reads it twice. */
    job->panel_stride = block->tile.columns - column > PANEL ? block->b.panel_stride : 0;
    job->next_strip =
        next < block->tile.columns ? block->b.data + offset_in_b(next, block->b.panel_stride) : block->next_b;
    job->ahead = row_to_prefetch(column) * job->k_stride;
    job->ahead_step = ahead_step;
}

static void run_strip(size_t all_rows, size_t groups, size_t vectors, struct tile_job *job) {
    run_keeping_tile(group_rows(all_rows, GEMM_ROWS, 1), vectors, job);
    if (groups > 3) run_reusing_tiles(GEMM_ROWS, vectors, groups - 3, job); /* all but the last two */
    while (job->row < all_rows)
        run_reusing_tiles(group_rows(all_rows - job->row, GEMM_ROWS, 1), vectors, 1, job);
}

static void multiply(const struct gemm_block *block) {
    size_t rows = block->tile.rows, groups = divide_up(rows, GEMM_ROWS);
    size_t ahead_step = prefetch_step(block->b.k_stride, groups);
    struct tile_job job; /* clearing it would take as long as a tiny product */
    job.block = block;
    job.k_stride = block->b.k_stride;
    if (block->epilogue) job.quick = quick_epilogue_of(block->epilogue);

    for (size_t column = 0, vectors; column < block->tile.columns; column += vectors * TERM_LANES) {
        vectors = strip_vectors(smaller(rows, GEMM_ROWS), block->tile.columns - column);
        aim_at_strip(&job, column, vectors, ahead_step);
        if (groups == 1)
            run_converting_tile(rows, vectors, &job);
        else
            run_strip(rows, groups, vectors, &job);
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
