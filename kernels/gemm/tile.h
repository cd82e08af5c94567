/* The register tile: a few rows of A against a few vectors of B, over a block's whole range of k.
 * cursor.h lists what must be defined before this is included. */
#ifndef HALFK_GEMM_TILE_H
#define HALFK_GEMM_TILE_H

#include "quick_epilogue.h"

enum { VECTOR_COLUMNS = LANES * TERM_PARTS, MOST_WAITING_ROWS = 4 / TERM_PARTS * TILE_ROWS };

/* The tiles of a strip share the fetching of a later one into L2. At each step a tile asks for a cache line
 * in each of as many streams as it has panels, and moves on. A short tile may be alone, and asks for two. */
struct prefetcher {
    uintptr_t start;                    /* an address, which need not be a valid one */
    size_t offset, step, stream_stride; /* with a step of 0, a short tile fetches nothing */
    size_t end;                         /* of the offsets */
};

/* A strip of a block, and how far down it the tiles have come. */
struct strip {
    const struct gemm_block *block;
    size_t row, column;
    const char *b;
    size_t panel_stride;
    struct prefetcher ahead;
    bool fits_registers; /* the epilogue does */
    bool has_spikes;     /* in the present tile's rows */
    /* The sums of the last few rows, which wait for the epilogue together, since it takes a while to start.
     */
    float *waiting;
    size_t waiting_rows;
};

INLINE void prefetch_step(const struct tile_shape shape, uintptr_t *address, const struct prefetcher *ahead) {
    if (IS_PORTABLE || (shape.rows <= 2 && ahead->step == 0)) return;
    UNROLLED (stream, divide_up(shape.vectors * VECTOR_COLUMNS, PANEL)) {
        prefetch_to_l2(NULL, *address + stream * ahead->stream_stride);
        if (shape.rows < TILE_ROWS)
            prefetch_to_l2(NULL, *address + stream * ahead->stream_stride + CACHE_LINE);
    }
    *address += ahead->step;
    OPAQUE(*address);
}

INLINE void add_terms(const struct tile_shape shape, vterm *sums, struct tile_cursor *at, size_t depth,
                      struct prefetcher *ahead) {
#if defined(PADS_DEPTH)
    depth = round_up_to_power(depth, STEP_DEPTH);
#endif
    const struct prefetcher plan = *ahead;
    uintptr_t address = plan.start + plan.offset;
    ahead->offset += depth / STEP_DEPTH * plan.step;
    ROLLED for (size_t end = at->a + depth / STEP_DEPTH * STEP_BYTES; at->a != end;) {
        prefetch_step(shape, &address, &plan);
        add_step(shape, sums, at);
        OPAQUE(at->a);
    }
#if !defined(PADS_DEPTH)
    add_rest(shape, sums, at, depth % STEP_DEPTH);
#endif
}

INLINE void save_sums(const struct tile_shape shape, const vfloat *sums, struct saved_sums saved) {
    const size_t width = shape.vectors * TERM_PARTS;
    UNROLLED (r, shape.rows) {
        OPAQUE(saved.data);
        UNROLLED (v, width) store_f32(saved_at(saved, 0, v), sums[r * width + v]);
        saved.data += saved.stride;
    }
}

#if defined(RUN)

/* A run has the registers to itself, so the sums of the runs before it wait in `own`. */
INLINE void add_block(const struct tile_shape shape, vfloat *sums, struct tile_cursor *at,
                      struct strip *strip, struct saved_sums before, struct saved_sums own) {
    const struct gemm_block *block = strip->block;
    for (size_t segment = 0, k = 0;; before = own) {
        vterm run[REGISTERS];
        if (k == 0) at->a = segment_offset(block, segment);
        const char *header = at->b;
        start_run(shape, run, at, block->depth - k, k / RUN);
        if (at->b != header) strip->ahead.offset += strip->ahead.step; /* it is as long as a step */
        add_terms(shape, run, at, smaller(RUN, block->depth - k), &strip->ahead);
        end_run(shape, run, at, before, sums);
        k = k + RUN < block->depth ? k + RUN : 0;
        if (k == 0 && ++segment == block->segments) return;
        save_sums(shape, sums, own);
    }
}

#else

/* One chain of additions goes through all of k, so its bits do not depend on how k was cut. */
INLINE void add_block(const struct tile_shape shape, vfloat *sums, struct tile_cursor *at,
                      struct strip *strip, struct saved_sums before, struct saved_sums own) {
    (void)own;
    const struct gemm_block *block = strip->block;
    UNROLLED (i, shape.rows * shape.vectors)
        sums[i] = load_f32(saved_at(before, i / shape.vectors, i % shape.vectors));
    ROLLED for (size_t segment = 0; segment < block->segments; segment++) {
        at->a = segment_offset(block, segment);
        add_terms(shape, sums, at, block->depth, &strip->ahead);
    }
}

#endif

/* Only the tiles that repeat are worth an epilogue of their own. With masks, the last vector may be ragged.
 */
INLINE bool try_quick_epilogue(const struct tile_shape shape, vfloat *sums, const struct strip *strip) {
    if (IS_PORTABLE || TERM_PARTS > 1 || shape.rows < TILE_ROWS || shape.b_use == READ_AND_KEEP_B)
        return false;
    const struct gemm_block *block = strip->block;
    const size_t but_last = (shape.vectors - 1) * LANES, left = block->tile.columns - strip->column;

    if (!strip->fits_registers || strip->waiting_rows > 0 || left < but_last + (HAS_MASKS ? 1 : LANES))
        return false;
    const struct swath swath = {shape.vectors, HAS_MASKS ? smaller(left - but_last, LANES) : LANES};
    finish_in_registers(block->epilogue, sums,
                        (struct tile_rows){shape.rows, swath, block->tile.row + strip->row,
                                           block->tile.column + strip->column, shape.rows});
    return true;
}

NOINLINE void finish_waiting(struct strip *strip, size_t width) {
    const struct gemm_block *block = strip->block;
    const halfk_tile tile = {block->tile.row + strip->row - strip->waiting_rows,
                             block->tile.column + strip->column, strip->waiting_rows,
                             smaller(width, block->tile.columns - strip->column)};
    strip->waiting_rows = 0;
    KERNEL_OF(BASE_SET, finish_at)(block->epilogue, strip->waiting, width, &tile);
}

#if defined(HALFK_GEMM_SPIKES_H)
NOINLINE void look_for_spikes(struct strip *strip, size_t rows) {
    strip->has_spikes = has_spikes(strip->block, (struct range){strip->row, rows});
}

INLINE void add_spikes_of_tile(const struct strip *strip, struct saved_sums sums, size_t rows,
                               size_t vectors) {
    add_spikes(strip->block, (halfk_tile){strip->row, strip->column, rows, vectors * LANES}, sums);
}
#else
#define look_for_spikes(...) (void)0
#define add_spikes_of_tile(...) (void)0
#endif

/* Computes the strip's next rows, and moves on past them. */
INLINE void run_tile(const struct tile_shape shape, struct strip *strip) {
    static const float zeros[MOST_VECTORS * VECTOR_COLUMNS];
    const struct gemm_block *block = strip->block;
    if (block->spill) look_for_spikes(strip, shape.rows);
    struct tile_cursor at = {.b = strip->b,
                             .k_stride = block->b.k_stride,
                             .panel_stride = strip->panel_stride,
                             .kept = block->workspace};
    if (block->row_offsets)
        UNROLLED (r, shape.rows) at.rows[r] = block->a + block->row_offsets[strip->row + r];
    else
        UNROLLED (r, shape.rows) at.rows[r] = block->a + (strip->row + r) * block->a_stride;

    const size_t width = shape.vectors * VECTOR_COLUMNS;
    struct saved_sums own = {strip->waiting + strip->waiting_rows * width, width},
                      before = {(float *)zeros, 0};
    if (block->resumes || !block->epilogue) {
        struct saved_sums blocks = {block->sums + strip->row * block->sums_stride + strip->column,
                                    block->sums_stride};
        if (block->resumes) before = blocks;
        if (!block->epilogue) own = blocks;
    }

    vfloat sums[REGISTERS * TERM_PARTS];
    add_block(shape, sums, &at, strip, before, own);
    if (strip->has_spikes || !try_quick_epilogue(shape, sums, strip)) {
        save_sums(shape, sums, own);
        if (strip->has_spikes) add_spikes_of_tile(strip, own, shape.rows, shape.vectors);
        if (block->epilogue) strip->waiting_rows += shape.rows;
    }
    strip->row += shape.rows;
    if (shape.rows == TILE_ROWS && strip->waiting_rows == MOST_WAITING_ROWS) finish_waiting(strip, width);
    if (strip->ahead.offset >= strip->ahead.end) strip->ahead.offset = strip->ahead.step = 0;
}

#endif
