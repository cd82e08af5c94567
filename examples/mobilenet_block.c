/* A MobileNetV2 block on an NHWC image: 1x1 expansion, 3x3 depthwise convolution, 1x1 projection with a
 * residual, and then global pooling. The result is checked against plain loops in fp32. */
#include <halfk/halfk.h>

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 14, PIXELS = SIDE * SIDE, CHANNELS = 32, EXPANDED = 6 * CHANNELS };

static halfk_f16 image[PIXELS * CHANNELS];
static halfk_f16 expand_weights[CHANNELS * EXPANDED], expand_bias[EXPANDED];
static halfk_f16 depthwise_filter[3 * 3 * EXPANDED], depthwise_bias[EXPANDED];
static halfk_f16 project_weights[EXPANDED * CHANNELS], project_bias[CHANNELS];

static void check(halfk_status status) {
    if (status == HALFK_OK) return;
    fprintf(stderr, "%s\n", halfk_last_error());
    exit(EXIT_FAILURE);
}

/* An engine does this once, as it loads the model. The caller frees the result. */
static void *pack(const halfk_f16 *weights, size_t inputs, size_t outputs) {
    void *packed = malloc(halfk_packed_b_size(outputs, inputs));
    check(halfk_pack_b(outputs, inputs, (halfk_matrix){.data = weights}, packed));
    return packed;
}

static void run_block(const void *packed_expand, const void *packed_project, halfk_f16 *features) {
    static halfk_f16 expanded[PIXELS * EXPANDED], filtered[PIXELS * EXPANDED], projected[PIXELS * CHANNELS];
    const halfk_activation relu6 = {.kind = HALFK_CLIP, .alpha = 0, .beta = 6};
    const halfk_threadpool pool = halfk_openmp_threadpool(0);

    /* In NHWC, a 1x1 convolution is a GEMM with a row for each pixel. */
    const halfk_gemm_args expand = {
        .m = PIXELS,
        .n = EXPANDED,
        .k = CHANNELS,
        .a = {.data = image},
        .b = {.data = packed_expand, .layout = HALFK_PACKED},
        .bias = expand_bias,
        .activation = relu6,
        .c = expanded,
    };
    check(halfk_gemm(&expand, &pool));

    const halfk_depthwise_args depthwise = {
        .input = expanded,
        .shape = {.batch = 1, .height = SIDE, .width = SIDE, .channels = EXPANDED},
        .window = {.height = 3, .width = 3, .pad_top = 1, .pad_left = 1, .pad_bottom = 1, .pad_right = 1},
        .filter = depthwise_filter,
        .bias = depthwise_bias,
        .activation = relu6,
        .output = filtered,
    };
    check(halfk_depthwise(&depthwise, &pool));

    const halfk_gemm_args project = {
        .m = PIXELS,
        .n = CHANNELS,
        .k = EXPANDED,
        .a = {.data = filtered},
        .b = {.data = packed_project, .layout = HALFK_PACKED},
        .bias = project_bias,
        .residual = image,
        .c = projected,
    };
    check(halfk_gemm(&project, &pool));

    const halfk_pool_args global_pool = {
        .input = projected,
        .shape = {.batch = 1, .height = SIDE, .width = SIDE, .channels = CHANNELS},
        .window = {.height = SIDE, .width = SIDE},
        .output = features,
    };
    check(halfk_avg_pool(&global_pool, &pool));
}

/* ---- The same block in plain loops, one value at a time ---- */

static float clip_to_6(float x) { return x < 0 ? 0 : x > 6 ? 6 : x; }

static float expanded_at(int y, int x, int e) {
    if (y < 0 || y >= SIDE || x < 0 || x >= SIDE) return 0;
    const halfk_f16 *pixel = &image[(y * SIDE + x) * CHANNELS];
    float sum = halfk_to_f32(expand_bias[e]);
    for (int c = 0; c < CHANNELS; c++)
        sum += halfk_to_f32(pixel[c]) * halfk_to_f32(expand_weights[c * EXPANDED + e]);
    return clip_to_6(sum);
}

static float filtered_at(int y, int x, int e) {
    float sum = halfk_to_f32(depthwise_bias[e]);
    for (int tap = 0; tap < 3 * 3; tap++) {
        float weight = halfk_to_f32(depthwise_filter[tap * EXPANDED + e]);
        sum += weight * expanded_at(y + tap / 3 - 1, x + tap % 3 - 1, e);
    }
    return clip_to_6(sum);
}

static void add_reference_features(float *features) {
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        for (int c = 0; c < CHANNELS; c++)
            features[c] +=
                (halfk_to_f32(project_bias[c]) + halfk_to_f32(image[pixel * CHANNELS + c])) / PIXELS;
        for (int e = 0; e < EXPANDED; e++) {
            float filtered = filtered_at(pixel / SIDE, pixel % SIDE, e);
            for (int c = 0; c < CHANNELS; c++)
                features[c] += filtered * halfk_to_f32(project_weights[e * CHANNELS + c]) / PIXELS;
        }
    }
}

static void fill_randomly(halfk_f16 *values, size_t count, float limit) {
    for (size_t i = 0; i < count; i++) values[i] = halfk_to_f16(limit * (float)(rand() % 2001 - 1000) / 1000);
}

int main(void) {
    fill_randomly(image, PIXELS * CHANNELS, 4);
    fill_randomly(expand_weights, CHANNELS * EXPANDED, 0.5f);
    fill_randomly(expand_bias, EXPANDED, 1);
    fill_randomly(depthwise_filter, 3 * 3 * EXPANDED, 0.5f);
    fill_randomly(depthwise_bias, EXPANDED, 1);
    fill_randomly(project_weights, EXPANDED * CHANNELS, 0.05f);
    fill_randomly(project_bias, CHANNELS, 1);

    halfk_f16 features[CHANNELS];
    void *packed_expand = pack(expand_weights, CHANNELS, EXPANDED);
    void *packed_project = pack(project_weights, EXPANDED, CHANNELS);
    run_block(packed_expand, packed_project, features);
    free(packed_expand);
    free(packed_project);

    const float tolerance = 4e-3f; /* the features are below 4, where fp16's step is 2e-3 */
    float expected[CHANNELS] = {0};
    add_reference_features(expected);
    for (int c = 0; c < CHANNELS; c++) {
        float feature = halfk_to_f32(features[c]);
        if (feature > expected[c] - tolerance && feature < expected[c] + tolerance) continue;
        fprintf(stderr, "feature %d is %g, not %g\n", c, feature, expected[c]);
        return EXIT_FAILURE;
    }
    printf("All %d features agree with fp32, on the %s kernels.\n", CHANNELS, halfk_isa());
    return EXIT_SUCCESS;
}
