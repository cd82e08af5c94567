/* Measures weights before they are packed. */
#include "contract.h"
#include "simd/vector.h"

#include <float.h>

/* Squares are summed in double, whose range has room for any float's. */
typedef double vdouble __attribute__((vector_size(sizeof(vfloat))));
typedef double two_vdoubles __attribute__((vector_size(2 * sizeof(vfloat))));

/* Runs the statement for each vector `x` of a line, from element i, of which `lanes` count. */
#define FOR_WEIGHTS(line, type, count, statement)                                                            \
    do {                                                                                                     \
        size_t i = 0;                                                                                        \
        for (const size_t lanes = LANES; (type) == HALFK_F32 && i + lanes <= (count); i += LANES) {          \
            const vfloat x = load_as(HALFK_F32, line, i, lanes);                                             \
            statement;                                                                                       \
        }                                                                                                    \
        for (; i < (count); i += LANES) {                                                                    \
            const size_t lanes = (count) - i;                                                                \
            const vfloat x = load_weights(type, line, i, lanes);                                             \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)

INLINE vfloat magnitudes_of(vfloat x) { return (vfloat)((vint)x & INT32_MAX); }

static bool reaches(const void *line, halfk_type type, size_t count, float limit) {
    NOTE_RUN(weights);
    const vint least = (vint)splat(limit), most = (vint)splat(FLT_MAX);
    vint found = {0};
    FOR_WEIGHTS(line, type, count,
                found |= (((vint)magnitudes_of(x) - least) | (most - (vint)magnitudes_of(x))) ^ INT32_MIN);
    return largest_lane(__builtin_convertvector(found >> 31 & 1, vfloat)) > 0;
}

INLINE void add_to_sums(vfloat x, vdouble *squares, vfloat *magnitudes) {
    const union {
        two_vdoubles whole;
        vdouble halves[2];
    } wide = {__builtin_convertvector(x, two_vdoubles)};
    UNROLLED (i, 2) squares[i] += wide.halves[i] * wide.halves[i];
    *magnitudes += magnitudes_of(x);
}

static void sum_column(const void *column, halfk_type type, size_t k, const float *factors,
                       struct column_sums sums) {
    vdouble squares[2] = {0};
    vfloat magnitudes = splat(0);
    FOR_WEIGHTS(column, type, k,
                add_to_sums(factors ? x * load_as(HALFK_F32, factors, i, lanes) : x, squares, &magnitudes));
    double total = 0;
    UNROLLED (i, LANES / 2) total += (squares[0] + squares[1])[i];
    *sums.squares += total;
    *sums.magnitudes += sum_lanes(magnitudes);
}

INLINE void add_to_columns(vfloat x, struct column_sums sums, size_t first) {
    vdouble squares[2];
    vfloat magnitudes = load_f32(sums.magnitudes + first);
    UNROLLED (i, 2) squares[i] = (vdouble)load_f32(sums.squares + first + i * LANES / 2);
    add_to_sums(x, squares, &magnitudes);
    UNROLLED (i, 2) store_f32(sums.squares + first + i * LANES / 2, (vfloat)squares[i]);
    store_f32(sums.magnitudes + first, magnitudes);
}

static void sum_row(const void *row, halfk_type type, size_t n, float factor, struct column_sums sums) {
    FOR_WEIGHTS(row, type, n, add_to_columns(x * factor, sums, i));
}

INLINE vint raised(vint peaks, vfloat x, vfloat norms) {
    vfloat magnitudes = magnitudes_of(x);
    vint ratios = (vint)magnitudes - (vint)norms;
    vint is_higher = (vint)(ratios > peaks) & (vint)((vint)magnitudes >= (vint)splat(FLT_MIN));
    return (ratios & is_higher) | (peaks & ~is_higher);
}

static void peaks_of_column(const void *column, halfk_type type, size_t k, float norm, int32_t *peaks) {
    FOR_WEIGHTS(column, type, k,
                store_f32(peaks + i, (vfloat)raised((vint)load_f32(peaks + i), x, splat(norm))));
}

static void peak_of_row(const void *row, halfk_type type, size_t n, const float *norms, int32_t *peak) {
    vint peaks = (vint){0} + *peak;
    FOR_WEIGHTS(row, type, n, peaks = raised(peaks, x, load_f32(norms + i)));
    int32_t highest = NO_PEAK;
    for (size_t i = 0; i < LANES; i++) highest = peaks[i] > highest ? peaks[i] : highest;
    *peak = highest;
}

const struct weight_kernels KERNEL(weights) = {reaches, sum_column, sum_row, peaks_of_column, peak_of_row};
