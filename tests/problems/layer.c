#include "layer.h"

#include "support/data.h"

#include <stdlib.h>

enum way { PACKED, ROW_MAJOR, TRANSPOSED, CONVOLVED };

/* The image is `side` pixels square, and so is not padded. A window of 1 makes it a plain product. */
struct layer {
    enum way way;
    size_t side, window, channels, outputs;
    halfk_type input_type, weight_type;
};

static size_t rows_of(const struct layer *l) { return (l->side - l->window + 1) * (l->side - l->window + 1); }
static size_t depth_of(const struct layer *l) { return l->window * l->window * l->channels; }

double fraction_of(size_t key) {
    struct source source = seeded(key);
    return (double)(random_bits(&source) >> 11) * 0x1p-53;
}

static struct tensor gaussians(halfk_type type, size_t rows, size_t columns, struct source *random) {
    struct tensor tensor = {"operand", type, type_size(type), rows, columns, .stride = columns};
    tensor_map(&tensor, BEFORE_GUARD);
    tensor_fill(&tensor, GAUSSIAN, random);
    return tensor;
}

static void convolve(const struct layer *l, const struct tensor *a, const struct tensor *b, float *c) {
    halfk_conv *conv;
    expect_ok(halfk_conv_create(
        &(halfk_conv_source){l->channels, l->outputs, .window = {.height = l->window, .width = l->window},
                             .filter = b->data, .filter_type = b->type, .filter_layout = HALFK_HWIO,
                             .precision = HALFK_NORMWISE},
        &conv));
    expect_ok(halfk_convolve(&(halfk_conv_args){conv,
                                                a->data,
                                                {1, l->side, l->side, l->channels},
                                                .output = c,
                                                .input_type = a->type,
                                                .output_type = HALFK_F32},
                             NULL));
    halfk_conv_destroy(conv);
}

static void multiply(const struct layer *l, const struct tensor *a, const struct tensor *b, float *c) {
    halfk_gemm_args args = {
        a->rows,
        l->outputs,
        l->channels,
        .a = {.data = a->data, .type = a->type},
        .b = {b->data, 0, b->type, l->way == TRANSPOSED ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR},
        .c = c,
        .c_type = HALFK_F32,
        .precision = HALFK_NORMWISE};
    void *packed = allocate(halfk_packed_b_size_for(HALFK_NORMWISE, args.n, args.k), 1);
    if (l->way == PACKED) {
        expect_ok(halfk_pack_b_for(HALFK_NORMWISE, args.n, args.k, args.b, packed));
        args.b = (halfk_matrix){.data = packed, .layout = HALFK_PACKED};
    }
    expect_ok(halfk_gemm(&args, NULL));
    free(packed);
}

static void check_row(const struct layer *l, struct layer_recipe recipe, const struct tensor *a,
                      const double *weights, size_t row, const float *c) {
    const size_t n = l->outputs, width = l->side - l->window + 1;
    double *exact = allocate(4 * n, sizeof(double)), *errors = exact + n, *magnitudes = errors + n,
           *norms = magnitudes + n;
    double squares = 0;
    for (size_t k = 0; k < depth_of(l); k++, weights += n) {
        size_t tap = k / l->channels,
               pixel = (row / width + tap / l->window) * l->side + row % width + tap % l->window;
        double x = tensor_get(a, pixel, k % l->channels);
        squares += x * x;
        for (size_t j = 0; j < n; j++) {
            exact[j] += x * weights[j];
            magnitudes[j] += fabs(x * weights[j]);
            norms[j] += weights[j] * weights[j];
        }
    }
    for (size_t j = 0; j < n; j++) {
        errors[j] = fabs(c[j] - exact[j]);
        norms[j] = sqrt(squares) * sqrt(norms[j]);
        struct sum sum = {exact[j], magnitudes[j], depth_of(l), .norms = norms[j]};
        /* A window's bound takes in its neighbours, and has a test of its own. */
        bool is_bounded = l->window == 1 && magnitudes[j] >= 0x1p-100;
        expect(isfinite(c[j]) && (!is_bounded || contains(within_bound(sum, HALFK_NORMWISE), c[j])),
               "output %zu of row %zu is %g, and not %g", j, row, c[j], exact[j]);
    }
    if (recipe.check) recipe.check(&(struct layer_row){n, exact, errors, magnitudes, norms});
    free(exact);
}

static void check_layer(struct layer l, struct layer_recipe recipe) {
    describe_case("way %d, side %zu, window %zu, %zu to %zu channels, types %d and %d", l.way, l.side,
                  l.window, l.channels, l.outputs, l.input_type, l.weight_type);
    const size_t k = depth_of(&l), n = l.outputs;
    const bool turns = l.way == TRANSPOSED;
    struct source random = seeded(k + n);
    struct tensor a = gaussians(l.input_type, l.side * l.side, l.channels, &random);
    struct tensor b = gaussians(l.weight_type, turns ? n : k, turns ? k : n, &random);
    double *weights = allocate(k * n, sizeof *weights);
    for (size_t i = 0; i < a.rows * a.columns; i++) {
        struct layer_place at = {i / a.columns, i % a.columns, 0, l.channels, n};
        tensor_set(&a, at.index, at.channel, recipe.input(at, tensor_get(&a, at.index, at.channel)));
    }
    for (size_t i = 0; i < k * n; i++) {
        size_t row = turns ? i % n : i / n, column = turns ? i / n : i % n;
        struct layer_place at = {i % n, i / n % l.channels, i / n / l.channels, l.channels, n};
        tensor_set(&b, row, column, recipe.weight(at, tensor_get(&b, row, column)));
        weights[i] = tensor_get(&b, row, column);
    }
    float *c = allocate(rows_of(&l) * n, sizeof *c);
    (l.way == CONVOLVED ? convolve : multiply)(&l, &a, &b, c);
    for (size_t row = 0; row < rows_of(&l); row += full_or_light(1, 5))
        check_row(&l, recipe, &a, weights, row, c + row * n);
    free(c);
    free(weights);
    tensor_unmap(&a);
    tensor_unmap(&b);
}

void check_layers(struct layer_recipe recipe) {
    static const struct layer layers[] = {{PACKED, 7, 1, .channels = 256, .outputs = 64},
                                          {ROW_MAJOR, 7, 1, .channels = 272, .outputs = 70},
                                          {CONVOLVED, 7, 3, .channels = 64, .outputs = 64},
                                          {TRANSPOSED, 7, 1, .channels = 64, .outputs = 48},
                                          {PACKED, 1, 1, .channels = 1100, .outputs = 130},
                                          {PACKED, 4, 1, .channels = 260, .outputs = 40},
                                          {PACKED, 5, 1, .channels = 20, .outputs = 64},
                                          {ROW_MAJOR, 1, 1, .channels = 300, .outputs = 70},
                                          {TRANSPOSED, 2, 1, .channels = 300, .outputs = 70},
                                          {ROW_MAJOR, 6, 1, .channels = 1100, .outputs = 64},
                                          {CONVOLVED, 6, 1, .channels = 96, .outputs = 80},
                                          {CONVOLVED, 6, 2, .channels = 32, .outputs = 48},
                                          {CONVOLVED, 3, 1, .channels = 256, .outputs = 256},
                                          {CONVOLVED, 9, 3, .channels = 48, .outputs = 16},
                                          {CONVOLVED, 8, 3, .channels = 160, .outputs = 48}};
    static const halfk_type types[][2] = {
        {HALFK_F32, HALFK_F32}, {HALFK_F32, HALFK_BF16}, {HALFK_F16, HALFK_F16}};
    for (size_t i = 0; i < full_or_light(COUNT_OF(layers), 4); i++) {
        for (size_t t = 0; t < (recipe.fits_halves ? 3 : 2); t++) {
            if (t == 1 && (light_run || i % 2)) continue;
            struct layer layer = layers[i];
            layer.input_type = types[t][0];
            layer.weight_type = types[t][1];
            check_layer(layer, recipe);
        }
    }
    forget_case();
}
