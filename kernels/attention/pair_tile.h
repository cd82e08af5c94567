/* What int16.h needs, from a multiplier that does two products in each lane. The includer defines CROSSES:
 * whether it also trades multiplications for additions, as gemm/int16.h explains. */
#ifndef HALFK_ATTENTION_PAIR_TILE_H
#define HALFK_ATTENTION_PAIR_TILE_H

#include "int16_layout.h"
#include "pairs.h"
#include "simd/effort.h"

enum { TILE_VECTORS = REGISTERS == 32 ? 4 : CROSSES ? 2 : 3 };

#if LANES == 16
#define SCALING halfk_avx512_vnni_int16_scaling
#else
#define SCALING halfk_avx2_int16_scaling
#endif

#define recode_words(...) (void)0

INLINE vpairs broadcast(const float *word) {
    uint32_t bits;
    __builtin_memcpy(&bits, word, sizeof bits);
    return (vpairs){0} + bits;
}

/* Crossing two sums in three keeps the adders and the multipliers equally busy, where a multiplication adds
 * to its sum as well. Where that takes an adder too, they all cross. */
INLINE bool is_crossed(const size_t sum) { return CROSSES && (REGISTERS == 16 || sum % 3 != 2); }

/* `words` rows of words, from the `first`. Crossing takes two. */
INLINE void add_words(const struct tile_shape shape, const struct factors *f, const size_t first,
                      const size_t words, vpairs *sums) {
    vpairs a[2], b[MOST_TILE_VECTORS][2];
    UNROLLED (v, shape.vectors)
        UNROLLED (w, words) b[v][w] = (vpairs)load_f32(f->columns + (first + w) * STRIP_STRIDE + v * LANES);
    UNROLLED (r, shape.rows) {
        UNROLLED (w, words) a[w] = broadcast(f->words + r * f->row_stride + (first + w) * f->depth_stride);
        UNROLLED (v, shape.vectors) {
            const size_t i = r * shape.vectors + v;
            if (is_crossed(i))
                sums[i] = add_pair_products(sums[i], (vpairs)((vushort)a[0] + (vushort)b[v][1]),
                                            (vpairs)((vushort)a[1] + (vushort)b[v][0]));
            else
                UNROLLED (w, words) sums[i] = add_pair_products(sums[i], a[w], b[v][w]);
        }
    }
}

INLINE void multiply_words(const struct tile_shape shape, struct factors f, vpairs *sums) {
    HIDE(f.column_corrections);
    UNROLLED (i, shape.rows * shape.vectors)
        sums[i] = !is_crossed(i) ? (vpairs){0}
                                 : broadcast(f.row_corrections + i / shape.vectors) +
                                       (vpairs)load_f32(f.column_corrections + i % shape.vectors * LANES);
    const float *end = f.columns + (f.depth + 1) / 2 * STRIP_STRIDE;
    ROLLED do {
        UNROLLED_BY (first, 2, CROSSES ? 2 : 1) add_words(shape, &f, first, CROSSES ? 2 : 1, sums);
        f.words += 2 * f.depth_stride;
        f.columns += 2 * STRIP_STRIDE;
        HIDE(f.words);
    }
    while (f.columns < end);
}

INLINE struct costs costs_of(const struct tuning *tuning) {
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
    const float product = !CROSSES ? 0.26f : tuning->spare_adders ? 0.16f : INFINITY;
#else
    const float product = !tuning->int16_beats_fma ? INFINITY : tuning->spare_adders ? 0.28f : 0.38f;
#endif
    return (struct costs){600, (LANES == 16 ? 0.45f : 0.6f) + 0.3f * tuning->shuffle_cycles, product};
}

#endif
