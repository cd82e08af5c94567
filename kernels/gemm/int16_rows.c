/* Scales A into the layout of int16_layout.h, LANES rows at a time, so that their reductions, roots and
 * divisions share vectors. */
#include "cursor.h"
#include "int16_scaling.h"

enum {
    CHUNK_DEPTH = 2 * LANES, /* the values that make a vector of words */
    LARGE_STEPS = 80         /* a value of fewer steps has lost too many digits to be relied on by itself */
};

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

NOINLINE float prescaled_squares(struct a_rows a, size_t row, float prescale) {
    vfloat sum = splat(LEAST_SQUARES);
    FOR_CHUNKS(a.type, &a, row, UNROLLED (i, 2) sum = multiply_add(x[i] * prescale, x[i] * prescale, sum));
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
        products = add_pair_products(products, q, swap_neighbours(q));
        large += (size_t)__builtin_popcount(large_halves(q, large_steps));
    });
    found->corrections[row] = (vfloat)products;
    found->large[row] = large / HALF_BITS;
}

/* Whether so few large values could have set the scale for the small ones. Gaussian values that just pass
 * have a relative RMS error of 0.4%. */
INLINE bool are_few(size_t large, size_t small) { return 3 * large < small + 12; }

/* The values that are not large may be zeros, which lose nothing. If too many are not, this stores the run as
 * floats, and returns true. */
NOINLINE bool spill_if_spiky(struct a_rows a, size_t row, size_t large, char *words, size_t spill) {
    size_t nonzero = 0;
    FOR_CHUNKS(a.type, &a, row, {
        vpairs flags = ((vpairs)(x[0] != 0.0f) & 1) | ((vpairs)(x[1] != 0.0f) & 1 << 16);
        nonzero += (size_t)__builtin_popcount(large_halves(flags, 1));
    });
    nonzero /= HALF_BITS;
    if (nonzero <= large || !are_few(large, nonzero - large)) return false;
    FOR_CHUNKS(a.type, &a, row, UNROLLED (i, 2) store_f32(words + k * sizeof(int16_t) + i * spill, x[i]));
    return true;
}

/* `a` is one run of up to LANES rows. Returns whether any is spiky. */
INLINE bool scale_runs(const struct row_format format, const halfk_type type, const struct a_rows a,
                       const struct packed_rows to, char *headers) {
    struct row_findings found;
    ROLLED for (size_t r = 0; r < a.rows; r++) measure_row(type, &a, r, &found);
    UNROLLED_FROM (r, 1, LANES)
        if (a.rows < LANES && r >= a.rows)
            found.squares[r] = found.largest[r] = found.corrections[r] = splat(0);

    struct measures runs = {fold_each(ADD_FLOATS, found.squares), fold_each(LARGEST_FLOAT, found.largest),
                            splat(1)};
    if (type == HALFK_F32 || a.lifts) runs.prescale = prescale_for(runs.largest);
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
    ROLLED for (size_t r = 0; r < a.rows; r++) write_words(type, &a, r, splat(forward[r]), &to, &found);

    const vpairs corrections =
        format.corrects ? -(vpairs)((vint)fold_each(ADD_WORDS, found.corrections) >> 1) : (vpairs){0};
    bool has_spikes = false;
    ROLLED for (size_t r = 0; r < a.rows; r++) {
        char *header = headers + r * to.stride;
        memcpy(header, &(float){scales.inverse[r]}, sizeof(float));
        memcpy(header + offsetof(struct run_header, correction), &(uint32_t){corrections[r]},
               sizeof(uint32_t));
        if (__builtin_expect(are_few(found.large[r], a.depth - found.large[r]), false) && to.spill &&
            spill_if_spiky(a, r, found.large[r], to.data + r * to.stride, to.spill)) {
            memcpy(header, &(float){-0.0f}, sizeof(float));
            has_spikes = true;
        }
    }
    return has_spikes;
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
        packed->has_spikes |= a->type == HALFK_F16 ? scale_runs(*format, HALFK_F16, run, to, headers)
                                                   : scale_runs(*format, HALFK_F32, run, to, headers);
    }
}
