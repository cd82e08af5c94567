/* Scales attention's operands to int16, and says whether that is good enough. docs/attention.md has the
 * reasons. */
#include "int16_layout.h"
#include "pairs.h"
#include "shuffles.h"
#include "simd/elementary.h"

#define LARGEST_INTEGER 16319.0f /* so that the sum of two fits int16 */
#define LARGEST_NORM 46300.0f    /* of a query or a key: even once rounded, its square fits int32 */
/* Of a column of V's positive integers, or of its negative ones: times the largest weight, it fits int32. */
#define LARGEST_SUM 131000.0f

/* Scaling leaves anything outside this range to FMA, so no square overflows. */
#define LEAST_SCALED 0x1p-40f
#define MOST_SCALED 0x1p40f

/* Leaves round(x * scale) in the low 16 bits of each lane. */
INLINE vfloat to_integers(vfloat x, vfloat scale) { return multiply_add(x, scale, splat(0x1.8p23f)); }

INLINE vpairs pair_up(vfloat low, vfloat high) {
#if LANES == 16
    const __m512i up = _mm512_set4_epi32(0x0D0C0000, 0x09080000, 0x05040000, 0x01000000);
    return (vpairs)_mm512_mask_shuffle_epi8((__m512i)low, 0xCCCCCCCCCCCCCCCC, (__m512i)high, up);
#elif LANES == 8
    return (vpairs)_mm256_blend_epi16((__m256i)low, (__m256i)((vpairs)high << 16), 0xAA);
#else
    return (vpairs)vtrn1q_u16((vushort)low, (vushort)high);
#endif
}

/* Rounds DEPTH_STEP rows, a lane at a time, to two rows of words. Returns the correction with theirs added.
 */
INLINE vpairs store_word_rows(const vfloat *x, vfloat scale, float *words, size_t stride, vpairs correction) {
    vpairs first = pair_up(to_integers(x[0], scale), to_integers(x[1], scale));
    vpairs second = pair_up(to_integers(x[2], scale), to_integers(x[3], scale));
    store_f32(words, (vfloat)first);
    store_f32(words + stride, (vfloat)second);
    return correction - add_pair_products((vpairs){0}, first, second);
}

INLINE bool all_lanes(vint holds) { return !any_lane(~holds); }

/* ---- Q and K: a step for each query and each key ---- */

/* Each lane is a vector, of which these are the sum of the squares and the largest magnitude. */
INLINE vfloat step_for(vfloat squares, vfloat largest, struct coarseness *worst) {
    vfloat norm = where((vint)(squares < MOST_SCALED * MOST_SCALED),
                        at_least(splat(LEAST_SCALED), square_root(squares)), splat(INFINITY));
    vfloat step = at_least(largest * (1 / LARGEST_INTEGER), norm * (1 / LARGEST_NORM));
    *worst = (struct coarseness){largest_lane(step), largest_lane(norm)};
    return step;
}

static void scale_columns(const strip_row *columns, size_t size, size_t count, char *packed) {
    struct scaled_columns *scaled = (struct scaled_columns *)packed;
    for (size_t lane = 0; lane < count; lane += LANES) {
        vfloat squares[DEPTH_STEP] = {0}, largest[2] = {0}, x[DEPTH_STEP];
        const float *column = columns[0] + lane;
        ROLLED for (size_t d = 0; d < size; d += DEPTH_STEP, column += DEPTH_STEP * STRIP_STRIDE) {
            UNROLLED (i, DEPTH_STEP) x[i] = load_once((const vfloat *)(column + i * STRIP_STRIDE));
            UNROLLED (i, DEPTH_STEP) squares[i] = multiply_add(x[i], x[i], squares[i]);
            UNROLLED (i, DEPTH_STEP) largest[i % 2] = larger_magnitude(largest[i % 2], x[i]);
        }
        store_f32(scaled->steps + lane,
                  step_for((squares[0] + squares[1]) + (squares[2] + squares[3]),
                           at_least(largest[0], largest[1]), &scaled->coarseness[lane / LANES]));
    }
    for (size_t lane = 0; lane < count; lane += LANES) {
        vfloat scale = 1 / load_f32(scaled->steps + lane), x[DEPTH_STEP];
        vpairs correction = {0};
        const float *column = columns[0] + lane;
        float *words = scaled->words[0] + lane;
        ROLLED for (size_t d = 0; d < size;
                    d += DEPTH_STEP, column += DEPTH_STEP * STRIP_STRIDE, words += 2 * STRIP_STRIDE) {
            UNROLLED (i, DEPTH_STEP) x[i] = load_f32(column + i * STRIP_STRIDE);
            correction = store_word_rows(x, scale, words, STRIP_STRIDE, correction);
        }
        store_f32(scaled->corrections + lane, (vfloat)correction);
    }
}

/* They are transposed, as queries are, so that nothing is reduced across lanes. The columns borrow the room
 * of K's floats. */
static void scale_keys(const struct rows *k, char *packed, struct block_layout at) {
    struct scaled_block *header = (struct scaled_block *)(packed + at.header);
    struct coarseness worst = {0};
    char *panel = packed + at.key_panels;
    for (size_t first = 0; first < k->count; first += PANEL_KEYS, panel += scaled_columns_bytes(k->size)) {
        const size_t count = smaller(PANEL_KEYS, k->count - first);
        transpose_keys(k, (struct range){first, count}, (strip_row *)packed);
        scale_columns((const strip_row *)packed, k->size, round_up_to_power(count, MOST_TILE_ROWS), panel);
        for (size_t i = 0; i < divide_up(count, LANES); i++) {
            const struct coarseness c = ((const struct scaled_columns *)panel)->coarseness[i];
            worst = (struct coarseness){c.step > worst.step ? c.step : worst.step,
                                        c.norm > worst.norm ? c.norm : worst.norm};
        }
    }
    header->key_coarseness = worst;
    header->keys = *k;
    header->has_float_keys = false;
}

/* ---- V: small rows are lifted to the mean size, and then each column has a step ---- */

/* Of LANES rows, of which only `count` are read: the floats are padded to whole tiles. */
INLINE vfloat largest_of_rows(const float *rows, size_t size, size_t count) {
    enum { ABREAST = LANES < MOST_TILE_ROWS ? LANES : MOST_TILE_ROWS };
    const size_t stride = row_stride(size);
    vfloat quads[QUADS] = {0};
    UNROLLED_BY (first, LANES, ABREAST) {
        if (first >= count) break;
        vfloat largest[ABREAST] = {0};
        ROLLED for (size_t i = 0; i < size; i += LANES) UNROLLED (r, ABREAST) largest[r] =
            larger_magnitude(largest[r], load_f32(rows + (first + r) * stride + i));
        UNROLLED_BY (r, ABREAST, 4) quads[(first + r) / 4] = reduce_within_quads(LARGEST, largest + r);
    }
    return reduce_quads(LARGEST, quads);
}

/* Sets the sizes and their inverses. Returns the largest size, or NaN if a row is out of range. */
INLINE float find_value_sizes(const float *values, size_t count, size_t size, float *sizes, float *lifts) {
    vfloat sum = splat(0);
    vint is_in_range = (vint)(sum == 0);
    for (size_t first = 0; first < count; first += LANES) {
        vfloat rows = largest_of_rows(values + first * row_stride(size), size, count - first);
        is_in_range &= (vint)(rows == 0) | ((vint)(rows >= LEAST_SCALED) & (vint)(rows <= MOST_SCALED));
        store_f32(sizes + first, rows);
        sum += rows;
    }
    if (!all_lanes(is_in_range)) return NAN;
    const float mean = sum_lanes(sum) / (float)count;
    for (size_t first = 0; first < count; first += LANES) {
        vfloat rows = at_most(splat(mean), load_f32(sizes + first));
        store_f32(sizes + first, rows);
        store_f32(lifts + first, 1 / where((vint)(rows == 0), splat(1), rows));
    }
    return mean;
}

struct value_columns {
    vfloat largest, magnitudes, sum; /* once lifted */
    vfloat squares;                  /* before */
};

INLINE struct value_columns measure_columns(const float *values, size_t stride, size_t count,
                                            const float *lifts) {
    struct value_columns c[2] = {0};
    ROLLED for (size_t key = 0; key < count; key += 2) {
        UNROLLED (i, 2) {
            vfloat x = load_f32(values + (key + i) * stride), lifted = x * lifts[key + i];
            c[i].largest = at_least(c[i].largest, absolute(lifted));
            c[i].magnitudes += absolute(lifted);
            c[i].sum += lifted;
            c[i].squares = multiply_add(x, x, c[i].squares);
        }
    }
    return (struct value_columns){at_least(c[0].largest, c[1].largest), c[0].magnitudes + c[1].magnitudes,
                                  c[0].sum + c[1].sum, c[0].squares + c[1].squares};
}

/* Whether these columns keep the bound by norms for any weights, and no value dwarfs its column. */
INLINE bool columns_are_fine(struct value_columns c, vfloat step, size_t count, float largest_size) {
    const float most_peak = 24; /* times the mean magnitude */
    vfloat error =
        largest_size * 0.5f * (c.magnitudes * (1 / LARGEST_INTEGER) + step * __builtin_sqrtf((float)count));
    vint is_fine = (vint)(error <= 0x1.cp-11f * square_root(c.squares)) &
                   (vint)(c.largest * (float)count <= most_peak * c.magnitudes);
    return all_lanes(is_fine | (vint)(c.magnitudes == 0));
}

/* Returns false, and gives up, if the integers would not be good enough. */
static bool scale_values(char *packed, struct block_layout at, size_t count, size_t size) {
    struct scaled_block *header = (struct scaled_block *)(packed + at.header);
    const float *values = (const float *)(packed + at.values);
    const size_t stride = row_stride(size);
    float lifts[BLOCK_KEYS];
    const float largest_size = find_value_sizes(values, count, size, header->value_sizes, lifts);
    if (isnan(largest_size)) return false;
    for (size_t i = 0; i < round_up_to_power(size, MOST_TILE_ROWS); i += LANES) {
        struct value_columns c = measure_columns(values + i, stride, count, lifts);
        /* The largest value is a whole number of steps, so a constant column is exact. */
        vfloat largest = at_least(splat(LEAST_SCALED), c.largest);
        vfloat one_sign = at_least(largest, 0.5f * (c.magnitudes + absolute(c.sum)));
        vfloat steps = at_most(splat(LARGEST_INTEGER), LARGEST_SUM * largest / one_sign);
        steps = __builtin_convertvector(__builtin_convertvector(steps, vint), vfloat);
        vfloat step = largest / steps, scale = steps / largest, x[DEPTH_STEP];
        if (!columns_are_fine(c, step, count, largest_size)) return false;
        store_f32((float *)(packed + at.value_steps) + i, step);
        float *words = (float *)(packed + at.value_words) + i;
        float *corrections = (float *)(packed + at.value_corrections) + i;
        vpairs correction = {0};
        ROLLED for (size_t key = 0; key < count;
                    key += DEPTH_STEP, words += 2 * stride, corrections += stride) {
            UNROLLED (j, DEPTH_STEP) x[j] = load_f32(values + (key + j) * stride + i) * lifts[key + j];
            correction = store_word_rows(x, scale, words, stride, correction);
            store_f32(corrections, (vfloat)correction);
        }
    }
    return true;
}

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    const struct block_layout at = layout_for(k->size, v->size);
    struct scaled_block *header = (struct scaled_block *)(packed + at.header);
    scale_keys(k, packed, at);
    KERNEL_OF(BASE_SET, float_steps).pack_rows(v, packed + at.values);
    header->has_values = scale_values(packed, at, v->count, v->size);
}

/* ---- The weights ---- */

enum { WEIGHED_KEYS = REGISTERS / 4 }; /* at once */

/* 2^x within 1e-4 of itself, which is as fine as the integers are. It is 0 from -64 down. The vectors go
 * abreast, since each is one long chain. */
INLINE void rough_powers_of_two(vfloat *x, const size_t count) {
    vfloat fractions[WEIGHED_KEYS], powers[WEIGHED_KEYS];
#if LANES == 16
    static const float series[] = {0.0780245f, 0.2260672f, 0.6958335f, 0.9999252f};
    UNROLLED (i, count) fractions[i] = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    static const float series[] = {0.0551716f, 0.2426111f, 0.6932610f, 0.9999281f};
    const float rounder =
        0x1.8p23f + 127; /* leaves the nearest integer's biased exponent in the lowest bits */
    vint counts[WEIGHED_KEYS];
    UNROLLED (i, count) {
        counts[i] = ~(vint)(x[i] <= -64.0f);
        vfloat t = (vfloat)((vint)x[i] & counts[i]);
        x[i] = t + rounder;
        fractions[i] = t - (x[i] - rounder);
        x[i] = (vfloat)((vint)((vpairs)x[i] << 23) & counts[i]);
    }
#endif
    UNROLLED (i, count) powers[i] = splat(series[0]);
    UNROLLED_FROM (term, 1, COUNT_OF(series))
        UNROLLED (i, count) powers[i] = multiply_add(powers[i], fractions[i], splat(series[term]));
#if LANES == 16
    UNROLLED (i, count)
        x[i] = _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x[i], splat(-64), _CMP_NLE_UQ), powers[i], x[i]);
#else
    UNROLLED (i, count) x[i] *= powers[i];
#endif
}

/* A weight is 2^(score * slope + offset). */
struct weighing {
    vfloat slope, offset, total, largest;
};

/* One FMA will do for each exponent, unless the shift is so large that its rounding would show. */
INLINE struct weighing start_weighing(struct workspace *w, size_t lane, size_t keys) {
    vfloat factor = load_f32(w->factors + lane), shift = load_f32(w->shifts + lane);
    if (__builtin_expect(!all_lanes((vint)(absolute(shift) < 128.0f)), false)) {
        ROLLED for (size_t key = 0; key < keys; key++)
            store_f32(w->scores[key] + lane, load_f32(w->scores[key] + lane) * factor - shift);
        factor = splat(1);
        shift = splat(0);
    }
    return (struct weighing){factor * LOG2_E, shift * -LOG2_E, splat(0), splat(0x1p-110f)};
}

/* Stores each weight times the size of its row of V. */
INLINE void weigh_keys(float *column, const float *sizes, struct weighing *so_far, const size_t count) {
    vfloat x[WEIGHED_KEYS], sized[WEIGHED_KEYS];
    UNROLLED (i, count)
        x[i] = multiply_add(load_f32(column + i * STRIP_STRIDE), so_far->slope, so_far->offset);
    rough_powers_of_two(x, count);
    UNROLLED (i, count) sized[i] = x[i] * sizes[i];
    UNROLLED (i, count) store_f32(column + i * STRIP_STRIDE, sized[i]);
    UNROLL for (size_t half = count / 2; half > 0; half /= 2) {
        UNROLLED (i, half) x[i] += x[i + half];
        UNROLLED (i, half) sized[i] = at_least(sized[i + half], sized[i]);
    }
    so_far->total += x[0];
    so_far->largest = at_least(sized[0], so_far->largest);
}

static void weigh(const struct block *b, const struct scaled_block *header, struct lanes lanes) {
    struct int16_workspace *w = b->workspace;
    const size_t count = b->keys;
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES) {
        struct weighing so_far = start_weighing(&w->floats, lane, count);
        size_t key = 0;
        ROLLED for (; key + WEIGHED_KEYS <= count; key += WEIGHED_KEYS)
            weigh_keys(w->floats.scores[key] + lane, header->value_sizes + key, &so_far, WEIGHED_KEYS);
        ROLLED for (; key < count; key++)
            weigh_keys(w->floats.scores[key] + lane, header->value_sizes + key, &so_far, 1);
        pad_weights(&w->floats, lane, count);
        add_to_total(b, lane, so_far.total);
        store_f32(w->weight_steps + lane, so_far.largest * (1 / LARGEST_INTEGER));
    }
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES) {
        vfloat scale = 1 / load_f32(w->weight_steps + lane), x[DEPTH_STEP];
        vpairs correction = {0};
        float *words = w->floats.scores[0] + lane;
        ROLLED for (const float *weights = words, *end = words + count * STRIP_STRIDE; weights < end;
                    weights += DEPTH_STEP * STRIP_STRIDE, words += 2 * STRIP_STRIDE) {
            UNROLLED (i, DEPTH_STEP) x[i] = load_f32(weights + i * STRIP_STRIDE);
            correction = store_word_rows(x, scale, words, STRIP_STRIDE, correction);
        }
        store_f32(w->weight_corrections + lane, (vfloat)correction);
    }
}

const struct int16_scaling KERNEL(int16_scaling) = {scale_columns, pack_block, weigh};
