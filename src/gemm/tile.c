#include "tile.h"

#include "blocks.h"
#include "vector/contract.h"

/* ---- A narrow C, whose sums come a few whole rows at a time, with no gaps ---- */

enum { NARROW_SUMS = 3 * PANEL * PANEL };

struct narrow_output {
    const halfk_gemm_args *args;
    finish_kernel *finish;
    size_t rows_at_once;
    bool is_flat; /* C's rows adjoin, so the epilogue can take them as one, and fill its vectors */
    _Alignas(CACHE_LINE) float sums[NARROW_SUMS + SUMS_STEP];
    float repeated_bias[NARROW_SUMS];
};

INLINE void start_narrow(struct narrow_output *out, const struct gemm_plan *plan, const halfk_gemm_args *args,
                         size_t rows) {
    size_t n = args->n;
    ASSUME(n > 0);
    out->args = args;
    out->finish = select_finish(*plan->target);
    out->rows_at_once = rows * n <= NARROW_SUMS ? rows : NARROW_SUMS / PANEL / n * PANEL;
    out->is_flat = or_default(args->ldc, n) == n && (!args->residual || or_default(args->ldr, n) == n) &&
                   (!args->gate || or_default(args->ldg, n) == n);
    if (!out->is_flat || !args->bias) return;
    size_t row_bytes = n * size_of(args->bias_type), bytes = out->rows_at_once * row_bytes;
    char *bias = memcpy(out->repeated_bias, args->bias, row_bytes);
    for (size_t done = row_bytes; done < bytes; done *= 2)
        memcpy(bias + done, bias, smaller(done, bytes - done));
}

INLINE void finish_narrow(const struct narrow_output *out, size_t row, size_t rows) {
    struct epilogue e = epilogue_of(out->args);
    size_t n = out->args->n;
    if (!out->is_flat) {
        out->finish(&e, out->sums, n, (halfk_tile){row, 0, rows, n});
        return;
    }
    e = epilogue_from_row(e, row);
    if (e.bias) e.bias = out->repeated_bias;
    out->finish(&e, out->sums, 0, (halfk_tile){0, 0, 1, rows * n});
}

/* ---- The routes ---- */

/* For a route that packs nothing, whose B is transposed only if it is one column. */
INLINE size_t row_stride_of_b(const struct gemm_problem *p) {
    return p->b.layout == HALFK_TRANSPOSED ? 1 : p->b.ld;
}

INLINE void multiply_small(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t row, size_t rows,
                           void *c, halfk_type c_type) {
    const struct gemm_problem *p = &plan->problem;

    const void *a = element_at(args->a.data, p->a.type, row * p->a.ld);
    const struct small_gemm_kernel *kernel = plan->choice->kernel;
    kernel->multiply(&(struct small_product){rows, p->n, p->k, p->a.ld, row_stride_of_b(p), a,
                                             values_of_b(args), c, p->a.type, p->b.type, c_type, p->rounds});
}

/* Whether C is just the sums, with no gaps. */
INLINE bool is_plain(const halfk_gemm_args *args) {
    return !args->alpha && args->beta == 0 && !args->bias && !args->residual && !args->gate &&
           args->activation.kind == HALFK_IDENTITY && (args->ldc == 0 || args->ldc == args->n);
}

NOINLINE void by_small_rows(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t first,
                            size_t count) {
    struct narrow_output out;
    start_narrow(&out, plan, args, count);
    for (size_t row = first, end = first + count; row < end; row += out.rows_at_once) {
        size_t rows = smaller(out.rows_at_once, end - row);
        multiply_small(plan, args, row, rows, out.sums, HALFK_F32);
        finish_narrow(&out, row, rows);
    }
}

NOINLINE void by_shallow(const struct gemm_plan *plan, const halfk_gemm_args *args, const halfk_tile *tile) {
    const struct gemm_problem *p = &plan->problem;
    const struct shallow_gemm_kernel *kernel = plan->choice->kernel;
    const struct epilogue epilogue = epilogue_of(args);
    const size_t size = size_of(p->b.type);
    struct b_block b = {values_of_b(args), row_stride_of_b(p) * size, (p->form ? p->k : 1) * PANEL * size};
    kernel->multiply(&(struct shallow_product){args->a.data, p->a.ld, p->k, b, p->a.type, p->b.type,
                                               p->rounds, floats_of_b(args, p->lifts),
                                               floats_of_b(args, p->scales), tile, &epilogue});
}

NOINLINE void by_dots(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t first, size_t count) {
    const struct vector_kernels *vectors = plan->choice->kernel;
    const struct gemm_problem *p = &plan->problem;
    float sums[2 * SUMS_STEP] = {0};
    for (size_t r = 0; r < count; r++) {
        for (size_t c = 0; c < p->n; c++) {
            const void *row = element_at(args->a.data, p->a.type, (first + r) * p->a.ld);
            const void *column = element_at(values_of_b(args), p->b.type, c * p->b.ld);
            sums[r * p->n + c] = p->a.type == HALFK_F16 ? vectors->dot_f16(row, column, p->k)
                                                        : vectors->dot_f32(row, column, p->k);
        }
    }
    const struct epilogue epilogue = epilogue_of(args);
    select_finish (*plan->target)(&epilogue, sums, p->n, (halfk_tile){first, 0, count, p->n});
}

NOINLINE void by_zeros(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t first,
                       size_t count) {
    static const float zeros[8 * SUMS_STEP];
    const struct epilogue epilogue = epilogue_of(args);
    for (size_t done = 0; done < args->n; done += COUNT_OF(zeros))
        select_finish (*plan->target)(
            &epilogue, zeros, 0, (halfk_tile){first, done, count, smaller(COUNT_OF(zeros), args->n - done)});
}

/* `sums` is the transpose of these rows of the caller's C. */
NOINLINE void finish_swapped(const struct gemm_plan *plan, const halfk_gemm_args *args, const float *sums,
                             size_t first, size_t count) {
    enum { FEW_COLUMNS = 6 }; /* do not pay for transposing whole vectors */
    const size_t n = args->n;
    struct narrow_output out;
    start_narrow(&out, plan, args, count);
    for (size_t done = 0; done < count; done += out.rows_at_once) {
        size_t rows = smaller(out.rows_at_once, count - done);
        if (n == 1) memcpy(out.sums, sums + done, rows * sizeof(float));
        if (n > FEW_COLUMNS)
            halfk_copy_as_rows(*plan->target,
                               (halfk_matrix){sums + done, plan->sums_stride, HALFK_F32, HALFK_TRANSPOSED},
                               (halfk_tile){0, 0, rows, n}, HALFK_F32, out.sums, n);
        for (size_t c = 0; n > 1 && n <= FEW_COLUMNS && c < n; c++) {
            const float *column = sums + c * plan->sums_stride + done;
            for (size_t r = 0; r < rows; r++) out.sums[r * n + c] = column[r];
        }
        finish_narrow(&out, first + done, rows);
    }
}

NOINLINE void by_blocks(const struct gemm_plan *plan, const halfk_gemm_args *args, const halfk_tile *tile,
                        const struct packed_rows *packed_a, char *scratch) {
    const struct gemm_problem *p = &plan->problem;
    if (!p->is_swapped) {
        struct epilogue epilogue = epilogue_of(args);
        epilogue.scales = floats_of_b(args, p->scales);
        halfk_multiply_blocks(
            plan, &(struct gemm_data){args->a.data, values_of_b(args), floats_of_b(args, p->lifts), packed_a},
            tile, &epilogue, scratch);
        return;
    }
    halfk_multiply_blocks(plan, &(struct gemm_data){values_of_b(args), args->a.data, NULL, NULL}, tile, NULL,
                          scratch);
    finish_swapped(plan, args, (const float *)(scratch + plan->sums), tile->column, tile->columns);
}

void halfk_compute_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index,
                        const struct packed_rows *packed_a, void *scratch) {
    const halfk_tile tile = planned_tile(plan, index);
    if (plan->route == BY_BLOCKS)
        by_blocks(plan, args, &tile, packed_a, scratch);
    else if (plan->route == BY_SMALL_ROWS && is_plain(args))
        multiply_small(plan, args, tile.row, tile.rows, output_at(args->c, args->c_type, tile.row * args->n),
                       args->c_type);
    else if (plan->route == BY_SMALL_ROWS)
        by_small_rows(plan, args, tile.row, tile.rows);
    else if (plan->route == BY_SHALLOW)
        by_shallow(plan, args, &tile);
    else if (plan->route == BY_DOTS)
        by_dots(plan, args, tile.row, tile.rows);
    else
        by_zeros(plan, args, tile.row, tile.rows);
    if (args->on_tile)
        args->on_tile(args->on_tile_context, plan->problem.is_swapped ? transposed_tile(tile) : tile);
}
