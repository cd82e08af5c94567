/* Attention for a few queries, where the job is to read K and V once. Each value that is loaded serves
 * several queries, and their first pass over some rows prefetches. Memory is fastest if it is asked for in
 * order, so where the rows leave no gaps the prefetches go that way, at the pace of the loads. */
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

/* Some rows, with what the loops over them are compiled for. */
struct source {
    struct rows rows;
    bool has_halves, is_gapless;
};

/* Floats are twice the bytes for the same arithmetic, so their loops can afford to test the rest. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define WITH_SOURCE(name, given, statement)                                                                  \
    do {                                                                                                     \
        struct source name = {*(given), false, has_no_gaps(given)};                                          \
        if (name.rows.reading != AS_HALVES) {                                                                \
            statement;                                                                                       \
        } else if (name.is_gapless && !PLAIN_LOOPS) {                                                        \
            name = (struct source){name.rows, true, true};                                                   \
            statement;                                                                                       \
        } else {                                                                                             \
            name = (struct source){name.rows, true, false};                                                  \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE size_t bytes_of(const struct source *source, size_t elements) {
    return elements * (source->has_halves ? sizeof(halfk_f16) : sizeof(float));
}

INLINE vfloat read_from(const struct source *source, const char *row, size_t index, size_t lanes) {
    if (source->has_halves) return read_lanes(AS_HALVES, row, index, lanes);
    if (PLAIN_LOOPS)
        return read_lanes(source->rows.reading == AS_FLOATS ? AS_FLOATS : AS_ROUNDED_FLOATS, row, index,
                          lanes);
    vfloat x = read_lanes(AS_FLOATS, row, index, lanes);
    return __builtin_expect(source->rows.reading == AS_FLOATS, true) ? x : rounded_to_half(x);
}

/* Rows with gaps may all fall in a few of L1's sets. Their lines are `stride` apart. */
INLINE void prefetch_lines(const struct source *source, uintptr_t first, const size_t count, size_t stride) {
    if (source->is_gapless)
        UNROLLED (i, count) prefetch_to_l1(NULL, first + i * CACHE_LINE);
    else
        UNROLLED (i, count) prefetch_to_l2(NULL, first + i * stride);
}

/* ---- Q times K ---- */

/* The queries are interleaved, a vector at a time. */
static void pack_query(const char *query, enum reading reading, size_t size, size_t index, size_t count,
                       float *queries) {
    queries += index * LANES;
    size_t i = 0;
    ROLLED for (size_t whole = reading == AS_HALVES ? size / LANES * LANES : 0; i < whole;
                i += LANES, queries += count * LANES)
        store_f32(queries, read_lanes(AS_HALVES, query, i, LANES));
    ROLLED for (; i < size; i += LANES, queries += count * LANES)
        store_f32(queries, read_lanes(reading, query, i, size - i));
}

struct queries {
    const float *data;
    size_t stride; /* from a query's vector to its next */
};

INLINE void add_products(vfloat (*sums)[KEYS_AT_ONCE], struct queries *queries, const size_t count,
                         const struct source *k, size_t lanes) {
    UNROLLED (j, KEYS_AT_ONCE) {
        vfloat key = read_from(k, row_at(&k->rows, j), 0, lanes);
        UNROLLED (q, count) sums[q][j] = accumulate(sums[q][j], load_f32(queries->data + q * LANES), key);
    }
    queries->data += queries->stride;
}

/* The first rows of `k`. */
INLINE void multiply_four_keys(struct queries queries, const size_t count, struct source k, float *products) {
    vfloat sums[MOST_QUERIES][KEYS_AT_ONCE] = {0};
    const size_t line = CACHE_LINE / bytes_of(&k, 1);
    uintptr_t later = (uintptr_t)k.rows.data + k.rows.bytes_ahead;
    size_t left = k.rows.size;
    for (; left >= line; left -= line, later += (k.is_gapless ? KEYS_AT_ONCE : 1) * CACHE_LINE) {
        HIDE(later);
        prefetch_lines(&k, later, KEYS_AT_ONCE, (size_t)k.rows.stride);
        UNROLLED_BY (i, line, LANES) {
            add_products(sums, &queries, count, &k, LANES);
            k.rows.data += bytes_of(&k, LANES);
        }
        HIDE(queries.data);
        HIDE(k.rows.data);
    }
    if (left > 0 && k.is_gapless) prefetch_lines(&k, later, KEYS_AT_ONCE / 2, 0);
    ROLLED for (; left >= LANES; left -= LANES, k.rows.data += bytes_of(&k, LANES))
        add_products(sums, &queries, count, &k, LANES);
    if (left > 0) add_products(sums, &queries, count, &k, left);
    UNROLLED (q, count) store_four_sums(products + q * STREAM_KEYS, sums[q]);
}

/* The last four keys overlap the ones before. If there are fewer in all, each stands for four. A lone query
 * has so little arithmetic that the loop over a row would show, so the commonest size is unrolled. */
INLINE void multiply_keys_by(struct queries queries, const size_t count, struct source k, float *products) {
    enum { COMMONEST_SIZE = 64 };
    const size_t step = k.rows.count < KEYS_AT_ONCE ? 1 : KEYS_AT_ONCE;
    for (size_t next = 0; next < k.rows.count; next += step) {
        const size_t first = smaller(next, k.rows.count - step);
        struct source four = k;
        four.rows.data = row_at(&k.rows, first);
        if (step == 1) four.rows.stride = 0;
        if (count == 1 && !PLAIN_LOOPS && k.has_halves && k.rows.size == COMMONEST_SIZE &&
            queries.stride == LANES) {
            four.rows.size = COMMONEST_SIZE;
            multiply_four_keys((struct queries){queries.data, LANES}, count, four, products + first);
        } else {
            multiply_four_keys(queries, count, four, products + first);
        }
    }
}

INLINE void multiply_keys_of(const float *queries, size_t query_count, struct source k, float *products) {
    for (size_t q = 0; q < query_count; q += MOST_QUERIES, k.rows.bytes_ahead = 0) {
        UNROLLED_FROM (count, 1, MOST_QUERIES + 1)
            if (count == smaller(query_count - q, MOST_QUERIES))
                multiply_keys_by((struct queries){queries + q * LANES, query_count * LANES}, count, k,
                                 products + q * STREAM_KEYS);
    }
}

static void multiply_keys(const float *queries, size_t query_count, const struct rows *k, float *products) {
    NOTE_RUN(attention_stream);
    WITH_SOURCE(source, k, multiply_keys_of(queries, query_count, source, products));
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

/* These rows are summed by themselves, so that the error of a long sum grows slowly. */
INLINE void add_columns(const float *weights, const size_t count, const struct source *v,
                        struct stream_state *states, const struct span span) {
    vfloat sums[MOST_QUERIES][2 * SPAN_VECTORS] = {0}, values[2 * SPAN_VECTORS];
    const size_t before = bytes_of(v, span.first), width = bytes_of(v, span.vectors * LANES);
    uintptr_t later =
        (uintptr_t)v->rows.data + v->rows.bytes_ahead + before * (v->is_gapless ? v->rows.count : 1);
    ROLLED for (size_t key = 0; key < v->rows.count; key++) {
        const char *row = row_at(&v->rows, key) + before;
        HIDE(row); /* on Intel's cores, a 512-bit conversion costs more if its address has an index */
        prefetch_lines(v, later, (width + CACHE_LINE - 1) / CACHE_LINE, CACHE_LINE);
        later += v->is_gapless ? width : (size_t)v->rows.stride;
        if (count > 1)
            UNROLLED (i, span.vectors) values[i] = read_from(v, row, i * LANES, span.lanes);
        UNROLLED (q, count)
            UNROLLED (i, span.vectors)
                sums[q][i] = accumulate(sums[q][i], splat(weights[q * STREAM_KEYS + key]),
                                        count > 1 ? values[i] : read_from(v, row, i * LANES, span.lanes));
    }
    UNROLLED (q, count) {
        float *row = stream_state_at(states, q, v->rows.size)->sums + span.first;
        UNROLLED (i, span.vectors) store_f32(row + i * LANES, load_f32(row + i * LANES) + sums[q][i]);
    }
}

INLINE void add_values_for(const float *weights, const size_t count, const struct source *v,
                           struct stream_state *states) {
    const size_t size = v->rows.size;
    size_t i = 0;
    const bool has_wide_spans = !PLAIN_LOOPS && (v->has_halves ? 2 * count <= MOST_QUERIES : count == 1);
    ROLLED for (const size_t end = has_wide_spans ? size : 0; i + 2 * SPAN_ELEMENTS <= end;
                i += 2 * SPAN_ELEMENTS)
        add_columns(weights, count, v, states, (struct span){i, 2 * SPAN_VECTORS, LANES});
    ROLLED for (; i + SPAN_ELEMENTS <= size; i += SPAN_ELEMENTS)
        add_columns(weights, count, v, states, (struct span){i, SPAN_VECTORS, LANES});
    if (SPAN_VECTORS > 2 && i + 2 * LANES <= size) {
        add_columns(weights, count, v, states, (struct span){i, 2, LANES});
        i += 2 * LANES;
    }
    ROLLED for (; i < size; i += LANES) add_columns(weights, count, v, states, (struct span){i, 1, size - i});
}

INLINE void add_values_of(const float *weights, size_t query_count, struct source v,
                          struct stream_state *states) {
    for (size_t q = 0; q < query_count; q += MOST_QUERIES, v.rows.bytes_ahead = 0) {
        UNROLLED_FROM (count, 1, MOST_QUERIES + 1)
            if (count == smaller(query_count - q, MOST_QUERIES))
                add_values_for(weights + q * STREAM_KEYS, count, &v, stream_state_at(states, q, v.rows.size));
    }
}

static void add_values(const float *weights, size_t query_count, const struct rows *v,
                       struct stream_state *states) {
    WITH_SOURCE(source, v, add_values_of(weights, query_count, source, states));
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

static float cycles(const struct attention_shape *shape) {
    const size_t vectors = (shape->head_size + LANES - 1) / LANES + (shape->value_size + LANES - 1) / LANES;
    const float per_score = (LANES == 16 ? 2.5f : 3.5f) + 0.5f * (float)vectors,
                per_query = 75 + 3 * (float)vectors;
    return (float)shape->queries * (per_query + per_score * (float)shape->keys) +
           0.25f * (float)vectors * (float)shape->keys;
}

const struct attention_stream_kernels KERNEL(attention_stream) = {
    widen, pack_query, multiply_keys, weigh, add_values, merge, divide, cycles};
