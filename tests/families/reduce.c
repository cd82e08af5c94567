#include "problems/reduce.h"
#include "problems/family.h"

static struct problem *small_sample(size_t *index, struct setting setting) {
    static const halfk_reduction reductions[] = {HALFK_REDUCE_MEAN, HALFK_REDUCE_MIN, HALFK_REDUCE_ARGMAX};
    if (!among(index, 2 * COUNT_OF(reductions))) return NULL;
    bool along_rows = *index % 2;
    return reduce_problem((struct reduce_case){reductions[*index / 2], 3, along_rows ? 115 : 11,
                                               along_rows ? 1 : 83, along_rows ? HALFK_F16 : HALFK_F32,
                                               .setting = setting});
}

static struct problem *large_sample(size_t *index) {
    static const struct reduce_case cases[] = {
        {HALFK_REDUCE_SUM, 301, 2101, 1, .output_type = HALFK_F32},
        {HALFK_REDUCE_L2, 1, 1201, 531, .output_type = HALFK_F32},
    };
    return among(index, COUNT_OF(cases)) ? reduce_problem(cases[*index]) : NULL;
}

static void check_reduce(struct source *source) {
    struct reduce_case spec = {.reduction = (halfk_reduction)draw_below(source, HALFK_REDUCE_ARGMIN + 1)};
    spec.inner = one_in(source, 2) ? 1
                                   : draw_size_or_zero(source, one_in(source, 6)   ? 1500
                                                               : one_in(source, 3) ? 5
                                                                                   : 90);
    size_t longest = one_in(source, 4) ? 7000 / (1 + spec.inner / 4) : 130;
    spec.length = (spec.reduction >= HALFK_REDUCE_ARGMAX ? draw_size : draw_size_or_zero)(source, longest);
    spec.outer = draw_size_or_zero(source, spec.length * spec.inner < 200 ? 140 : 3);
    spec.input_type = draw_float_type(source);
    spec.output_type = draw_float_type(source);
    spec.last_index = one_in(source, 2);
    spec.setting = draw_setting(source, false);
    if (one_in(source, 6))
        spec.setting.data = one_in(source, 2) ? NOT_FINITE : one_in(source, 2) ? ABOVE_HALVES : BELOW_HALVES;
    check_valid_and_broken(reduce_problem(spec), source);
}

FAMILY(reduce, .small_sample = small_sample, .large_sample = large_sample, .check_drawn_case = check_reduce,
       .drawn_cases = 1200)
