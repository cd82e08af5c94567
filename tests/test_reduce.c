#include "problems/reduce.h"
#include "suite.h"

#include <stdlib.h>

TEST(a_long_mean_does_not_drift) {
    size_t count = full_or_light(1 << 22, 1 << 16);
    float *values = allocate(count, sizeof *values), means[2];
    for (size_t i = 0; i < count; i++) values[i] = 0.1f;
    for (size_t inner = 1; inner <= 2; inner++) {
        halfk_reduce_args args = {HALFK_REDUCE_MEAN, 1,     count / inner, inner, values,
                                  HALFK_F32,         means, HALFK_F32,     false};
        expect_ok(halfk_reduce(&args, NULL));
        expect(fabs(means[inner - 1] - 0.1) < 1e-6, "the mean is %.9g", means[inner - 1]);
    }
    free(values);
}

TEST(a_masked_axis_has_its_maximum_at_either_end) {
    float masked[274];
    for (size_t i = 0; i < COUNT_OF(masked); i++) masked[i] = -INFINITY;
    for (size_t i = 0; i < 4; i++) {
        int64_t indices[2];
        halfk_reduce_args args = {HALFK_REDUCE_ARGMAX, 1,       137,       1 + i / 2, masked,
                                  HALFK_F32,           indices, HALFK_I64, i % 2};
        expect_ok(halfk_reduce(&args, NULL));
        expect(indices[0] == (i % 2 ? 136 : 0), "case %zu gives %lld", i, (long long)indices[0]);
    }
}

TEST(a_reduction_in_place_or_without_arguments_is_refused) {
    halfk_f16 values[2] = {0};
    expect_refusal(
        halfk_reduce(&(halfk_reduce_args){HALFK_REDUCE_SUM, 1, 2, 1, values, .output = values}, NULL),
        HALFK_INVALID_ARGUMENT, "halfk_reduce", "output", "input");
    expect_refusal(halfk_reduce(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_reduce", "args", "NULL");
}
