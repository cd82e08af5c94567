#include "problems/rows.h"
#include "problems/family.h"

enum { OPERATIONS = 3, SAMPLES_PER_TYPE = 2 * OPERATIONS, SAMPLES = 2 * SAMPLES_PER_TYPE };

static struct problem *sample(size_t index, size_t rows, struct setting setting) {
    bool second = index % 2;
    halfk_type type = index < SAMPLES_PER_TYPE ? HALFK_F16 : HALFK_F32;
    struct rows_case shape = {rows, 203, .in_place = second, .setting = setting, .input_type = type};
    switch (index / 2 % OPERATIONS) {
    case 0: return softmax_problem((struct softmax_case){shape, .log = second});
    case 1:
        return norm_problem((struct norm_case){shape, second, true, !second, true,
                                               .sum = second ? SUM_OVER_RESIDUAL : SUM_APART});
    default:
        return rope_problem((struct rope_case){rows, 3, 70, second ? 38 : 0, second, second, second,
                                               .setting = setting, .input_type = type});
    }
}

static struct problem *small_sample(size_t *index, struct setting setting) {
    return among(index, SAMPLES) ? sample(*index, 7, setting) : NULL;
}

static struct problem *large_sample(size_t *index) {
    return among(index, OPERATIONS) ? sample(*index * 2, 701, (struct setting){0}) : NULL;
}

static struct setting draw_wide_setting(struct source *source) {
    struct setting setting = draw_setting(source, false);
    if (one_in(source, 5)) setting.data = one_in(source, 2) ? ABOVE_HALVES : BELOW_HALVES;
    if (one_in(source, 10)) setting.weights = one_in(source, 2) ? ABOVE_HALVES : BELOW_HALVES;
    return setting;
}

static struct rows_case draw_rows(struct source *source) {
    struct rows_case shape = {.columns = draw_size_or_zero(source, one_in(source, 6) ? 5000 : 200)};
    shape.rows = draw_size_or_zero(source, shape.columns > 200 ? 5 : 40);
    if (one_in(source, 2)) shape.hostility = (enum hostility)draw_below(source, HOSTILITIES);
    shape.in_place = one_in(source, 3);
    shape.setting = draw_wide_setting(source);
    shape.input_type = draw_float_type(source);
    shape.output_type = draw_float_type(source);
    return shape;
}

static struct problem *draw_softmax(struct source *source) {
    struct softmax_case spec = {.shape = draw_rows(source)};
    spec.log = one_in(source, 3);
    return softmax_problem(spec);
}

static struct problem *draw_norm(struct source *source) {
    static const float epsilons[] = {0, 1e-12f, 1e-6f, 0.5f};
    struct norm_case spec = {.shape = draw_rows(source)};
    spec.rms = one_in(source, 3);
    spec.gain = !one_in(source, 4);
    spec.bias = one_in(source, 2);
    spec.residual = one_in(source, 2);
    spec.sum = one_in(source, 2) ? NO_SUM : one_in(source, 2) ? SUM_APART : SUM_OVER_RESIDUAL;
    spec.weight_type = draw_weight_type(source);
    spec.epsilon = DRAW_FROM(source, epsilons);
    return norm_problem(spec);
}

static struct problem *draw_rope(struct source *source) {
    struct rope_case spec = {.tokens = draw_size_or_zero(source, 9)};
    spec.heads = draw_size_or_zero(source, 4);
    spec.head_size = 2 * draw_size(source, 70);
    if (one_in(source, 2)) {
        spec.rotary_size = spec.head_size;
        spec.head_size += draw_below(source, 20);
    }
    spec.interleaved = one_in(source, 2);
    spec.positions = one_in(source, 2);
    spec.in_place = one_in(source, 2);
    spec.table_type = draw_weight_type(source);
    spec.setting = draw_wide_setting(source);
    spec.input_type = draw_float_type(source);
    spec.output_type = draw_float_type(source);
    return rope_problem(spec);
}

static void check_rows(struct source *source) {
    static struct problem *(*const draws[])(struct source *) = {draw_softmax, draw_norm, draw_rope};
    check_valid_and_broken(DRAW_FROM(source, draws)(source), source);
}

FAMILY(rows, .small_sample = small_sample, .large_sample = large_sample, .check_drawn_case = check_rows,
       .drawn_cases = 2400)
