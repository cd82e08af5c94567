/* Scales A into the layout of int16_layout.h, LANES rows at a time, so that their reductions, roots and
 * divisions share vectors. */
#include "cursor.h"
#include "int16_scaling.h"

enum {
    CHUNK_DEPTH = 2 * LANES, /* the values that make a vector of words */
    ABREAST =
        IS_PORTABLE ? 1 : REGISTERS / 8, /* rows that share a loop, whose own cost a short run would feel */
    LARGE_STEPS = 80 /* a value of fewer steps has lost too many digits to be relied on by itself */
};

/* Loads the chunk from k on of each of `rows` rows, and lifts it. Zeros follow the `left` values that there
 * are. */
INLINE void load_chunks(const halfk_type type, const size_t rows, const struct a_rows *a, size_t row,
                        size_t k, size_t left, vfloat x[][2]) {
    UNROLLED (i, 2) {
        const size_t first = k + i * LANES, lanes = left - i * LANES;
        if (left >= (i + 1) * LANES)
            UNROLLED (r, rows) x[r][i] = load_as(type, a->data, (row + r) * a->ld + first, LANES);
        else if (left > i * LANES)
            UNROLLED (r, rows) x[r][i] = load_as(type, a->data, (row + r) * a->ld + first, lanes % LANES);
        else
            UNROLLED (r, rows) x[r][i] = splat(0);
    }
    if (__builtin_expect(!a->lifts, true)) return;
    UNROLLED (i, 2) {
        vfloat lifts =
            left > i * LANES ? load_as(HALFK_F32, a->lifts, k + i * LANES, left - i * LANES) : splat(0);
        UNROLLED (r, rows) x[r][i] *= lifts;
    }
}

/* Runs the statement for each chunk `x` of the rows, from k. */
#define FOR_CHUNKS(type, rows, a, row, statement)                                                            \
    do {                                                                                                     \
        vfloat x[ABREAST][2];                                                                                \
        ROLLED for (size_t k = 0; k < (a)->depth; k += CHUNK_DEPTH) {                                        \
            if (__builtin_expect(k + CHUNK_DEPTH <= (a)->depth, true))                                       \
                load_chunks(type, rows, a, row, k, CHUNK_DEPTH, x);                                          \
            else                                                                                             \
                load_chunks(type, rows, a, row, k, (a)->depth - k, x);                                       \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)

/* What is learnt of each row. The lanes of a vector are still to be reduced. */
struct row_findings {
    vfloat squares[LANES], largest[LANES];
    vfloat corrections[LANES]; /* twice the run's, negated. That is at most ‖q‖², so it fits. */
    float forward[LANES];
    size_t large[LANES]; /* how many of its values are */
};

INLINE void measure_rows(const halfk_type type, const size_t rows, const struct a_rows *a, size_t row,
                         struct row_findings *found) {
    vfloat squares[ABREAST][2], largest[ABREAST];
    UNROLLED (r, rows) squares[r][0] = squares[r][1] = splat(LEAST_SQUARES), largest[r] = splat(0);
    FOR_CHUNKS(
        type, rows, a, row, UNROLLED (i, 2 * rows) {
            squares[i / 2][i % 2] = multiply_add(x[i / 2][i % 2], x[i / 2][i % 2], squares[i / 2][i % 2]);
            largest[i / 2] = larger_magnitude(largest[i / 2], x[i / 2][i % 2]);
        });
    UNROLLED (r, rows)
        found->squares[row + r] = squares[r][0] + squares[r][1], found->largest[row + r] = largest[r];
}

NOINLINE float prescaled_squares(struct a_rows a, size_t row, float prescale) {
    vfloat sum = splat(LEAST_SQUARES);
    FOR_CHUNKS(a.type, 1, &a, row,
               UNROLLED (i, 2) sum = multiply_add(x[0][i] * prescale, x[0][i] * prescale, sum));
    return sum_lanes(sum);
}

INLINE void write_words(const halfk_type type, const size_t rows, const struct a_rows *a, size_t row,
                        const struct packed_rows *to, bool corrects, struct row_findings *found) {
    const int16_t large_steps = to->is_wary ? 3 * LARGE_STEPS : LARGE_STEPS;
    vpairs products[ABREAST] = {0};
    vfloat scales[ABREAST];
    size_t large[ABREAST] = {0};
    UNROLLED (r, rows) scales[r] = splat(found->forward[row + r]);
    FOR_CHUNKS(
        type, rows, a, row, UNROLLED (r, rows) {
            vpairs q = low_halves(quantise(x[r][0], scales[r]), quantise(x[r][1], scales[r]));
            store_f32(to->data + (row + r) * to->stride + k * sizeof(int16_t), (vfloat)q);
            if (corrects) products[r] = add_pair_products(products[r], q, swap_neighbours(q));
            large[r] += (size_t)__builtin_popcount(large_halves(q, large_steps));
        });
    UNROLLED (r, rows)
        found->corrections[row + r] = (vfloat)products[r], found->large[row + r] = large[r] / HALF_BITS;
}

/* Whether so few large values could have set the scale for the small ones. Gaussian values that just pass
 * have a relative RMS error of 0.4%. */
INLINE bool are_few(size_t large, size_t small) { return 3 * large < small + 12; }

/* The values that are not large may be zeros, which lose nothing. If too many are not, this stores the run as
 * floats, and returns true. */
NOINLINE bool spill_if_spiky(struct a_rows a, size_t row, size_t large, char *words, size_t spill) {
    size_t nonzero = 0;
    FOR_CHUNKS(a.type, 1, &a, row,
               nonzero += (size_t)__builtin_popcount(
                   large_halves(((vpairs)(x[0][0] != 0.0f) & 1) | ((vpairs)(x[0][1] != 0.0f) & 1 << 16), 1)));
    nonzero /= HALF_BITS;
    if (nonzero <= large || !are_few(large, nonzero - large)) return false;
    FOR_CHUNKS(a.type, 1, &a, row,
               UNROLLED (i, 2) store_f32(words + k * sizeof(int16_t) + i * spill, x[0][i]));
    return true;
}

/* `a` is one run of up to LANES rows. Returns whether any is spiky. */
INLINE bool scale_runs(const struct row_format format, const halfk_type type, const struct a_rows a,
                       const struct packed_rows to, char *headers) {
    const size_t abreast = a.rows - a.rows % ABREAST;
    struct row_findings found;
    ROLLED for (size_t r = 0; r < abreast; r += ABREAST) measure_rows(type, ABREAST, &a, r, &found);
    ROLLED for (size_t r = abreast; r < a.rows; r++) measure_rows(type, 1, &a, r, &found);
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
    store_f32(found.forward, scales.forward);
    ROLLED for (size_t r = 0; r < abreast; r += ABREAST)
        write_words(type, ABREAST, &a, r, &to, format.corrects, &found);
    ROLLED for (size_t r = abreast; r < a.rows; r++)
        write_words(type, 1, &a, r, &to, format.corrects, &found);

    const vpairs corrections =
        format.corrects ? -(vpairs)((vint)fold_each(ADD_WORDS, found.corrections) >> 1) : (vpairs){0};
    bool has_spikes = false;
    ROLLED for (size_t r = 0; r < a.rows; r++) {
        struct run_header header = {scales.inverse[r], corrections[r]};
        if (__builtin_expect(are_few(found.large[r], a.depth - found.large[r]), false) && to.spill &&
            spill_if_spiky(a, r, found.large[r], to.data + r * to.stride, to.spill)) {
            header.inverse_scale = -0.0f;
            has_spikes = true;
        }
        memcpy(headers + r * to.stride, &header, sizeof header);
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
