/* Covers a block with register tiles: strip of columns by strip, and down each strip, tile by tile.
 * cursor.h lists what must be defined before this is included. */
#ifndef HALFK_GEMM_STRIPS_H
#define HALFK_GEMM_STRIPS_H

#include "tile.h"

/* A strip's width, in vectors, is a multiple of this: a panel, or a vector where that is wider. */
enum { NARROW = IS_PORTABLE ? TILE_VECTORS : (PANEL + VECTOR_COLUMNS - 1) / VECTOR_COLUMNS };

/* Three vectors of halves would be too rare to be worth their code. */
INLINE bool has_width(const size_t vectors) {
    return vectors % NARROW == 0 && (TERM_PARTS == 1 || vectors != 3);
}

/* A narrow strip is not worth the code, but with four lanes even the widest may be one panel. */
INLINE bool may_keep_b(const size_t vectors) {
    return vectors > NARROW || (LANES == 4 && vectors == TILE_VECTORS);
}

/* A block of very few rows needs wider tiles, to have enough sums in flight. */
INLINE size_t widest(const size_t rows) {
    size_t vectors = TERM_PARTS > 1 && LANES > 4 ? 4 : MOST_VECTORS;
    while (rows * (vectors + SPARE_REGISTERS) + 2 * SPARE_REGISTERS > REGISTERS) vectors /= 2;
    return rows > 2 || IS_PORTABLE ? TILE_VECTORS : larger(vectors, TILE_VECTORS);
}

INLINE void run_tiles(const struct tile_shape shape, size_t count, struct strip *strip) {
    do {
        OPAQUE(strip); /* or what is hoisted out of this loop crowds the one inside */
        run_tile(shape, strip);
    } while (shape.rows == TILE_ROWS && --count > 0);
}

/* Turns a width that is known only now into a constant. */
INLINE void run_tiles_of_width(const size_t rows, size_t vectors, const enum b_use b_use, size_t count,
                               struct strip *strip) {
    UNROLLED_FROM (width, 1, TILE_VECTORS + 1) {
        if (has_width(width) && (b_use == READ_B || may_keep_b(width)) && vectors == width)
            run_tiles((struct tile_shape){rows, width, b_use}, count, strip);
    }
    if (widest(rows) > TILE_VECTORS && vectors > TILE_VECTORS)
        run_tiles((struct tile_shape){rows, widest(rows), b_use}, count, strip);
}

NOINLINE void run_full_tiles(size_t vectors, size_t count, struct strip *strip) {
    run_tiles_of_width(TILE_ROWS, vectors, READ_B, count, strip);
}

NOINLINE void run_full_tiles_keeping_b(size_t vectors, size_t count, struct strip *strip) {
    run_tiles_of_width(TILE_ROWS, vectors, READ_AND_KEEP_B, 1, strip);
    run_tiles_of_width(TILE_ROWS, vectors, USE_KEPT_B, count - 1, strip);
}

NOINLINE void run_short_tile(size_t rows, size_t vectors, struct strip *strip) {
    UNROLLED_FROM (height, 1, TILE_ROWS)
        if (rows == height) run_tiles_of_width(height, vectors, READ_B, 1, strip);
}

/* One short tile alone would leave the multipliers waiting for B, so it evens out with the one before. */
static void run_strip(size_t vectors, struct strip *strip) {
    size_t rows = strip->block->tile.rows, full = rows / TILE_ROWS, rest = rows % TILE_ROWS;
    bool evens_out = full > 0 && rest > 0 && rest <= (TILE_ROWS - 1) / 2;
    full -= evens_out;
    if (KEEPS_B && full > 1 && may_keep_b(vectors) &&
        (IS_PORTABLE || TERM_PARTS > 1 || !strip->block->tuning->free_conversions))
        run_full_tiles_keeping_b(vectors, full, strip);
    else if (full > 0)
        run_full_tiles(vectors, full, strip);
    if (evens_out) run_short_tile((TILE_ROWS + rest + 1) / 2, vectors, strip);
    if (rest > 0) run_short_tile(rows - strip->row, vectors, strip);
    if (strip->waiting_rows > 0) finish_waiting(strip, vectors * VECTOR_COLUMNS);
}

enum { B_ROW_BYTES = PANEL * B_VALUE_BYTES }; /* of a panel, for each value of k */

INLINE bool is_row_major(struct b_block b) { return b.k_stride > B_ROW_BYTES; }

static size_t strip_vectors(const struct gemm_block *block, size_t column) {
    size_t left = round_up(block->tile.columns - column, PANEL) / VECTOR_COLUMNS, wide = TILE_VECTORS;
    UNROLLED_FROM (height, 1, 3)
        if (block->tile.rows == height) wide = widest(height);
    if (is_row_major(block->b) && wide * VECTOR_COLUMNS > 4 * PANEL) wide = TILE_VECTORS;
    if (wide > TILE_VECTORS && left >= wide) return wide;
    if (left > 2 * TILE_VECTORS) return TILE_VECTORS;
    /* The last two strips are as even as can be, since a narrow one is slow. */
    const size_t vectors = round_up(larger(left > TILE_VECTORS ? (left + 1) / 2 : left, 1), NARROW);
    return has_width(vectors) ? vectors : left > vectors ? vectors + 1 : vectors - 1;
}

/* What a stream from beyond the caches needs to have asked for, to hide its latency. */
enum { BYTES_IN_FLIGHT = 8192 };

/* The streams are the panels of the next strip. */
static struct prefetcher prefetch_panels(struct b_block b, size_t depth, size_t tiles) {
    return (struct prefetcher){.start = (uintptr_t)b.data,
                               .step = divide_up(STEP_DEPTH * B_ROW_BYTES, tiles),
                               .stream_stride = b.panel_stride,
                               .end = depth * B_ROW_BYTES};
}

/* The streams are neighbouring rows. Narrow strips that share cache lines start at different ones. */
static struct prefetcher prefetch_rows(struct b_block b, size_t column, size_t depth, size_t tiles) {
    return (struct prefetcher){.start = (uintptr_t)b.data,
                               .offset = column / PANEL % STEP_DEPTH * b.k_stride,
                               .step = divide_up(STEP_DEPTH, tiles) * b.k_stride,
                               .stream_stride = b.k_stride,
                               .end = depth * b.k_stride};
}

static struct prefetcher plan_prefetch(const struct strip *strip, size_t width, size_t tiles) {
    const struct gemm_block *block = strip->block;
    size_t depth = block->segments * block->depth, later = strip->column + width;
    struct b_block b = block->b;
    if (is_row_major(b)) {
        later = strip->column + round_up(BYTES_IN_FLIGHT / B_VALUE_BYTES / smaller(depth, 64), 4 * PANEL);
    } else if (block->tile.rows <= 2) {
        /* With so little to compute, the CPU's own prefetcher does best within the caches. From beyond them,
         * it may need help just ahead in the same panels. */
        if (!block->b_is_far || block->tuning->streams_unaided)
            return (struct prefetcher){.start = (uintptr_t)strip->b};
        struct prefetcher own =
            prefetch_panels((struct b_block){strip->b, b.k_stride, b.panel_stride}, depth, 1);
        own.offset = BYTES_IN_FLIGHT * PANEL / width;
        return own;
    }
    if (later >= block->tile.columns) {
        if (!block->next_b.data) return (struct prefetcher){.start = (uintptr_t)strip->b};
        b = block->next_b;
        later = is_row_major(b) ? later - block->tile.columns : 0;
    }
    struct prefetcher ahead = is_row_major(b)
                                  ? prefetch_rows(b, block->tile.column + strip->column, depth, tiles)
                                  : prefetch_panels(b, depth, tiles);
    ahead.start += later / PANEL * b.panel_stride;
    return ahead;
}

static void multiply(const struct gemm_block *block) {
    NOTE_RUN(METHOD);
    /* The last tiles are short, and so are the wide ones. */
    vfloat waiting[(MOST_WAITING_ROWS + TILE_ROWS) * TILE_VECTORS * TERM_PARTS];
    const size_t tiles = divide_up(block->tile.rows, TILE_ROWS), columns = block->tile.columns;
    struct strip strip;
    strip.block = block;
    strip.fits_registers = block->epilogue && fits_registers(block->epilogue);
    strip.has_spikes = false;
    strip.waiting = (float *)waiting;
    strip.waiting_rows = 0;
    for (size_t column = 0, vectors; column < columns; column += vectors * VECTOR_COLUMNS) {
        vectors = strip_vectors(block, column);
        strip.row = 0;
        strip.column = column;
        strip.b = block->b.data + column / PANEL * block->b.panel_stride + column % PANEL * B_COLUMN_BYTES;
        /* A vector that is wider than the last panel reads it twice. */
        strip.panel_stride = columns - column > PANEL ? block->b.panel_stride : 0;
        strip.ahead = plan_prefetch(&strip, vectors * VECTOR_COLUMNS, tiles);
        run_strip(vectors, &strip);
    }
}

#endif
