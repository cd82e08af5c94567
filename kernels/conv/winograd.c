/* Winograd's transforms of the input and the output, in fp32. src/conv/winograd_filter.c has the filter's. */
#include "contract.h"
#include "simd/vector.h"

#define INNER_SQUARED (INNER_POINT * INNER_POINT)
#define OUTER_SQUARED (OUTER_POINT * OUTER_POINT)

INLINE vfloat plus_times(vfloat sum, float factor, vfloat x) { return multiply_add(splat(factor), x, sum); }

/* ---- Along one axis, in place, on vectors that are `step` apart ---- */

INLINE void spread_for_two(vfloat *x, const size_t step) {
    vfloat d0 = x[0], d1 = x[step], d2 = x[2 * step], d3 = x[3 * step];
    x[0] = d2 - d0;
    x[step] = d2 + d1;
    x[2 * step] = d2 - d1;
    x[3 * step] = d3 - d1;
}

INLINE void spread_for_four(vfloat *x, const size_t step) {
    const float both = INNER_SQUARED * OUTER_SQUARED, either = INNER_SQUARED + OUTER_SQUARED;
    vfloat d1 = x[step], d2 = x[2 * step], d3 = x[3 * step], d4 = x[4 * step];
    vfloat inner_even = plus_times(d4, -OUTER_SQUARED, d2), inner_odd = plus_times(d3, -OUTER_SQUARED, d1);
    vfloat outer_even = plus_times(d4, -INNER_SQUARED, d2), outer_odd = plus_times(d3, -INNER_SQUARED, d1);
    x[0] = plus_times(plus_times(d4, -either, d2), both, x[0]);
    x[step] = plus_times(inner_even, INNER_POINT, inner_odd);
    x[2 * step] = plus_times(inner_even, -INNER_POINT, inner_odd);
    x[3 * step] = plus_times(outer_even, OUTER_POINT, outer_odd);
    x[4 * step] = plus_times(outer_even, -OUTER_POINT, outer_odd);
    x[5 * step] = plus_times(plus_times(x[5 * step], -either, d3), both, d1);
}

INLINE void collect_two(vfloat *x, const size_t step) {
    vfloat even = x[step] + x[2 * step], odd = x[step] - x[2 * step];
    x[0] += even;
    x[step] = odd + x[3 * step];
}

INLINE void collect_four(vfloat *x, const size_t step) {
    vfloat inner_even = x[step] + x[2 * step], inner_odd = (x[step] - x[2 * step]) * INNER_POINT;
    vfloat outer_even = x[3 * step] + x[4 * step], outer_odd = (x[3 * step] - x[4 * step]) * OUTER_POINT;
    x[0] += inner_even + outer_even;
    x[step] = inner_odd + outer_odd;
    x[2 * step] = plus_times(inner_even * INNER_SQUARED, OUTER_SQUARED, outer_even);
    x[3 * step] = plus_times(plus_times(x[5 * step], INNER_SQUARED, inner_odd), OUTER_SQUARED, outer_odd);
}

INLINE void spread(const size_t outputs, vfloat *x, const size_t step) {
    if (outputs == 2) spread_for_two(x, step);
    if (outputs == 4) spread_for_four(x, step);
}

INLINE void collect(const size_t outputs, vfloat *x, const size_t step) {
    if (outputs == 2) collect_two(x, step);
    if (outputs == 4) collect_four(x, step);
}

/* ---- Whole tiles ---- */

INLINE void from_patch(const size_t height, const size_t width, const halfk_f16 *const *patch,
                       size_t channels, float *positions, size_t stride) {
    const size_t lines = patch_size(height), columns = patch_size(width);
    for (size_t done = 0; done < channels; done += LANES) {
        size_t first = smaller(done, channels - LANES); /* the last vector overlaps the one before */
        vfloat x[MOST_POSITIONS];
        UNROLLED (column, columns) {
            UNROLLED (line, lines)
                x[line * columns + column] = load_f16(patch[line * columns + column] + first);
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

INLINE void to_pixels(const size_t height, const size_t width, const struct tile_run run) {
    const size_t lines = patch_size(height), columns = patch_size(width);
    for (size_t tile = 0; tile < run.tiles; tile++) {
        for (size_t first = 0; first < run.channels; first += LANES) {
            const float *sums = run.sums + tile * run.tile_stride + first;
            vfloat x[MOST_POSITIONS], factors = load_f32(run.factors + first);
            UNROLLED (line, lines) {
                UNROLLED (column, columns)
                    x[line * columns + column] = load_f32(sums + column * run.position_stride);
                collect(width, x + line * columns, 1);
                sums += columns * run.position_stride;
            }
            UNROLLED (column, width) {
                float *pixel = run.pixels + (tile * width + column) * run.tile_stride + first;
                collect(height, x + column, columns);
                UNROLLED (line, height)
                    store_f32(pixel + line * run.line_stride, x[line * columns + column] * factors);
            }
        }
    }
}

#define DEFINE_TILE(height, width)                                                                           \
    static void from_patch_##height##x##width(const halfk_f16 *const *patch, size_t channels,                \
                                              float *positions, size_t stride) {                             \
        from_patch(height, width, patch, channels, positions, stride);                                       \
    }                                                                                                        \
    static void to_pixels_##height##x##width(const struct tile_run *run) { to_pixels(height, width, *run); }

DEFINE_TILE(1, 2)
DEFINE_TILE(1, 4)
DEFINE_TILE(2, 2)
DEFINE_TILE(4, 2)

const struct winograd_kernels KERNEL(winograd) = {{
    [TILE_1X2] = {1, 2, from_patch_1x2, to_pixels_1x2},
    [TILE_1X4] = {1, 4, from_patch_1x4, to_pixels_1x4},
    [TILE_2X2] = {2, 2, from_patch_2x2, to_pixels_2x2},
    [TILE_4X2] = {4, 2, from_patch_4x2, to_pixels_4x2},
}};
