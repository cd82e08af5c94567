/* Scales the positions of a Winograd tile to int16, as the GEMM's own packing would. A tile has many short
 * rows of dense floats, so this takes them abreast, and leaves any that needs a guard to the GEMM.
 */
#include "contract.h"
#include "gemm/cursor.h"
#include "gemm/int16_scaling.h"

enum {
    ABREAST = LEAST_SCALED_POSITIONS,
    MOST_ROWS_SCALED = 2 * LANES,
    LARGE_STEPS = 240 /* a row is not spiky if over a quarter of its values are this large */
};

INLINE vfloat joined(const enum folding how, vfloat a, vfloat b) {
    return how == ADD_FLOATS      ? a + b
           : how == LARGEST_FLOAT ? at_least(a, b)
                                  : (vfloat)((vpairs)a + (vpairs)b);
}

/* Lane i of each quarter of the result reduces that quarter of x[i]. */
INLINE vfloat fold_quarters(const enum folding how, const vfloat *x) {
    const vfloat first = joined(how, _mm512_unpacklo_ps(x[0], x[1]), _mm512_unpackhi_ps(x[0], x[1])),
                 last = joined(how, _mm512_unpacklo_ps(x[2], x[3]), _mm512_unpackhi_ps(x[2], x[3]));
    return joined(how, _mm512_shuffle_ps(first, last, _MM_SHUFFLE(1, 0, 1, 0)),
                  _mm512_shuffle_ps(first, last, _MM_SHUFFLE(3, 2, 3, 2)));
}

INLINE vfloat join_quarters(const enum folding how, vfloat a, vfloat b) {
    return joined(how, _mm512_shuffle_f32x4(a, b, _MM_SHUFFLE(2, 0, 2, 0)),
                  _mm512_shuffle_f32x4(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
}

/* Two of these, joined, have a lane for each of their rows. */
INLINE vfloat fold_rows(const enum folding how, const vfloat *x) {
    return join_quarters(how, fold_quarters(how, x), fold_quarters(how, x + 4));
}

/* The last few may repeat some of those before. */
INLINE size_t first_row_of(const struct a_rows *a, size_t slot) { return smaller(slot, a->rows - ABREAST); }

INLINE void load_rows_at(const struct a_rows *a, const float *first, size_t k, vfloat *x) {
    const size_t lanes = smaller(a->depth - smaller(k, a->depth), LANES);
    UNROLLED_BY (r, ABREAST, ABREAST / 2) {
        const float *rows = first + r * a->ld + k;
        OPAQUE(rows);
        UNROLLED (i, ABREAST / 2) x[r + i] = load_f32_part(rows + i * a->ld, lanes);
    }
    if (!a->lifts) return;
    const vfloat lifts = load_f32_part((const float *)a->lifts + smaller(k, a->depth), lanes);
    UNROLLED (r, ABREAST) x[r] *= lifts;
}

INLINE struct measures measure_rows(const struct a_rows *a, size_t first) {
    vfloat squares[ABREAST], largest[ABREAST], x[ABREAST];
    UNROLLED (r, ABREAST) squares[r] = splat(LEAST_SQUARES), largest[r] = splat(0);
    ROLLED for (size_t k = 0; k < a->depth; k += LANES) {
        load_rows_at(a, (const float *)a->data + first * a->ld, k, x);
        UNROLLED (r, ABREAST) {
            squares[r] = accumulate(squares[r], x[r], x[r]);
            largest[r] = larger_magnitude(largest[r], x[r]);
        }
    }
    return (struct measures){fold_rows(ADD_FLOATS, squares), fold_rows(LARGEST_FLOAT, largest), splat(1)};
}

struct word_sums {
    vfloat products, large;
};

INLINE struct word_sums write_words(const struct a_rows *a, size_t first, const float *scales,
                                    const struct packed_rows *packed) {
    vfloat products[ABREAST] = {0}, large[ABREAST] = {0}, x[2][ABREAST];
    ROLLED for (size_t k = 0; k < a->depth; k += 2 * LANES) {
        UNROLLED (i, 2) load_rows_at(a, (const float *)a->data + first * a->ld, k + i * LANES, x[i]);
        vpairs words[ABREAST];
        UNROLLED (r, ABREAST)
            words[r] = low_halves(quantise(x[0][r], splat(scales[r])), quantise(x[1][r], splat(scales[r])));
        char *row = packed->data + first * packed->stride + k * sizeof(int16_t);
        UNROLLED (r, ABREAST) {
            store_f32(row, (vfloat)words[r]);
            row += packed->stride;
            OPAQUE(row);
            products[r] = (vfloat)add_pair_products((vpairs)products[r], words[r], swap_neighbours(words[r]));
        }
        UNROLLED (r, ABREAST) {
            const __m512i excess =
                _mm512_subs_epu16((__m512i)absolute_halves(words[r]), _mm512_set1_epi16(LARGE_STEPS - 1));
            large[r] = (vfloat)((vushort)large[r] + unsigned_min((vushort)excess, (vushort){0} + 1));
        }
    }
    return (struct word_sums){fold_rows(ADD_WORDS, products), fold_rows(ADD_WORDS, large)};
}

static uint32_t scale_positions(const struct a_rows *shared, const struct packed_rows *shared_packed) {
    NOTE_RUN(position_scaling);
    const struct a_rows a = *shared; /* copies, which the stores cannot alias */
    const struct packed_rows packed = *shared_packed;
    struct measures measures[MOST_ROWS_SCALED / ABREAST];
    struct word_sums sums[MOST_ROWS_SCALED / ABREAST];
    float forward[MOST_ROWS_SCALED];
    vfloat inverse[MOST_ROWS_SCALED / LANES];
    vint have_values[MOST_ROWS_SCALED / LANES];
    const size_t slots = round_up_to_power(a.rows, LANES);

    ROLLED for (size_t slot = 0; slot < slots; slot += ABREAST) measures[slot / ABREAST] =
        measure_rows(&a, first_row_of(&a, slot));
    ROLLED for (size_t v = 0; v < slots / LANES; v++) {
        const struct measures rows = {
            join_quarters(ADD_FLOATS, measures[2 * v].squares, measures[2 * v + 1].squares),
            join_quarters(LARGEST_FLOAT, measures[2 * v].largest, measures[2 * v + 1].largest), splat(1)};
        if (!are_all_one(prescale_for(rows.largest))) return UINT32_MAX;
        const struct scales scales = scales_for((struct limits){INT16_NORM, INT16_LARGEST}, rows);
        store_f32(forward + v * LANES, scales.forward);
        inverse[v] = scales.inverse;
        have_values[v] = (vint)(rows.largest != 0.0f);
    }
    __asm__("" : "+m"(forward)); /* or GCC divides for each row by itself */
    ROLLED for (size_t slot = 0; slot < slots; slot += ABREAST) sums[slot / ABREAST] =
        write_words(&a, first_row_of(&a, slot), forward + slot, &packed);

    uint32_t left = 0;
    ROLLED for (size_t v = 0; v < slots / LANES; v++) {
        const vint counts = (vint)join_quarters(ADD_WORDS, sums[2 * v].large, sums[2 * v + 1].large),
                   large = (counts >> 16) + (counts & 0xFFFF);
        const vint corrections =
            -((vint)join_quarters(ADD_WORDS, sums[2 * v].products, sums[2 * v + 1].products) >> 1);
        struct run_header headers[LANES];
        const vint lower = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
        UNROLLED (half, 2) {
            store_f32(headers + half * ABREAST,
                      _mm512_permutex2var_ps(inverse[v], (__m512i)(lower + (int32_t)half * ABREAST),
                                             (vfloat)corrections));
            __asm__("" : "+m"(headers));
            char *header = packed.data + first_row_of(&a, v * LANES + half * ABREAST) * packed.stride +
                           int16_word_bytes(a.depth);
            UNROLLED (r, ABREAST)
                memcpy(header + r * packed.stride, &headers[half * ABREAST + r], sizeof *headers);
        }
        const vint are_few = (4 * large < (int32_t)a.depth + 12) & have_values[v];
        const uint32_t rows = _mm512_movepi32_mask((__m512i)are_few);
        UNROLLED (half, 2)
            left |= (rows >> half * ABREAST & 0xFF) << first_row_of(&a, v * LANES + half * ABREAST);
    }
    return left;
}

const struct position_scaling_kernel KERNEL(position_scaling) = {scale_positions};
