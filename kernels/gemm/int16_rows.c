/* Scales A into the layout of int16_layout.h, LANES rows at a time, so that their reductions, roots and
 * divisions share vectors. One pass measures the rows and leaves them in L1 as floats, and a second rounds
 * those. */
#include "cursor.h"
#include "int16_scaling.h"

enum {
    CHUNK_DEPTH = 2 * LANES, /* the values that make a vector of words */
    LARGE_STEPS = 80,        /* a value of fewer steps has lost too many digits to be relied on by itself */
    ABREAST = IS_PORTABLE ? 1 : 4 /* rows that share a loop, which a short run would otherwise mostly be */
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

/* One run of each row, and what is learnt of it. The lanes of a vector are still to be reduced. */
struct runs {
    vfloat values[LANES][INT16_RUN / LANES]; /* lifted, and padded with zeros to whole chunks */
    vfloat largest[LANES];
    union {
        vfloat squares[LANES];
        vfloat corrections[LANES]; /* twice the run's, negated. That is at most ‖q‖², so it fits. */
    };
    float scales[LANES];
    uint32_t large[LANES]; /* how many of its values are, times HALF_BITS */
};

/* The rows that go abreast, while they are measured. */
struct measuring {
    const void *rows[ABREAST];
    vfloat squares[ABREAST], largest[ABREAST];
};

INLINE void measure_vector(const size_t rows, const struct a_rows *a, size_t k, size_t count,
                           struct measuring *m, vfloat (*values)[INT16_RUN / LANES]) {
    vfloat x[ABREAST];
    if (a->type == HALFK_F16)
        UNROLLED (r, rows) x[r] = load_as(HALFK_F16, m->rows[r], k, count);
    else
        UNROLLED (r, rows) x[r] = load_as(HALFK_F32, m->rows[r], k, count);
    if (a->lifts) {
        const vfloat lifts = load_as(HALFK_F32, a->lifts, k, count);
        UNROLLED (r, rows) x[r] *= lifts;
    }
    UNROLLED (r, rows) {
        store_f32((float *)values[r] + k, x[r]);
        m->squares[r] = accumulate(m->squares[r], x[r], x[r]);
        m->largest[r] = larger_magnitude(m->largest[r], x[r]);
    }
}

INLINE void measure_rows(const size_t rows, const struct a_rows *a, size_t first, struct runs *runs) {
    struct measuring m;
    UNROLLED (r, rows) {
        m.rows[r] = element_at(a->data, a->type, (first + r) * a->ld);
        m.squares[r] = splat(LEAST_SQUARES);
        m.largest[r] = splat(0);
    }
    const size_t vectors = (a->depth + LANES - 1) / LANES;
    size_t k = 0;
    ROLLED for (; k + LANES <= a->depth; k += LANES)
        measure_vector(rows, a, k, LANES, &m, runs->values + first);
    if (k < a->depth) measure_vector(rows, a, k, a->depth % LANES, &m, runs->values + first);
    UNROLLED (r, rows) {
        if (vectors % 2) runs->values[first + r][vectors] = splat(0);
        runs->squares[first + r] = m.squares[r];
        runs->largest[first + r] = m.largest[r];
    }
}

NOINLINE float prescaled_squares(const vfloat *values, size_t depth, float prescale) {
    vfloat sum = splat(LEAST_SQUARES);
    ROLLED for (size_t v = 0; v * LANES < depth; v++) sum =
        multiply_add(values[v] * prescale, values[v] * prescale, sum);
    return sum_lanes(sum);
}

/* Returns the inverse scales. */
INLINE vfloat choose_scales(const struct limits limits, const struct a_rows *a, struct runs *runs) {
    struct measures measures = {fold_each(ADD_FLOATS, runs->squares), fold_each(LARGEST_FLOAT, runs->largest),
                                splat(1)};
    const vfloat prescale = prescale_for(measures.largest);
    if (__builtin_expect(!are_all_one(prescale), false)) {
        float squares[LANES];
        store_f32(squares, measures.squares);
        store_f32(runs->scales, prescale);
        ROLLED for (size_t r = 0; r < a->rows; r++) if (runs->scales[r] != 1) squares[r] =
            prescaled_squares(runs->values[r], a->depth, runs->scales[r]);
        measures.squares = load_f32(squares);
        measures.prescale = prescale;
    }
    const struct scales scales = scales_for(limits, measures);
    store_f32(runs->scales, scales.forward);
    return scales.inverse;
}

/* This reads only L1, so the next rows are fetched meanwhile. */
INLINE void write_words(const size_t rows, const struct a_rows *a, size_t first, const struct packed_rows *to,
                        struct runs *runs) {
    const int16_t large_steps = to->is_wary ? 3 * LARGE_STEPS : LARGE_STEPS;
    const size_t size = size_of(a->type), line = a->ld * size;
    const vfloat *x = runs->values[first], *end = x + (a->depth + LANES - 1) / LANES;
    char *words = to->data + first * to->stride;
    size_t ahead = (first + LANES) * line;
    vpairs products[ABREAST] = {0};
    uint32_t large[ABREAST] = {0};
    ROLLED for (; x < end; x += 2, words += sizeof(vpairs), ahead += CHUNK_DEPTH * size) {
        UNROLLED (r, rows) {
            const vfloat scale = splat(runs->scales[first + r]), *chunk = x + r * COUNT_OF(runs->values[0]);
            const vpairs q = low_halves(quantise(chunk[0], scale), quantise(chunk[1], scale));
            prefetch_to_l1(a->data, ahead + r * line);
            store_f32(words + r * to->stride, (vfloat)q);
            if (MAY_CORRECT) products[r] = add_pair_products(products[r], q, swap_neighbours(q));
            large[r] += count_large_halves(q, large_steps);
        }
        if (CHUNK_DEPTH * size > CACHE_LINE)
            UNROLLED (r, rows) prefetch_to_l1(a->data, ahead + r * line + CACHE_LINE);
        OPAQUE(words);
        OPAQUE(ahead);
    }
    UNROLLED (r, rows) {
        runs->corrections[first + r] = (vfloat)products[r];
        runs->large[first + r] = large[r];
    }
}

/* Whether so few large values could have set the scale for the small ones. Gaussian values that just pass
 * have a relative RMS error of 0.4%. */
INLINE bool are_few(size_t large, size_t all) { return 4 * large < all + 12; }

/* The values that are not large may be zeros, which lose nothing. */
NOINLINE bool are_few_of_the_nonzero(const vfloat *x, size_t depth, size_t large) {
    size_t nonzero = 0;
    ROLLED for (size_t v = 0; v * LANES < depth; v += 2) {
        vpairs flags = ((vpairs)(x[v] != 0.0f) & 1) | ((vpairs)(x[v + 1] != 0.0f) & 1 << 16);
        nonzero += count_large_halves(flags, 1);
    }
    nonzero /= HALF_BITS;
    return nonzero > large && are_few(large, nonzero);
}

/* `a` is one run of up to LANES rows, and the other rows' measures are zero. Returns a bit for each that is
 * spiky. */
NOINLINE unsigned scale_runs(const struct row_format *format, const struct a_rows *given,
                             const struct packed_rows *place, char *header, struct runs *runs) {
    const struct a_rows a = *given;
    const struct packed_rows to = *place;
    const size_t abreast = a.rows - a.rows % ABREAST;
    ROLLED for (size_t r = 0; r < abreast; r += ABREAST) measure_rows(ABREAST, &a, r, runs);
    ROLLED for (size_t r = abreast; r < a.rows; r++) measure_rows(1, &a, r, runs);
    const vfloat inverse_scales = choose_scales(format->limits, &a, runs);
    __asm__("" : "+m"(runs->scales)); /* or GCC divides for each row by itself */
    ROLLED for (size_t r = 0; r < abreast; r += ABREAST) write_words(ABREAST, &a, r, &to, runs);
    ROLLED for (size_t r = abreast; r < a.rows; r++) write_words(1, &a, r, &to, runs);

    const vpairs corrections =
        format->corrects ? -(vpairs)((vint)fold_each(ADD_WORDS, runs->corrections) >> 1) : (vpairs){0};
    unsigned spiky = 0;
    ROLLED for (size_t r = 0; r < a.rows; r++, header += to.stride) {
        const size_t large = runs->large[r] / HALF_BITS;
        memcpy(header, &(float){inverse_scales[r]}, sizeof(float));
        memcpy(header + offsetof(struct run_header, correction), &(uint32_t){corrections[r]},
               sizeof(uint32_t));
        if (__builtin_expect(are_few(large, a.depth), false) && to.spill)
            spiky |= (unsigned)are_few_of_the_nonzero(runs->values[r], a.depth, large) << r;
    }
    return spiky;
}

INLINE void clear_measures_from(size_t row, struct runs *runs) {
    UNROLLED_FROM (r, 1, LANES)
        if (row < LANES && r >= row) runs->squares[r] = runs->largest[r] = splat(0);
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
 * its row. It overwrites the first row of `runs`. */
NOINLINE void keep_spikes(const struct row_format *format, size_t depth, size_t row,
                          const struct packed_rows *to, char *header, struct runs *runs) {
    enum { MOST_ROUNDS = 3, VALUES_FOR_A_QUAD = 12 };
    vfloat whole[INT16_RUN / LANES], rest[INT16_RUN / LANES];
    ROLLED for (size_t v = 0; v * LANES < round_up_to_power(depth, CHUNK_DEPTH); v++) rest[v] =
        -(whole[v] = runs->values[row][v]);
    const struct a_rows others = {.data = rest, .type = HALFK_F32, .rows = 1, .depth = depth};
    uint64_t peeled = 0;
    ROLLED for (size_t round = 0; round < MOST_ROUNDS; round++) {
        peeled |= peel_quads(rest, depth);
        if ((size_t)__builtin_popcountll(peeled) * VALUES_FOR_A_QUAD > depth) break;
        clear_measures_from(1, runs);
        if (scale_runs(format, &others, to, header, runs)) continue;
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
    struct runs runs;
    const size_t rows = smaller(LANES, a->rows - first);
    clear_measures_from(rows, &runs);
    char *row = packed->data + first * packed->stride, *headers = row + format->word_bytes;
    for (size_t k = 0; k < a->depth; k += INT16_RUN, headers += sizeof(struct run_header)) {
        const struct a_rows run = {.data = element_at(a->data, a->type, first * a->ld + k),
                                   .type = a->type,
                                   .ld = a->ld,
                                   .rows = rows,
                                   .depth = smaller(INT16_RUN, a->depth - k),
                                   .lifts = a->lifts ? element_at(a->lifts, HALFK_F32, k) : NULL};
        const struct packed_rows to = {row + k * sizeof(int16_t), packed->stride, packed->spill,
                                       packed->is_wary, false};
        for (unsigned spiky = scale_runs(format, &run, &to, headers, &runs); spiky; spiky &= spiky - 1) {
            const size_t r = (size_t)__builtin_ctz(spiky);
            struct packed_rows own = to;
            own.data += r * to.stride;
            keep_spikes(format, run.depth, r, &own, headers + r * to.stride, &runs);
            packed->has_spikes = true;
        }
    }
}
