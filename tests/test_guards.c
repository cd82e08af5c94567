/* What normwise precision promises beyond its bound by norms, and the range that it keeps. */
#include "problems/layer.h"
#include "suite.h"
#include "support/integer_kernels.h"
#include "support/reference.h"

#include <halfk/mlas.h>
#include <stdlib.h>

static struct layer_recipe recipe;
static double octaves; /* how far a recipe's magnitudes reach, to either side of 1 */

static void check_recipe(void) { check_layers(recipe); }

/* Runs the recipe within fp16's range, and then far outside it. */
static void check_at(struct layer_recipe each, double near, double far) {
    recipe = each;
    for (int is_near = 1; is_near >= 0; is_near--) {
        octaves = is_near ? near : far;
        recipe.fits_halves = is_near;
        expect_ok(halfk_force_kernel(NULL));
        with_each_integer_kernel(check_recipe);
    }
}

static double spread(size_t key) { return exp2(octaves * (2 * fraction_of(key) - 1)); }

/* Over every `step`-th output. */
static double relative_rms_error(const struct layer_row *row, size_t step) {
    double errors = 0, squares = 0;
    for (size_t j = 0; j < row->outputs; j += step) {
        errors += row->errors[j] * row->errors[j];
        squares += row->exact[j] * row->exact[j];
    }
    return sqrt(errors / squares);
}

static void expect_a_thousandth(const struct layer_row *row) {
    expect(relative_rms_error(row, 1) <= 1e-3, "a row's relative RMS error is %g",
           relative_rms_error(row, 1));
}

static double as_drawn(struct layer_place at, double x) { return (void)at, x; }

/* ---- Few weights that matter ---- */

static double of_any_size(struct layer_place at, double x) {
    return x * spread(at.index * at.channels + at.channel);
}

static size_t distance_from_centre(struct layer_place at) {
    size_t centre = at.index * at.channels / at.outputs;
    return at.channel > centre ? at.channel - centre : centre - at.channel;
}

static double permutation(struct layer_place at, double x) {
    return (void)x, at.tap == 0 && at.channel == at.index * 7 % at.channels;
}

static double band(struct layer_place at, double x) { return distance_from_centre(at) <= 2 ? x : 0; }

static double leaky_filter_bank(struct layer_place at, double x) {
    return distance_from_centre(at) < 4 ? 1 - (double)distance_from_centre(at) / 4 : 2e-4 * copysign(1, x);
}

static void expect_componentwise(const struct layer_row *row) {
    for (size_t j = 0; j < row->outputs; j++)
        expect(row->errors[j] <= 0x1p-9 * row->magnitudes[j], "output %zu errs by %g of its terms", j,
               row->errors[j] / row->magnitudes[j]);
}

TEST(a_permutation_keeps_values_of_any_size) {
    check_at((struct layer_recipe){of_any_size, permutation, expect_componentwise, true}, 12, 90);
}
TEST(a_band_keeps_values_of_any_size) {
    check_at((struct layer_recipe){of_any_size, band, expect_componentwise, true}, 12, 90);
}
TEST(a_filter_bank_keeps_values_of_any_size) {
    check_at((struct layer_recipe){of_any_size, leaky_filter_bank, expect_componentwise, true}, 12, 80);
}

/* ---- Columns of A that B's rows make up for ---- */

static double (*size_of_feature)(size_t channel);

static double raw_feature(struct layer_place at, double x) { return x * size_of_feature(at.channel); }
static double making_up(struct layer_place at, double x) { return x / size_of_feature(at.channel); }

static double all_sizes(size_t channel) { return spread(channel); }
static double two_sizes(size_t channel) { return exp2(channel % 2 ? octaves : -octaves); }
static double one_large(size_t channel) { return channel == 5 ? exp2(octaves) : 1; }
static double a_quarter_small(size_t channel) { return channel % 4 ? 1 : exp2(-octaves); }

TEST(features_of_any_size_count_where_the_weights_make_up_for_them) {
    static double (*const sizes[])(size_t) = {all_sizes, two_sizes, one_large, a_quarter_small};
    for (size_t i = 0; i < full_or_light(COUNT_OF(sizes), 2); i++) {
        size_of_feature = sizes[i];
        check_at((struct layer_recipe){raw_feature, making_up, expect_a_thousandth, true}, 9, 90);
        if (!light_run)
            check_at((struct layer_recipe){raw_feature, making_up, expect_a_thousandth, true}, 2, 4.5);
    }
}

static double huge_where_unused(struct layer_place at, double x) {
    return at.channel % 3 ? x : x * exp2(octaves);
}
static double with_unused_rows(struct layer_place at, double x) { return at.channel % 3 ? x : 0; }

TEST(features_with_no_weights_set_no_scale) {
    check_at((struct layer_recipe){huge_where_unused, with_unused_rows, expect_a_thousandth, true}, 13, 90);
}

/* ---- A few values that dwarf the rest ---- */

static bool may_spike(struct layer_place at) { return at.channel % 67 == 3 || at.channel + 1 == at.channels; }

static double spiky(struct layer_place at, double x) {
    return may_spike(at) && at.index % 3 != 1 ? x * exp2(octaves * (at.channel % 2 ? 1 : 0.6)) : x;
}

static double blind_to_spikes(struct layer_place at, double x) {
    return may_spike(at) && at.index % 2 == 0 ? 0 : x;
}

static void expect_a_hundredth_where_blind(const struct layer_row *row) {
    expect(relative_rms_error(row, 2) <= 1e-2, "the relative RMS error is %g", relative_rms_error(row, 2));
}

TEST(outputs_that_ignore_huge_values_are_not_drowned_by_them) {
    check_at((struct layer_recipe){spiky, blind_to_spikes, expect_a_hundredth_where_blind, true}, 13, 90);
    if (!light_run)
        check_at((struct layer_recipe){spiky, blind_to_spikes, expect_a_hundredth_where_blind, true}, 7, 9);
}

/* From row to row there are more spikes, of more sizes, so some runs are peeled and some kept as floats. */
static bool is_in_comb(struct layer_place at) { return at.channel % 9 == 4; }

static double comb_of_spikes(struct layer_place at, double x) {
    const size_t tooth = at.channel / 9, levels = at.index % 5 + 1;
    if (!is_in_comb(at) || tooth % (at.index % 7 + 1)) return x;
    return x * exp2(octaves * (double)(tooth % levels + 1) / (double)levels);
}

static double blind_to_the_comb(struct layer_place at, double x) {
    return is_in_comb(at) && at.index % 2 == 0 ? 0 : x;
}

TEST(spikes_of_many_sizes_drown_no_output_that_ignores_them) {
    check_at((struct layer_recipe){comb_of_spikes, blind_to_the_comb, expect_a_hundredth_where_blind, true},
             13, 60);
}

static double one_huge_among_quarters(struct layer_place at, double x) {
    return (void)x, at.channel ? 0.25 : 30000;
}
static double ones_but_the_first(struct layer_place at, double x) { return (void)x, at.channel > 0; }

TEST(quarters_beside_30000_add_up) {
    check_at((struct layer_recipe){one_huge_among_quarters, ones_but_the_first, expect_componentwise, true},
             0, 0);
}

/* ---- The bound by norms, where B is balanced ---- */

/* The first column's weights are all in rows that are small beside the others, and so are lifted. */
static double at_odds_with_its_rows(struct layer_place at, double x) {
    if (at.index == 0) return at.channel % 2 ? x : x * exp2(-octaves);
    return at.channel % 2 ? x * exp2(-octaves) : x;
}

static double uneven_rows(struct layer_place at, double x) { return x * spread(at.channel); }

TEST(balancing_keeps_the_bound_by_norms) {
    check_at((struct layer_recipe){as_drawn, at_odds_with_its_rows, NULL, true}, 10, 40);
    check_at((struct layer_recipe){uneven_rows, uneven_rows, NULL, true}, 3, 20);
}

/* ---- The ends of the range ---- */

static double input_octave, weight_octave;

static double far_input(struct layer_place at, double x) {
    return (void)at, (x + copysign(1, x)) * exp2(input_octave);
}
static double far_weight(struct layer_place at, double x) {
    return (void)at, (x + copysign(1, x)) * exp2(weight_octave);
}

TEST(operands_keep_their_digits_at_the_ends_of_the_range) {
    static const double ends[][2] = {{97, -100}, {-100, 97}, {97, -4}, {-100, 0},
                                     {0, -100},  {-4, 97},   {45, 45}, {-50, -50}};
    recipe = (struct layer_recipe){far_input, far_weight, expect_a_thousandth, false};
    for (size_t i = 0; i < full_or_light(COUNT_OF(ends), 2); i++) {
        input_octave = ends[i][0], weight_octave = ends[i][1];
        expect_ok(halfk_force_kernel(NULL));
        with_each_integer_kernel(check_recipe);
    }
}

static double scaled_by_index(struct layer_place at, double x) { return x * spread(at.index); }

TEST(each_column_of_weights_has_a_scale_of_its_own) {
    check_at((struct layer_recipe){as_drawn, scaled_by_index, NULL, true}, 8, 90);
}

/* Weight decay leaves dead inputs and outputs on both sides of the least normal float. */
static double decayed(struct layer_place at, double x) {
    bool is_dead_input = at.channel % 3 > 0, is_dead_output = at.index % 4 == 1;
    return is_dead_output ? x * 0x1p-130 : is_dead_input ? x * 0x1p-126 : at.channel % 8 ? x * 0x1p-20 : x;
}

static void expect_a_thousandth_where_live(const struct layer_row *row) {
    expect(relative_rms_error(row, 4) <= 1e-3, "the relative RMS error is %g", relative_rms_error(row, 4));
    for (size_t j = 1; j < row->outputs; j += 4)
        expect(row->errors[j] < 0x1p-100, "a dead output errs by %g", row->errors[j]);
}

TEST(subnormal_weights_are_not_lifted_to_infinity) {
    recipe = (struct layer_recipe){as_drawn, decayed, expect_a_thousandth_where_live, false};
    with_each_integer_kernel(check_recipe);
}

/* ---- The other precisions ---- */

enum { SIDE = 40, UNTOUCHED = 0x55 };

TEST(a_weight_that_would_round_to_infinity_is_refused) {
    static float weights[SIDE * SIDE];
    static uint16_t bf16s[SIDE * SIDE];
    weights[0] = INFINITY, weights[1] = NAN;
    weights[SIDE * SIDE - 1] = -1e5f, bf16s[SIDE] = nearest_bf16(-98304);
    const size_t bytes = halfk_packed_b_size_for(HALFK_NORMWISE, SIDE, SIDE);
    char *packed = memset(allocate(bytes, 1), UNTOUCHED, bytes);
    for (halfk_precision precision = 0; precision < HALFK_NORMWISE; precision++) {
        const bool is_bf16 = precision == HALFK_FAST;
        const halfk_matrix b = {is_bf16 ? (void *)bf16s : weights, 0, is_bf16 ? HALFK_BF16 : HALFK_F32,
                                precision % 2};
        const char *value = is_bf16 ? "-98304" : "-100000";
        halfk_conv *conv = NULL;
        expect_refusal(halfk_pack_b_for(precision, SIDE, SIDE, b, packed), HALFK_INVALID_ARGUMENT,
                       "halfk_pack_b_for", "HALFK_NORMWISE", value);
        expect_refusal(halfk_conv_create(&(halfk_conv_source){SIDE, SIDE, .window = {.height = 1, .width = 1},
                                                              .filter = b.data, .filter_type = b.type,
                                                              .precision = precision},
                                         &conv),
                       HALFK_INVALID_ARGUMENT, "halfk_conv_create", "HALFK_NORMWISE", value);
    }
    const halfk_matrix b = {.data = weights, .type = HALFK_F32};
    expect_refusal(halfk_pack_b(SIDE, SIDE, b, packed), HALFK_INVALID_ARGUMENT, "halfk_pack_b",
                   "HALFK_NORMWISE", "-100000");
    for (size_t i = 0; i < bytes; i++) expect(packed[i] == UNTOUCHED, "a refused call wrote");

    expect_ok(halfk_pack_b_for(HALFK_NORMWISE, SIDE, SIDE, b, packed));
    expect_ok(MlasHalfGemmConvertPackB(SIDE, SIDE, weights, SIDE, packed));
    weights[SIDE * SIDE - 1] = 65519;
    expect_ok(halfk_pack_b(SIDE, SIDE, b, packed));
    free(packed);
}
