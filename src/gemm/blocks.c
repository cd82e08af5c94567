#include "blocks.h"

#include "gemm/int16_layout.h"

enum { MOST_CACHED_WEIGHTS = 4 << 20, HALF = sizeof(halfk_f16) };

struct product {
    const struct gemm_plan *plan;
    const struct gemm_method *method;
    const struct gemm_problem *problem;
    const void *a, *b;
    char *scratch;
};

INLINE halfk_matrix matrix_at(const void *data, const struct operand *operand) {
    return (halfk_matrix){data, operand->ld, operand->type, operand->layout};
}

/* `part` is a tile's rows, by a range of k. */
INLINE void pack_a(const struct product *p, halfk_tile part) {
    halfk_matrix a = matrix_at(p->a, &p->problem->a);
    size_t stride = p->plan->a_stride;
    if (a.type == HALFK_F16 && a.layout == HALFK_ROW_MAJOR) {
        p->method->pack_a(element_at(a.data, HALFK_F16, part.row * a.ld + part.column), HALFK_F16, a.ld,
                          part.rows, part.columns, p->scratch, stride);
        return;
    }
    char *staged = p->scratch + p->plan->staged_a;
    for (size_t r = 0; r < part.rows; r += STAGED_ROWS) {
        halfk_tile piece = {part.row + r, part.column, smaller(STAGED_ROWS, part.rows - r), part.columns};
        halfk_copy_as_rows(*p->plan->target, a, piece, staged, piece.columns);
        p->method->pack_a(staged, HALFK_F16, piece.columns, piece.rows, piece.columns,
                          p->scratch + r * stride, stride);
    }
}

/* Where an fp16 or packed B lies, from a column that starts a panel. */
INLINE struct b_block b_at(const struct product *p, size_t k, size_t column) {
    struct operand b = p->problem->b;
    const char *data = p->b;
    if (b.layout == HALFK_ROW_MAJOR)
        return (struct b_block){data + (k * b.ld + column) * HALF, b.ld * HALF, PANEL_ROW_BYTES};
    if (b.layout == HALFK_TRANSPOSED)
        return (struct b_block){data + (column * b.ld + k) * HALF, HALF, b.ld * HALF};
    bool is_int16 = p->problem->b_is_int16;
    size_t panel_bytes = is_int16 ? int16_panel_bytes(p->problem->k) : p->problem->k * PANEL_ROW_BYTES;
    size_t start = is_int16 ? int16_panel_bytes(k) : k * PANEL_ROW_BYTES;
    return (struct b_block){data + column / PANEL * panel_bytes + start, PANEL_ROW_BYTES, panel_bytes};
}

/* The part of B that will be staged next, in the terms of a prefetch, where those can describe it. */
static struct b_block next_to_stage(const struct product *p, size_t k, size_t depth, size_t column) {
    struct operand b = p->problem->b;
    bool is_transposed = b.layout == HALFK_TRANSPOSED;
    if (b.type == HALFK_F32 || column >= p->problem->n || (is_transposed && b.ld != depth))
        return (struct b_block){0};
    struct b_block next = b_at(p, k, column);
    return is_transposed ? (struct b_block){next.data, PANEL_ROW_BYTES, PANEL * next.panel_stride} : next;
}

/* Multiplies the block's columns from `first` on, packing them a strip at a time. */
static void multiply_staged(const struct product *p, struct gemm_block block, size_t k, size_t first) {
    const struct gemm_method *method = p->method;
    char *panels = p->scratch + p->plan->staged_b;
    const halfk_tile whole = block.tile;
    float *sums = block.sums;
    block.b = (struct b_block){panels, PANEL_ROW_BYTES, gemm_panel_bytes(method, block.depth)};
    block.b_is_far = false;
    for (size_t done = first, width; done < whole.columns; done += width) {
        width = whole.columns - done;
        if (width > method->strip_columns + PANEL) width = method->strip_columns;
        size_t column = whole.column + done;
        if (p->problem->b_is_int16)
            method->recode_b(b_at(p, k, column), block.depth, divide_up(width, PANEL), panels,
                             block.b.panel_stride);
        else if (p->problem->b.layout == HALFK_PACKED)
            method->pack_b(b_at(p, k, column), HALFK_F16, block.depth, divide_up(width, PANEL), panels,
                           block.b.panel_stride);
        else
            halfk_pack_b_part(*p->plan->target, method, matrix_at(p->b, &p->problem->b),
                              (halfk_tile){k, column, block.depth, width}, panels, block.b.panel_stride);
        block.tile = (halfk_tile){whole.row, column, whole.rows, width};
        block.sums = sums ? sums + done : NULL;
        block.next_b = next_to_stage(p, k, block.depth, column + width);
        method->multiply(&block);
    }
}

static void multiply(const struct product *p, struct gemm_block *block, size_t k) {
    size_t columns = block->tile.columns, in_place = p->plan->b_source == B_STAGED ? 0 : columns;
    /* Whole steps, or the last vector's sums would run over those of the staged columns. */
    if (p->problem->b.layout == HALFK_ROW_MAJOR) in_place &= -p->method->column_step;
    if (in_place > 0) {
        size_t next_k = k + block->depth < p->problem->k ? k + block->depth : 0;
        block->tile.columns = in_place;
        block->b = b_at(p, k, block->tile.column);
        block->next_b = b_at(p, next_k, block->tile.column);
        p->method->multiply(block);
        block->tile.columns = columns;
    }
    if (in_place < columns) multiply_staged(p, *block, k, in_place);
}

void halfk_multiply_blocks(const struct gemm_plan *plan, const void *a, const void *b, const halfk_tile *tile,
                           const struct epilogue *epilogue, char *scratch) {
    const struct gemm_problem *problem = &plan->problem;
    const struct product p = {plan, plan->choice->kernel, problem, a, b, scratch};
    struct gemm_block block; /* clearing it would take as long as a small product */
    block.a = scratch;
    block.a_stride = plan->a_stride;
    block.row_offsets = block.segment_offsets = NULL;
    block.segments = 1;
    block.b_is_far = problem->n * problem->k > MOST_CACHED_WEIGHTS;
    block.tile = *tile;
    block.sums = plan->sums_stride ? (float *)(scratch + plan->sums) : NULL;
    block.sums_stride = plan->sums_stride;
    block.workspace = scratch + plan->workspace;
    block.tuning = plan->target->tuning;
    for (size_t k = 0; k < problem->k; k += plan->depth) {
        block.depth = smaller(plan->depth, problem->k - k);
        block.resumes = k > 0;
        block.epilogue = problem->k - k <= plan->depth ? epilogue : NULL;
        pack_a(&p, (halfk_tile){tile->row, k, tile->rows, block.depth});
        multiply(&p, &block, k);
    }
}
