/* Covers a block with squares of the matrix unit's tiles, each SQUARE_ROWS rows by two panels. A method
 * defines SQUARE_ROWS and b_bytes, includes this, and then defines sum_square. */
#ifndef HALFK_AMX_SQUARES_H
#define HALFK_AMX_SQUARES_H

#include "amx_tiles.h"
#include "squares.h"

enum { SQUARE_COLUMNS = 2 * PANEL, A_TILES = SQUARE_ROWS / TILE_ROWS };

/* Fetches the next strip of B into L2, a little at a time. */
struct prefetcher {
    const char *panels;
    size_t panel_stride;
    size_t offset, end, step;
    size_t lines_per_turn; /* of each panel */
};

/* A tile's rows are one a_stride apart, so it also holds whatever lies between a block's rows, such as a
 * convolution's padding. `slots` says where in the tiles each of the square's rows is. */
struct square {
    const struct gemm_block *block;
    size_t row, rows, column, columns;
    const char *a[A_TILES]; /* NULL if the rows end before it */
    const uint8_t *slots;
    const char *b;
    struct prefetcher *ahead;
};

/* Sets each row of `sums` to that of `before` plus its products. They may be the same. It gives the
 * prefetcher a turn for every PREFETCH_DEPTH values of k. */
INLINE void sum_square(const struct square *square, struct saved_sums before, struct saved_sums sums);

enum { PREFETCH_DEPTH = 16 };

static struct prefetcher plan_prefetch(const struct gemm_block *block, size_t column) {
    size_t next_column = column + SQUARE_COLUMNS, depth = block->segments * block->depth;
    struct prefetcher ahead = {block->b.data + column / PANEL * block->b.panel_stride, block->b.panel_stride,
                               .step = CACHE_LINE};
    if (next_column < block->tile.columns && block->b_is_far) {
        ahead.panels += SQUARE_COLUMNS / PANEL * ahead.panel_stride;
        ahead.end = block->segments * b_bytes(block->depth);
    } else if (block->next_b.data) {
        /* Each strip takes its own columns of the next block, or the last strip takes the first ones. */
        size_t wanted = block->b_is_far ? 0 : column;
        ahead.panel_stride = block->next_b.panel_stride;
        ahead.panels = block->next_b.data + wanted / PANEL * ahead.panel_stride;
        ahead.step = larger(block->next_b.k_stride, CACHE_LINE);
        ahead.end = depth * block->next_b.k_stride * 33 / 32; /* with room for scales */
    }
    size_t turns = divide_up(depth, PREFETCH_DEPTH) * divide_up(block->tile.rows, SQUARE_ROWS);
    ahead.lines_per_turn = divide_up(ahead.end, turns * ahead.step);
    return ahead;
}

INLINE void prefetch_turns(struct prefetcher *ahead, size_t turns) {
    size_t end = smaller(ahead->end, ahead->offset + turns * ahead->lines_per_turn * ahead->step);
    size_t offset = ahead->offset;
    for (; offset < end; offset += ahead->step)
        UNROLLED (p, SQUARE_COLUMNS / PANEL) prefetch_to_l2(ahead->panels, offset + p * ahead->panel_stride);
    ahead->offset = offset;
}

/* Takes as many rows, from square->row on, as the tiles can reach. */
INLINE void gather_rows(struct square *square, uint8_t *slots) {
    static const uint8_t in_order[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                       16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    const struct gemm_block *block = square->block;
    const size_t *offsets = block->row_offsets, first = square->row, end = block->tile.rows;
    size_t row = first;
    UNROLLED (t, A_TILES) {
        square->a[t] = NULL;
        if (row == end) continue;
        size_t offset = offsets ? offsets[row] : row * block->a_stride;
        square->a[t] = block->a + offset;
        if (!offsets) row = smaller(row + TILE_ROWS, end);
        for (size_t slot = 0; offsets && slot < TILE_ROWS && row < end; slot++, offset += block->a_stride)
            if (offsets[row] == offset) slots[row++ - first] = (uint8_t)(t * TILE_ROWS + slot);
    }
    square->rows = row - first;
    square->slots = offsets ? slots : in_order;
}

/* A strip's rows of C are too far apart for the CPU to fetch them ahead. */
INLINE void prefetch_outputs(const struct epilogue *e, halfk_tile tile) {
    for (size_t r = tile.row; r < tile.row + tile.rows; r++) {
        prefetch_to_l1(e->c, (r * e->ldc + tile.column + PANEL) * size_of(e->c_type));
        if (e->residual)
            prefetch_to_l1(e->residual, (r * e->ldr + tile.column + PANEL) * size_of(e->residual_type));
    }
}

INLINE void run_square(const struct square *square) {
    const struct gemm_block *block = square->block;
    const halfk_tile place = {square->row, square->column, square->rows, square->columns};
    _Alignas(CACHE_LINE) float room[SQUARE_ROWS * SQUARE_COLUMNS];
    const struct square_sums sums = sums_of_square(block, place, (struct saved_sums){room, SQUARE_COLUMNS});
    if (block->epilogue) prefetch_outputs(block->epilogue, place_in_c(block, place));
    sum_square(square, sums.before, sums.after);
    finish_square(block, place, sums.after);
}

/* Padding takes as long as real values do. */
INLINE bool is_mostly_filled(const struct gemm_shape *shape, size_t chunk) {
    double rows = (double)shape->m / (double)round_up_to_power(shape->m, TILE_ROWS);
    return rows * (double)shape->k >= 0.7 * (double)round_up_to_power(shape->k, chunk);
}

/* The tiles are configured and released here, since other code may use them between any two blocks. */
static void multiply(const struct gemm_block *block) {
    NOTE_RUN(METHOD);
    uint8_t slots[SQUARE_ROWS];
    configure_tiles();
    for (size_t column = 0; column < block->tile.columns; column += SQUARE_COLUMNS) {
        struct prefetcher ahead = plan_prefetch(block, column);
        struct square square = {.block = block,
                                .column = column,
                                .columns = smaller(SQUARE_COLUMNS, block->tile.columns - column),
                                .b = block->b.data + column / PANEL * block->b.panel_stride,
                                .ahead = &ahead};
        for (; square.row < block->tile.rows; square.row += square.rows) {
            gather_rows(&square, slots);
            run_square(&square);
        }
    }
    release_tiles();
}

#endif
