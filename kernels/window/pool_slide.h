/* Pooling of windows that are three taps wide. A band of rows slides along the image, and pools each column
 * once for the neighbours that share it. */
#ifndef HALFK_POOL_SLIDE_H
#define HALFK_POOL_SLIDE_H

#include "taps.h"

enum { BAND_VECTORS = REGISTERS / 4 }; /* in all its rows */

/* Constants wherever they are read. A band of several rows needs a window of 3x3, and equal strides. */
struct band_shape {
    struct operation op;
    halfk_type type;
    size_t rows, vectors, stride;
};

INLINE vfloat joined(const struct operation op, vfloat a, vfloat b) {
    op.take(&a, 0, &b, HALFK_F32, LANES);
    return a;
}

INLINE void pool_column(const struct band_shape shape, const struct pool_block *block, const void *input,
                        vfloat *results) {
    if (shape.rows == 1) {
        UNROLLED (v, shape.vectors) results[v] = splat(shape.op.identity);
        take_taps(
            shape.op.take, results, (struct pass){shape.type, shape.type, .reads_whole = true},
            &(struct taps){
                .first = input, .rows = 1, .columns = block->down.taps, .column_step = block->down.tap_step},
            (struct slice){shape.vectors, LANES, 0, .input_step = LANES});
        return;
    }
    UNROLLED (y, (shape.rows - 1) * shape.stride + 3) {
        HIDE(input);
        UNROLLED (v, shape.vectors) {
            const vfloat x = load_as(shape.type, input, v * LANES, LANES);
            UNROLLED (row, shape.rows) {
                const size_t tap = y - row * shape.stride,
                             i = row * shape.vectors + v; /* wraps round above the row's window */
                if (tap < 3)
                    results[i] = joined(shape.op, tap == 0 ? splat(shape.op.identity) : results[i], x);
            }
        }
        if (y < (shape.rows - 1) * shape.stride + 2)
            input = element_at(input, shape.type, block->down.tap_step);
    }
}

INLINE void slide_band(const struct band_shape shape, const struct pool_block *block, size_t y,
                       size_t channel) {
    const size_t count = shape.rows * shape.vectors, step = block->across.tap_step;
    size_t input = y * block->down.input_step + channel;
    vfloat first[BAND_VECTORS], second[BAND_VECTORS], third[BAND_VECTORS];
    pool_column(shape, block, element_at(block->input, shape.type, input), first);
    if (shape.stride == 1)
        pool_column(shape, block, element_at(block->input, shape.type, input += step), second);
    ROLLED for (size_t x = 0; x < block->across.outputs; x++) {
        if (shape.stride == 2)
            pool_column(shape, block, element_at(block->input, shape.type, input += step), second);
        UNROLLED (i, count) first[i] = joined(shape.op, first[i], second[i]);
        pool_column(shape, block, element_at(block->input, shape.type, input += step), third);
        void *output = output_at(block->output, shape.type,
                                 y * block->down.output_step + x * block->across.output_step + channel);
        UNROLLED (i, count) {
            const vfloat result = joined(shape.op, first[i], third[i]);
            store_as(shape.type, output,
                     i / shape.vectors * block->down.output_step + i % shape.vectors * LANES,
                     shape.op.averages ? result * block->scale : result, LANES);
            first[i] = shape.stride == 1 ? second[i] : third[i];
            second[i] = third[i];
        }
    }
}

/* The last vector overlaps the one before. */
INLINE void slide_bands(const struct band_shape shape, const struct pool_block *block, size_t y) {
    const struct band_shape single = {shape.op, shape.type, shape.rows, 1, shape.stride};
    size_t c = 0;
    ROLLED for (; c + shape.vectors * LANES <= block->channels; c += shape.vectors * LANES)
        slide_band(shape, block, y, c);
    ROLLED for (; c < block->channels; c += LANES)
        slide_band(single, block, y, smaller(c, block->channels - LANES));
}

INLINE void pool_in_bands_at(const struct operation op, const halfk_type type, const struct pool_block *block,
                             const size_t stride) {
    const bool is_square = block->down.taps == 3 && block->down.input_step == stride * block->down.tap_step;
    /* Such pixels share the caches' sets, of which a single row's wider slices use more. */
    const bool is_crowded = block->across.tap_step * size_of(type) % 4096 == 0;
    /* Floats come faster from beyond L2 in longer pieces. */
    const size_t rows = type == HALFK_F16 ? BAND_VECTORS / 2 : 2;
    const size_t in_bands = is_square && !is_crowded ? block->down.outputs / rows * rows : 0;
    ROLLED for (size_t y = 0; y < in_bands; y += rows)
        slide_bands((struct band_shape){op, type, rows, BAND_VECTORS / rows, stride}, block, y);
    ROLLED for (size_t y = in_bands; y < block->down.outputs; y++)
        slide_bands((struct band_shape){op, type, 1, WIDE_SLICE, stride}, block, y);
}

INLINE void pool_in_bands(const struct operation op, const halfk_type type, const struct pool_block *shared) {
    const struct pool_block block = *shared; /* a copy, which the stores cannot alias */
    if (block.across.input_step == block.across.tap_step)
        pool_in_bands_at(op, type, &block, 1);
    else
        pool_in_bands_at(op, type, &block, 2);
}

#endif
