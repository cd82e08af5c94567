#include "flaw.h"
#include "operands.h"

struct entry {
    struct operands operands;
    const struct tensor *c, *former_c, *bias, *residual, *gate;
    struct tile_log log;
};

struct gemm_problem {
    struct problem base;
    size_t count;
    halfk_gemm_args *args;
    struct entry entries[];
};

struct gemm_case with_b_form(struct gemm_case spec, enum b_form form) {
    spec.packed = form == B_PACKED;
    if (!spec.packed) spec.b_layout = form == B_TRANSPOSED ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR;
    return spec;
}

struct gemm_case draw_gemm_options(struct source *source, size_t m, size_t n, size_t k) {
    /* These keep sums of small integers exact. */
    static const float alphas[] = {0.5f, -2, 0.75f, 0}, betas[] = {0, 0, 0, 1, -0.5f};
    struct gemm_case spec = {.m = m, .n = n, .k = k};
    spec.a_type = draw_float_type(source);
    spec.b_type = draw_weight_type(source);
    spec.c_type = draw_float_type(source);
    spec.a_layout = one_in(source, 3) ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR;
    spec.b_layout = one_in(source, 2) ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR;
    spec.packed = one_in(source, 3);
    spec.scaled = one_in(source, 4);
    spec.alpha = DRAW_FROM(source, alphas);
    spec.beta = DRAW_FROM(source, betas);
    spec.bias = (enum addend)draw_below(source, ADDEND_BF16 + 1);
    spec.residual = one_in(source, 2) ? (enum addend)draw_below(source, 3) : ABSENT;
    spec.residual_is_c = one_in(source, 8);
    spec.gate = one_in(source, 3) ? (enum addend)draw_below(source, 3) : ABSENT;
    spec.gate_is_c = one_in(source, 10);
    spec.activation = draw_activation(source);
    spec.precision = one_in(source, 3) ? HALFK_NORMWISE : draw_precision(source);
    spec.packed_as_halves = one_in(source, 4);
    spec.reports_tiles = one_in(source, 4);
    spec.processor = (enum processor_kind)draw_below(source, PROCESSOR_KINDS);
    spec.setting = draw_setting(source, spec.precision == HALFK_FAST);
    if (keeps_range_of_b(&spec) && one_in(source, 3)) draw_wide_data(source, &spec.setting);
    return spec;
}

static void add_c(struct problem *problem, struct entry *entry, const struct gemm_case *spec) {
    struct tensor c = strided(problem, matrix_of("C", spec->c_type, spec->m, spec->n));
    if (spec->beta == 0 && !spec->residual_is_c && !spec->gate_is_c) {
        entry->c = add_output(problem, c); /* all NaN, which shows if it is read */
        return;
    }
    struct source before = problem->random;
    entry->c = add_input_output(problem, c, problem->setting.data);
    problem->random = before;
    entry->former_c = add_input(problem, c, problem->setting.data);
}

static void offer_gemm_flaws(struct problem *problem, const struct entry *entry, halfk_gemm_args *args) {
    if (!entry->c->data) return;
    offer_wrong_matrices(problem, a_field_names, &args->a, entry->operands.stored_a);
    offer_wrong_matrices(problem, b_field_names, &args->b, entry->operands.stored_b);
    if (args->k > 0) {
        offer_int(problem, "a.layout", &args->a.layout, HALFK_PACKED);
        offer_overflow(problem, "k", &args->k);
    }
    offer_overflow(problem, "m", &args->m);
    offer_overflow(problem, "n", &args->n);
    offer_null(problem, "c", &args->c);
    offer_wrong_strides(problem, "ldc", &args->ldc, entry->c);
    offer_non_float_type(problem, "c_type", &args->c_type);
    if (args->bias) offer_non_weight_type(problem, "bias_type", &args->bias_type);
    if (args->residual) {
        offer_non_float_type(problem, "residual_type", &args->residual_type);
        offer_wrong_strides(problem, "ldr", &args->ldr, entry->residual);
    }
    if (args->gate) {
        offer_non_float_type(problem, "gate_type", &args->gate_type);
        offer_wrong_strides(problem, "ldg", &args->ldg, entry->gate);
    }
    offer_wrong_activations(problem, &args->activation);
    offer_unknown_enum(problem, "precision", &args->precision, HALFK_NORMWISE);
}

static halfk_gemm_args add_entry(struct problem *problem, struct entry *entry, struct gemm_case spec) {
    entry->operands = add_operands(problem, spec);
    problem_describe(problem, ", C type %d, alpha %g, beta %g, bias %d, residual %d%s%s", spec.c_type,
                     spec.scaled ? spec.alpha : 1, spec.beta, spec.bias, spec.residual,
                     spec.residual_is_c ? " in C" : "", spec.reports_tiles ? ", on_tile" : "");
    problem_describe(problem, ", gate %d%s", spec.gate, spec.gate_is_c ? " in C" : "");
    describe_activation(problem, spec.activation);

    add_c(problem, entry, &spec);
    entry->bias = add_addend(problem, vector_of("bias", addend_type(spec.bias), spec.n), spec.bias);
    struct tensor residual = matrix_of("residual", addend_type(spec.residual), spec.m, spec.n);
    entry->residual =
        spec.residual_is_c ? entry->former_c : add_addend(problem, strided(problem, residual), spec.residual);
    struct tensor gate = matrix_of("gate", addend_type(spec.gate), spec.m, spec.n);
    entry->gate = spec.gate_is_c ? entry->former_c : add_addend(problem, strided(problem, gate), spec.gate);
    if (spec.reports_tiles) entry->log = add_tile_log(problem, entry->c, spec.during_tile);

    return (halfk_gemm_args){
        .m = spec.m,
        .n = spec.n,
        .k = spec.k,
        .a = entry->operands.a,
        .b = entry->operands.b,
        .c = entry->c->data,
        .ldc = stride_argument(entry->c),
        .c_type = spec.c_type,
        .alpha = spec.scaled ? &entry->operands.spec.alpha : NULL,
        .beta = spec.beta,
        .bias = entry->bias->data,
        .bias_type = entry->bias->type,
        .residual = spec.residual_is_c ? entry->c->data : entry->residual->data,
        .ldr = stride_argument(entry->residual),
        .residual_type = entry->residual->type,
        .activation = spec.activation,
        .precision = spec.precision,
        .on_tile = spec.reports_tiles ? log_tile : NULL,
        .on_tile_context = &entry->log,
        .gate = spec.gate_is_c ? entry->c->data : entry->gate->data,
        .ldg = stride_argument(entry->gate),
        .gate_type = entry->gate->type,
    };
}

static void verify_entry(struct problem *problem, struct entry *entry) {
    const struct gemm_case *spec = &entry->operands.spec;
    size_t outputs = spec->m * spec->n, step = verifying_step(outputs, spec->k);
    for (size_t i = 0; i < outputs; i += step) {
        size_t row = i / spec->n, column = i % spec->n;
        struct sum sum = product_at(problem, &entry->operands, row, column);
        if (may_be_nan(spec, sum) && isnan(tensor_get(entry->c, row, column))) continue;
        if (spec->scaled) scale_sum(&sum, spec->alpha);
        if (spec->beta != 0) add_term(&sum, spec->beta * tensor_get(entry->former_c, row, column));
        if (entry->bias->data) add_term(&sum, tensor_get(entry->bias, 0, column));
        if (entry->residual->data) add_term(&sum, tensor_get(entry->residual, row, column));
        struct interval allowed = activated(allowed_sum(problem, sum, spec->precision), spec->activation);
        if (entry->gate->data) {
            double gate = tensor_get(entry->gate, row, column);
            if (isinf(gate) && contains(allowed, 0)) continue; /* either infinity, or NaN */
            allowed = gate < 0 ? (struct interval){allowed.high * gate, allowed.low * gate}
                               : (struct interval){allowed.low * gate, allowed.high * gate};
            allowed = rounded(allowed, HALFK_F32);
        }
        expect_element(entry->c, row, column, allowed);
    }
    if (spec->reports_tiles) expect_finished_tiles(&entry->log);
}

static void verify(struct problem *problem) {
    struct gemm_problem *self = (struct gemm_problem *)problem;
    for (size_t i = 0; i < self->count; i++) verify_entry(problem, &self->entries[i]);
}

static halfk_status call_one(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_gemm(((struct gemm_problem *)problem)->args, threads);
}

static halfk_status call_batch(struct problem *problem, const halfk_threadpool *threads) {
    const struct gemm_problem *self = (struct gemm_problem *)problem;
    return halfk_gemm_batch(self->args, self->count, threads);
}

static struct problem *create(const char *function, const struct gemm_case *specs, size_t count) {
    struct gemm_problem *self =
        problem_create(sizeof *self + count * sizeof(struct entry), function, specs[0].setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->verify = verify;
    self->count = count;
    self->args = add_blank(problem, raw_array_of("args", sizeof(halfk_gemm_args), count))->data;
    offer_null(problem, "args", &self->args);
    for (size_t i = 0; i < count; i++) {
        self->args[i] = add_entry(problem, &self->entries[i], specs[i]);
        offer_gemm_flaws(problem, &self->entries[i], &self->args[i]);
    }
    return problem;
}

struct problem *gemm_problem(struct gemm_case spec) {
    struct problem *problem = create("halfk_gemm", &spec, 1);
    problem->call = call_one;
    return problem;
}

struct problem *gemm_batch_problem(const struct gemm_case *specs, size_t count) {
    struct problem *problem = create("halfk_gemm_batch", specs, count);
    problem->call = call_batch;
    return problem;
}

double gemm_rms_error(struct gemm_case spec) {
    struct problem *problem = gemm_problem(spec);
    struct entry *entry = ((struct gemm_problem *)problem)->entries;
    expect_ok(problem_run(problem, ALONE));
    double squared_error = 0, squared_result = 0;
    for (size_t row = 0; row < spec.m; row++) {
        for (size_t column = 0; column < spec.n; column++) {
            double exact = product_at(problem, &entry->operands, row, column).value;
            double error = tensor_get(entry->c, row, column) - exact;
            squared_error += error * error;
            squared_result += exact * exact;
        }
    }
    problem_destroy(problem);
    return sqrt(squared_error / squared_result);
}
