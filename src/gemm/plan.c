#include "plan.h"

#include "vector/contract.h"

enum {
    MOST_CACHE_BYTES = 2 << 20, /* keeps a task's scratch under 4 MiB */
    MOST_DEPTH = 4096,
    MOST_DOTS = 4
};

/* ---- The route ---- */

/* Strict precision promises that a row's bits do not depend on m, if B is packed. */
static bool must_ignore_m(const halfk_gemm_args *args) {
    return args->precision == HALFK_STRICT && args->b.layout == HALFK_PACKED;
}

/* Whether A's rows and B's can both be read where they are. */
static bool needs_no_packing(const struct gemm_problem *p) {
    return p->a.layout == HALFK_ROW_MAJOR && (p->b.layout != HALFK_TRANSPOSED || p->n == 1) &&
           !holds_integers(b_form_of(p));
}

/* With a single row in each vector, it saves only a start that a few rows do not pay for. */
static bool suits_small_rows(const struct gemm_problem *p, size_t extent) {
    size_t longest = larger(p->n, p->k);
    return longest <= extent && needs_no_packing(p) && has_plain_b(p) && (2 * longest <= extent || p->m <= 4);
}

/* One or two rows may do better to stream a wide B, in a method's widest tiles. */
static bool suits_shallow(const struct gemm_problem *p) {
    return is_shallow(p->n, p->k) && needs_no_packing(p) && (p->m > 2 || p->n <= 4 * PANEL || p->k <= 8);
}

static bool suits_dots(const struct gemm_problem *p) {
    return p->m <= MOST_DOTS && p->m * p->n <= MOST_DOTS && p->a.layout == HALFK_ROW_MAJOR &&
           p->b.layout == HALFK_TRANSPOSED && p->a.type == p->b.type &&
           (p->a.type == HALFK_F16 || !p->rounds);
}

static const struct kernel_choice *choose_method(struct target target, const struct gemm_problem *p,
                                                 halfk_precision precision) {
    return halfk_choose_gemm(
        target, &(struct gemm_shape){p->m, p->n, p->k, precision, b_form_of(p), unwanted_traits(p)});
}

/* Whether it multiplies no faster than the routes that need no method. */
static bool is_plain_fma(const struct kernel_choice *choice) {
    const struct gemm_method *method = choice->kernel;
    return !(method->traits & (ROUNDS_A | INTEGERS | MATRIX_UNIT));
}

/* A narrow product is dot products along the caller's rows of A. The shorter side is the one to pack, and
 * either way gives the same bits. */
static bool suits_swapping(const struct gemm_problem *p, const halfk_gemm_args *args, bool by_plain_fma) {
    if (!is_narrow(p->n, p->k) || !has_plain_b(p)) return false;
    if (p->b.layout == HALFK_TRANSPOSED && p->m <= p->n &&
        (!must_ignore_m(args) || p->a.layout == HALFK_ROW_MAJOR))
        return false;
    if (p->n <= 3 * PANEL / 4 || (must_ignore_m(args) && !p->form)) return true;
    /* A wider B must pay for being transposed. */
    return by_plain_fma && !p->form && p->a.layout == HALFK_ROW_MAJOR &&
           (p->b.layout == HALFK_TRANSPOSED || p->m >= 4 * p->n);
}

static void choose_route(struct gemm_plan *plan, const halfk_gemm_args *args) {
    const struct target target = *plan->target;
    struct gemm_problem *p = &plan->problem;
    bool method_is_forced = target.forced && target.forced == choose_method(target, p, args->precision);
    plan->route = p->k == 0 ? BY_ZEROS : BY_SMALL_ROWS;
    plan->choice = choose_kernel(target, halfk_small_gemm_choices);
    const struct small_gemm_kernel *small_rows = plan->choice->kernel;
    if (p->k == 0 || (!method_is_forced && suits_small_rows(p, small_rows->extent))) return;

    plan->route = BY_DOTS;
    plan->choice = choose_kernel(target, halfk_vector_choices);
    if (!method_is_forced && !must_ignore_m(args) && suits_dots(p)) return;

    plan->route = BY_SHALLOW;
    plan->choice = choose_kernel(target, halfk_shallow_gemm_choices);
    if (!method_is_forced && suits_shallow(p)) return;

    const struct shallow_gemm_kernel *shallow = plan->choice->kernel;
    const struct kernel_choice *method = choose_method(target, p, args->precision);
    if (suits_swapping(p, args, is_plain_fma(method))) {
        swap_problem(p);
        method = choose_method(target, p, args->precision);
    } else if (!method_is_forced && is_plain_fma(method) && needs_no_packing(p) && has_plain_b(p) &&
               shallow->beats_fma(p->m, p->n, p->k)) {
        return;
    }
    plan->route = BY_BLOCKS;
    plan->choice = method;
}

/* ---- Blocks ---- */

static size_t cache_bytes(const struct gemm_plan *plan) {
    return smaller(plan->target->tuning->l2_bytes, MOST_CACHE_BYTES);
}

static enum b_place choose_b_place(const struct gemm_method *method, const struct gemm_problem *p) {
    enum b_form form = b_form_of(p);
    bool is_floats = form == B_ROWS && p->b.type == HALFK_F32;
    return method->b_form == form || (method->b_form == B_FLOATS && is_floats) ? B_IN_PLACE : B_STAGED;
}

static size_t choose_depth(const struct gemm_plan *plan, bool ignores_m) {
    const struct gemm_method *method = method_of(plan);
    const struct gemm_problem *p = &plan->problem;
    bool streams = plan->b_place == B_IN_PLACE && p->m <= method->row_step;
    size_t most = gemm_best_depth(method, plan->target->tuning);
    if (reads_rows_as_panels(plan) && p->b.ld * size_of(p->b.type) > 512)
        /* Each row of B is a stream of its own, and they may all fall in the same few cache sets. */
        most = streams ? smaller(16 * p->m, 64) : most / 4;
    else if (streams &&
             !(ignores_m &&
               method->b_form == B_COLUMNS)) /* B is used once, as it passes, so only A needs to stay in L1 */
        most = larger(MOST_DEPTH / p->m, most);
    if (p->k <= most) return p->k;
    return round_up(divide_up(p->k, divide_up(p->k, most)), method->depth_step);
}

/* The longest of `parts` pieces of `size`, in whole steps. */
static size_t longest_part(size_t size, size_t step, size_t parts) {
    return parts == 1 ? size : smaller(size, divide_up(divide_up(size, step), parts) * step);
}

static size_t parts_within(size_t size, size_t step, size_t most) {
    return size <= most ? 1 : divide_up(divide_up(size, step), larger(most / step, 1));
}

/* Every tile reads all of its B, so a tile has as many rows as L2 holds packed. But if B stays in L2 anyway,
 * a few rows are better: they stay in L1, and C is written in order. */
static size_t fewest_row_parts(const struct gemm_plan *plan) {
    enum { FEW_ROWS = 48, L1_SHARE = 24 << 10 };
    const struct gemm_problem *p = &plan->problem;
    if (p->m <= FEW_ROWS) return 1;
    size_t most = cache_bytes(plan) * 3 / 8 / larger(plan->a_stride, 1024);
    bool b_stays = plan->b_place == B_IN_PLACE && p->b.layout == HALFK_PACKED &&
                   p->n * p->k * sizeof(halfk_f16) <= cache_bytes(plan) / 4;
    if (b_stays)
        most = smaller(most, larger(FEW_ROWS, L1_SHARE / (plan->a_stride + p->n * sizeof(halfk_f16))));
    return parts_within(p->m, plan->row_step, most);
}

INLINE bool saves_sums(const struct gemm_plan *plan) {
    return plan->route == BY_BLOCKS && (plan->problem.k > plan->depth || plan->problem.is_swapped);
}

/* Sums that wait in scratch memory take at most half of L2. */
static size_t fewest_column_parts(const struct gemm_plan *plan, size_t row_parts) {
    enum { MOST_SWAPPED_COLUMNS = 512 }; /* their sums are read again at once, so they stay in L1 */
    if (!saves_sums(plan)) return 1;
    size_t rows = longest_part(plan->problem.m, plan->row_step, row_parts);
    ASSUME(rows > 0);
    size_t most =
        plan->problem.is_swapped ? MOST_SWAPPED_COLUMNS : cache_bytes(plan) / 2 / (rows * sizeof(float));
    return parts_within(plan->problem.n, plan->column_step, most);
}

static void lay_out_scratch(struct gemm_plan *plan) {
    const struct gemm_method *method = method_of(plan);
    const struct gemm_problem *p = &plan->problem;
    size_t rows = longest_part(p->m, plan->row_step, plan->row_parts);
    size_t columns = longest_part(p->n, plan->column_step, plan->column_parts);
    size_t staged_rows = is_ready_to_pack(p->a) ? 0 : smaller(p->m, STAGED_ROWS), staged_panels = 0;
    const bool is_ragged = reads_rows_as_panels(plan) && p->n & (method->column_step - 1);
    if (plan->b_place == B_STAGED || (is_ragged && rows > method->row_step))
        staged_panels = divide_up(smaller(columns, method->strip_columns + PANEL), PANEL);
    else if (is_ragged)
        staged_panels = method->column_step / PANEL;
    bool has_workspace = rows > method->row_step || method->traits & MATRIX_UNIT;

    size_t packed_bytes = (rows + method->spare_rows) * plan->a_stride;
    plan->spill = gemm_spill(method, packed_bytes);
    plan->staged_a = packed_bytes + plan->spill;
    plan->staged_b = plan->staged_a +
                     round_up_to_power(staged_rows * plan->depth * size_of(staged_type(p->a)), CACHE_LINE);
    plan->workspace =
        plan->staged_b + round_up_to_power(staged_panels * gemm_panel_bytes(method, plan->depth), CACHE_LINE);
    plan->sums = plan->workspace + (has_workspace ? gemm_workspace_bytes(method, 1, plan->depth) : 0);
    /* An odd number of steps keeps the rows out of each other's cache sets. */
    plan->sums_stride = saves_sums(plan) ? (divide_up(columns, SUMS_STEP) | 1) * SUMS_STEP : 0;
    plan->scratch_bytes = plan->fallback_a = plan->sums + rows * plan->sums_stride * sizeof(float);
    if (!plan->fallback) return;
    plan->fallback_b =
        plan->fallback_a + smaller(rows, STAGED_ROWS) * gemm_a_stride(plan->fallback, plan->depth);
    plan->scratch_bytes = plan->fallback_b + staged_panels * gemm_panel_bytes(plan->fallback, plan->depth);
}

static const struct gemm_method *choose_fallback(const struct gemm_plan *plan) {
    const struct gemm_problem *p = &plan->problem;
    if (!(method_of(plan)->traits & INTEGERS) || holds_integers(b_form_of(p))) return NULL;
    return chosen_method(*plan->target, &(struct gemm_shape){p->m, p->n, p->k, HALFK_NORMWISE, B_HALVES,
                                                             ROUNDS_A | ROUNDS_B | INTEGERS | MATRIX_UNIT});
}

static void plan_blocks(struct gemm_plan *plan, bool ignores_m) {
    const struct gemm_method *method = method_of(plan);
    /* A swapped tile holds whole rows of the caller's C. */
    plan->row_step = plan->problem.is_swapped ? plan->problem.m : method->row_step;
    plan->column_step = method->column_step;
    plan->b_place = choose_b_place(method, &plan->problem);
    plan->fallback = choose_fallback(plan);
    plan->depth = choose_depth(plan, ignores_m);
    plan->a_stride = gemm_a_stride(method, plan->depth);
    plan->row_parts = fewest_row_parts(plan);
    plan->column_parts = fewest_column_parts(plan, plan->row_parts);
    lay_out_scratch(plan);
}

void halfk_plan_gemm(struct gemm_plan *plan, const struct target *target, const halfk_gemm_args *args) {
    plan->target = target;
    describe_problem(&plan->problem, args);
    plan->row_step = plan->row_parts = plan->column_parts = 1;
    plan->column_step = args->n;
    plan->scratch_bytes = 0;
    choose_route(plan, args);
    if (plan->route == BY_BLOCKS) plan_blocks(plan, must_ignore_m(args));
    if (plan->route == BY_SHALLOW) plan->row_step = 24, plan->column_step = 4 * PANEL;
}

/* ---- Sharing among tasks ---- */

/* Cycles for each value. */
static const double to_pack_a = 0.22, to_read_packed_a = 0.07;

/* About how long a tile takes. It packs or reads its own rows of A, and reads its own columns of B, from
 * beyond L2, so a finer cut does some work twice. */
static double tile_cycles(const struct gemm_plan *plan, size_t rows, size_t columns, double to_get_a) {
    const double to_start = 60, to_finish_output = 0.25, to_read_b = 0.08, to_stage_b = 0.4;
    double m = (double)rows, n = (double)columns, for_each_k = m * n / (plan->route == BY_SHALLOW ? 24 : 8);
    if (plan->route == BY_BLOCKS)
        for_each_k = m * n / (double)method_of(plan)->products_in_cycle + to_get_a * m +
                     (plan->b_place == B_STAGED ? to_stage_b : to_read_b) * n;
    return to_start + for_each_k * (double)plan->problem.k + to_finish_output * m * n;
}

double halfk_planned_cycles(const struct gemm_plan *plan) {
    return tile_cycles(plan, plan->problem.m, plan->problem.n, to_pack_a);
}

/* The tasks take tiles in rounds. For each number of row parts, this tries the two fewest numbers of rounds,
 * with as many column parts as fill them. Returns when they end. */
static double cut_for_tasks(struct gemm_plan *plan, size_t tasks, double to_get_a) {
    size_t m = plan->problem.m, n = plan->problem.n;
    size_t most_row_parts = smaller(divide_up(m, plan->row_step), plan->row_parts + 2 * tasks);
    size_t most_column_parts = divide_up(n, plan->column_step);
    double soonest = 0;
    for (size_t row_parts = plan->row_parts; row_parts <= most_row_parts; row_parts++) {
        size_t rows = longest_part(m, plan->row_step, row_parts);
        size_t least_rounds = divide_up(row_parts * fewest_column_parts(plan, row_parts), tasks);
        for (size_t rounds = least_rounds; rounds <= least_rounds + 1; rounds++) {
            size_t column_parts = smaller(rounds * tasks / row_parts, most_column_parts);
            double end = (double)rounds *
                         tile_cycles(plan, rows, longest_part(n, plan->column_step, column_parts), to_get_a);
            if (soonest > 0 && end >= soonest) continue;
            soonest = end;
            plan->row_parts = row_parts;
            plan->column_parts = column_parts;
        }
    }
    if (plan->route == BY_BLOCKS) lay_out_scratch(plan);
    return soonest;
}

void halfk_share_gemm(struct gemm_plan *plan, size_t tasks) {
    if (tasks > 1) cut_for_tasks(plan, tasks, to_pack_a);
}

bool halfk_share_gemm_and_a(struct gemm_plan *plan, size_t tasks) {
    enum { CYCLES_TO_JOIN = 8000 };
    const struct gemm_problem *p = &plan->problem;
    if (tasks <= 1) return false;
    struct gemm_plan together = *plan;
    const double apart = cut_for_tasks(plan, tasks, to_pack_a), values = (double)p->m * (double)p->k;
    if (plan->route != BY_BLOCKS || p->is_swapped) return false;
    /* From beyond L2, packed rows arrive no sooner than a task could pack its own. */
    if (values * (double)plan->a_stride / (double)plan->depth > 0.75 * (double)cache_bytes(plan))
        return false;
    double packing = CYCLES_TO_JOIN + to_pack_a * values / (double)tasks;
    if (packing + cut_for_tasks(&together, tasks, to_read_packed_a) > 0.97 * apart) return false;
    *plan = together;
    return true;
}
