/* Gives a band of floats one scale, if that keeps every window's digits. docs/conv.md proves the bound. */
#include "contract.h"
#include "pairs.h"
#include "simd/spans.h"

enum { LEAST_RMS = 100 }; /* in steps, of a window's values that are not zero */

/* The sum of each chunk of CHUNK vectors. */
INLINE vfloat chunk_sums(vfloat *x) {
    UNROLLED_FROM (i, 1, CHUNK) { /* the vectors wait in a queue, and each two join its end as one */
        vfloat first = x[(2 * i - 2) % CHUNK], second = x[(2 * i - 1) % CHUNK];
        x[(i - 1) % CHUNK] = even_lanes(first, second) + odd_lanes(first, second);
    }
    return x[CHUNK - 2];
}

/* Returns the largest chunk's. */
static float sum_squares(const float *floats, size_t count, float *chunks) {
    vfloat largest = splat(0), x[CHUNK];
    for (const float *end = floats + count; floats < end; floats += CHUNK * LANES, chunks += LANES) {
        UNROLLED (i, CHUNK) x[i] = load_f32(floats + i * LANES) * load_f32(floats + i * LANES);
        const vfloat sums = chunk_sums(x);
        largest = at_least(largest, sums);
        store_f32(chunks, sums);
    }
    return largest_lane(largest);
}

/* A value that is not zero scores its square less LEAST_RMS's, but no more than the limit. */
static void round_and_score(const struct band_scaling band, float scale, float most_score) {
    const vfloat least = splat(LEAST_RMS * LEAST_RMS), rounder = splat(0x1.8p23f);
    for (size_t done = 0; done < band.count; done += CHUNK * LANES) {
        vfloat scores[CHUNK], rounded[CHUNK];
        UNROLLED (i, CHUNK) {
            const vfloat x = load_f32(band.floats + done + i * LANES), steps = x * scale;
            rounded[i] = steps + rounder;
            scores[i] = (vfloat)((vint)at_most(splat(most_score), multiply_add(steps, steps, -least)) &
                                 (vint)(x != 0.0f));
            if (i % 2 == 1)
                store_f32(band.integers + done + (i - 1) * LANES,
                          (vfloat)low_halves(rounded[i - 1], rounded[i]));
        }
        store_f32(band.chunks + done / CHUNK, chunk_sums(scores));
    }
}

/* Joins the chunks into longer ones, and puts zeros after them. */
static void join_chunks(const struct band_scaling *band) {
    size_t count = band->count / CHUNK;
    store_f32(band->chunks + count, splat(0));
    for (size_t length = CHUNK; length < band->long_chunk; length *= 2) {
        count = divide_up(count, 2 * LANES) * LANES;
        for (size_t i = 0; i < count; i += LANES) {
            const vfloat first = load_f32(band->chunks + 2 * i),
                         second = load_f32(band->chunks + 2 * i + LANES);
            store_f32(band->chunks + i, even_lanes(first, second) + odd_lanes(first, second));
        }
        store_f32(band->chunks + count, splat(0));
    }
}

struct window_sums {
    float largest;
    bool has_low; /* one that is NaN, or is under the least and not zero */
};

NOINLINE struct window_sums sum_windows(const struct band_scaling *band, float least) {
    vfloat largest = splat(0);
    vint are_high = (vint){0} - 1;
    join_chunks(band);
    for (size_t line = 0; line < band->lines; line += 2) {
        const size_t next = line + 1 < band->lines ? band->line_chunks : 0;
        for (size_t first = 0; first < band->starts; first += LANES) {
            const float *chunks = band->chunks + line * band->line_chunks + first;
            vfloat sums[2] = {0};
            ROLLED for (size_t i = 0; i < band->covered; i++) UNROLLED (v, 2) sums[v] +=
                load_f32(chunks + v * next + band->cover[i]);
            UNROLLED (v, 2) {
                const vfloat sum = padded(sums[v], band->starts - first, 0);
                largest = at_least(largest, sum);
                are_high &= (vint)(sum >= least) | (vint)(sum == 0.0f);
            }
        }
    }
    return (struct window_sums){largest_lane(largest), large_halves((vpairs)~are_high, 1) != 0};
}

float KERNEL(scale_band)(const struct band_scaling *band) {
    const float in_chunk = sum_squares(band->floats, band->count, band->chunks);
    const struct window_sums squares = sum_windows(band, 0);
    if (squares.has_low || !(in_chunk > 0x1p-60f && in_chunk < 0x1p100f && squares.largest < 0x1p110f))
        return 0;
    const float by_norm = squares.largest * (1.0f / DIRECT_INPUT_NORM / DIRECT_INPUT_NORM),
                by_value = in_chunk * (1.0f / DIRECT_WEIGHT_NORM / DIRECT_WEIGHT_NORM);
    const float step = square_root(splat(by_norm > by_value ? by_norm : by_value))[0];
    const float most_score = (float)band->small_for_each_large * LEAST_RMS * LEAST_RMS;
    round_and_score(*band, 1 / step, most_score);
    return sum_windows(band, 3 * most_score).has_low ? 0 : step;
}
