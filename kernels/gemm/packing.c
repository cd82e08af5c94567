/* Moving a matrix into panels, across the diagonal, and into another type. */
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

/* ---- Through fp32 ---- */

/* Writes up to a vector of one row. */
INLINE void store_converted(const struct conversion *c, size_t row, size_t column, vfloat x) {
    size_t lanes = c->columns - column;
    if (c->row_factors) x *= c->row_factors[row];
    if (c->column_factors) x *= load_as(HALFK_F32, c->column_factors, column, lanes);
    store_as(c->type, c->data + row * c->row_stride + column / PANEL * c->panel_stride, column % PANEL, x,
             c->fills_panels ? LANES : lanes);
}

INLINE void convert_rows(const halfk_type type, const struct conversion c) {
    for (size_t first = 0; first < c.rows; first += DEPTH_AT_ONCE) {
        for (size_t column = 0; column < c.columns; column += LANES) {
            ROLLED for (size_t row = first; row < smaller(first + DEPTH_AT_ONCE, c.rows); row++) {
                size_t at = row * c.source.ld + column;
                prefetch_to_l2(c.source.data, (at + 2 * PANEL) * size_of(type));
                store_converted(&c, row, column, load_weights(type, c.source.data, at, c.columns - column));
            }
        }
    }
}

INLINE void transpose_vectors(vfloat *x) {
    vfloat sorted[LANES];
    UNROLLED (round, LANES == 16 ? 4 : LANES == 8 ? 3 : 2) {
        UNROLLED (i, LANES / 2) {
            sorted[i] = even_lanes(x[2 * i], x[2 * i + 1]);
            sorted[i + LANES / 2] = odd_lanes(x[2 * i], x[2 * i + 1]);
        }
        UNROLLED (i, LANES) x[i] = sorted[i];
    }
}

static void convert_columns(const struct conversion c) {
    const halfk_type type = c.source.type;
    for (size_t column = 0; column < c.columns; column += LANES) {
        for (size_t row = 0; row < c.rows; row += LANES) {
            const size_t rows = smaller(LANES, c.rows - row), columns = smaller(LANES, c.columns - column);
            vfloat x[LANES];
            ROLLED for (size_t i = 0; i < columns; i++) {
                size_t at = (column + i) * c.source.ld + row;
                prefetch_to_l2(c.source.data, (at + PANEL * c.source.ld) * size_of(type));
                x[i] = load_weights(type, c.source.data, at, rows);
            }
            ROLLED for (size_t i = columns; i < LANES; i++) x[i] = splat(0);
            transpose_vectors(x);
            ROLLED for (size_t i = 0; i < rows; i++) store_converted(&c, row + i, column, x[i]);
        }
    }
}

static void convert(const struct conversion *c) {
    if (c->source.layout == HALFK_TRANSPOSED)
        convert_columns(*c);
    else if (c->source.type == HALFK_F32)
        convert_rows(HALFK_F32, *c);
    else
        convert_rows(c->source.type, *c);
    for (size_t column = round_up_to_power(c->columns, LANES); c->fills_panels && column % PANEL;
         column += LANES)
        for (size_t row = 0; row < c->rows; row++)
            store_as(c->type, c->data + row * c->row_stride + column / PANEL * c->panel_stride,
                     column % PANEL, splat(0), LANES);
}

const struct packing_kernels KERNEL(packing) = {to_panels, transpose, convert};
