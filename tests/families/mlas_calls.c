#include "problems/mlas_calls.h"
#include "problems/family.h"

static struct problem *small_mlas_call(size_t *index, struct setting setting) {
    if (!among(index, MLAS_CALLS)) return NULL;
    return mlas_call_problem(
        (struct mlas_case){(enum mlas_call) * index, 9, 37, 21, *index % 2, true, setting});
}

static struct problem *large_mlas_call(size_t *index) {
    static const struct mlas_case cases[] = {{MLAS_TRANSPOSITION, 515, .columns = 401},
                                             {MLAS_GEMM_BATCH, 99, 130, 150, .second_option = true}};
    return among(index, COUNT_OF(cases)) ? mlas_call_problem(cases[*index]) : NULL;
}

static void check_mlas_call(struct source *source) {
    struct mlas_case spec = {.call = (enum mlas_call)draw_below(source, MLAS_CALLS)};
    spec.rows = draw_size_or_zero(source, 20);
    spec.columns = draw_size_or_zero(source, spec.call < MLAS_ACTIVATE ? 2000 : 70);
    spec.depth = draw_size_or_zero(source, 40);
    spec.first_option = one_in(source, 2);
    spec.second_option = one_in(source, 2);
    spec.setting = draw_setting(source, false);
    check_valid_and_broken(mlas_call_problem(spec), source);
}

FAMILY(mlas_calls, .small_sample = small_mlas_call, .large_sample = large_mlas_call,
       .check_drawn_case = check_mlas_call, .drawn_cases = 600)
