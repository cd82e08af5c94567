/* Real models' weights, which the environment points to. */
#include "problems/gemm.h"
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>

static const char *required_variable(const char *name) {
    const char *value = getenv(name);
    char reason[64];
    snprintf(reason, sizeof reason, "%s is not set", name);
    if (!value || !value[0]) skip_test(reason);
    return value;
}

static void read_file(const char *path, void *contents, size_t bytes) {
    FILE *file = fopen(path, "rb");
    expect(file, "cannot open %s", path);
    bool right_size = fread(contents, 1, bytes, file) == bytes && fgetc(file) == EOF;
    fclose(file);
    expect(right_size, "%s is not %zu bytes long", path, bytes);
}

static void load_linear_layer(const struct tensor *a, const struct tensor *b) {
    (void)a;
    read_file(required_variable("HALFK_TEST_WEIGHTS"), b->data, b->rows * tensor_row_bytes(b));
}

/* HALFK_TEST_WEIGHTS is a raw fp16 1536 x 384 matrix, such as a feed-forward layer of all-MiniLM-L6-v2. */
TEST(accurate_is_within_5_percent_of_strict_on_a_real_layer) {
    required_variable("HALFK_TEST_WEIGHTS");
    struct gemm_case spec = {.m = full_or_light(64, 32), .n = 1536, .k = 384, .b_layout = HALFK_TRANSPOSED};
    spec.setting = (struct setting){.data = GAUSSIAN, .weights = ZEROS};
    spec.edit_operands = load_linear_layer;
    double accurate = gemm_rms_error(spec);
    spec.precision = HALFK_STRICT;
    double strict = gemm_rms_error(spec);
    expect(strict < 2.3e-4 && accurate < 1.05 * strict, "RMS errors %g strict and %g accurate", strict,
           accurate);
}

static void load_linear_layer_and_its_input(const struct tensor *a, const struct tensor *b) {
    load_linear_layer(a, b);
    read_file(required_variable("HALFK_TEST_ACTIVATIONS"), a->data, a->rows * tensor_row_bytes(a));
}

/* HALFK_TEST_ACTIVATIONS is a raw fp16 128 x 384 input to that layer. */
TEST(normwise_keeps_its_typical_error_on_a_real_layer) {
    required_variable("HALFK_TEST_WEIGHTS");
    required_variable("HALFK_TEST_ACTIVATIONS");
    double error = gemm_rms_error((struct gemm_case){128, 1536, 384, .b_layout = HALFK_TRANSPOSED,
                                                     .packed = true, .precision = HALFK_NORMWISE,
                                                     .edit_operands = load_linear_layer_and_its_input});
    expect(error <= 2.7e-4, "the RMS error is %g", error);
}

static float *read_lyra_file(const char *part, size_t count) {
    char path[4096];
    snprintf(path, sizeof path, "%s/lyra_16khz_proj_%s.raw", required_variable("HALFK_TEST_LYRA"), part);
    float *values = allocate(count, sizeof *values);
    read_file(path, values, count * sizeof *values);
    return values;
}

/* HALFK_TEST_LYRA is a folder with the three unzipped files of the `proj` layer of Lyra v0.0.2. */
TEST(lyras_proj_layer_matches_its_dense_product) {
    enum { ROWS = 512, COLUMNS = 1024 };
    float *weights = read_lyra_file("weights", ROWS * COLUMNS),
          *mask = read_lyra_file("mask", ROWS * COLUMNS);
    float *bias = read_lyra_file("bias", ROWS), x[COLUMNS], y[ROWS];
    size_t kept = 0;
    for (size_t i = 0; i < ROWS * COLUMNS; i++) {
        weights[i] *= mask[i];
        kept += mask[i] != 0;
    }
    struct tensor input = vector_of("x", HALFK_F32, COLUMNS), output = vector_of("y", HALFK_F32, ROWS);
    struct source random = seeded(1);
    input.data = x;
    output.data = y;
    tensor_fill(&input, GAUSSIAN, &random);

    halfk_sparse *matrix;
    expect_ok(halfk_sparse_create(&(halfk_sparse_source){ROWS, COLUMNS, 4, 4, HALFK_F32, .values = weights},
                                  &matrix));
    expect_ok(halfk_sparse_matvec(
        &(halfk_sparse_matvec_args){matrix, x, HALFK_F32, y, HALFK_F32, .bias = bias}, NULL));
    size_t blocks = halfk_sparse_stored_size(matrix).blocks;
    halfk_sparse_destroy(matrix);
    expect(blocks == kept / 16, "%zu blocks are stored, and the mask keeps %zu", blocks, kept / 16);

    for (size_t row = 0; row < ROWS; row++) {
        struct sum sum = {0};
        add_term(&sum, bias[row]);
        for (size_t i = 0; i < COLUMNS; i++)
            if (mask[row * COLUMNS + i] != 0) add_term(&sum, (double)weights[row * COLUMNS + i] * x[i]);
        expect_element(&output, 0, row, within_bound(sum, HALFK_STRICT));
    }
    free(weights);
    free(mask);
    free(bias);
}
