/* Gives a band one scale, if that keeps every window's digits. docs/conv.md proves the bound. */
#include "contract.h"
#include "pairs.h"
#include "simd/spans.h"

enum {
    /* In steps, of a window's values that are not zero. It is just under 105 squared, so that values which
     * vanish never cancel the scores of large ones exactly. */
    LEAST_MEAN_SQUARE = 11023,
    ABREAST = REGISTERS / 4, /* vectors of pairs */
    LINES_ABREAST = 4
};

INLINE vpairs pairs_of(int16_t x) { return (vpairs)((vshort){0} + x); }

/* Returns NaN if there is one. */
static float largest_magnitude(const struct band_scaling *band) {
    const bool are_halves = band->type == HALFK_F16;
    const vpairs magnitude = (vpairs){0} + (are_halves ? 0x7FFF7FFF : 0x7FFF0000);
    vshort largest[ABREAST] = {0};
    const char *values = band->values, *end = element_at(values, band->type, band->count);
    for (; values < end; values += sizeof largest)
        UNROLLED (i, ABREAST)
            largest[i] =
                signed_max(largest[i], (vshort)((vpairs)load_f32(values + i * sizeof(vfloat)) & magnitude));
    UNROLLED_FROM (i, 1, ABREAST) largest[0] = signed_max(largest[0], largest[i]);
    const vpairs both = (vpairs)signed_max(largest[0], (vshort)((vpairs)largest[0] << 16)) >> 16;
    const uint32_t bits = (uint32_t)largest_lane(__builtin_convertvector((vint)both, vfloat));
    const vpairs repeated = pairs_of((int16_t)bits);
    /* Only a float's upper half was read. */
    return are_halves ? load_f16(&repeated)[0] : ((vfloat)(repeated | 0xFFFF))[0];
}

/* Halves the count of vectors. */
INLINE void add_neighbours(const bool are_integers, vfloat *x, const size_t count) {
    UNROLLED (i, count / 2) {
        const vfloat even = even_lanes(x[2 * i], x[2 * i + 1]), odd = odd_lanes(x[2 * i], x[2 * i + 1]);
        x[i] = are_integers ? (vfloat)((vint)even + (vint)odd) : even + odd;
    }
}

/* Here and below, each stage goes through all the vectors before the next, or the core would fill up with
 * operations that wait for each other. */
INLINE void sum_squares(const halfk_type type, const struct band_scaling band, float scale) {
    for (size_t done = 0; done < band.count; done += 2 * ABREAST * LANES) {
        vfloat x[2 * ABREAST];
        UNROLLED (i, 2 * ABREAST) x[i] = load_as(type, band.values, done + i * LANES, LANES);
        UNROLLED (i, 2 * ABREAST) x[i] *= x[i];
        UNROLLED (level, 3) add_neighbours(false, x, 2 * ABREAST >> level);
        UNROLLED (i, ABREAST / 4)
            store_f32(band.chunks + done / CHUNK + i * LANES,
                      (vfloat) __builtin_convertvector(multiply_add(x[i], splat(scale), splat(1)), vint));
    }
}

/* A value that is not zero scores its square, up to that of `large`, less the least mean square. */
INLINE void round_and_score(const halfk_type type, const struct band_scaling band, float scale,
                            int16_t large) {
    for (size_t done = 0; done < band.count; done += 2 * ABREAST * LANES) {
        int16_t *words = (int16_t *)band.values + done;
        vfloat x[2 * ABREAST], scores[ABREAST];
        vpairs integers[ABREAST], zero_or_not[ABREAST];
        UNROLLED (i, 2 * ABREAST) x[i] = load_as(type, band.values, done + i * LANES, LANES);
        UNROLLED (i, ABREAST) {
            const vushort bits =
                (vushort)(type == HALFK_F16 ? (vpairs)load_f32(words + 2 * i * LANES)
                                            : low_halves((vfloat)((vpairs)x[2 * i] >> 16),
                                                         (vfloat)((vpairs)x[2 * i + 1] >> 16)));
            UNROLLED (v, 2) x[2 * i + v] = multiply_add(x[2 * i + v], splat(scale), splat(0x1.8p23f));
            zero_or_not[i] = (vpairs)unsigned_min(bits + bits, (vushort)pairs_of(1));
        }
        UNROLLED (i, ABREAST) integers[i] = low_halves(x[2 * i], x[2 * i + 1]);
        UNROLLED (i, ABREAST)
            scores[i] = (vfloat)add_pair_products((vpairs){0}, zero_or_not[i], pairs_of(-LEAST_MEAN_SQUARE));
        UNROLLED (i, ABREAST) {
            store_f32(words + 2 * i * LANES, (vfloat)integers[i]);
            integers[i] = absolute_halves(integers[i]);
        }
        UNROLLED (i, ABREAST)
            integers[i] = (vpairs)unsigned_min((vushort)integers[i], (vushort)pairs_of(large));
        UNROLLED (i, ABREAST)
            scores[i] = (vfloat)add_pair_products((vpairs)scores[i], integers[i], integers[i]);
        UNROLLED (level, 2) add_neighbours(true, scores, ABREAST >> level);
        UNROLLED (i, ABREAST / 4) store_f32(band.chunks + done / CHUNK + i * LANES, scores[i]);
    }
}

/* Joins the chunks into longer ones. */
static size_t join_chunks(const struct band_scaling *band) {
    size_t count = band->count / CHUNK;
    store_f32(band->chunks + count, splat(0));
    for (size_t length = CHUNK; length < band->long_chunk; length *= 2) {
        count = divide_up(count, 2 * LANES) * LANES;
        for (size_t i = 0; i < count; i += LANES) {
            vfloat x[] = {load_f32(band->chunks + 2 * i), load_f32(band->chunks + 2 * i + LANES)};
            add_neighbours(true, x, 2);
            store_f32(band->chunks + i, x[0]);
        }
        store_f32(band->chunks + count, splat(0));
    }
    return count;
}

/* Replaces each long chunk by the sum of those before it, which may wrap around. */
static void sum_prefixes(const struct band_scaling *band) {
    const vint lanes = lane_numbers();
    vpairs before = {0};
    for (size_t i = 0, count = join_chunks(band); i <= count; i += LANES) {
        const vpairs own = (vpairs)load_f32(band->chunks + i);
        vpairs sums = own;
        UNROLLED (level, (size_t)__builtin_ctz(LANES))
            sums += (vpairs)permute((vfloat)sums, lanes - (1 << level)) & (vpairs)(lanes >= 1 << level);
        store_f32(band->chunks + i, (vfloat)(before + sums - own));
        before += (vpairs)permute((vfloat)sums, (vint){0} + (LANES - 1));
    }
}

struct window_sums {
    float largest;
    bool has_low; /* one that is under the least and not zero */
};

NOINLINE struct window_sums sum_windows(const struct band_scaling *band, const struct chunk_windows w,
                                        float least) {
    vfloat largest = splat(0);
    vint are_low = {0};
    sum_prefixes(band);
    for (size_t line = 0; line < w.lines; line += LINES_ABREAST) {
        const uint32_t *lines[LINES_ABREAST];
        UNROLLED (v, LINES_ABREAST) lines[v] = band->chunks + smaller(line + v, w.lines - 1) * w.line_chunks;
        for (size_t first = 0; first < w.starts; first += LANES) {
            vpairs sums[LINES_ABREAST] = {0};
            ROLLED for (size_t i = 0; i < w.segments; i++) UNROLLED (v, LINES_ABREAST) {
                const size_t start = first + w.segment_starts[i];
                sums[v] += (vpairs)load_f32(lines[v] + (start + w.segment_chunks)) -
                           (vpairs)load_f32(lines[v] + start);
            }
            UNROLLED (v, LINES_ABREAST) {
                const vfloat sum =
                    padded(__builtin_convertvector((vint)sums[v], vfloat), w.starts - first, 0);
                largest = at_least(largest, sum);
                are_low |= (vint)(sum < least) & (vint)(sum != 0.0f);
            }
        }
    }
    return (struct window_sums){largest_lane(largest), large_halves((vpairs)are_low, 1) != 0};
}

/* The squares become integers, rounded up, in a unit that lets those of a run add up within int32. */
static float largest_norm(const struct band_scaling *band, float largest) {
    const float unit = largest * largest * 0x1p-20f;
    band->type == HALFK_F16 ? sum_squares(HALFK_F16, *band, 1 / unit)
                            : sum_squares(HALFK_F32, *band, 1 / unit);
    return square_root(splat(sum_windows(band, band->runs, 0).largest * unit))[0];
}

float KERNEL(scale_band)(const struct band_scaling *band) {
    const float largest = largest_magnitude(band);
    if (!(largest > 0x1p-30f && largest < 0x1p50f)) return 0;
    const float by_value = largest * (1.0f / DIRECT_LARGEST),
                by_norm = band->runs.lines > 0 ? largest_norm(band, largest) * (1.0f / DIRECT_INPUT_NORM) : 0,
                step = by_norm > by_value ? by_norm : by_value;
    /* Such a value makes up for one that vanishes, or for three. */
    const int16_t large = band->has_few_channels ? 149 : 210;
    if (band->type == HALFK_F16)
        round_and_score(HALFK_F16, *band, 1 / step, large);
    else
        round_and_score(HALFK_F32, *band, 1 / step, large);
    const float least_score = (float)(3 * (large * large - LEAST_MEAN_SQUARE));
    return sum_windows(band, band->windows, least_score).has_low ? 0 : step;
}
