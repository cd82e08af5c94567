/* Scales A into the layout of int16_layout.h, LANES rows at a time, so that their reductions, roots and
 * divisions share vectors. */
#include "cursor.h"
#include "int16_scaling.h"

enum {
    CHUNK_DEPTH = 2 * LANES, /* the values that make a vector of words */
    LARGE_STEPS = 80         /* a value of fewer steps has lost too many digits to be relied on by itself */
};

/* No method crosses on vectors of four lanes. */
enum { MAY_CORRECT = LANES > 4 };

/* Times HALF_BITS. NEON would count the bits by sending them back to a vector. */
INLINE uint32_t count_large_halves(vpairs x, int16_t least) {
#if defined(HALFK_NEON_PAIRS_H)
    return (uint32_t)-vaddvq_s16((vshort)absolute_halves(x) >= least);
#else
    return (uint32_t)__builtin_popcount(large_halves(x, least));
#endif
}

/* Zeros follow the `count` values. With masks this takes no branch, and a row's last chunk is like the
 * others'. */
INLINE void load_chunk(const halfk_type type, const void *values, size_t k, size_t count, vfloat *x) {
    const size_t lanes[] = {smaller(count, LANES), count - smaller(count, LANES)};
    UNROLLED (i, 2) {
        const void *start = element_at(values, type, k + i * lanes[0]);
        if (HAS_MASKS && !(__builtin_constant_p(count) && count == CHUNK_DEPTH))
            x[i] = type == HALFK_F16 ? load_f16_part(start, lanes[i]) : load_f32_part(start, lanes[i]);
        else
            x[i] = lanes[i] > 0 ? load_as(type, start, 0, lanes[i]) : splat(0);
    }
}

INLINE void load_lifted(const halfk_type type, const void *values, const void *lifts, size_t k, size_t count,
                        vfloat *x) {
    vfloat factors[2];
    load_chunk(type, values, k, count, x);
    if (!lifts) return;
    load_chunk(HALFK_F32, lifts, k, count, factors);
    UNROLLED (i, 2) x[i] *= factors[i];
}

/* Runs the statement for each chunk `x` of a row's `values`, from k. */
#define FOR_CHUNKS(type, a, row, statement)                                                                  \
    do {                                                                                                     \
        const void *values = element_at((a)->data, type, (row) * (a)->ld);                                   \
        const size_t rest = (a)->depth % CHUNK_DEPTH, whole = (a)->depth - rest;                             \
        vfloat x[2];                                                                                         \
        ROLLED for (size_t k = 0; k < whole; k += CHUNK_DEPTH) {                                             \
            load_lifted(type, values, (a)->lifts, k, CHUNK_DEPTH, x);                                        \
            statement;                                                                                       \
        }                                                                                                    \
        if (rest > 0) {                                                                                      \
            const size_t k = whole;                                                                          \
            load_lifted(type, values, (a)->lifts, k, rest, x);                                               \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)

/* What is learnt of each row. The lanes of a vector are still to be reduced. */
struct row_findings {
    vfloat squares[LANES], largest[LANES];
    vfloat corrections[LANES]; /* twice the run's, negated. That is at most ‖q‖², so it fits. */
    size_t large[LANES];       /* how many of its values are */
};

INLINE void measure_row(const halfk_type type, const struct a_rows *a, size_t row,
                        struct row_findings *found) {
    vfloat squares[2] = {splat(LEAST_SQUARES), splat(LEAST_SQUARES)}, largest = splat(0);
    FOR_CHUNKS(type, a, row, {
        UNROLLED (i, 2) squares[i] = multiply_add(x[i], x[i], squares[i]);
        UNROLLED (i, 2) largest = larger_magnitude(largest, x[i]);
    });
    found->squares[row] = squares[0] + squares[1];
    found->largest[row] = largest;
}

/* The rare passes share one copy of the loads. */
NOINLINE void load_any_chunk(const struct a_rows *a, size_t row, size_t k, vfloat *x) {
    load_lifted(a->type, element_at(a->data, a->type, row * a->ld), a->lifts, k,
                smaller(CHUNK_DEPTH, a->depth - k), x);
}

NOINLINE float prescaled_squares(struct a_rows a, size_t row, float prescale) {
    vfloat sum = splat(LEAST_SQUARES), x[2];
    ROLLED for (size_t k = 0; k < a.depth; k += CHUNK_DEPTH) {
        load_any_chunk(&a, row, k, x);
        UNROLLED (i, 2) sum = multiply_add(x[i] * prescale, x[i] * prescale, sum);
    }
    return sum_lanes(sum);
}

/* This has the most arithmetic, so the next rows are fetched meanwhile. */
INLINE void write_words(const halfk_type type, const struct a_rows *a, size_t row, vfloat scale,
                        const struct packed_rows *to, struct row_findings *found) {
    const int16_t large_steps = to->is_wary ? 3 * LARGE_STEPS : LARGE_STEPS;
    char *words = to->data + row * to->stride;
    vpairs products = {0};
    size_t large = 0;
    FOR_CHUNKS(type, a, row, {
        UNROLLED_BY (line, CHUNK_DEPTH * size_of(type), CACHE_LINE)
            prefetch_to_l1(values, (LANES * a->ld + k) * size_of(type) + line);
        vpairs q = low_halves(quantise(x[0], scale), quantise(x[1], scale));
        store_f32(words + k * sizeof(int16_t), (vfloat)q);
        if (MAY_CORRECT) products = add_pair_products(products, q, swap_neighbours(q));
        large += count_large_halves(q, large_steps);
    });
    found->corrections[row] = (vfloat)products;
    found->large[row] = large / HALF_BITS;
}

/* Whether so few large values could have set the scale for the small ones. Gaussian values that just pass
 * have a relative RMS error of 0.4%. */
INLINE bool are_few(size_t large, size_t small) { return 3 * large < small + 12; }

/* The values that are not large may be zeros, which lose nothing. */
NOINLINE bool are_few_of_the_nonzero(struct a_rows a, size_t row, size_t large) {
    size_t nonzero = 0;
    vfloat x[2];
    ROLLED for (size_t k = 0; k < a.depth; k += CHUNK_DEPTH) {
        load_any_chunk(&a, row, k, x);
        vpairs flags = ((vpairs)(x[0] != 0.0f) & 1) | ((vpairs)(x[1] != 0.0f) & 1 << 16);
        nonzero += count_large_halves(flags, 1);
    }
    nonzero /= HALF_BITS;
    return nonzero > large && are_few(large, nonzero - large);
}

/* The rows are one run, of up to LANES. Returns a bit for each that is spiky. */
NOINLINE unsigned scale_runs(const struct row_format *shared_format, const struct a_rows *rows,
                             const struct packed_rows *place, char *headers) {
    const struct row_format format = *shared_format; /* copies, which the stores cannot alias */
    const struct a_rows a = *rows;
    const struct packed_rows to = *place;
    struct row_findings found;
    if (a.type == HALFK_F16)
        ROLLED for (size_t r = 0; r < a.rows; r++) measure_row(HALFK_F16, &a, r, &found);
    else
        ROLLED for (size_t r = 0; r < a.rows; r++) measure_row(HALFK_F32, &a, r, &found);
    UNROLLED_FROM (r, 1, LANES)
        if (a.rows < LANES && r >= a.rows)
            found.squares[r] = found.largest[r] = found.corrections[r] = splat(0);

    struct measures runs = {fold_each(ADD_FLOATS, found.squares), fold_each(LARGEST_FLOAT, found.largest),
                            splat(1)};
    if (a.type == HALFK_F32 || a.lifts) runs.prescale = prescale_for(runs.largest);
    if (__builtin_expect(!are_all_one(runs.prescale), false)) {
        float squares[LANES], prescale[LANES];
        store_f32(squares, runs.squares);
        store_f32(prescale, runs.prescale);
        ROLLED for (size_t r = 0; r < a.rows; r++) if (prescale[r] != 1) squares[r] =
            prescaled_squares(a, r, prescale[r]);
        runs.squares = load_f32(squares);
    }
    const struct scales scales = scales_for(format.limits, runs);
    float forward[LANES];
    store_f32(forward, scales.forward);
    __asm__("" : "+m"(forward)); /* or GCC divides for each row by itself */
    if (a.type == HALFK_F16)
        ROLLED for (size_t r = 0; r < a.rows; r++)
            write_words(HALFK_F16, &a, r, splat(forward[r]), &to, &found);
    else
        ROLLED for (size_t r = 0; r < a.rows; r++)
            write_words(HALFK_F32, &a, r, splat(forward[r]), &to, &found);

    const vpairs corrections =
        format.corrects ? -(vpairs)((vint)fold_each(ADD_WORDS, found.corrections) >> 1) : (vpairs){0};
    unsigned spiky = 0;
    ROLLED for (size_t r = 0; r < a.rows; r++) {
        char *header = headers + r * to.stride;
        memcpy(header, &(float){scales.inverse[r]}, sizeof(float));
        memcpy(header + offsetof(struct run_header, correction), &(uint32_t){corrections[r]},
               sizeof(uint32_t));
        if (__builtin_expect(are_few(found.large[r], a.depth - found.large[r]), false) && to.spill)
            spiky |= (unsigned)are_few_of_the_nonzero(a, r, found.large[r]) << r;
    }
    return spiky;
}

/* ---- Spiky runs ---- */

/* Zeroes the quads that have a value near the largest, and returns a bit for each. */
static uint64_t peel_quads(vfloat *x, size_t depth) {
    vfloat largest = splat(0);
    ROLLED for (size_t v = 0; v * LANES < depth; v++) largest = larger_magnitude(largest, x[v]);
    const float least = largest_lane(largest) / 8;
    uint64_t peeled = 0;
    ROLLED for (size_t v = 0; v * LANES < depth; v++) {
        if (!(largest_lane(larger_magnitude(splat(0), x[v])) >= least)) continue;
        float *values = (float *)&x[v];
        ROLLED for (size_t i = 0; i < LANES; i++) {
            if (!(__builtin_fabsf(values[i]) >= least)) continue;
            peeled |= (uint64_t)1 << (v * LANES + i) / QUAD;
            memset(values + i / QUAD * QUAD, 0, QUAD * sizeof(float));
        }
    }
    return peeled;
}

/* Peels the run if that leaves it even, which takes a third of the time of keeping it all as floats. `to` is
 * its row. */
NOINLINE void keep_spikes(const struct row_format *format, const struct a_rows *a, size_t row,
                          const struct packed_rows *to, char *header) {
    enum { MOST_ROUNDS = 3, VALUES_FOR_A_QUAD = 12 };
    vfloat whole[INT16_RUN / LANES], rest[INT16_RUN / LANES];
    const size_t depth = a->depth;
    ROLLED for (size_t v = 0; v * LANES < depth; v += 2) {
        load_any_chunk(a, row, v * LANES, whole + v);
        UNROLLED (i, 2) rest[v + i] = -whole[v + i];
    }
    const struct a_rows others = {.data = rest, .type = HALFK_F32, .rows = 1, .depth = depth};
    uint64_t peeled = 0;
    ROLLED for (size_t round = 0; round < MOST_ROUNDS; round++) {
        peeled |= peel_quads(rest, depth);
        if ((size_t)__builtin_popcountll(peeled) * VALUES_FOR_A_QUAD > depth) break;
        if (scale_runs(format, &others, to, header)) continue;
        memcpy(header, &(uint32_t){scale_bits(header) | 1u << 31}, sizeof(uint32_t));
        memcpy(header + to->spill, &peeled, sizeof peeled);
        for (char *quad = to->data + to->spill; peeled; peeled &= peeled - 1, quad += QUAD * sizeof(float))
            memcpy(quad, (float *)whole + QUAD * (size_t)__builtin_ctzll(peeled), QUAD * sizeof(float));
        return;
    }
    char *words = to->data;
    ROLLED for (size_t v = 0; v * LANES < depth; v += 2, words += sizeof(vpairs)) UNROLLED (i, 2)
        store_f32(words + i * to->spill, whole[v + i]);
    memcpy(header, &(float){-0.0f}, sizeof(float));
}

void KERNEL(scale_a)(const struct row_format *format, const struct a_rows *a, size_t first,
                     struct packed_rows *packed) {
    char *row = packed->data + first * packed->stride, *headers = row + format->word_bytes;
    for (size_t k = 0; k < a->depth; k += INT16_RUN, headers += sizeof(struct run_header)) {
        const struct a_rows run = {.data = element_at(a->data, a->type, first * a->ld + k),
                                   .type = a->type,
                                   .ld = a->ld,
                                   .rows = smaller(LANES, a->rows - first),
                                   .depth = smaller(INT16_RUN, a->depth - k),
                                   .lifts = a->lifts ? element_at(a->lifts, HALFK_F32, k) : NULL};
        const struct packed_rows to = {row + k * sizeof(int16_t), packed->stride, packed->spill,
                                       packed->is_wary, false};
        for (unsigned spiky = scale_runs(format, &run, &to, headers); spiky; spiky &= spiky - 1) {
            const size_t r = (size_t)__builtin_ctz(spiky);
            struct packed_rows own = to;
            own.data += r * to.stride;
            keep_spikes(format, &run, r, &own, headers + r * to.stride);
            packed->has_spikes = true;
        }
    }
}
