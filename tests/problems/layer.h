/* A normwise layer with values of the test's choosing, run through each way to multiply by weights. */
#ifndef HALFK_TESTS_LAYER_H
#define HALFK_TESTS_LAYER_H

#include "support/draw.h"

/* Where a value is. In A, `index` is its pixel, and in B its output. */
struct layer_place {
    size_t index, channel, tap;
    size_t channels, outputs;
};

/* One row of the product, against double precision. */
struct layer_row {
    size_t outputs;
    const double *exact, *errors;
    const double *magnitudes,
        *norms; /* the sum of each output's terms' magnitudes, and its operands' norms' product */
};

struct layer_recipe {
    /* Each is given a Gaussian number to make its value from. */
    double (*input)(struct layer_place at, double gaussian);
    double (*weight)(struct layer_place at, double gaussian);
    void (*check)(const struct layer_row *row);
    bool fits_halves; /* and so is run in F16 too */
};

/* As products with a packed, a row-major and a transposed B, and as convolutions, in several shapes and
 * types. Each output must also keep the bound by norms. */
void check_layers(struct layer_recipe recipe);

/* A number in [0, 1) that depends only on the key. */
double fraction_of(size_t key);

#endif
