/* A GEMM method for so few columns that they would leave much of a panel idle. Its lanes run along k instead,
 * so it takes columns four at a time, and adds up each sum's lanes at the end.
 *
 * A's rows are the FMA method's. A panel of B is halves, [k / LANES][PANEL][LANES], padded with zeros. */
#include "contract.h"
#include "gemm/packed_a.h"

#include <string.h>

enum {
    ROWS = REGISTERS >= 32 ? 6 : 3,
    COLUMN_BYTES = LANES * sizeof(halfk_f16), /* in one step of k */
    STEP_BYTES = PANEL * COLUMN_BYTES
};

static size_t b_bytes(size_t depth) { return divide_up(depth, LANES) * STEP_BYTES; }

static bool pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    (void)type;
    for (size_t panel = 0; panel < panels; panel++, packed += panel_stride, b.data += b.panel_stride) {
        memset(packed, 0, b_bytes(depth));
        for (size_t k = 0; k < depth; k++) {
            char *lane = packed + k / LANES * STEP_BYTES + k % LANES * sizeof(halfk_f16);
            ROLLED for (size_t n = 0; n < PANEL; n++) memcpy(
                lane + n * COLUMN_BYTES, b.data + k * b.k_stride + n * sizeof(halfk_f16), sizeof(halfk_f16));
        }
    }
    return true;
}

INLINE void add_step(vfloat sums[ROWS][FEW_OUTPUTS_STEP], const char *const *rows, size_t offset,
                     const char *b) {
    vfloat a[ROWS];
    UNROLLED (r, ROWS) a[r] = load_f32(rows[r] + offset);
    UNROLLED (n, FEW_OUTPUTS_STEP) {
        vfloat column = load_f16(b + n * COLUMN_BYTES);
        UNROLLED (r, ROWS) sums[r][n] = accumulate(sums[r][n], a[r], column);
    }
}

INLINE void run_tile(const struct gemm_block *block, const char *const *rows, size_t height, size_t column,
                     float *saved) {
    const char *b = block->b.data + column / PANEL * block->b.panel_stride + column % PANEL * COLUMN_BYTES;
    vfloat sums[ROWS][FEW_OUTPUTS_STEP];
    UNROLLED (r, ROWS)
        UNROLLED (n, FEW_OUTPUTS_STEP) sums[r][n] = splat(0);
    ASSUME(block->segments > 0);
    ROLLED for (size_t segment = 0; segment < block->segments; segment++) {
        size_t offset = block->segment_offsets[segment], end = offset + a_bytes(block->depth);
        ROLLED do {
            add_step(sums, rows, offset, b);
            b += STEP_BYTES;
        }
        while ((offset += sizeof(vfloat)) < end);
    }
    float totals[ROWS][FEW_OUTPUTS_STEP];
    UNROLLED (r, ROWS) store_four_sums(totals[r], sums[r]);
    for (size_t r = 0; r < height; r++) {
        float *row = saved + r * block->sums_stride + column;
        if (block->resumes)
            UNROLLED (n, FEW_OUTPUTS_STEP) totals[r][n] += row[n];
        memcpy(row, totals[r], sizeof totals[r]);
    }
}

/* It needs the block's `sums` and segment_offsets. A short last tile repeats its last row. */
static void multiply(const struct gemm_block *shared) {
    NOTE_RUN(few_outputs);
    const struct gemm_block block = *shared; /* a copy, which the stores cannot alias */
    for (size_t first = 0; first < block.tile.rows; first += ROWS) {
        size_t height = smaller(ROWS, block.tile.rows - first);
        const char *rows[ROWS];
        UNROLLED (r, ROWS) {
            size_t row = first + smaller(r, height - 1);
            rows[r] = block.a + (block.row_offsets ? block.row_offsets[row] : row * block.a_stride);
        }
        for (size_t column = 0; column < block.tile.columns; column += FEW_OUTPUTS_STEP)
            run_tile(&block, rows, height, column, block.sums + first * block.sums_stride);
    }
    if (block.epilogue) KERNEL(finish)(block.epilogue, block.sums, block.sums_stride, block.tile);
}

const struct gemm_method KERNEL(few_outputs) = {
    .precisions = ANY_PRECISION,
    .traits = ROUNDS_B,
    .b_form = B_PRIVATE,
    .row_step = ROWS,
    .column_step = PANEL,
    .strip_columns = 4 * PANEL,
    .depth_step = LANES,
    .depth_factor = 4,
    .products_in_cycle = 2 * LANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply,
};
