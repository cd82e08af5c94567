#include "tile.h"

#include "blocks.h"
#include "vector/contract.h"

/* ---- A narrow C, whose sums come a few whole rows at a time, with no gaps ---- */

enum { NARROW_SUMS = 384 };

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
    out->rows_at_once = rows * n <= NARROW_SUMS ? rows : NARROW_SUMS / n;
    out->is_flat = or_default(args->ldc, n) == n && (!args->residual || or_default(args->ldr, n) == n);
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
    e.c = output_at(e.c, e.c_type, row * n);
    if (e.residual) e.residual = element_at(e.residual, e.residual_type, row * n);
    if (e.bias) e.bias = out->repeated_bias;
    out->finish(&e, out->sums, 0, (halfk_tile){0, 0, 1, rows * n});
}

/* ---- The routes ---- */

INLINE const void *values_of_b(const halfk_gemm_args *args) {
    return (const char *)args->b.data + (args->b.layout == HALFK_PACKED ? PACKED_HEADER_BYTES : 0);
}

/* For a route that packs nothing, whose B is transposed only if it is one column. */
INLINE size_t row_stride_of_b(const struct gemm_problem *p) {
    return p->b.layout == HALFK_TRANSPOSED ? 1 : p->b.ld;
}

INLINE void multiply_small(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t row, size_t rows,
                           void *c, halfk_type c_type) {
    const struct gemm_problem *p = &plan->problem;

    const void *a = element_at(args->a.data, HALFK_F16, row * p->a.ld);
    const struct small_gemm_kernel *kernel = plan->choice->kernel;
    kernel->multiply(&(struct small_product){rows, p->n, p->k, p->a.ld, row_stride_of_b(p), a,
                                             values_of_b(args), c, c_type});
}

/* Whether C is just the sums, with no gaps. */
INLINE bool is_plain(const halfk_gemm_args *args) {
    return !args->alpha && args->beta == 0 && !args->bias && !args->residual &&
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
    struct b_block b = {values_of_b(args), row_stride_of_b(p) * sizeof(halfk_f16),
                        (p->b.layout == HALFK_PACKED ? p->k : 1) * PANEL_ROW_BYTES};
    kernel->multiply(&(struct shallow_product){args->a.data, p->a.ld, p->k, b, *tile, &epilogue});
}

NOINLINE void by_dots(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t first, size_t count) {
    const struct vector_kernels *vectors = plan->choice->kernel;
    const struct gemm_problem *p = &plan->problem;
    float sums[2 * SUMS_STEP] = {0};
    for (size_t r = 0; r < count; r++)
        for (size_t c = 0; c < p->n; c++)
            sums[r * p->n + c] =
                vectors->dot_f16(element_at(args->a.data, HALFK_F16, (first + r) * p->a.ld),
                                 element_at(values_of_b(args), HALFK_F16, c * p->b.ld), p->k);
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
    const size_t n = args->n;
    struct narrow_output out;
    start_narrow(&out, plan, args, count);
    for (size_t done = 0; done < count; done += out.rows_at_once) {
        size_t rows = smaller(out.rows_at_once, count - done);
        if (n == 1) memcpy(out.sums, sums + done, rows * sizeof(float));
        for (size_t c = 0; n > 1 && c < n; c++) {
            const float *column = sums + c * plan->sums_stride + done;
            for (size_t r = 0; r < rows; r++) out.sums[r * n + c] = column[r];
        }
        finish_narrow(&out, first + done, rows);
    }
}

NOINLINE void by_blocks(const struct gemm_plan *plan, const halfk_gemm_args *args, const halfk_tile *tile,
                        char *scratch) {
    if (!plan->problem.is_swapped) {
        const struct epilogue epilogue = epilogue_of(args);
        halfk_multiply_blocks(plan, args->a.data, values_of_b(args), tile, &epilogue, scratch);
        return;
    }
    halfk_multiply_blocks(plan, values_of_b(args), args->a.data, tile, NULL, scratch);
    finish_swapped(plan, args, (const float *)(scratch + plan->sums), tile->column, tile->columns);
}

void halfk_compute_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index,
                        void *scratch) {
    const halfk_tile tile = planned_tile(plan, index);
    if (plan->route == BY_BLOCKS)
        by_blocks(plan, args, &tile, scratch);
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
