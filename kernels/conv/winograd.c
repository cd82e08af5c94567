/* Winograd's transforms of the input and the output, in fp32. src/conv/winograd_filter.c has the filter's. */
#include "contract.h"
#include "simd/vector.h"

INLINE float squared(float x) { return x * x; }
INLINE vfloat plus_times(vfloat sum, float factor, vfloat x) { return multiply_add(splat(factor), x, sum); }

/* ---- Along one axis, in place, on vectors that are `step` apart ---- */

INLINE void spread_for_two(vfloat *x, const size_t step) {
    vfloat d0 = x[0], d1 = x[step], d2 = x[2 * step], d3 = x[3 * step];
    x[0] = d2 - d0;
    x[step] = d2 + d1;
    x[2 * step] = d2 - d1;
    x[3 * step] = d3 - d1;
}

/* The product of t - p over both pairs of points, whose coefficients weigh five neighbours. */
INLINE vfloat across_five(const size_t outputs, const vfloat *x, const size_t step) {
    const float inner = squared(inner_point(outputs)), outer = squared(outer_point(outputs));
    return plus_times(plus_times(x[4 * step], -(inner + outer), x[2 * step]), inner * outer, x[0]);
}

/* The last five positions of three outputs or four: those of the two pairs of points, and of infinity. */
INLINE void spread_to_pairs(const size_t outputs, vfloat *x, const size_t step) {
    const float points[] = {inner_point(outputs), outer_point(outputs)};
    vfloat d0 = x[0], d1 = x[step], d2 = x[2 * step], d3 = x[3 * step];
    x[4 * step] = across_five(outputs, x, step);
    UNROLLED (pair, 2) {
        const float other = squared(points[1 - pair]);
        vfloat even = plus_times(d3, -other, d1), odd = plus_times(d2, -other, d0);
        x[2 * pair * step] = plus_times(even, points[pair], odd);
        x[(2 * pair + 1) * step] = plus_times(even, -points[pair], odd);
    }
}

INLINE void spread(const size_t outputs, vfloat *x, const size_t step) {
    if (outputs == 2) spread_for_two(x, step);
    if (outputs == 4) x[0] = across_five(outputs, x, step);
    if (outputs >= 3) spread_to_pairs(outputs, x + (outputs - 3) * step, step);
}

INLINE void collect_two(vfloat *x, const size_t step) {
    vfloat even = x[step] + x[2 * step], odd = x[step] - x[2 * step];
    x[0] += even;
    x[step] = odd + x[3 * step];
}

/* Output i sums the positions times their points to the power i, and the last adds infinity's. */
INLINE void collect_pairs(const size_t outputs, vfloat *x, const size_t step) {
    const float inner = inner_point(outputs), outer = outer_point(outputs);
    const vfloat *pairs = x + (outputs - 3) * step;
    vfloat inner_even = pairs[0] + pairs[step], outer_even = pairs[2 * step] + pairs[3 * step];
    vfloat inner_odd = pairs[0] - pairs[step], outer_odd = pairs[2 * step] - pairs[3 * step];
    vfloat at_infinity = pairs[4 * step];
    x[0] = outputs == 4 ? x[0] + (inner_even + outer_even) : inner_even + outer_even;
    x[step] = plus_times(inner_odd * inner, outer, outer_odd);
    x[2 * step] = plus_times(outputs == 4 ? inner_even * squared(inner)
                                          : plus_times(at_infinity, squared(inner), inner_even),
                             squared(outer), outer_even);
    if (outputs == 4)
        x[3 * step] = plus_times(plus_times(at_infinity, squared(inner) * inner, inner_odd),
                                 squared(outer) * outer, outer_odd);
}

INLINE void collect(const size_t outputs, vfloat *x, const size_t step) {
    if (outputs == 2) collect_two(x, step);
    if (outputs >= 3) collect_pairs(outputs, x, step);
}

/* ---- Whole tiles ---- */

INLINE void from_patch(const size_t height, const size_t width, const halfk_type type,
                       const void *const *patch, size_t channels, float *positions, size_t stride) {
    const size_t lines = patch_size(height), columns = patch_size(width);
    for (size_t done = 0; done < channels; done += LANES) {
        size_t first = smaller(done, channels - LANES); /* the last vector overlaps the one before */
        vfloat x[MOST_POSITIONS];
        UNROLLED (column, columns) {
            UNROLLED (line, lines)
                x[line * columns + column] = load_as(type, patch[line * columns + column], first, LANES);
            spread(height, x + column, columns);
        }
        float *row = positions + first;
        UNROLLED (line, lines) {
            spread(width, x + line * columns, 1);
            UNROLLED (column, columns) store_f32(row + column * stride, x[line * columns + column]);
            row += columns * stride;
        }
    }
}

INLINE void to_pixels(const size_t height, const size_t width, const struct tile_sums summed) {
    NOTE_RUN(winograd);
    const size_t lines = patch_size(height), columns = patch_size(width);
    for (size_t tile = 0; tile < summed.tiles; tile++) {
        for (size_t first = 0; first < summed.channels; first += LANES) {
            const float *sums = summed.sums + tile * summed.tile_stride + first;
            vfloat x[MOST_POSITIONS];
            UNROLLED (line, lines) {
                UNROLLED (column, columns)
                    x[line * columns + column] = load_f32(sums + column * summed.position_stride);
                collect(width, x + line * columns, 1);
                sums += columns * summed.position_stride;
            }
            UNROLLED (column, width) {
                float *pixel = summed.pixels + (tile * width + column) * summed.tile_stride + first;
                collect(height, x + column, columns);
                UNROLLED (line, height)
                    store_f32(pixel + line * summed.line_stride, x[line * columns + column]);
            }
        }
    }
}

#define DEFINE_TILE(height, width)                                                                           \
    static void from_patch_##height##x##width(const void *const *patch, halfk_type type, size_t channels,    \
                                              float *positions, size_t stride) {                             \
        if (type == HALFK_F16)                                                                               \
            from_patch(height, width, HALFK_F16, patch, channels, positions, stride);                        \
        else                                                                                                 \
            from_patch(height, width, HALFK_F32, patch, channels, positions, stride);                        \
    }                                                                                                        \
    static void to_pixels_##height##x##width(const struct tile_sums *summed) {                               \
        to_pixels(height, width, *summed);                                                                   \
    }

DEFINE_TILE(1, 2)
DEFINE_TILE(1, 4)
DEFINE_TILE(2, 2)
DEFINE_TILE(4, 3)

const struct winograd_kernels KERNEL(winograd) = {{
    [TILE_1X2] = {1, 2, from_patch_1x2, to_pixels_1x2},
    [TILE_1X4] = {1, 4, from_patch_1x4, to_pixels_1x4},
    [TILE_2X2] = {2, 2, from_patch_2x2, to_pixels_2x2},
    [TILE_4X3] = {4, 3, from_patch_4x3, to_pixels_4x3},
}};
