/* The int16 method by I8MM. Every operand's words are rewritten as digits, and all four products of those are
 * summed, so the integers are exactly those of the other int16 methods, and so are the guards. */
#define METHOD digit_attention
#define SCALING halfk_neon_int16_scaling

#include "int16_layout.h"
#include "simd/digit_lines.h"

enum { TILE_VECTORS = MOST_TILE_VECTORS };

static void recode_words(float *words, size_t stride, size_t depth, size_t columns) {
    for (size_t d = 0; d < depth; d += LINE_DEPTH, words += LINE_DEPTH / 2 * stride) {
        for (float *step = words; step < words + columns; step += LANES) {
            struct digits digits[2] = {0};
            UNROLLED (i, 2)
                if (d + i * DEPTH_STEP < depth)
                    digits[i] = to_digits((vpairs)load_f32(step + 2 * i * stride),
                                          (vpairs)load_f32(step + (2 * i + 1) * stride));
            store_step(digits, step, stride * sizeof(float));
        }
    }
}

INLINE void add_planes(const struct tile_shape shape, struct factors f, const enum plane row_plane,
                       const enum plane column_plane, vpairs *sums) {
    const size_t pairs = shape.vectors * LANES / 2;
    const float *end = f.columns + (f.depth + 1) / 2 * STRIP_STRIDE;
    ROLLED do {
        vpairs rows[MOST_TILE_ROWS / 2];
        UNROLLED (i, shape.rows / 2)
            rows[i] = load_lines(f.words, f.depth_stride * sizeof(float), row_plane, i);
        UNROLLED (j, pairs) {
            const vpairs columns = load_lines(f.columns, sizeof(strip_row), column_plane, j);
            UNROLLED (i, shape.rows / 2)
                sums[i * pairs + j] = add_line_products(sums[i * pairs + j], rows[i], columns);
        }
        f.words += LINE_DEPTH / 2 * f.depth_stride;
        f.columns += LINE_DEPTH / 2 * STRIP_STRIDE;
        HIDE(f.columns);
    }
    while (f.columns < end);
}

/* The sums may wrap around on the way. */
INLINE void multiply_words(const struct tile_shape shape, struct factors f, vpairs *products) {
    const size_t count = shape.rows * shape.vectors;
    vpairs sums[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    UNROLLED (i, count) sums[i] = (vpairs){0};
    add_planes(shape, f, HIGH_PLANE, HIGH_PLANE, sums);
    UNROLLED (i, count) sums[i] <<= 8;
    add_planes(shape, f, LOW_PLANE, HIGH_PLANE, sums);
    add_planes(shape, f, HIGH_PLANE, LOW_PLANE, sums);
    UNROLLED (i, count) sums[i] <<= 8;
    add_planes(shape, f, LOW_PLANE, LOW_PLANE, sums);
    UNROLLED (i, count)
        products[i] =
            (vpairs)row_of_sums(sums, shape.vectors * LANES / 2, i / shape.vectors, i % shape.vectors);
}

/* These are from counts of instructions, beside those of fp32's 0.22 and 0.5. */
INLINE struct costs costs_of(const struct tuning *tuning) {
    return (struct costs){600, 1.8f, tuning->half_rate_i8mm ? INFINITY : 0.32f};
}

#include "int16.h"
