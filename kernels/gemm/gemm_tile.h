/* The FMA register tile: a few rows of A against a few vectors of B, over one range of k. */
#ifndef HALFK_GEMM_TILE_H
#define HALFK_GEMM_TILE_H

#include "epilogue/finish.h"
#include "packed_a.h"

/* Converting B takes the same ports as FMA on Intel and Arm cores. So a strip's first tile keeps what it has
 * converted, contiguously, and the other tiles read that. */
enum b_use { CONVERT_B, CONVERT_AND_KEEP_B, USE_KEPT_B };

/* More than eight panels would take more pointers than there are registers. */
enum { MOST_VECTORS = TERM_LANES > PANEL ? 4 : 8, K_STEP = 4 };

struct tile_shape {
    size_t rows, vectors;
    enum b_use b_use;
};

/* One tile's share of a block. */
struct tile_job {
    const struct gemm_block *block;
    struct quick_epilogue quick;
    const float *a;
    const char *b;
    size_t k_stride, panel_stride;
    size_t row, column; /* within the block */
    /* The tiles of a strip share the prefetching of the next. This one starts `ahead` bytes into each panel,
     * and goes on by ahead_step at each K_STEP. */
    const char *next_strip;
    size_t ahead, ahead_step;
};

/* Where a tile is in its operands. */
struct tile_cursor {
    const float *a;
    const char *b;
    vterm *kept;
    size_t k_stride, panel_stride;
};

INLINE size_t offset_in_b(size_t column, size_t panel_stride) {
    return column / PANEL * panel_stride + column % PANEL * sizeof(halfk_f16);
}

INLINE vterm fetch_b(const struct tile_shape shape, const struct tile_cursor *at, size_t v) {
    if (shape.b_use == USE_KEPT_B) return at->kept[v];
    vterm b = load_panel_terms(at->b + offset_in_b(v * TERM_LANES, at->panel_stride), at->panel_stride);
    if (shape.b_use == CONVERT_AND_KEEP_B) at->kept[v] = b;
    return b;
}

INLINE void next_k(const struct tile_shape shape, struct tile_cursor *at) {
    at->a++;
    if (shape.b_use != USE_KEPT_B) at->b += at->k_stride;
    if (shape.b_use != CONVERT_B) at->kept += shape.vectors;
}

/* One value of k. A's values wait in registers while B's vectors pass. */
INLINE void add_step_by_columns(const struct tile_shape shape, vterm *sums, const struct tile_cursor *at,
                                const vfloat *factors, const size_t lane) {
    UNROLLED (v, shape.vectors) {
        vterm b = fetch_b(shape, at, v);
        UNROLLED (r, shape.rows) {
            vterm *sum = &sums[r * shape.vectors + v];
            *sum = add_lane_product(*sum, b, factors[r], lane);
        }
    }
}

/* The other way round, which takes fewer registers in a tall tile. */
INLINE void add_step_by_rows(const struct tile_shape shape, vterm *sums, const struct tile_cursor *at) {
    vterm b[MOST_VECTORS];
    UNROLLED (v, shape.vectors) b[v] = fetch_b(shape, at, v);
    UNROLLED (r, shape.rows) {
        vterm a = (vterm)splat(at->a[r * CHUNK]), *row = sums + r * shape.vectors;
        UNROLLED (v, shape.vectors) row[v] = add_product(row[v], a, b[v]);
    }
}

/* Adds `steps` values of k, which are K_STEP or 1, within a chunk of A. */
INLINE void add_steps(const struct tile_shape shape, vterm *sums, struct tile_cursor *at,
                      const size_t steps) {
    vfloat factors[GEMM_ROWS];
    UNROLLED (step, steps) {
        if (GEMM_LANES == 1 && shape.rows >= shape.vectors) {
            add_step_by_rows(shape, sums, at);
        } else {
            const size_t lane = step % GEMM_LANES;
            UNROLLED (r, shape.rows)
                if (lane == 0)
                    factors[r] =
                        GEMM_LANES == 1 || steps == 1 ? splat(at->a[r * CHUNK]) : load_f32(at->a + r * CHUNK);
            add_step_by_columns(shape, sums, at, factors, lane);
        }
        next_k(shape, at);
    }
}

/* In a row-major B, two panels share a cache line, so they prefetch different rows. */
INLINE size_t row_to_prefetch(size_t column) { return column / PANEL % 2; }

/* With four streams or more and little to compute, the CPU's own prefetcher does best within the caches. From
 * beyond them, it needs help just ahead in the same panels, into L2: on Zen 4, into L1 is worse than none. */
INLINE bool streams_b(const struct tile_shape shape) {
    return shape.b_use == CONVERT_B && shape.rows <= 2 && shape.vectors * TERM_LANES >= 4 * PANEL;
}

INLINE void prefetch_own_panels(const struct tile_shape shape, const struct tile_cursor *at) {
    enum { BYTES_IN_FLIGHT = 8192 };
    const size_t panels = shape.vectors * TERM_LANES / PANEL;
    UNROLLED (panel, panels)
        UNROLLED_BY (line, K_STEP * PANEL_ROW_BYTES, CACHE_LINE)
            prefetch_to_l2(at->b, panel * at->panel_stride + BYTES_IN_FLIGHT / panels + line);
}

INLINE void prefetch_next_strip(const struct tile_shape shape, const struct tile_job *job, size_t offset) {
    UNROLLED_BY (column, shape.vectors * TERM_LANES, PANEL) {
        size_t panel =
            offset + offset_in_b(column, job->panel_stride) + row_to_prefetch(column) * job->k_stride;
        prefetch_to_l2(job->next_strip, panel);
        /* A tile that converts B is the strip's only one, and has two lines to fetch. */
        if (shape.b_use == CONVERT_B) prefetch_to_l2(job->next_strip, panel + job->ahead_step / 2);
    }
}

/* Adds `depth` values of k, from the start of a chunk. */
INLINE void add_run(const struct tile_shape shape, vterm *sums, struct tile_cursor *at,
                    const struct tile_job *job, size_t first_k, size_t depth) {
    size_t ahead = job->ahead + first_k / K_STEP * job->ahead_step;
    ROLLED for (size_t step = 1; step <= depth / K_STEP; step++) {
        if (!streams_b(shape))
            prefetch_next_strip(shape, job, ahead);
        else if (job->block->b_is_far)
            prefetch_own_panels(shape, at);
        ahead += job->ahead_step;
        add_steps(shape, sums, at, K_STEP);
        at->a += step % (CHUNK / K_STEP) == 0 ? (shape.rows - 1) * CHUNK : 0;
    }
    ROLLED for (size_t step = 0; step < depth % K_STEP; step++) add_steps(shape, sums, at, 1);
}

/* fp32 arithmetic goes on from the sums so far. fp16 arithmetic starts each run afresh, and adds it to them.
 */
INLINE void add_block(const struct tile_shape shape, vfloat *sums, const struct tile_job *job) {
    const struct gemm_block *block = job->block;
    struct tile_cursor at = {job->a, job->b, block->workspace, job->k_stride, job->panel_stride};
#if defined(HALF_ARITHMETIC)
    const size_t count = shape.rows * shape.vectors;
    for (size_t k = 0; k < block->depth; k += HALF_RUN) {
        vterm run[REGISTERS];
        UNROLLED (i, count) run[i] = zero_terms();
        add_run(shape, run, &at, job, k, smaller(HALF_RUN, block->depth - k));
        __asm__("" ::"r"(sums) : "memory"); /* the sums wait in memory, and leave the registers to the run */
        UNROLLED (i, count * TERM_PARTS) sums[i] += widen_terms(run[i / TERM_PARTS], i % TERM_PARTS);
    }
#else
    add_run(shape, sums, &at, job, 0, block->depth);
#endif
}

INLINE void run_tile(const struct tile_shape shape, const struct tile_job *job) {
    const struct gemm_block *block = job->block;
    const size_t vectors = shape.vectors * TERM_PARTS, count = shape.rows * vectors;
    size_t stride = block->sums_stride, corner = job->row * stride + job->column;
    vfloat sums[REGISTERS * TERM_PARTS];
    if (block->resumes)
        UNROLLED (i, count)
            sums[i] = load_f32(block->sums + corner + i / vectors * stride + i % vectors * LANES);
    else
        UNROLLED (i, count) sums[i] = splat(0);

    add_block(shape, sums, job);

    if (block->epilogue) {
        finish_registers(block->epilogue, job->quick, sums, shape.rows, vectors, block->tile.row + job->row,
                         block->tile.column + job->column, block->tile.columns - job->column);
    } else {
        float *saved = block->sums + corner;
        UNROLLED (i, count) store_f32(saved + i / vectors * stride + i % vectors * LANES, sums[i]);
    }
}

/* Runs tiles down the strip, and moves the job past them. */
INLINE void run_tiles(const struct tile_shape shape, size_t count, struct tile_job *job) {
    size_t depth = job->block->depth;
    do {
        run_tile(shape, job);
        job->row += shape.rows;
        job->a += shape.rows * round_up_to_power(depth, CHUNK);
        job->ahead += job->ahead_step * (depth / K_STEP);
        if (job->ahead >= depth * job->k_stride) job->ahead = job->ahead_step = 0;
    } while (shape.b_use == USE_KEPT_B && --count > 0);
}

#endif
