#include "compute/look.h"

#include <math.h>

bool has_fitted_f16(struct run *run, const struct tensor *t) {
    static const float LEAST_RMS = 0x1p-8F; /* where a subnormal's error is 2^-17 of it */
    struct tensor whole = without_gaps(run, t, TYPE_F16);
    size_t count = count_of(&t->shape), batch = t->shape.rank > 1 ? t->shape.dims[0] : 1;
    if (count == 0) return true;
    if ((size_t)whole.strides[0] * batch != count) batch = 1;
    halfk_reduce_args args = {HALFK_REDUCE_SUM_OF_SQUARES,
                              batch,
                              count / batch,
                              1,
                              whole.data,
                              HALFK_F16,
                              scratch(run, batch, sizeof(float)),
                              .output_type = HALFK_F32};
    check_halfk(halfk_reduce(&args, run->pool));
    const float *sums = args.output;
    for (size_t i = 0; i < batch; i++)
        if (!isfinite(sums[i]) || sums[i] < LEAST_RMS * LEAST_RMS * (float)args.length) return false;
    return true;
}
