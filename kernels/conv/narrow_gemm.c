/* The FMA method for strips of one or two vectors, on AVX-512 cores that run out of instructions before they
 * run out of multipliers there. Each FMA broadcasts its own value of A, at a fixed offset from its row's
 * pointer. The operands and the sums' bits are the FMA method's. */
#include "contract.h"
#include "gemm/cursor.h"
#include "gemm/packed_a.h"
#include "gemm/quick_epilogue.h"

enum { ROWS = 8, WIDEST = 2 };

/* Some columns of a block, whose B has been widened to [k][vectors]. */
struct strip {
    const struct gemm_block *block;
    size_t column, columns;
    const vfloat *b;
    bool finishes_quickly;
};

/* In assembly, or the compiler would broadcast once for both vectors, at the price of an instruction. */
INLINE vfloat add_broadcast_product(vfloat sum, const float *a, vfloat b) {
    __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
    return sum;
}

INLINE void add_value(const size_t vectors, vfloat *sums, const float *const *rows, const vfloat *b,
                      const size_t k) {
    UNROLLED (i, ROWS * vectors)
        sums[i] = add_broadcast_product(sums[i], rows[i / vectors] + k, b[k * vectors + i % vectors]);
}

INLINE void move_rows(const float **rows, ptrdiff_t values) {
    UNROLLED (r, ROWS) {
        rows[r] += values;
        OPAQUE(rows[r]);
    }
}

/* `rows` start at the first segment. */
INLINE void add_segments(const size_t vectors, vfloat *sums, const float **rows, const struct strip *strip) {
    const struct gemm_block *block = strip->block;
    const size_t rest = block->depth % STEP_DEPTH, whole = block->depth - rest;
    const vfloat *b = strip->b;
    for (const size_t *offset = block->segment_offsets;; offset++) {
        ROLLED for (const vfloat *end = b + whole * vectors; b != end; b += STEP_DEPTH * vectors) {
            UNROLLED (k, STEP_DEPTH) add_value(vectors, sums, rows, b, k);
            move_rows(rows, STEP_DEPTH);
        }
        UNROLLED (k, STEP_DEPTH - 1)
            if (k < rest) add_value(vectors, sums, rows, b, k);
        if (offset + 1 == block->segment_offsets + block->segments) return;
        b += rest * vectors;
        move_rows(rows, (ptrdiff_t)(offset[1] - offset[0]) / (ptrdiff_t)sizeof(float) - (ptrdiff_t)whole);
    }
}

/* A short last tile repeats its last row. */
INLINE void run_tile(const size_t vectors, const struct strip *strip, size_t first) {
    const struct gemm_block *block = strip->block;
    const size_t height = smaller(ROWS, block->tile.rows - first);
    const struct saved_sums saved = {block->sums + first * block->sums_stride + strip->column,
                                     block->sums_stride};
    const char *a = block->a + block->segment_offsets[0];
    const float *rows[ROWS];
    vfloat sums[ROWS * WIDEST];
    if (block->row_offsets)
        UNROLLED (r, ROWS) rows[r] = (const void *)(a + block->row_offsets[first + smaller(r, height - 1)]);
    else
        UNROLLED (r, ROWS) rows[r] = (const void *)(a + (first + smaller(r, height - 1)) * block->a_stride);
    UNROLLED (i, ROWS * vectors) sums[i] = splat(0);
    if (block->resumes)
        UNROLLED (i, ROWS * vectors)
            sums[i] = load_f32(saved_at(saved, smaller(i / vectors, height - 1), i % vectors));

    add_segments(vectors, sums, rows, strip);

    const halfk_tile tile = {block->tile.row + first, block->tile.column + strip->column, height,
                             strip->columns};
    if (strip->finishes_quickly && height == ROWS) {
        finish_quickly(block->epilogue, sums, ROWS, vectors, tile.columns - (vectors - 1) * LANES, tile.row,
                       tile.column);
        return;
    }
    UNROLLED (i, ROWS * vectors)
        store_f32(saved_at(saved, smaller(i / vectors, height - 1), i % vectors), sums[i]);
    if (block->epilogue) KERNEL(finish)(block->epilogue, saved.data, saved.stride, tile);
}

INLINE void run_strip(const size_t vectors, const struct strip *strip) {
    const struct gemm_block *block = strip->block;
    const char *panels = block->b.data + strip->column / PANEL * block->b.panel_stride;
    vfloat *widened = block->workspace;
    for (size_t k = 0; k < block->segments * block->depth; k++, panels += PANEL_ROW_BYTES)
        UNROLLED (v, vectors) *widened++ = load_f16(panels + v * block->b.panel_stride);
    for (size_t first = 0; first < block->tile.rows; first += ROWS) run_tile(vectors, strip, first);
}

/* It needs the block's `sums` and segment_offsets, and a B that is in panels. */
static void multiply(const struct gemm_block *block) {
    NOTE_RUN(narrow_gemm);
    struct strip strip = {block, .b = block->workspace,
                          .finishes_quickly = block->epilogue && only_adds(block->epilogue)};
    for (; strip.column < block->tile.columns; strip.column += strip.columns) {
        strip.columns = smaller(WIDEST * LANES, block->tile.columns - strip.column);
        if (strip.columns > LANES)
            run_strip(WIDEST, &strip);
        else
            run_strip(1, &strip);
    }
}

/* The GEMM's FMA tile is at its best four vectors wide, and this may beat it below that. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    return shape->n <= tuning->narrow_outputs;
}

const struct gemm_method KERNEL(narrow_gemm) = {
    .precisions = ANY_PRECISION,
    .traits = ROUNDS_B,
    .b_form = B_HALVES,
    .pays = pays,
    .row_step = ROWS,
    .column_step = PANEL,
    .strip_columns = WIDEST * LANES,
    .depth_step = LANES,
    .depth_factor = 1,
    .workspace_per_k = WIDEST * sizeof(vfloat),
    .products_in_cycle = 2 * LANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .multiply = multiply,
};
