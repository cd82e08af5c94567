/* Pools windows of 3x3. A few rows slide along the image, and pool each column once. */
#ifndef HALFK_POOL_SLIDING_H
#define HALFK_POOL_SLIDING_H

#include "pool_operations.h"

/* A few rows by a few vectors. Floats come faster from beyond L2 in longer pieces. */
enum { SLIDING_RESULTS = REGISTERS / 4, SLIDING_HALVES = 2, SLIDING_FLOATS = SLIDING_RESULTS / 2 };
#define SLIDING_CHANNELS                                                                                     \
    {PLAIN_LOOPS ? SIZE_MAX : SLIDING_HALVES * LANES, PLAIN_LOOPS ? SIZE_MAX : SLIDING_FLOATS * LANES}

INLINE size_t sliding_vectors(const struct operation op) {
    return op.type == HALFK_F16 ? SLIDING_HALVES : SLIDING_FLOATS;
}

INLINE void pool_column(const struct operation op, vfloat (*results)[SLIDING_FLOATS], const size_t rows,
                        const size_t stride, const char *input, size_t row_step) {
    UNROLLED (y, (rows - 1) * stride + 3) {
        HIDE(input);
        UNROLLED (v, sliding_vectors(op)) {
            const vfloat x = load_as(op.type, input, v * LANES, LANES);
            UNROLLED (row, rows) {
                const size_t tap = y - row * stride; /* wraps round above the row's window */
                if (tap < 3) results[row][v] = tap == 0 ? x : with_floats(op, results[row][v], x);
            }
        }
        if (y < (rows - 1) * stride + 2) input += row_step;
    }
}

INLINE void slide_rows(const struct operation op, const struct pool_block *b, const size_t rows,
                       const size_t stride, const char *input, char *output) {
    const size_t row_step = b->own[0].row_step, step = b->own[0].column_step;
    const size_t output_step = b->pixels.output_step, output_row = b->rows.output_step;
    const float scale = b->scale;
    vfloat first[SLIDING_RESULTS / 2][SLIDING_FLOATS], second[SLIDING_RESULTS / 2][SLIDING_FLOATS],
        third[SLIDING_RESULTS / 2][SLIDING_FLOATS];
    pool_column(op, first, rows, stride, input, row_step);
    if (stride == 1) pool_column(op, second, rows, stride, input += step, row_step);
    ROLLED for (size_t x = 0, count = b->pixels.count; x < count; x++) {
        if (stride == 2) pool_column(op, second, rows, stride, input += step, row_step);
        UNROLLED (row, rows)
            UNROLLED (v, sliding_vectors(op)) first[row][v] = with_floats(op, first[row][v], second[row][v]);
        pool_column(op, third, rows, stride, input += step, row_step);
        UNROLLED (row, rows) {
            UNROLLED (v, sliding_vectors(op)) {
                const vfloat result = with_floats(op, first[row][v], third[row][v]);
                store_lanes(op.type,
                            output_at(output + x * output_step + row * output_row, op.type, v * LANES),
                            averages(op) ? result * scale : result, LANES);
                first[row][v] = stride == 1 ? second[row][v] : third[row][v];
                second[row][v] = third[row][v];
            }
        }
    }
}

INLINE void slide_block(const struct operation op, const struct pool_block *b) {
    const size_t slice = sliding_vectors(op) * LANES * size_of(op.type),
                 most_rows = SLIDING_RESULTS / sliding_vectors(op),
                 last = b->channels * size_of(op.type) - slice;
    ROLLED for (size_t y = 0, rows; y < b->rows.count; y += rows) {
        rows = y + most_rows <= b->rows.count ? most_rows : 1;
        ROLLED for (size_t c = 0; c < last + slice; c += slice) {
            const char *input = (const char *)b->input + y * b->rows.input_step + smaller(c, last);
            char *output = (char *)b->output + y * b->rows.output_step + smaller(c, last);
            UNROLLED_FROM (stride, 1, 3) {
                if (b->pixels.input_step != stride * b->own[0].column_step) continue;
                if (rows == most_rows)
                    slide_rows(op, b, most_rows, stride, input, output);
                else
                    slide_rows(op, b, 1, stride, input, output);
            }
        }
    }
}

#define SLIDING_KERNEL(name, ...)                                                                            \
    static void name(const struct pool_block *b) {                                                           \
        if (!PLAIN_LOOPS) slide_block((struct operation){__VA_ARGS__}, b);                                   \
    }

#endif
