/* Attention for a few queries, where the job is to read K and V once. Each value that is loaded serves
 * several queries, and their first pass over a block prefetches. */
#include "operands.h"
#include "scores.h"
#include "simd/effort.h"

enum { MOST_QUERIES = SPAN_VECTORS == 1 ? 1 : REGISTERS / 8, KEYS_AT_ONCE = 4 };

static void widen(const char *source, enum reading reading, ptrdiff_t stride, size_t count, float *row) {
    const bool is_contiguous = stride == (ptrdiff_t)element_bytes(reading);
    size_t i = 0;
    for (; is_contiguous && i + LANES <= count; i += LANES)
        store_f32(row + i, read_lanes(reading, source, i, LANES));
    for (size_t zero = i; zero < padded_size(count); zero += LANES) {
        HIDE(zero); /* or it becomes a call of memset */
        store_f32(row + zero, splat(0));
    }
    if (is_contiguous && i < count) store_f32(row + i, read_lanes(reading, source, i, count - i));
    for (; !is_contiguous && i < count; i++)
        row[i] = read_lanes(reading, source + (ptrdiff_t)i * stride, 0, 1)[0];
}

/* ---- Q times K ---- */

INLINE void add_products(vfloat (*sums)[KEYS_AT_ONCE], const float *queries, size_t query_stride,
                         const size_t count, const struct rows *k, size_t lanes) {
    UNROLLED (j, KEYS_AT_ONCE) {
        vfloat key = read_lanes(k->reading, row_at(k, j), 0, lanes);
        UNROLLED (q, count) sums[q][j] = accumulate(sums[q][j], load_f32(queries + q * query_stride), key);
    }
}

/* The first rows of `k`. */
INLINE void multiply_four_keys(const float *queries, const size_t count, struct rows k, float *products) {
    vfloat sums[MOST_QUERIES][KEYS_AT_ONCE] = {0};
    size_t query_stride = padded_size(k.size), left = k.size;
    const size_t line = CACHE_LINE / element_bytes(k.reading),
                 vector_bytes = LANES * element_bytes(k.reading);
    for (; left >= line; left -= line) {
        uintptr_t later = (uintptr_t)k.data + k.bytes_ahead;
        HIDE(later);
        UNROLLED (j, KEYS_AT_ONCE) prefetch_to_l2(NULL, later + j * (size_t)k.stride);
        for (size_t i = 0; i < line; i += LANES, queries += LANES, k.data += vector_bytes)
            add_products(sums, queries, query_stride, count, &k, LANES);
        HIDE(queries);
        HIDE(k.data);
    }
    for (; left > 0; left -= smaller(left, LANES), queries += LANES, k.data += vector_bytes)
        add_products(sums, queries, query_stride, count, &k, left);
    UNROLLED (q, count) store_four_sums(products + q * STREAM_KEYS, sums[q]);
}

/* The last four keys overlap the ones before. If there are fewer in all, each stands for four. A lone query
 * has so little arithmetic that the loop over a row would show, so the commonest size is unrolled. */
INLINE void multiply_keys_by(const float *queries, const size_t count, struct rows k, float *products) {
    enum { COMMONEST_SIZE = 64 };
    size_t step = k.count < KEYS_AT_ONCE ? 1 : KEYS_AT_ONCE;
    for (size_t next = 0; next < k.count; next += step) {
        size_t first = smaller(next, k.count - step);
        struct rows four = {row_at(&k, first), k.reading, step == 1 ? 0 : k.stride, step, k.size,
                            k.bytes_ahead};
        if (count == 1 && SPAN_VECTORS > 1 && k.size == COMMONEST_SIZE) {
            four.size = COMMONEST_SIZE;
            multiply_four_keys(queries, count, four, products + first);
        } else {
            multiply_four_keys(queries, count, four, products + first);
        }
    }
}

INLINE void multiply_keys_as(const enum reading reading, const float *queries, size_t query_count,
                             struct rows k, float *products) {
    k.reading = reading;
    for (size_t q = 0; q < query_count; q += MOST_QUERIES, k.bytes_ahead = 0) {
        UNROLLED_FROM (count, 1, MOST_QUERIES + 1)
            if (count == smaller(query_count - q, MOST_QUERIES))
                multiply_keys_by(queries + q * padded_size(k.size), count, k, products + q * STREAM_KEYS);
    }
}

static void multiply_keys(const float *queries, size_t query_count, const struct rows *k, float *products) {
    WITH_READING(reading, k->reading, multiply_keys_as(reading, queries, query_count, *k, products));
}

/* ---- Softmax ---- */

static void weigh(struct scoring scoring, const float *mask, size_t visible, size_t keys, float *products,
                  float *weights, struct stream_state *state, size_t value_size) {
    vfloat maxima = splat(state->maximum), totals = splat(0);
    for (size_t i = 0; i < keys; i += LANES) {
        vint is_seen = (vint)(lane_numbers() < (int32_t)visible - (int32_t)i);
        vfloat score = where(is_seen, load_f32(products + i), splat(0));
        to_scores(&score, 1, scoring);
        if (mask) {
            is_seen &= (vint)(load_f32(mask + i) != -INFINITY);
            score += load_f32(mask + i);
        }
        score = where(is_seen, score, splat(-INFINITY));
        store_f32(products + i, score);
        maxima = at_least(score, maxima);
    }
    float maximum = largest_lane(maxima);
    vfloat shift = shift_for(splat(maximum));
    for (size_t i = 0; i < keys; i += LANES) {
        vfloat weight = weight_of(load_f32(products + i), shift);
        store_f32(weights + i, weight);
        totals += weight;
    }
    vfloat decay = weight_of(splat(state->maximum), shift);
    for (size_t i = 0; i < value_size; i += LANES)
        store_f32(state->sums + i, load_f32(state->sums + i) * decay);
    state->maximum = maximum;
    state->total = state->total * decay[0] + sum_lanes(totals);
}

/* ---- The weights times V ---- */

/* A block is summed by itself, so that the error of a long sum grows only with the number of blocks. */
INLINE void add_columns(const float *weights, const size_t count, struct rows v, struct stream_state *states,
                        const struct span span) {
    vfloat sums[MOST_QUERIES][2 * SPAN_VECTORS] = {0}, values[2 * SPAN_VECTORS];
    ROLLED for (size_t key = 0; key < v.count; key++) {
        const char *row = row_at(&v, key) + span.first * element_bytes(v.reading);
        HIDE(row); /* on Intel's cores, a 512-bit conversion costs more if its address has an index */
        UNROLLED_BY (i, span.vectors * LANES * element_bytes(v.reading), CACHE_LINE)
            prefetch_to_l2(row + i, v.bytes_ahead);
        UNROLLED (i, span.vectors) values[i] = read_lanes(v.reading, row, i * LANES, span.lanes);
        UNROLLED (q, count)
            UNROLLED (i, span.vectors)
                sums[q][i] = accumulate(sums[q][i], splat(weights[q * STREAM_KEYS + key]), values[i]);
    }
    UNROLLED (q, count) {
        float *row = stream_state_at(states, q, v.size)->sums + span.first;
        UNROLLED (i, span.vectors) store_f32(row + i * LANES, load_f32(row + i * LANES) + sums[q][i]);
    }
}

INLINE void add_values_for(const float *weights, const size_t count, struct rows v,
                           struct stream_state *states) {
    size_t i = 0;
    for (; 2 * count <= MOST_QUERIES && i + 2 * SPAN_ELEMENTS <= v.size; i += 2 * SPAN_ELEMENTS)
        add_columns(weights, count, v, states, (struct span){i, 2 * SPAN_VECTORS, LANES});
    for (; i + SPAN_ELEMENTS <= v.size; i += SPAN_ELEMENTS)
        add_columns(weights, count, v, states, (struct span){i, SPAN_VECTORS, LANES});
    if (SPAN_VECTORS > 2 && i + 2 * LANES <= v.size) {
        add_columns(weights, count, v, states, (struct span){i, 2, LANES});
        i += 2 * LANES;
    }
    for (; i < v.size; i += LANES) add_columns(weights, count, v, states, (struct span){i, 1, v.size - i});
}

INLINE void add_values_as(const enum reading reading, const float *weights, size_t query_count, struct rows v,
                          struct stream_state *states) {
    v.reading = reading;
    for (size_t q = 0; q < query_count; q += MOST_QUERIES, v.bytes_ahead = 0) {
        UNROLLED_FROM (count, 1, MOST_QUERIES + 1)
            if (count == smaller(query_count - q, MOST_QUERIES))
                add_values_for(weights + q * STREAM_KEYS, count, v, stream_state_at(states, q, v.size));
    }
}

static void add_values(const float *weights, size_t query_count, const struct rows *v,
                       struct stream_state *states) {
    WITH_READING(reading, v->reading, add_values_as(reading, weights, query_count, *v, states));
}

/* ---- The results ---- */

static void merge(struct stream_state *state, const struct stream_state *other, size_t value_size) {
    vfloat maximum = at_least(splat(other->maximum), splat(state->maximum)), shift = shift_for(maximum);
    vfloat own = weight_of(splat(state->maximum), shift), others = weight_of(splat(other->maximum), shift);
    for (size_t i = 0; i < value_size; i += LANES)
        store_f32(state->sums + i, load_f32(state->sums + i) * own + load_f32(other->sums + i) * others);
    state->maximum = maximum[0];
    state->total = state->total * own[0] + other->total * others[0];
}

static bool divide(const struct stream_state *state, size_t value_size, halfk_type type, void *results) {
    vfloat inverse = inverse_of(splat(state->total)), zeros = splat(0);
    for (size_t i = 0; i < value_size; i += LANES) {
        vfloat mean = load_f32(state->sums + i) * inverse;
        zeros += mean * 0;
        store_as(type, results, i, mean, value_size - i);
    }
    return isfinite(sum_lanes(zeros));
}

const struct attention_stream_kernels KERNEL(attention_stream) = {widen,      multiply_keys, weigh,
                                                                  add_values, merge,         divide};
