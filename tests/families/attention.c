#include "problems/attention.h"
#include "problems/family.h"

#define ALL_FLOATS .q_type = HALFK_F32, .k_type = HALFK_F32, .v_type = HALFK_F32, .output_type = HALFK_F32

static struct problem *small_sample(size_t *index, struct setting setting) {
    static const struct attention_case cases[] = {
        {1, 2, 1, 21, 37, 24, 0, .causal = true, .q.order = "0213", .k.order = "0213"},
        {2, 1, 0, 33, 41, 33, 27, .key_counts = true, .mask = ADDEND_F16, .precision = HALFK_NORMWISE},
        {2, 3, 1, 1, 133, 19, 35, .mask = ADDEND_F32, .scale = 0.3f, .softcap = 2, .output.spaced = 2},
        {1, 2, 1, 35, 70, 37, 0, .causal = true, .precision = HALFK_NORMWISE, ALL_FLOATS},
        {1, 2, 1, 19, 43, 24, 0, .precision = HALFK_FAST},
        {1, 1, 0, 37, 45, 18, 21, .mask = ADDEND_F32, ALL_FLOATS},
        {1, 3, 1, 1, 131, 19, 35, .precision = HALFK_NORMWISE, .q_type = HALFK_F32, .v_type = HALFK_F32},
    };
    if (!among(index, COUNT_OF(cases))) return NULL;
    struct attention_case spec = cases[*index];
    spec.setting = setting;
    return attention_problem(spec);
}

static struct problem *large_sample(size_t *index) {
    static const struct attention_case cases[] = {
        {1, 2, 1, 101, 290, 32, 0, .causal = true},
        {1, 1, 0, 200, 170, 48, 0, .precision = HALFK_NORMWISE},
        {1, 6, 1, 1, 2100, 64, 0, .causal = true},
        {1, 4, 1, 17, 1100, 32, 0, .causal = true, .precision = HALFK_NORMWISE, ALL_FLOATS},
    };
    return among(index, COUNT_OF(cases)) ? attention_problem(cases[*index]) : NULL;
}

static void draw_sizes(struct source *source, struct attention_case *spec) {
    spec->batch = one_in(source, 40) ? 0 : draw_between(source, 1, 2);
    spec->kv_heads = draw_between(source, 1, 2);
    spec->heads = spec->kv_heads * draw_size(source, one_in(source, 12) ? 40 : 3);
    spec->queries = one_in(source, 4) ? 1 : draw_size_or_zero(source, spec->heads > 6 ? 4 : 140);
    spec->keys = draw_size_or_zero(source, spec->queries == 1 || one_in(source, 16) ? 1200
                                           : one_in(source, 4)                      ? 540
                                                                                    : 70);
    spec->head_size = draw_size(source, spec->keys > 70 ? 40 : 140);
    if (one_in(source, 2)) spec->value_size = draw_size(source, spec->keys > 70 ? 40 : 140);
    if (spec->heads == spec->kv_heads && one_in(source, 2)) spec->kv_heads = 0;
}

static bool is_moderate(enum data data) {
    return data == ORDINARY || data == GAUSSIAN || data == SMALL_INTEGERS;
}

static halfk_type draw_type(struct source *source) { return one_in(source, 2) ? HALFK_F32 : HALFK_F16; }

/* Floats that are taken as they are go to the ends of their range, with scores of the usual size. */
static void draw_types(struct source *source, struct attention_case *spec) {
    static const int powers[] = {0, 0, 30, -30, 70, -70, 96, -96};
    if (one_in(source, 3)) return;
    spec->q_type = draw_type(source);
    spec->k_type = one_in(source, 2) ? spec->q_type : draw_type(source);
    spec->v_type = draw_type(source);
    spec->output_type = draw_type(source);
    if (spec->precision != HALFK_NORMWISE) return;
    if (spec->q_type == HALFK_F32 && spec->k_type == HALFK_F32 && is_moderate(spec->setting.weights)) {
        spec->q_power = DRAW_FROM(source, powers);
        spec->k_power = -spec->q_power;
    }
    if (spec->v_type == HALFK_F32 && is_moderate(spec->setting.data))
        spec->v_power = DRAW_FROM(source, powers);
}

static void check_attention(struct source *source) {
    static const float scales[] = {0, 0, 0.05f, -0.4f, 1};
    struct attention_case spec = {0};
    draw_sizes(source, &spec);
    spec.causal = one_in(source, 2);
    spec.key_counts = one_in(source, 3);
    spec.mask = one_in(source, 2) ? ABSENT : (enum addend)draw_between(source, ADDEND_F16, ADDEND_F32);
    spec.scale = DRAW_FROM(source, scales);
    spec.softcap = one_in(source, 5) ? 3 : 0;
    spec.precision =
        one_in(source, 4) ? HALFK_NORMWISE : (halfk_precision)draw_below(source, HALFK_NORMWISE + 1);
    spec.q = draw_arrangement(source, 4, 3, true);
    spec.k = draw_arrangement(source, 4, 3, true);
    spec.v = draw_arrangement(source, 4, 3, true);
    spec.output = draw_arrangement(source, 4, 3, false);
    spec.mask_arrangement = draw_arrangement(source, 4, 4, true);
    spec.setting = draw_setting(source, spec.precision == HALFK_FAST);
    draw_types(source, &spec);
    check_valid_and_broken(attention_problem(spec), source);
}

FAMILY(attention, .small_sample = small_sample, .large_sample = large_sample,
       .check_drawn_case = check_attention, .drawn_cases = 320)
