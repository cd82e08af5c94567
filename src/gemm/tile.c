#include "tile.h"

#include "blocks.h"
#include "vector/contract.h"

/* ---- A narrow C, whose sums come a few whole rows at a time, with no gaps ---- */

enum { NARROW_SUMS = 384 };

struct narrow_output {
    const struct epilogue *epilogue;
    finish_kernel *finish;
    size_t n, rows_at_once;
    bool is_flat; /* C's rows adjoin, so the epilogue can take them as one, and fill its vectors */
    _Alignas(CACHE_LINE) float sums[NARROW_SUMS + SUMS_STEP];
    float repeated_bias[NARROW_SUMS];
};

INLINE void start_narrow(struct narrow_output *out, const struct gemm_plan *plan, const struct epilogue *e,
                         size_t rows, size_t n) {
    out->epilogue = e;
    out->finish = plan->finish;
    out->n = n;
    out->rows_at_once = rows * n <= NARROW_SUMS ? rows : NARROW_SUMS / n;
    out->is_flat = e->ldc == n && (!e->residual || e->ldr == n);
    if (!out->is_flat || !e->bias) return;
    size_t row_bytes = n * size_of(e->bias_type), bytes = out->rows_at_once * row_bytes;
    char *bias = memcpy(out->repeated_bias, e->bias, row_bytes);
    for (size_t done = row_bytes; done < bytes; done *= 2)
        memcpy(bias + done, bias, smaller(done, bytes - done));
}

INLINE void finish_narrow(const struct narrow_output *out, size_t row, size_t rows) {
    if (!out->is_flat) {
        out->finish(out->epilogue, out->sums, out->n, (halfk_tile){row, 0, rows, out->n});
        return;
    }
    struct epilogue flat = *out->epilogue;
    flat.c = output_at(flat.c, flat.c_type, row * out->n);
    if (flat.residual) flat.residual = element_at(flat.residual, flat.residual_type, row * out->n);
    if (flat.bias) flat.bias = out->repeated_bias;
    out->finish(&flat, out->sums, 0, (halfk_tile){0, 0, 1, rows * out->n});
}

/* ---- The routes ---- */

INLINE const void *values_of_b(const halfk_gemm_args *args) {
    return (const char *)args->b.data + (args->b.layout == HALFK_PACKED ? PACKED_HEADER_BYTES : 0);
}

NOINLINE void by_small_rows(const struct gemm_plan *plan, const halfk_gemm_args *args,
                            const struct epilogue *epilogue, halfk_tile tile) {
    const struct small_gemm_kernel *kernel = plan->choice->kernel;
    const struct gemm_problem *p = &plan->problem;
    size_t ldb = p->b.layout == HALFK_TRANSPOSED ? 1 : p->b.ld; /* it is one column then */
    struct narrow_output out;
    start_narrow(&out, plan, epilogue, tile.rows, p->n);
    for (size_t row = tile.row, end = row + tile.rows; row < end; row += out.rows_at_once) {
        size_t rows = smaller(out.rows_at_once, end - row);
        kernel->multiply(element_at(args->a.data, HALFK_F16, row * p->a.ld), p->a.ld, values_of_b(args), ldb,
                         rows, p->n, p->k, out.sums);
        finish_narrow(&out, row, rows);
    }
}

NOINLINE void by_dots(const struct gemm_plan *plan, const halfk_gemm_args *args,
                      const struct epilogue *epilogue, halfk_tile tile) {
    const struct vector_kernels *vectors = plan->choice->kernel;
    const struct gemm_problem *p = &plan->problem;
    float sums[2 * SUMS_STEP] = {0};
    for (size_t r = 0; r < tile.rows; r++)
        for (size_t c = 0; c < p->n; c++)
            sums[r * p->n + c] =
                vectors->dot_f16(element_at(args->a.data, HALFK_F16, (tile.row + r) * p->a.ld),
                                 element_at(values_of_b(args), HALFK_F16, c * p->b.ld), p->k);
    plan->finish(epilogue, sums, p->n, tile);
}

NOINLINE void by_zeros(const struct gemm_plan *plan, const struct epilogue *epilogue, halfk_tile tile) {
    static const float zeros[8 * SUMS_STEP];
    for (size_t done = 0; done < tile.columns; done += COUNT_OF(zeros))
        plan->finish(epilogue, zeros, 0,
                     (halfk_tile){tile.row, tile.column + done, tile.rows,
                                  smaller(COUNT_OF(zeros), tile.columns - done)});
}

/* `tile` is of the caller's C, and `sums` is its transpose. */
NOINLINE void finish_swapped(const struct gemm_plan *plan, const struct epilogue *epilogue, const float *sums,
                             halfk_tile tile) {
    struct narrow_output out;
    start_narrow(&out, plan, epilogue, tile.rows, tile.columns);
    for (size_t done = 0; done < tile.rows; done += out.rows_at_once) {
        size_t rows = smaller(out.rows_at_once, tile.rows - done);
        for (size_t c = 0; c < tile.columns; c++) {
            const float *column = sums + c * plan->sums_stride + done;
            for (size_t r = 0; r < rows; r++) out.sums[r * tile.columns + c] = column[r];
        }
        finish_narrow(&out, tile.row + done, rows);
    }
}

/* Returns the tile of the caller's C. */
NOINLINE halfk_tile by_blocks(const struct gemm_plan *plan, const halfk_gemm_args *args,
                              const struct epilogue *epilogue, halfk_tile tile, char *scratch) {
    struct gemm_problem problem = plan->problem;
    problem.a.data = problem.is_swapped ? values_of_b(args) : args->a.data;
    problem.b.data = problem.is_swapped ? args->a.data : values_of_b(args);
    halfk_multiply_blocks(plan, &problem, tile, problem.is_swapped ? NULL : epilogue, scratch);
    if (!problem.is_swapped) return tile;
    finish_swapped(plan, epilogue, (const float *)(scratch + plan->sums), transposed_tile(tile));
    return transposed_tile(tile);
}

void halfk_compute_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index,
                        void *scratch) {
    const struct epilogue epilogue = epilogue_of(args);
    halfk_tile tile = planned_tile(plan, index);
    switch (plan->route) {
    case BY_BLOCKS: tile = by_blocks(plan, args, &epilogue, tile, scratch); break;
    case BY_SMALL_ROWS: by_small_rows(plan, args, &epilogue, tile); break;
    case BY_DOTS: by_dots(plan, args, &epilogue, tile); break;
    case BY_ZEROS: by_zeros(plan, &epilogue, tile); break;
    }
    if (args->on_tile) args->on_tile(args->on_tile_context, tile);
}
