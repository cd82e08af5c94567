#include "attention.h"

#include "flaw.h"

#include <stdlib.h>

struct operand {
    struct layout layout;
    const struct tensor *buffer;
    bool is_rounded; /* to fp16, before it is used */
};

struct attention_problem {
    struct problem base;
    struct operand q, k, v, mask, output;
    size_t key_counts[8];
    float scale;
    halfk_attention_args args;
    double squared_errors, squared_results;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_attention(&((struct attention_problem *)problem)->args, threads);
}

/* ---- The reference ---- */

struct place {
    size_t entry, head, row;
};

static size_t index_of(const struct operand *operand, struct place at, size_t element) {
    const size_t indices[] = {at.entry, at.head, at.row, element};
    size_t index = operand->layout.origin;
    for (size_t d = 0; d < COUNT_OF(indices); d++) index += indices[d] * (size_t)operand->layout.strides[d];
    return index;
}

static double get(const struct operand *operand, struct place at, size_t element) {
    double value = tensor_get(operand->buffer, 0, index_of(operand, at, element));
    return operand->is_rounded ? half_value(nearest_half(value)) : value;
}

static struct place key_for(const struct attention_problem *self, struct place query, size_t key) {
    return (struct place){query.entry, query.head / (self->args.heads / self->k.layout.shape.sizes[1]), key};
}

/* A key that the query sees, and how far its score may stray. */
struct term {
    size_t key;
    double score, error, weight;
};

static struct term term_for(const struct attention_problem *self, struct place query, size_t key,
                            double mask) {
    const halfk_attention_args *args = &self->args;
    struct sum dot = {0};
    double q_squares = 0, k_squares = 0,
           scale = args->scale ? *args->scale : 1 / sqrt((double)args->head_size);
    struct place row = key_for(self, query, key);
    for (size_t i = 0; i < args->head_size; i++) {
        double q = get(&self->q, query, i), k = get(&self->k, row, i);
        add_term(&dot, q * k);
        q_squares += q * q;
        k_squares += k * k;
    }
    double error =
        within_bound(dot, args->precision == HALFK_STRICT ? HALFK_STRICT : HALFK_ACCURATE).high - dot.value;
    if (args->precision == HALFK_NORMWISE) error += 0x1p-10 * sqrt(q_squares * k_squares);
    double score = scale * dot.value;
    if (args->softcap != 0) score = args->softcap * tanh(score / args->softcap);
    return (struct term){
        key, score + mask,
        (isfinite(dot.value) ? fabs(scale) * error : 0) + 0x1p-18 * fabs(score) + 0x1p-22 * fabs(mask), 0};
}

static size_t find_terms(const struct attention_problem *self, struct place query, struct term *terms) {
    const halfk_attention_args *args = &self->args;
    size_t keys = args->key_counts ? args->key_counts[query.entry] : args->keys, count = 0;
    for (size_t key = 0; key < keys && (!args->causal || key + args->queries <= query.row + keys); key++) {
        double mask = args->mask.data ? get(&self->mask, query, key) : 0;
        if (mask == -INFINITY) continue;
        terms[count] = term_for(self, query, key, mask);
        count += terms[count].score != -INFINITY;
    }
    double largest = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, terms[i].score);
    for (size_t i = 0; i < count; i++) total += terms[i].weight = exp(terms[i].score - largest);
    for (size_t i = 0; i < count; i++) terms[i].weight /= total;
    return count;
}

/* If each score strays by at most d, each weight does by a factor of e^(2d). It may then be rounded to fp16,
 * and the second product has its precision's bound. */
static void verify_query(struct attention_problem *self, struct place query, struct term *terms) {
    size_t count = find_terms(self, query, terms);
    halfk_precision precision = self->args.precision;
    double stray = 0, weight_squares = 0;
    for (size_t i = 0; i < count; i++) {
        stray = fmax(stray, terms[i].error);
        weight_squares += terms[i].weight * terms[i].weight;
    }
    for (size_t element = 0; element < self->output.layout.shape.sizes[3]; element++) {
        struct sum mean = {0};
        double magnitudes = 0, squares = 0;
        for (size_t i = 0; i < count; i++) {
            double value = get(&self->v, key_for(self, query, terms[i].key), element);
            add_term(&mean, terms[i].weight * value);
            magnitudes += fabs(value);
        }
        size_t index = index_of(&self->output, query, element);
        double result = tensor_get(self->output.buffer, 0, index);
        if (!isfinite(mean.value)) { /* a weight may round to 0, and turn an infinity into NaN */
            expect(isnan(result) || result == mean.value, "output[%zu] is %g, not %g", index, result,
                   mean.value);
            continue;
        }
        double error = within_bound(mean, precision == HALFK_NORMWISE ? HALFK_ACCURATE : precision).high -
                       mean.value + (expm1(fmin(2 * stray, 700)) + 0x1p-11 + 0x1p-16) * mean.magnitude +
                       0x1p-25 * magnitudes;
        if (precision == HALFK_NORMWISE && count > 0) {
            size_t keys = self->args.key_counts ? self->args.key_counts[query.entry] : self->args.keys;
            for (size_t key = 0; key < keys; key++) {
                double value = get(&self->v, key_for(self, query, key), element);
                if (isfinite(value)) squares += value * value;
            }
            error += 0x1p-10 * sqrt(weight_squares * squares);
        }
        if (stray > 1) error = 2 * magnitudes; /* any key may then win */
        expect_element(self->output.buffer, 0, index,
                       (struct interval){mean.value - error, mean.value + error});
        self->squared_errors += (result - mean.value) * (result - mean.value);
        self->squared_results += mean.value * mean.value;
    }
}

/* It checks a sample of a large problem's queries. */
static void verify(struct problem *problem) {
    struct attention_problem *self = (struct attention_problem *)problem;
    const halfk_attention_args *args = &self->args;
    if (self->output.layout.span == 0) return;
    size_t queries = args->batch * args->heads * args->queries, step = 1;
    size_t work = queries * args->keys * (args->head_size + self->output.layout.shape.sizes[3]);
    while (work / step > full_or_light(300000, 60000) && step < queries / 2) step += 2;
    struct term *terms = allocate(args->keys + 1, sizeof *terms);
    for (size_t i = (queries - 1) % step; i < queries; i += step)
        verify_query(self,
                     (struct place){i / args->queries / args->heads, i / args->queries % args->heads,
                                    i % args->queries},
                     terms);
    free(terms);
    expect_gaps_intact(&self->output.layout, self->output.buffer);
}

void expect_right_query(struct problem *problem, size_t row) {
    struct attention_problem *self = (struct attention_problem *)problem;
    struct term *terms = allocate(self->args.keys + 1, sizeof *terms);
    verify_query(self, (struct place){0, 0, row}, terms);
    free(terms);
}

double attention_error(struct problem *problem) {
    const struct attention_problem *self = (struct attention_problem *)problem;
    expect_ok(problem_run(problem, ALONE));
    expect_right_outputs(problem);
    double error = sqrt(self->squared_errors / self->squared_results);
    problem_destroy(problem);
    return error;
}

/* ---- Constructing ---- */

static halfk_view add_operand(struct attention_problem *self, struct operand *operand, const char *name,
                              halfk_type type, struct layout layout, enum data data) {
    operand->layout = layout;
    operand->buffer = add_input(&self->base, vector_of(name, type, layout.span), data);
    describe_layout(&self->base, name, &layout);
    return view_of(&operand->layout, operand->buffer);
}

static halfk_view add_factor(struct attention_problem *self, struct operand *operand, const char *name,
                             halfk_type type, struct layout layout, enum data data, int power) {
    halfk_view view = add_operand(self, operand, name, type, layout, data);
    operand->is_rounded = type == HALFK_F32 && self->args.precision != HALFK_NORMWISE;
    for (size_t i = 0; power != 0 && i < layout.span; i++)
        tensor_set(operand->buffer, 0, i, ldexp(tensor_get(operand->buffer, 0, i), power));
    return view;
}

void change_attention_operand(struct problem *problem, char name,
                              double (*change)(double value, size_t row, size_t element)) {
    struct attention_problem *self = (struct attention_problem *)problem;
    const struct operand *operand = name == 'q'   ? &self->q
                                    : name == 'k' ? &self->k
                                    : name == 'v' ? &self->v
                                                  : &self->mask;
    const size_t *sizes = operand->layout.shape.sizes;
    for (size_t i = 0; i < elements_of(&operand->layout.shape); i++) {
        size_t place = place_of(&operand->layout, i);
        tensor_set(operand->buffer, 0, place,
                   change(tensor_get(operand->buffer, 0, place), i / sizes[3] % sizes[2], i % sizes[3]));
    }
}

/* Rows that no entry may read. Where entries or keys share rows, there are none. */
static void spoil_uncounted_rows(const struct attention_problem *self, const struct operand *operand,
                                 unsigned broadcast) {
    const size_t *sizes = operand->layout.shape.sizes;
    for (size_t i = 0; broadcast == 0 && i < elements_of(&operand->layout.shape); i++)
        if (i / sizes[3] % sizes[2] >= self->key_counts[i / sizes[3] / sizes[2] / sizes[1]])
            tensor_set(operand->buffer, 0, place_of(&operand->layout, i), NAN);
}

static void offer_flaws(struct attention_problem *self) {
    struct problem *problem = &self->base;
    halfk_attention_args *args = &self->args;
    if (!args->output) return;
    offer_null(problem, "output", &args->output);
    offer_non_float_type(problem, "output_type", &args->output_type);
    offer_wrong_layout(problem, "output_strides", &self->output.layout, true);
    offer_size(problem, "kv_heads", &args->kv_heads, args->heads + 1);
    offer_past_limit(problem, "head_size", &args->head_size, 8192);
    offer_past_limit(problem, "value_size", &args->value_size, 8192);
    offer_float(problem, "softcap", &args->softcap, -1);
    offer_unknown_enum(problem, "precision", &args->precision, HALFK_NORMWISE);
    if (args->scale) offer_float(problem, "scale", &self->scale, NAN);
    if (args->key_counts)
        offer_size(problem, "key_counts", &self->key_counts[args->batch - 1], args->keys + 1);
    if (!args->output_strides) offer_overflow(problem, "queries", &args->queries);
    if (args->keys == 0) return;
    offer_null(problem, "q.data", &args->q.data);
    offer_null(problem, "k.data", &args->k.data);
    offer_null(problem, "v.data", &args->v.data);
    offer_non_float_type(problem, "q.type", &args->q.type);
    offer_non_float_type(problem, "k.type", &args->k.type);
    offer_non_float_type(problem, "v.type", &args->v.type);
    offer_wrong_layout(problem, "q.strides", &self->q.layout, false);
    offer_wrong_layout(problem, "v.strides", &self->v.layout, false);
    if (args->k.strides && args->head_size > 1)
        offer_size(problem, "k.strides", (size_t *)&self->k.layout.strides[3], 2);
    if (args->mask.data) offer_non_float_type(problem, "mask.type", &args->mask.type);
}

static void add_tensors(struct attention_problem *self, const struct attention_case *spec) {
    halfk_attention_args *args = &self->args;
    size_t batch = spec->batch, kv_heads = spec->kv_heads ? spec->kv_heads : spec->heads;
    size_t value_size = spec->value_size ? spec->value_size : spec->head_size;
    /* Infinities would spoil every score, if they were as common in Q and K as they are in V. */
    enum data weights = spec->setting.weights;
    args->q =
        add_factor(self, &self->q, "q", spec->q_type,
                   lay_out((struct shape){4, {batch, spec->heads, spec->queries, spec->head_size}}, spec->q),
                   weights, spec->q_power);
    args->k = add_factor(self, &self->k, "k", spec->k_type,
                         lay_out((struct shape){4, {batch, kv_heads, spec->keys, spec->head_size}}, spec->k),
                         weights, spec->k_power);
    args->v = add_factor(self, &self->v, "v", spec->v_type,
                         lay_out((struct shape){4, {batch, kv_heads, spec->keys, value_size}}, spec->v),
                         spec->setting.data, spec->v_power);
    if (spec->mask != ABSENT) {
        struct shape scores = {4, {batch, spec->heads, spec->queries, spec->keys}};
        args->mask = add_operand(self, &self->mask, "mask", addend_type(spec->mask),
                                 lay_out(scores, spec->mask_arrangement), ORDINARY);
        for (size_t i = 0; i < self->mask.layout.span; i++)
            if (one_in(&self->base.random, 4)) tensor_set(self->mask.buffer, 0, i, -INFINITY);
    }
    self->output.layout =
        lay_out((struct shape){4, {batch, spec->heads, spec->queries, value_size}}, spec->output);
    self->output.buffer =
        add_output(&self->base, vector_of("output", spec->output_type, self->output.layout.span));
    describe_layout(&self->base, "output", &self->output.layout);
    halfk_view output = view_of(&self->output.layout, self->output.buffer);
    args->output = (void *)output.data;
    args->output_type = spec->output_type;
    args->output_strides = output.strides;
}

struct problem *attention_problem(struct attention_case spec) {
    struct attention_problem *self = problem_create(sizeof *self, "halfk_attention", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = call;
    problem->verify = verify;
    problem_describe(
        problem,
        "; batch %zu, heads %zu/%zu, %zu x %zu, sizes %zu and %zu, causal %d, counts %d, mask %d, scale %g, "
        "softcap %g, precision %d, types %d%d%d%d, powers %d, %d and %d",
        spec.batch, spec.heads, spec.kv_heads, spec.queries, spec.keys, spec.head_size, spec.value_size,
        spec.causal, spec.key_counts, spec.mask, spec.scale, spec.softcap, spec.precision, spec.q_type,
        spec.k_type, spec.v_type, spec.output_type, spec.q_power, spec.k_power, spec.v_power);
    self->scale = spec.scale;
    self->args = (halfk_attention_args){spec.batch,
                                        spec.heads,
                                        spec.kv_heads,
                                        spec.queries,
                                        spec.keys,
                                        spec.head_size,
                                        spec.value_size,
                                        .causal = spec.causal,
                                        .scale = spec.scale == 0 ? NULL : &self->scale,
                                        .softcap = spec.softcap,
                                        .precision = spec.precision};
    add_tensors(self, &spec);
    if (spec.key_counts) {
        expect(spec.batch <= COUNT_OF(self->key_counts), "the batch is too large for its key counts");
        for (size_t i = 0; i < spec.batch; i++)
            self->key_counts[i] = draw_below(&problem->random, spec.keys + 1);
        self->args.key_counts = self->key_counts;
        spoil_uncounted_rows(self, &self->k, spec.k.broadcast);
        spoil_uncounted_rows(self, &self->v, spec.v.broadcast);
    }
    offer_flaws(self);
    return problem;
}
