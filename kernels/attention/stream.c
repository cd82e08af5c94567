/* Attention for a few queries, where the job is to read K and V once. Each value that is loaded serves
 * several queries, and their first pass over some rows prefetches. Memory is fastest if it is asked for in
 * order, so where the rows leave no gaps the prefetches go that way, at the pace of the loads. */
#include "operands.h"
#include "scores.h"
#include "shuffles.h"
#include "simd/effort.h"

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

/* Only loops over halves for one or two queries have too little arithmetic to test the rest as they go. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define WITH_SOURCE(name, given, queries, statement)                                                         \
    do {                                                                                                     \
        struct source name = {*(given), false, has_no_gaps(given)};                                          \
        if (name.rows.reading != AS_HALVES) {                                                                \
            statement;                                                                                       \
        } else if ((queries) > 2 || PLAIN_LOOPS) {                                                           \
            name.has_halves = true;                                                                          \
            statement;                                                                                       \
        } else if (name.is_gapless) {                                                                        \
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

/* A tile's queries are interleaved, a vector at a time. Each would need a vector of sums for each key, and
 * adding up its lanes takes a third as long as a product of 64 terms. So three or more queries go in pairs,
 * which share the sums: the first has the lower half of each quad, and the second the upper. Each half takes
 * its quad's four terms in two turns, the second with the key's halves swapped. */
enum { TILE_QUERIES = PLAIN_LOOPS ? 1 : REGISTERS / 4, KEYS_AT_ONCE = 4 };

INLINE bool go_in_pairs(size_t queries) { return queries > 2; }
INLINE size_t with_partners(size_t queries) { return queries + (go_in_pairs(queries) && queries % 2); }

static void pack_query(const char *query, enum reading reading, size_t size, size_t index, size_t count,
                       float *queries) {
    const size_t first = index / TILE_QUERIES * TILE_QUERIES,
                 tile = with_partners(smaller(count - first, TILE_QUERIES));
    index -= first;
    queries += first * padded_size(size);
    ROLLED for (size_t i = 0; i < size; i += LANES, queries += tile * LANES) {
        vfloat x = read_lanes(reading, query, i, size - i);
        if (!go_in_pairs(tile)) {
            store_f32(queries + index * LANES, x);
            continue;
        }
        float *pair = queries + index / 2 * 2 * LANES;
        const vint is_first = (vint)((lane_numbers() & 2) == 0);
        store_f32(pair, index % 2 ? where(is_first, load_f32(pair), x) : x);
        x = swap_halves_of_quads(x);
        store_f32(pair + LANES, index % 2 ? where(is_first, load_f32(pair + LANES), x) : x);
    }
}

/* Four rows of K, each by its distance from the first. */
struct four_keys {
    const char *first;
    ptrdiff_t offsets[KEYS_AT_ONCE];
};

INLINE void add_products(vfloat (*sums)[KEYS_AT_ONCE], const float *queries, const size_t count,
                         const struct source *k, const struct four_keys *keys, size_t lanes) {
    const size_t turns = go_in_pairs(count) ? 2 : 1, in_a_turn = count / turns;
    vfloat x[KEYS_AT_ONCE];
    UNROLLED (j, KEYS_AT_ONCE) x[j] = read_from(k, keys->first + (j ? keys->offsets[j] : 0), 0, lanes);
    UNROLLED (turn, turns) {
        UNROLLED (q, in_a_turn)
            UNROLLED (j, KEYS_AT_ONCE)
                sums[q][j] = accumulate(sums[q][j], load_f32(queries + (q * turns + turn) * LANES), x[j]);
        UNROLLED (j, KEYS_AT_ONCE) x[j] = swap_halves_of_quads(x[j]);
    }
}

/* For each query and four keys, there is a vector whose quads add up to their products. Adding them at once
 * would make a chain too long for the next keys to overlap. */
enum { PARTIALS = STREAM_KEYS / KEYS_AT_ONCE + 1 };

INLINE void store_partials(vfloat (*sums)[KEYS_AT_ONCE], const size_t count, vfloat *partials) {
    UNROLLED (q, count) {
        if (go_in_pairs(count)) {
            vfloat even = zip(sums[q / 2][0], sums[q / 2][2], q % 2),
                   odd = zip(sums[q / 2][1], sums[q / 2][3], q % 2);
            partials[q * PARTIALS] = zip(even, odd, false) + zip(even, odd, true);
        } else {
            partials[q * PARTIALS] = reduce_within_quads(SUM, sums[q]);
        }
    }
}

INLINE void multiply_four_keys(const float *queries, const size_t count, const struct source *k,
                               struct four_keys keys, vfloat *partials) {
    vfloat sums[(TILE_QUERIES + 1) / 2][KEYS_AT_ONCE];
    const size_t rows = go_in_pairs(count) ? count / 2 : count;
    UNROLLED (q, rows)
        UNROLLED (j, KEYS_AT_ONCE) sums[q][j] = splat(0);
    const size_t line = CACHE_LINE / bytes_of(k, 1);
    uintptr_t later = (uintptr_t)keys.first + k->rows.bytes_ahead;
    size_t left = k->rows.size;
    ROLLED for (; left >= line; left -= line, later += (k->is_gapless ? KEYS_AT_ONCE : 1) * CACHE_LINE) {
        HIDE(later);
        prefetch_lines(k, later, KEYS_AT_ONCE, (size_t)k->rows.stride);
        UNROLLED_BY (i, line, LANES) {
            add_products(sums, queries, count, k, &keys, LANES);
            keys.first += bytes_of(k, LANES);
            queries += count * LANES;
        }
        HIDE(queries);
        HIDE(keys.first);
    }
    if (__builtin_expect(left > 0, false)) {
        if (k->is_gapless) prefetch_lines(k, later, KEYS_AT_ONCE / 2, 0);
        ROLLED for (; LANES < 16 && left >= LANES;
                    left -= LANES, keys.first += bytes_of(k, LANES), queries += count * LANES)
            add_products(sums, queries, count, k, &keys, LANES);
        ROLLED for (; left > 0;
                    left -= smaller(left, LANES), keys.first += bytes_of(k, LANES), queries += count * LANES)
            add_products(sums, queries, count, k, &keys, smaller(left, LANES));
    }
    store_partials(sums, count, partials);
}

/* The last key stands for any that are missing from the last four. */
INLINE void multiply_tile(const float *queries, const size_t count, const struct source *k,
                          vfloat *partials) {
    const ptrdiff_t stride = k->rows.stride;
    struct four_keys keys = {k->rows.data, {0, stride, 2 * stride, 3 * stride}};
    for (size_t left = k->rows.count;; left -= KEYS_AT_ONCE, keys.first += KEYS_AT_ONCE * stride) {
        if (__builtin_expect(left < KEYS_AT_ONCE, false))
            UNROLLED_FROM (j, 1, KEYS_AT_ONCE) keys.offsets[j] = (ptrdiff_t)smaller(j, left - 1) * stride;
        multiply_four_keys(queries, count, k, keys, partials++);
        if (left <= KEYS_AT_ONCE) return;
    }
}

INLINE void multiply_any_tile(const float *queries, size_t count, const struct rows *k, vfloat *partials) {
    UNROLLED_FROM (tile, 1, TILE_QUERIES + 1)
        if (tile == with_partners(tile) && tile == with_partners(count))
            WITH_SOURCE(source, k, tile, multiply_tile(queries, tile, &source, partials));
}

static void multiply_keys(const float *queries, size_t query_count, const struct rows *keys,
                          float *products) {
    NOTE_RUN(attention_stream);
    struct rows k = *keys;
    vfloat partials[TILE_QUERIES * PARTIALS];
    for (size_t first = 0; first < query_count; first += TILE_QUERIES, k.bytes_ahead = 0) {
        const size_t count = smaller(query_count - first, TILE_QUERIES);
        for (size_t q = 0; q < count; q++)
            UNROLLED_FROM (i, 1, QUADS) partials[q * PARTIALS + (k.count - 1) / LANES * QUADS + i] = splat(0);
        multiply_any_tile(queries + first * padded_size(k.size), count, &k, partials);
        for (size_t q = 0; q < count; q++, products += STREAM_KEYS)
            ROLLED for (size_t key = 0; key < k.count; key += LANES)
                store_f32(products + key, reduce_quads(SUM, partials + q * PARTIALS + key / KEYS_AT_ONCE));
    }
}

/* ---- Softmax ---- */

static void score(struct scoring scoring, const float *mask, size_t visible, size_t keys, float *products) {
    for (size_t i = 0; i < keys; i += LANES) {
        vint is_seen = (vint)(lane_numbers() < (int32_t)visible - (int32_t)i);
        vfloat x = where(is_seen, load_f32(products + i), splat(0));
        to_scores(&x, 1, scoring);
        if (mask) {
            is_seen &= (vint)(load_f32(mask + i) != -INFINITY);
            x += load_f32(mask + i);
        }
        store_f32(products + i, where(is_seen, x, splat(-INFINITY)));
    }
}

/* Each step is one long chain for a query, so it is taken for all of them before the next. */
static void weigh(float factor, size_t queries, size_t keys, float *scores, float *weights,
                  struct stream_state *states, size_t value_size) {
    float shifts[MOST_STREAMED_QUERIES], decays[MOST_STREAMED_QUERIES];
    const size_t last = (keys - 1) / LANES * LANES;
    for (size_t q = 0; q < queries; q++) {
        struct stream_state *state = stream_state_at(states, q, value_size);
        float *row = scores + q * STREAM_KEYS;
        vfloat largest = padded(load_f32(row + last), keys - last, -INFINITY);
        store_f32(row + last, largest);
        ROLLED for (size_t i = 0; i < last; i += LANES) largest = at_least(load_f32(row + i), largest);
        const vfloat before = splat(state->maximum);
        state->maximum = largest_lane(at_least(largest * factor, before));
        shifts[q] = state->maximum == -INFINITY ? 0 : state->maximum;
        decays[q] = before[0] - shifts[q];
    }
    for (size_t q = 0; q < queries; q++) {
        struct stream_state *state = stream_state_at(states, q, value_size);
        const vfloat decay = exponential(splat(decays[q]));
        vfloat totals = splat(0);
        ROLLED for (size_t i = q * STREAM_KEYS; i < q * STREAM_KEYS + keys; i += LANES) {
            vfloat weight = weight_of(load_f32(scores + i) * factor, splat(shifts[q]));
            store_f32(weights + i, weight);
            totals += weight;
        }
        ROLLED for (size_t i = 0; i < value_size; i += LANES)
            store_f32(state->sums + i, load_f32(state->sums + i) * decay);
        state->total = state->total * decay[0] + sum_lanes(totals);
    }
}

/* ---- The weights times V ---- */

enum { MOST_QUERIES = SPAN_VECTORS == 1 ? 1 : REGISTERS / 8 };

/* These rows are summed by themselves, so that the error of a long sum grows slowly. Only the span's last
 * vector may be partial. */
INLINE void add_columns(const float *weights, const size_t count, const struct source *v,
                        struct stream_state *states, const struct span span) {
    vfloat sums[MOST_QUERIES][2 * SPAN_VECTORS] = {0}, values[2 * SPAN_VECTORS];
    const size_t before = bytes_of(v, span.first), width = bytes_of(v, span.vectors * LANES);
    uintptr_t later =
        (uintptr_t)v->rows.data + v->rows.bytes_ahead + before * (v->is_gapless ? v->rows.count : 1);
    ROLLED for (size_t key = 0; key < v->rows.count; key++) {
        const char *row = row_at(&v->rows, key) + before;
        HIDE(row); /* on Intel's cores, a 512-bit conversion costs more if its address has an index */
        if (!PLAIN_LOOPS) prefetch_lines(v, later, (width + CACHE_LINE - 1) / CACHE_LINE, CACHE_LINE);
        later += v->is_gapless ? width : (size_t)v->rows.stride;
        if (count > 1)
            UNROLLED (i, span.vectors)
                values[i] = read_from(v, row, i * LANES, i + 1 < span.vectors ? LANES : span.lanes);
        UNROLLED (q, count)
            UNROLLED (i, span.vectors)
                sums[q][i] = accumulate(
                    sums[q][i], splat(weights[q * STREAM_KEYS + key]),
                    count > 1 ? values[i]
                              : read_from(v, row, i * LANES, i + 1 < span.vectors ? LANES : span.lanes));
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
    /* Where partial loads are cheap, the second of two vectors may be one. */
    ROLLED for (; SPAN_VECTORS > 2 && i + LANES + (LANES == 16 ? 1 : LANES) <= size; i += 2 * LANES)
        add_columns(weights, count, v, states,
                    (struct span){i, 2, LANES == 16 ? smaller(size - i - LANES, LANES) : LANES});
    ROLLED for (; i < size; i += LANES) add_columns(weights, count, v, states, (struct span){i, 1, size - i});
}

static void add_values(const float *weights, size_t query_count, const struct rows *values,
                       struct stream_state *states) {
    struct rows v = *values;
    for (size_t q = 0; q < query_count; q += MOST_QUERIES, v.bytes_ahead = 0) {
        UNROLLED_FROM (count, 1, MOST_QUERIES + 1)
            if (count == smaller(query_count - q, MOST_QUERIES))
                WITH_SOURCE(source, &v, count,
                            add_values_for(weights + q * STREAM_KEYS, count, &source,
                                           stream_state_at(states, q, v.size)));
    }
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

static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
    const float vectors = (float)(divide_up(shape->head_size, LANES) + divide_up(shape->value_size, LANES));
    const float per_query = 55 + 4 * vectors;
    const float per_score = (LANES == 16 ? 0.7f : 1.2f) + 2 * tuning->shuffle_cycles + 0.46f * vectors;
    const float per_conversion = tuning->shuffle_cycles * (float)divide_up(shape->queries, MOST_QUERIES);
    return (float)shape->queries * per_query +
           (float)shape->keys * ((float)with_partners(shape->queries) * per_score + vectors * per_conversion);
}

const struct attention_stream_kernels KERNEL(attention_stream) = {
    widen, pack_query, multiply_keys, score, weigh, add_values, merge, divide, cycles};
