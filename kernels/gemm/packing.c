/* Moving halves into panels, and across the diagonal. */
#include "contract.h"
#include "simd/vector.h"

#include <string.h>

enum {
    HALF = sizeof(halfk_f16),
    SET = 8,
    ROWS_AT_ONCE = sizeof(vrows) / HALF,
    DEPTH_AT_ONCE = 8 /* rows of B that are copied side by side, so that whole cache lines are written */
};

static void to_panels(const char *source, size_t source_stride, size_t depth, size_t columns, char *panels,
                      size_t panel_stride) {
    size_t whole = columns / PANEL, rest = columns % PANEL;
    for (size_t first = 0; first < depth; first += DEPTH_AT_ONCE) {
        size_t end = smaller(first + DEPTH_AT_ONCE, depth);
        for (size_t panel = 0; panel < whole; panel++)
            for (size_t k = first; k < end; k++)
                memcpy(panels + panel * panel_stride + k * PANEL_ROW_BYTES,
                       source + k * source_stride + panel * PANEL_ROW_BYTES, PANEL_ROW_BYTES);
    }
    for (size_t k = 0; rest > 0 && k < depth; k++) {
        const char *from = source + k * source_stride + whole * PANEL_ROW_BYTES;
        char *to = panels + whole * panel_stride + k * PANEL_ROW_BYTES;
        UNROLLED_BY (done, PANEL, 2 * LANES) {
            vushort part = done < rest ? load_bits(from + done * HALF, rest - done) : (vushort){0};
            memcpy(to + done * HALF, &part, smaller(sizeof part, PANEL_ROW_BYTES));
        }
    }
}

/* Three perfect shuffles transpose each 8 x 8 square. */
INLINE void transpose_squares(const char *source, size_t source_stride, char *destination,
                              size_t destination_stride) {
    vrows rows[SET], zipped[SET];
    UNROLLED (i, SET) rows[i] = load_rows(source + i * source_stride, SET * source_stride);
    UNROLLED (round, 3) {
        UNROLLED (i, SET / 2) {
            zipped[2 * i] = zip_lower(rows[i], rows[i + SET / 2]);
            zipped[2 * i + 1] = zip_upper(rows[i], rows[i + SET / 2]);
        }
        UNROLLED (i, SET) rows[i] = zipped[i];
    }
    UNROLLED (i, SET) memcpy(destination + i * destination_stride, &rows[i], sizeof(vrows));
}

static void transpose(const char *source, size_t source_stride, size_t rows, size_t columns,
                      char *destination, size_t destination_stride) {
    if (rows < ROWS_AT_ONCE || columns < SET) {
        for (size_t r = 0; r < rows; r++)
            for (size_t c = 0; c < columns; c++)
                memcpy(destination + c * destination_stride + r * HALF, source + r * source_stride + c * HALF,
                       HALF);
        return;
    }
    /* The last squares overlap the ones before. */
    for (size_t next_row = 0; next_row < rows; next_row += ROWS_AT_ONCE) {
        size_t r = smaller(next_row, rows - ROWS_AT_ONCE);
        for (size_t next_column = 0; next_column < columns; next_column += SET) {
            size_t c = smaller(next_column, columns - SET);
            transpose_squares(source + r * source_stride + c * HALF, source_stride,
                              destination + c * destination_stride + r * HALF, destination_stride);
        }
    }
}

const struct packing_kernels KERNEL(packing) = {to_panels, transpose};
