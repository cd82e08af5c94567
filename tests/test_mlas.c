/* Where MLAS's calls must behave as MLAS's own do, against what their arguments suggest. */
#include "suite.h"
#include "support/reference.h"

#include <halfk/mlas.h>

TEST(smooth_softmax_has_a_sink_of_zero_whatever_it_is_given) {
    const float sinks[] = {0, 5, NAN};
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        MLAS_FP16 row[3] = {0};
        expect_ok(MlasComputeSoftmax(row, row, 1, 3, false, true, sinks[i], NULL));
        expect(half_value(row[0]) == 0.25, "a sink of %g gives %g", sinks[i], half_value(row[0]));
    }
}

TEST(a_processor_sees_a_later_change_to_the_activation_that_it_refers_to) {
    MLAS_ACTIVATION activation = {0};
    float widened = 0;
    MLAS_HALF_GEMM_ACTIVATION_PROCESSOR in_place = MlasHalfGemmActivationProcessor(activation, NULL);
    MLAS_HALF_GEMM_2FLOAT_PROCESSOR to_float = MlasHalfGemm2FloatProcessor(activation, &widened, 1);
    in_place.Reference = to_float.Reference = &activation;
    activation = (MLAS_ACTIVATION){MlasLeakyReluActivation, .Parameters.LeakyRelu.alpha = 0.25f};

    const MLAS_FP16 a = nearest_half(-4), b = nearest_half(2);
    MLAS_FP16 c[2];
    const MLAS_HALF_GEMM_DATA_PARAMS products[] = {
        {.A = &a, .B = &b, .C = &c[0], .ldb = 1, .OutputProcessor = &in_place.Base},
        {.A = &a, .B = &b, .C = &c[1], .ldb = 1, .OutputProcessor = &to_float.Base}};
    expect_ok(MlasHalfGemmBatch(1, 1, 1, COUNT_OF(products), products, NULL));
    expect(half_value(c[0]) == -2 && widened == -2, "they give %g and %g", half_value(c[0]), widened);
}
