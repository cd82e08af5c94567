/* Scales attention's operands to int16, and says whether that is good enough. docs/attention.md has the
 * reasons.
 *
 * A word holds two values that are neighbours along a product's depth. A value's `step` is what 1 stands for.
 * A `correction` is the term that crossing adds for one operand, negated. */
#ifndef HALFK_ATTENTION_INT16_OPERANDS_H
#define HALFK_ATTENTION_INT16_OPERANDS_H

#include "operands.h"
#include "pairs.h"
#include "simd/elementary.h"
#include "steps.h"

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
#else
    return (vpairs)_mm256_blend_epi16((__m256i)low, (__m256i)((vpairs)high << 16), 0xAA);
#endif
}

/* Rounds DEPTH_STEP rows, a lane at a time, to two rows of words. Returns the correction with theirs added.
 */
INLINE vpairs store_word_rows(const vfloat *x, vfloat scale, float *words, size_t stride, vpairs correction) {
    vpairs first = pair_up(to_integers(x[0], scale), to_integers(x[1], scale));
    vpairs second = pair_up(to_integers(x[2], scale), to_integers(x[3], scale));
    store_f32(words, (vfloat)first);
    store_f32(words + stride, (vfloat)second);
    return CROSSES ? correction - add_pair_products((vpairs){0}, first, second) : correction;
}

enum reduction { ADD_FLOATS, LARGEST_FLOAT, ADD_WORDS };

/* Lane i of the result reduces all the lanes of x[i]. */
INLINE vfloat reduce_each(const enum reduction how, const vfloat *x) {
    vfloat y[LANES];
    UNROLLED (i, LANES) y[i] = x[i];
    UNROLLED (round, (size_t)__builtin_ctz(LANES))
        UNROLLED (i, (size_t)LANES >> (round + 1)) {
            vfloat even = even_lanes(y[2 * i], y[2 * i + 1]), odd = odd_lanes(y[2 * i], y[2 * i + 1]);
            y[i] = how == ADD_FLOATS      ? even + odd
                   : how == LARGEST_FLOAT ? at_least(even, odd)
                                          : (vfloat)((vpairs)even + (vpairs)odd);
        }
    return y[0];
}

INLINE bool all_lanes(vint holds) { return !any_lane(~holds); }

/* ---- Q and K: a step for each query and each key ---- */

/* The largest step and norm among some vectors. They are infinite if any is not finite. */
struct coarseness {
    float step, norm;
};

/* Each lane is a vector, of which these are the sum of the squares and the largest magnitude. */
INLINE vfloat step_for(vfloat squares, vfloat largest, struct coarseness *worst) {
    vfloat norm = where((vint)(squares < MOST_SCALED * MOST_SCALED),
                        at_least(splat(LEAST_SCALED), square_root(squares)), splat(INFINITY));
    vfloat step = at_least(largest * (1 / LARGEST_INTEGER), norm * (1 / LARGEST_NORM));
    float most_step = largest_lane(step), most_norm = largest_lane(norm);
    if (most_step > worst->step) worst->step = most_step;
    if (most_norm > worst->norm) worst->norm = most_norm;
    return step;
}

struct scaled_queries {
    struct coarseness coarseness[STRIP_STRIDE / LANES];
    _Alignas(CACHE_LINE) strip_row steps, corrections;
    strip_row words[];
};

static size_t query_bytes(size_t head_size) {
    return sizeof(struct scaled_queries) + round_up_to_power(head_size, DEPTH_STEP) / 2 * sizeof(strip_row);
}

static void pack_queries(const strip_row *columns, size_t head_size, size_t queries, char *packed) {
    struct scaled_queries *q = (struct scaled_queries *)packed;
    for (size_t lane = 0; lane < queries; lane += LANES) {
        vfloat squares[DEPTH_STEP] = {0}, largest[2] = {0}, x[DEPTH_STEP];
        ROLLED for (size_t d = 0; d < head_size; d += DEPTH_STEP) {
            UNROLLED (i, DEPTH_STEP) x[i] = load_f32(columns[d + i] + lane);
            UNROLLED (i, DEPTH_STEP) squares[i] = multiply_add(x[i], x[i], squares[i]);
            UNROLLED (i, DEPTH_STEP) largest[i % 2] = larger_magnitude(largest[i % 2], x[i]);
        }
        q->coarseness[lane / LANES] = (struct coarseness){0};
        vfloat step = step_for((squares[0] + squares[1]) + (squares[2] + squares[3]),
                               at_least(largest[0], largest[1]), &q->coarseness[lane / LANES]);
        vfloat scale = 1 / step;
        vpairs correction = {0};
        ROLLED for (size_t d = 0; d < head_size; d += DEPTH_STEP) {
            UNROLLED (i, DEPTH_STEP) x[i] = load_f32(columns[d + i] + lane);
            correction = store_word_rows(x, scale, q->words[d / 2] + lane, STRIP_STRIDE, correction);
        }
        store_f32(q->steps + lane, step);
        store_f32(q->corrections + lane, (vfloat)correction);
    }
}

/* It follows the floats. After it come K's words, V's words, V's steps, and V's corrections: a row for the
 * first DEPTH_STEP keys, then for twice as many, and so on, since a strip may stop early. */
struct scaled_block {
    struct coarseness key_coarseness;
    bool has_values; /* as integers that are good enough */
    _Alignas(CACHE_LINE) float key_steps[BLOCK_KEYS], key_corrections[BLOCK_KEYS];
    float value_sizes[BLOCK_KEYS]; /* each row of V was divided by this, which its weight makes up for */
};

/* In bytes, from the start of the packed block. */
struct block_layout {
    size_t values, header, key_words, value_words, value_steps, value_corrections, end;
};

INLINE size_t key_stride(size_t head_size) { return row_stride((head_size + 1) / 2); }

INLINE struct block_layout layout_for(size_t head_size, size_t value_size) {
    const size_t value_row = row_stride(value_size) * sizeof(float);
    struct block_layout at = {.values = float_rows_bytes(head_size)};
    at.header = at.values + float_rows_bytes(value_size);
    at.key_words = at.header + sizeof(struct scaled_block);
    at.value_words = at.key_words + BLOCK_KEYS * key_stride(head_size) * sizeof(float);
    at.value_steps = at.value_words + BLOCK_KEYS / 2 * value_row;
    at.value_corrections = at.value_steps + value_row;
    at.end = at.value_corrections + BLOCK_KEYS / DEPTH_STEP * value_row;
    return at;
}

static size_t block_bytes(size_t head_size, size_t value_size) {
    return layout_for(head_size, value_size).end;
}

/* Rows are measured MOST_TILE_ROWS abreast, since the floats are padded to that. Those past `count` give 0.
 */
INLINE void measure_rows(const float *rows, size_t size, size_t count, vfloat *squares, vfloat *largest) {
    const size_t stride = row_stride(size);
    UNROLLED (r, LANES) squares[r] = largest[r] = splat(0);
    UNROLLED_BY (first, LANES, MOST_TILE_ROWS) {
        ROLLED for (size_t i = 0; first < count && i < size; i += LANES) {
            UNROLLED_FROM (r, first, first + MOST_TILE_ROWS) {
                vfloat x = load_f32(rows + r * stride + i);
                squares[r] = multiply_add(x, x, squares[r]);
                largest[r] = larger_magnitude(largest[r], x);
            }
        }
    }
}

/* Returns lanes that add up to twice the key's correction, negated. That is at most its squared norm. */
INLINE vfloat scale_key(const float *key, size_t size, float scale, float *words) {
    vpairs products = {0};
    ROLLED for (size_t i = 0; i < size; i += 2 * LANES) {
        vfloat second = i + LANES < size ? load_f32(key + i + LANES) : splat(0);
        vpairs x =
            low_halves(to_integers(load_f32(key + i), splat(scale)), to_integers(second, splat(scale)));
        store_f32(words + i / 2, (vfloat)x);
        if (CROSSES) products = add_pair_products(products, x, swap_neighbours(x));
    }
    return (vfloat)products;
}

static void scale_keys(const float *keys, size_t count, size_t size, struct scaled_block *header,
                       float *words) {
    const size_t stride = row_stride(size), word_stride = key_stride(size);
    header->key_coarseness = (struct coarseness){0};
    count = round_up_to_power(count, MOST_TILE_ROWS);
    for (size_t first = 0; first < count; first += LANES) {
        vfloat squares[LANES], largest[LANES], products[LANES];
        float scales[LANES];
        measure_rows(keys + first * stride, size, count - first, squares, largest);
        vfloat steps = step_for(reduce_each(ADD_FLOATS, squares), reduce_each(LARGEST_FLOAT, largest),
                                &header->key_coarseness);
        store_f32(header->key_steps + first, steps);
        store_f32(scales, 1 / steps);
        ROLLED for (size_t r = 0, key = first; r < LANES; r++, key++) products[r] =
            key < count ? scale_key(keys + key * stride, size, scales[r], words + key * word_stride)
                        : splat(0);
        if (CROSSES)
            store_f32(header->key_corrections + first,
                      (vfloat) - (vpairs)((vint)reduce_each(ADD_WORDS, products) >> 1));
    }
}

/* Whether rounding leaves the scores of these queries an RMS error under 2^-10, at worst. */
INLINE bool scores_are_fine(const struct block *b, const struct scaled_block *header, struct lanes lanes) {
    const struct coarseness *q =
        ((const struct scaled_queries *)b->packed_queries)->coarseness + lanes.first / LANES;
    const double slope = (double)b->scoring.scale * (b->scoring.softcap == 0 ? 1 : b->scoring.softcap);
    bool is_fine = true;
    for (size_t v = 0; v < lanes.vectors; v++) {
        double from_keys = slope * header->key_coarseness.step * q[v].norm;
        double from_queries = slope * header->key_coarseness.norm * q[v].step;
        is_fine &= (from_keys * from_keys + from_queries * from_queries) / 12 <= 0x1p-20;
    }
    return is_fine;
}

/* ---- V: small rows are lifted to the mean size, and then each column has a step ---- */

/* Sets the sizes and their inverses. Returns the largest size, or NaN if a row is out of range. */
INLINE float find_value_sizes(const float *values, size_t count, size_t size, float *sizes, float *lifts) {
    vfloat sum = splat(0);
    vint is_in_range = (vint)(sum == 0);
    for (size_t first = 0; first < count; first += LANES) {
        vfloat squares[LANES], largest[LANES];
        measure_rows(values + first * row_stride(size), size, count - first, squares, largest);
        vfloat rows = reduce_each(LARGEST_FLOAT, largest);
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
    for (size_t i = 0; i < size; i += LANES) {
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
            if (CROSSES) store_f32(corrections, (vfloat)correction);
        }
    }
    return true;
}

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    const struct block_layout at = layout_for(k->size, v->size);
    struct scaled_block *header = (struct scaled_block *)(packed + at.header);
    KERNEL_OF(BASE_SET, float_attention).pack_block(k, v, packed);
    scale_keys((const float *)packed, k->count, k->size, header, (float *)(packed + at.key_words));
    header->has_values = scale_values(packed, at, v->count, v->size);
}

#endif
