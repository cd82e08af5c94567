#include "plan.h"

#include "arguments.h"

enum {
    MOST_CACHE_BYTES = 2 << 20, /* keeps a task's scratch under 4 MiB */
    MOST_DEPTH = 4096,
    MOST_DOT_ROWS = 24,
    /* The split needs this much of each dimension to pay for itself, and more outputs if k is long. */
    LEAST_SPLIT_EXTENT = 32,
    SMALL_SPLIT_OUTPUTS = 64 * 64,
    LONG_SPLIT_DEPTH = 1024
};

static bool split_pays(const halfk_gemm_args *args) {
    return smaller(smaller(args->m, args->n), args->k) >= LEAST_SPLIT_EXTENT &&
           (args->m * args->n > SMALL_SPLIT_OUTPUTS || args->k <= LONG_SPLIT_DEPTH);
}

const struct gemm_method *halfk_choose_method(const struct kernels *kernels, const halfk_gemm_args *args) {
    if (kernels->split_gemm && args->precision != HALFK_STRICT && split_pays(args))
        return kernels->split_gemm;
    if (args->b.layout == HALFK_TRANSPOSED && args->b.type == HALFK_F16 && args->m <= MOST_DOT_ROWS &&
        args->k >= 16 * args->m)
        return kernels->dot_gemm;
    if (kernels->half_gemm && args->precision == HALFK_FAST) return kernels->half_gemm;
    return kernels->gemm;
}

static enum b_source choose_b_source(const struct kernels *kernels, const struct gemm_method *method,
                                     halfk_matrix b) {
    if (b.layout == HALFK_PACKED) return B_PACKED;
    bool is_readable = b.type == HALFK_F16 && (b.layout == HALFK_ROW_MAJOR || method == kernels->dot_gemm);
    return is_readable ? B_IN_PLACE : B_STAGED;
}

static bool needs_workspace(const struct gemm_method *method, size_t rows) {
    return rows > method->row_step || method->row_padding > 1;
}

static size_t choose_depth(const struct gemm_plan *plan, const halfk_gemm_args *args) {
    const struct gemm_method *method = plan->method;
    bool streams = !needs_workspace(method, args->m); /* B is used once, as it passes */
    size_t most = method->depth;
    if (plan->b_source == B_IN_PLACE && args->b.layout == HALFK_ROW_MAJOR &&
        stride_of(args->b, args->k, args->n) > 256)
        /* Each row of B is a stream of its own, and they may all fall in the same few cache sets. */
        most = streams ? smaller(16 * args->m, 64) : method->depth / 4;
    else if (plan->b_source != B_STAGED && streams)
        most = MOST_DEPTH / args->m;
    if (args->k <= most) return args->k;
    return round_up(divide_up(args->k, divide_up(args->k, most)), method->depth_padding);
}

/* What an element of B adds by coming from beyond L2, and one of A by being packed, as measured on Zen 3. */
static const double cycles_to_read_b = 0.08, cycles_to_pack_a = 0.22;

double halfk_tile_cycles(const struct gemm_method *method, size_t rows, size_t columns, size_t k) {
    double m = (double)rows, n = (double)columns;
    double for_each_k =
        m * n / (double)method->products_in_cycle + cycles_to_pack_a * m + cycles_to_read_b * n;
    return for_each_k * (double)k + 0.25 * m * n;
}

/* The longest of `parts` pieces of `size`, in whole steps. */
static size_t longest_part(size_t size, size_t step, size_t parts) {
    return parts == 1 ? size : smaller(size, divide_up(divide_up(size, step), parts) * step);
}

static size_t parts_within(size_t size, size_t step, size_t most) {
    return size <= most ? 1 : divide_up(divide_up(size, step), larger(most / step, 1));
}

/* Between ranges of k, a tile's sums wait in scratch memory. */
static size_t fewest_column_parts(const struct gemm_plan *plan, const halfk_gemm_args *args,
                                  size_t row_parts) {
    if (args->k <= plan->depth) return 1;
    size_t rows = longest_part(args->m, plan->method->row_step, row_parts);
    ASSUME(rows > 0);
    return parts_within(args->n, plan->method->column_step, plan->cache_bytes / 2 / (rows * sizeof(float)));
}

/* Cuts C finer, in the way that ends soonest. Cutting rows repeats reads of B, and cutting columns repacks A.
 */
static void cut_for_tasks(struct gemm_plan *plan, const halfk_gemm_args *args, size_t tasks) {
    const struct gemm_method *method = plan->method;
    size_t most_row_parts = smaller(divide_up(args->m, method->row_step), plan->row_parts + 2 * tasks);
    size_t most_column_parts = divide_up(args->n, method->column_step);
    double soonest = 0;
    for (size_t row_parts = plan->row_parts; row_parts <= most_row_parts; row_parts++) {
        size_t rows = longest_part(args->m, method->row_step, row_parts);
        size_t fewest = fewest_column_parts(plan, args, row_parts),
               least_rounds = divide_up(row_parts * fewest, tasks);
        for (size_t rounds = least_rounds; rounds <= least_rounds + 1; rounds++) {
            size_t column_parts = smaller(rounds * tasks / row_parts, most_column_parts);
            size_t columns = longest_part(args->n, method->column_step, column_parts);
            double end = (double)rounds * halfk_tile_cycles(method, rows, columns, args->k);
            if (soonest > 0 && end >= soonest) continue;
            soonest = end;
            plan->row_parts = row_parts;
            plan->column_parts = column_parts;
        }
    }
}

static void lay_out_scratch(struct gemm_plan *plan, const halfk_gemm_args *args) {
    const struct gemm_method *method = plan->method;
    size_t rows = longest_part(args->m, method->row_step, plan->row_parts);
    size_t columns = longest_part(args->n, method->column_step, plan->column_parts);
    size_t depth = round_up_to_power(plan->depth, method->depth_padding);
    bool stages_a = args->a.type == HALFK_F32 || args->a.layout == HALFK_TRANSPOSED;
    size_t staged_columns = 0;
    if (plan->b_source == B_STAGED) staged_columns = smaller(round_up(columns, PANEL), STAGED_COLUMNS);
    if (plan->b_source == B_IN_PLACE && args->n % method->column_step) staged_columns = method->column_step;

    plan->staged_a = round_up_to_power(rows, method->row_padding) * depth * sizeof(float);
    size_t staged_a_rows = stages_a ? round_up(smaller(rows, staged_rows(method)), 2) : 0;
    plan->staged_b = plan->staged_a + staged_a_rows * depth * sizeof(halfk_f16);
    plan->workspace = plan->staged_b + staged_columns * depth * sizeof(halfk_f16);
    plan->sums = plan->workspace + (needs_workspace(method, rows) ? method->workspace_per_k * depth : 0);
    /* An odd number of steps keeps the rows out of each other's cache sets. */
    plan->sums_stride = args->k > plan->depth ? (divide_up(columns, SUMS_STEP) | 1) * SUMS_STEP : 0;
    plan->scratch_bytes = plan->sums + rows * plan->sums_stride * sizeof(float);
}

void halfk_plan_gemm(struct gemm_plan *plan, const struct kernels *kernels, const halfk_gemm_args *args,
                     size_t tasks) {
    plan->method = halfk_choose_method(kernels, args);
    plan->cache_bytes = smaller(kernels->l2_bytes, MOST_CACHE_BYTES);
    plan->b_source = choose_b_source(kernels, plan->method, args->b);
    plan->depth = choose_depth(plan, args);
    plan->row_parts = 1;
    /* Packed A stays in L2, beside the strips of B that pass through. */
    if (args->m > plan->method->row_step) {
        size_t row_bytes = larger(plan->depth, plan->method->depth) * sizeof(float);
        plan->row_parts =
            parts_within(args->m, plan->method->row_step, plan->cache_bytes * 3 / 8 / row_bytes);
    }
    plan->column_parts = fewest_column_parts(plan, args, plan->row_parts);
    if (tasks > 1) cut_for_tasks(plan, args, tasks);
    lay_out_scratch(plan, args);
}

halfk_tile halfk_planned_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index) {
    if (tiles_in(plan) == 1) return (halfk_tile){0, 0, args->m, args->n};
    /* Neighbouring tiles share their columns of B. */
    struct range rows = even_part(args->m, plan->method->row_step, plan->row_parts, index % plan->row_parts);
    struct range columns =
        even_part(args->n, plan->method->column_step, plan->column_parts, index / plan->row_parts);
    return (halfk_tile){rows.first, columns.first, rows.count, columns.count};
}
