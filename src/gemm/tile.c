#include "tile.h"

#include "arguments.h"
#include "packed_b.h"
#include "staging.h"

enum { MOST_CACHED_WEIGHTS = 4 << 20 };

struct product {
    const struct kernels *kernels;
    const struct gemm_plan *plan;
    halfk_matrix a, b; /* with their strides set */
    size_t k;
    char *scratch;
};

/* Makes `part` of A row-major fp16. This and pack_a are the seam where a convolution would gather its
 * patches. */
static struct halves stage_a(const struct product *p, halfk_tile part) {
    halfk_f16 *staged = (halfk_f16 *)(p->scratch + p->plan->staged_a);
    if (p->a.layout == HALFK_ROW_MAJOR) return as_halves(p->kernels, p->a, part, staged);

    halfk_f16 room[STAGED_HALVES];
    size_t step = p->a.type == HALFK_F32 ? STAGED_HALVES / staged_rows(p->plan->method) : part.columns;
    for (size_t k = 0; k < part.columns; k += step) {
        halfk_tile stored = {part.column + k, part.row, smaller(step, part.columns - k), part.rows};
        struct halves piece = as_halves(p->kernels, p->a, stored, room);
        p->kernels->packing->transpose((const char *)piece.data, piece.ld * sizeof *staged, stored.rows,
                                       stored.columns, (char *)(staged + k), part.columns * sizeof *staged);
    }
    return (struct halves){staged, part.columns};
}

/* `part` is a tile's rows, by a range of k. */
static void pack_a(const struct product *p, halfk_tile part) {
    const struct gemm_method *method = p->plan->method;
    size_t row_bytes = round_up_to_power(part.columns, method->depth_padding) * sizeof(float);
    struct range staged = {0};
    struct halves source = {0};
    for (size_t row = 0, rows; row < part.rows; row += rows) {
        rows = group_rows(part.rows - row, method->row_step, method->row_padding);
        if (row + rows > staged.first + staged.count) {
            staged = (struct range){row, smaller(staged_rows(method), part.rows - row)};
            source = stage_a(p, (halfk_tile){part.row + row, part.column, staged.count, part.columns});
        }
        method->pack_a(source.data + (row - staged.first) * source.ld, source.ld, rows, part.columns,
                       p->scratch + row * row_bytes);
    }
}

/* For a B that the kernels read where it lies, from a column that starts a panel. */
static struct b_block b_at(const struct product *p, size_t k, size_t column) {
    const char *data = p->b.data;
    if (p->b.layout == HALFK_PACKED) {
        size_t panel_bytes = p->k * PANEL_ROW_BYTES;
        return (struct b_block){data + PACKED_HEADER_BYTES + column / PANEL * panel_bytes +
                                    k * PANEL_ROW_BYTES,
                                PANEL_ROW_BYTES, panel_bytes};
    }
    size_t half = sizeof(halfk_f16), row_bytes = p->b.ld * half;
    if (p->b.layout == HALFK_TRANSPOSED)
        return (struct b_block){data + column * row_bytes + k * half, half, row_bytes};
    return (struct b_block){data + k * row_bytes + column * half, row_bytes, PANEL_ROW_BYTES};
}

/* Multiplies the block's columns from `first` on, packing them a few strips at a time. */
static void multiply_staged(const struct product *p, struct gemm_block block, size_t k, size_t first) {
    char *panels = p->scratch + p->plan->staged_b;
    halfk_tile whole = block.tile;
    float *sums = block.sums;
    block.b = (struct b_block){panels, PANEL_ROW_BYTES, block.depth * PANEL_ROW_BYTES};
    block.next_b = panels;
    for (size_t column = first; column < whole.columns; column += STAGED_COLUMNS) {
        block.tile.column = whole.column + column;
        block.tile.columns = smaller(STAGED_COLUMNS, whole.columns - column);
        block.sums = sums ? sums + column : NULL;
        halfk_pack_panels(p->kernels, p->b,
                          (halfk_tile){k, block.tile.column, block.depth, block.tile.columns}, panels,
                          block.b.panel_stride);
        p->plan->method->multiply(&block);
    }
}

static void multiply(const struct product *p, struct gemm_block *block, size_t k) {
    size_t columns = block->tile.columns, direct = p->plan->b_source == B_STAGED ? 0 : columns;
    if (p->b.layout == HALFK_ROW_MAJOR) direct -= direct % p->plan->method->column_step;
    if (direct > 0) {
        block->tile.columns = direct;
        block->b = b_at(p, k, block->tile.column);
        block->next_b = b_at(p, block->epilogue ? 0 : k + block->depth, block->tile.column).data;
        p->plan->method->multiply(block);
        block->tile.columns = columns;
    }
    if (direct < columns) multiply_staged(p, *block, k, direct);
}

static struct epilogue epilogue_of(const halfk_gemm_args *args) {
    return (struct epilogue){.c = args->c,
                             .bias = args->bias,
                             .residual = args->residual,
                             .ldc = or_default(args->ldc, args->n),
                             .ldr = or_default(args->ldr, args->n),
                             .c_type = args->c_type,
                             .bias_type = args->bias_type,
                             .residual_type = args->residual_type,
                             .alpha = args->alpha ? *args->alpha : 1,
                             .beta = args->beta,
                             .activation = args->activation};
}

static void finish_zeros(const struct kernels *kernels, const struct epilogue *epilogue, halfk_tile tile) {
    static const float zeros[8 * SUMS_STEP];
    for (size_t done = 0; done < tile.columns; done += COUNT_OF(zeros)) {
        halfk_tile piece = {tile.row, tile.column + done, tile.rows,
                            smaller(COUNT_OF(zeros), tile.columns - done)};
        kernels->finish(epilogue, zeros, 0, piece);
    }
}

void halfk_compute_tile(const struct kernels *kernels, const halfk_gemm_args *args,
                        const struct gemm_plan *plan, halfk_tile tile, void *scratch) {
    const struct epilogue epilogue = epilogue_of(args);
    struct product p = {kernels, plan, args->a, args->b, args->k, scratch};
    p.a.ld = stride_of(args->a, args->m, args->k);
    p.b.ld = stride_of(args->b, args->k, args->n);
    bool b_is_far = args->b.layout == HALFK_PACKED && args->n * args->k > MOST_CACHED_WEIGHTS;
    if (args->k == 0) finish_zeros(kernels, &epilogue, tile);
    for (size_t k = 0; k < args->k; k += plan->depth) {
        struct gemm_block block = {.a = scratch,
                                   .b = {NULL, 0, 0},
                                   .next_b = NULL,
                                   .b_is_far = b_is_far,
                                   .tile = tile,
                                   .depth = smaller(plan->depth, args->k - k),
                                   .sums = plan->sums_stride ? (float *)(p.scratch + plan->sums) : NULL,
                                   .sums_stride = plan->sums_stride,
                                   .resumes = k > 0,
                                   .epilogue = args->k - k <= plan->depth ? &epilogue : NULL,
                                   .workspace = p.scratch + plan->workspace};
        pack_a(&p, (halfk_tile){tile.row, k, tile.rows, block.depth});
        multiply(&p, &block, k);
    }
    if (args->on_tile) args->on_tile(args->on_tile_context, tile);
}
