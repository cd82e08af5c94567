#include "balance.h"

#include "base/error.h"
#include "operands.h"

#include <float.h>
#include <math.h>
#include <string.h>

INLINE size_t columns_of(struct weights w) { return w.groups * w.outputs; }
INLINE size_t rows_of(struct weights w) { return w.taps * w.inputs; }

/* The kernels may read and write a vector past the end of each array. */
static size_t padded(size_t count) { return round_up(count, PANEL) + PANEL; }

size_t halfk_balance_bytes(struct weights w) {
    uint64_t bytes = (uint64_t)padded(columns_of(w)) * (sizeof(double) + 3 * sizeof(float)) +
                     (uint64_t)padded(w.groups * w.inputs) * 2 * sizeof(float);
    return bytes < PTRDIFF_MAX ? (size_t)bytes : PTRDIFF_MAX;
}

/* ---- Measuring ---- */

INLINE const void *stored_line(const struct weights *w, size_t line, size_t first) {
    return element_at(w->matrix.data, w->matrix.type, line * w->matrix.ld + first);
}

INLINE struct column_sums sums_from(const struct balance *b, size_t column) {
    return (struct column_sums){b->sums.squares + column, b->sums.magnitudes + column};
}

static void clear_sums(const struct balance *b) {
    memset(b->sums.squares, 0, padded(columns_of(b->weights)) * sizeof(double));
    memset(b->sums.magnitudes, 0, padded(columns_of(b->weights)) * sizeof(float));
}

static void sum_rows(const struct balance *b) {
    const struct weights *w = &b->weights;
    for (size_t row = 0; row < rows_of(*w); row++) {
        for (size_t group = 0; group < w->groups; group++) {
            float factor = b->is_lifted ? b->row_factors[group * w->inputs + row % w->inputs] : 1;
            b->kernels->sum_row(stored_line(w, row, group * w->outputs), w->matrix.type, w->outputs, factor,
                                sums_from(b, group * w->outputs));
        }
    }
}

static void sum_column(const struct balance *b, size_t column) {
    const struct weights *w = &b->weights;
    b->kernels->sum_column(stored_line(w, column, 0), w->matrix.type, w->inputs,
                           b->is_lifted ? b->row_factors : NULL, sums_from(b, column));
}

static float norm_of(double squares) {
    if (!(squares > 0 && squares <= DBL_MAX)) return INFINITY;
    return (float)__builtin_sqrt(squares < 0x1p-250 ? 0x1p-250 : squares > 0x1p254 ? 0x1p254 : squares);
}

/* A transposed matrix comes from memory only once. */
static void measure_by_columns(const struct balance *b) {
    const struct weights *w = &b->weights;
    for (size_t column = 0; column < w->outputs; column++) {
        sum_column(b, column);
        b->norms[column] = norm_of(b->sums.squares[column]);
        b->kernels->peaks_of_column(stored_line(w, column, 0), w->matrix.type, w->inputs, b->norms[column],
                                    b->peaks);
    }
}

static void measure_by_rows(const struct balance *b) {
    const struct weights *w = &b->weights;
    sum_rows(b);
    for (size_t column = 0; column < padded(columns_of(*w)); column++)
        b->norms[column] = norm_of(b->sums.squares[column]);
    for (size_t row = rows_of(*w); row-- > 0;) /* the last rows are still in the cache */
        for (size_t group = 0; group < w->groups; group++)
            b->kernels->peak_of_row(stored_line(w, row, group * w->outputs), w->matrix.type, w->outputs,
                                    b->norms + group * w->outputs,
                                    &b->peaks[group * w->inputs + row % w->inputs]);
}

/* Forgets any lifts. */
static void measure(struct balance *b) {
    b->is_lifted = false;
    clear_sums(b);
    for (size_t i = 0; i < padded(b->weights.groups * b->weights.inputs); i++) b->peaks[i] = NO_PEAK;
    b->weights.matrix.layout == HALFK_TRANSPOSED ? measure_by_columns(b) : measure_by_rows(b);
    b->is_measured = true;
}

struct balance halfk_start_balance(struct target target, struct weights weights, void *room) {
    const size_t columns = padded(columns_of(weights)), inputs = padded(weights.groups * weights.inputs);
    float *by_column = (float *)((double *)room + columns), *by_input = by_column + 3 * columns;
    return (struct balance){.weights = weights,
                            .kernels = select_kernel(target, halfk_weight_choices),
                            .sums = {room, by_column},
                            .norms = by_column + columns,
                            .column_factors = by_column + 2 * columns,
                            .peaks = (int32_t *)by_input,
                            .row_factors = by_input + inputs};
}

/* ---- Lifts ---- */

/* The ratio that a peak stands for, or up to an eighth more. */
static double ratio_of(int32_t peak) {
    const int64_t bits = peak * ((int64_t)1 << 29) + ((int64_t)1023 << 52);
    double ratio;
    memcpy(&ratio, &bits, sizeof ratio);
    return peak == NO_PEAK ? 0 : ratio;
}

static double power_of_two_below(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= (uint64_t)0x7FF << 52;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* A power of two that all lifts share. Weights that are 2^200 apart need a large one, or their lifts would
 * underflow. It is at most any column's norm, so a lifted value of A is no larger than one of its products.
 */
static double common_lift(const struct balance *b) {
    float least = INFINITY;
    for (size_t column = 0; column < columns_of(b->weights); column++)
        if (b->norms[column] < least) least = b->norms[column];
    return least > 1 && least < INFINITY ? power_of_two_below(least) : 1;
}

static void set_lift(const struct balance *b, size_t i, double lift) {
    b->row_factors[i] = lift == 0 ? 0 : (float)(1 / (lift < FLT_MIN ? FLT_MIN : lift));
}

/* Of a group's rows that are not zero, once each has been raised to a level. All are squares of peaks. */
struct spread {
    double mean, mean_inverse, least;
    double added; /* at most this much, to a column's squared norm of 1 */
    bool has_zeros;
};

static struct spread spread_at(const struct balance *b, size_t group, double level) {
    const struct weights *w = &b->weights;
    struct spread spread = {.least = INFINITY};
    size_t count = 0;
    for (size_t i = 0; i < w->inputs; i++) {
        double ratio = ratio_of(b->peaks[group * w->inputs + i]), square = ratio * ratio;
        spread.has_zeros |= ratio == 0;
        if (ratio == 0) continue;
        if (square < level) spread.added += (double)w->taps * (level - square), square = level;
        if (square < spread.least) spread.least = square;
        spread.mean += square;
        spread.mean_inverse += 1 / square;
        count++;
    }
    spread.mean /= (double)larger(count, 1);
    spread.mean_inverse /= (double)larger(count, 1);
    return spread;
}

static bool needs_lifts(const struct balance *b) {
    for (size_t group = 0; group < b->weights.groups; group++) {
        struct spread spread = spread_at(b, group, 0);
        if (spread.has_zeros || spread.mean * spread.mean_inverse > 2 || spread.mean > 36 * spread.least)
            return true;
    }
    return false;
}

/* Raises the small rows towards the mean, as far as it can without doubling any column's squared norm, which
 * is what the error bound has room for. Returns the factor by which what is left can raise the squared error.
 */
static double lift_group(const struct balance *b, size_t group, double common) {
    const size_t inputs = b->weights.inputs;
    struct spread spread = spread_at(b, group, 0);
    double level = spread.mean;
    while ((spread = spread_at(b, group, level)).added > 1) level *= spread.added > 2 ? 0.6 : 0.9;
    level = __builtin_sqrt(level);
    for (size_t i = group * inputs; i < (group + 1) * inputs; i++) {
        double ratio = ratio_of(b->peaks[i]);
        set_lift(b, i, ratio == 0 ? 0 : ratio < level ? common * ratio / level : common);
    }
    return spread.mean * spread.mean_inverse;
}

/* Trained layers have a few peaked columns too, and up to a fifth of them in small ones. */
static bool are_many_peaked(const struct balance *b) {
    const double least = least_weights_that_matter(rows_of(b->weights));
    size_t peaked = 0, counted = 0;
    for (size_t column = 0; column < columns_of(b->weights); column++) {
        double magnitudes = b->sums.magnitudes[column];
        counted += b->norms[column] < INFINITY;
        peaked += b->norms[column] < INFINITY && magnitudes * magnitudes < least * b->sums.squares[column];
    }
    return 3 * peaked > counted;
}

/* Most weights are even as they are, and a few columns show that: what would need a guard shows in them all.
 */
static bool is_sample_even(struct balance sample) {
    enum { LEAST_COLUMNS = 2 * PANEL, SHARE = 32 };
    struct weights *w = &sample.weights;
    const size_t columns = larger(round_up(w->outputs / SHARE, PANEL), LEAST_COLUMNS);
    if (w->groups > 1 || w->outputs < 2 * columns) return false;
    if (w->matrix.layout == HALFK_TRANSPOSED) w->matrix.ld *= w->outputs / columns;
    w->outputs = columns;
    measure(&sample);
    return !needs_lifts(&sample) && !are_many_peaked(&sample);
}

enum evenness halfk_balance_for_integers(struct balance *b) {
    const struct weights *w = &b->weights;
    if (is_sample_even(*b)) return EVEN;
    measure(b);
    b->is_lifted = needs_lifts(b);
    const double common = common_lift(b);
    bool is_even = true;
    for (size_t group = 0; b->is_lifted && group < w->groups; group++)
        is_even &= lift_group(b, group, common) <= 2.2;
    /* Columns that are flat without lifts stay flat enough with them. */
    if (b->is_lifted && are_many_peaked(b)) {
        clear_sums(b);
        if (w->matrix.layout == HALFK_ROW_MAJOR) sum_rows(b);
        for (size_t column = 0; w->matrix.layout == HALFK_TRANSPOSED && column < w->outputs; column++)
            sum_column(b, column);
    }
    return are_many_peaked(b) ? PEAKED : is_even ? EVEN : UNEVEN;
}

/* All the factors are powers of two. No weight then passes 2^15, or loses a digit unless it is under 2^-28 of
 * its column's norm and of its row's peak. */
void halfk_balance_for_halves(struct balance *b) {
    const size_t inputs = b->weights.groups * b->weights.inputs;
    if (!b->is_measured) measure(b);
    b->is_lifted = false;
    b->is_scaled = true;
    for (size_t i = 0; i < inputs; i++)
        b->is_lifted |= b->peaks[i] != NO_PEAK && ratio_of(b->peaks[i]) < 0x1p-14;
    const double common = b->is_lifted ? common_lift(b) : 1;
    for (size_t i = 0; b->is_lifted && i < inputs; i++) {
        double ratio = ratio_of(b->peaks[i]);
        set_lift(b, i, common * (ratio < 0.5 ? 2 * power_of_two_below(ratio) : 1));
    }
    for (size_t column = 0; column < columns_of(b->weights); column++) {
        double norm = b->norms[column] < INFINITY ? power_of_two_below(b->norms[column]) / common : 0x1p14;
        b->column_factors[column] = (float)(norm < 0x1p-112 ? 0x1p126 : 0x1p14 / norm);
    }
}

/* ---- The other precisions ---- */

halfk_status halfk_check_half_range(const char *call, const char *name, struct target target,
                                    halfk_matrix matrix, size_t rows, size_t columns) {
    const float rounds_to_infinity = 65520;
    const struct weight_kernels *kernels = select_kernel(target, halfk_weight_choices);
    const bool is_transposed = matrix.layout == HALFK_TRANSPOSED;
    size_t lines = is_transposed ? columns : rows, length = is_transposed ? rows : columns;
    if (matrix.ld == length) length *= lines, lines = 1;
    for (size_t i = 0; matrix.type != HALFK_F16 && i < lines; i++) {
        const void *line = element_at(matrix.data, matrix.type, i * matrix.ld);
        if (!kernels->reaches(line, matrix.type, length, rounds_to_infinity)) continue;
        while (!kernels->reaches(line, matrix.type, 1, rounds_to_infinity))
            line = element_at(line, matrix.type, 1);
        float weight;
        halfk_copy_as_rows(target, (halfk_matrix){line, 1, matrix.type, HALFK_ROW_MAJOR},
                           (halfk_tile){0, 0, 1, 1}, HALFK_F32, &weight, 1);
        return INVALID(call,
                       "%s has a weight of %g, which is infinite in fp16; HALFK_NORMWISE keeps its range",
                       name, weight);
    }
    return HALFK_OK;
}
