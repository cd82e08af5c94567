/* What a register tile shares with the arithmetic inside it.
 *
 * A method that multiplies in registers defines the names below, and then includes strips.h, which makes
 * `multiply` from them.
 *   vterm, TERM_PARTS        a vector of running sums, and the vectors of floats that it widens to
 *   TILE_ROWS, TILE_VECTORS  the largest tile; a short one may be wider, within SPARE_REGISTERS
 *   STEP_BYTES               of a packed row of A, for each STEP_DEPTH values of k
 *   B_COLUMN_BYTES           from one column of a panel to the next
 *   B_VALUE_BYTES            that each value of B takes
 *   KEEPS_B                  whether loading B is work that is worth doing only once
 *   add_step                 adds STEP_DEPTH values of k, and moves the cursor on
 *   add_rest or PADS_DEPTH   adds fewer than that; or says that both operands are padded to whole steps
 *   RUN, start_run, end_run  only if its sums must go into floats after every RUN values of k
 * An integer method also includes spikes.h first. */
#ifndef HALFK_GEMM_CURSOR_H
#define HALFK_GEMM_CURSOR_H

#include "contract.h"
#include "epilogue/swaths.h"

enum { STEP_DEPTH = 4, MOST_ROWS = 8, MOST_VECTORS = 8 };

/* The scalar set is there to be right everywhere, and small. */
enum { IS_PORTABLE = LANES == 4 && REGISTERS == 16 };

/* The first tile of a strip may keep B, once converted, in the workspace, for the tiles below it. */
enum b_use { READ_B, READ_AND_KEEP_B, USE_KEPT_B };

/* These are constants wherever a tile is inlined. */
struct tile_shape {
    size_t rows, vectors;
    enum b_use b_use;
};

/* Where a tile is in its operands. */
struct tile_cursor {
    const char *rows[MOST_ROWS]; /* of A */
    size_t a;                    /* the offset into each of those */
    const char *b;               /* in the strip's first panel */
    size_t k_stride, panel_stride;
    vfloat *kept;
    /* What an arithmetic with scales needs at the end of a run. */
    size_t a_scale;
    const char *b_scales;
};

/* Sums in memory. A stride of 0 repeats one row. */
struct saved_sums {
    float *data;
    size_t stride;
};

/* A word of A in every lane. On Zen 4, broadcasting it as a float would take an arithmetic pipe. */
INLINE vint broadcast_word(const char *address) {
    int32_t word;
    __builtin_memcpy(&word, address, sizeof word);
    return (vint){0} + word;
}

INLINE size_t segment_offset(const struct gemm_block *block, size_t segment) {
    return block->segment_offsets ? block->segment_offsets[segment] : 0;
}

INLINE const char *start_of_row(const struct gemm_block *block, size_t row) {
    return block->a + (block->row_offsets ? block->row_offsets[row] : row * block->a_stride);
}

INLINE float *saved_at(struct saved_sums sums, size_t row, size_t vector) {
    return sums.data + row * sums.stride + vector * LANES;
}

#endif
