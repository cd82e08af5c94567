/* The 1x1 expansion of mobilenet_block.c through ONNX Runtime's MLAS calls: fp32 weights are packed once, and
 * the bias and ReLU6 are fused. The result is checked against plain loops. */
#include <halfk/mlas.h>

#include <stdio.h>
#include <stdlib.h>

enum { M = 14 * 14, K = 32, N = 6 * K };

static MLAS_FP16 input[M][K], bias[N], output[M][N];
static float weights[K][N];

static void check(halfk_status status) {
    if (status == HALFK_OK) return;
    fprintf(stderr, "%s\n", halfk_last_error());
    exit(EXIT_FAILURE);
}

static void expand(void) {
    void *packed = malloc(MlasHalfGemmPackBSize(N, K, true));
    check(MlasHalfGemmConvertPackB(N, K, &weights[0][0], N, packed));

    const MLAS_ACTIVATION relu6 = {MlasClipActivation, {.Clip = {.minimum = 0, .maximum = 6}}};
    const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR processor = MlasHalfGemmActivationProcessor(relu6, NULL);
    const MLAS_HALF_GEMM_DATA_PARAMS params = {
        .A = input,
        .lda = K,
        .B = packed,
        .ldb = 0, /* which says that B is packed */
        .Bias = bias,
        .C = &output[0][0],
        .ldc = N,
        .OutputProcessor = &processor.Base,
    };
    const MLAS_THREADPOOL pool = halfk_openmp_threadpool(0);
    check(MlasHalfGemmBatch(M, N, K, 1, &params, &pool));
    free(packed);
}

static float expected_at(int i, int j) {
    float sum = halfk_to_f32(bias[j]);
    for (int p = 0; p < K; p++) sum += halfk_to_f32(input[i][p]) * weights[p][j];
    return sum < 0 ? 0 : sum > 6 ? 6 : sum;
}

/* Quarters from -1 to 1, so that fp16 holds every sum exactly. */
static float random_quarter(void) { return (float)(rand() % 9 - 4) / 4; }

int main(void) {
    for (int p = 0; p < K; p++) {
        for (int i = 0; i < M; i++) input[i][p] = halfk_to_f16(random_quarter());
        for (int j = 0; j < N; j++) weights[p][j] = random_quarter();
    }
    for (int j = 0; j < N; j++) bias[j] = halfk_to_f16(random_quarter());

    expand();

    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            float value = halfk_to_f32(output[i][j]);
            if (value == expected_at(i, j)) continue;
            fprintf(stderr, "output[%d][%d] is %g, not %g\n", i, j, value, expected_at(i, j));
            return EXIT_FAILURE;
        }
    }
    printf("All %d x %d outputs are exact, on the %s kernels.\n", M, N, halfk_isa());
    return EXIT_SUCCESS;
}
