/* Moving a matrix into panels, across the diagonal, and into another type. */
#include "cursor.h"
#include "simd/effort.h"

#include <math.h>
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

/* Three perfect shuffles transpose each 8 x 8 square. A vector's second square starts `lower` rows further
 * down. */
INLINE void transpose_squares(const char *source, size_t source_stride, size_t lower, char *destination,
                              size_t destination_stride) {
    vrows rows[SET], zipped[SET];
    UNROLLED (i, SET) rows[i] = load_rows(source + i * source_stride, lower * source_stride);
    UNROLLED (round, 3) {
        UNROLLED (i, SET / 2) {
            zipped[2 * i] = zip_lower(rows[i], rows[i + SET / 2]);
            zipped[2 * i + 1] = zip_upper(rows[i], rows[i + SET / 2]);
        }
        UNROLLED (i, SET) rows[i] = zipped[i];
    }
    UNROLLED (i, SET) {
        char *row = destination + i * destination_stride;
        memcpy(row, &rows[i], lower == SET ? sizeof(vrows) : SET * HALF);
        if (lower < SET)
            memcpy(row + lower * HALF, (const char *)&rows[i] + sizeof(vrows) - SET * HALF, SET * HALF);
    }
}

static void transpose(const char *source, size_t source_stride, size_t rows, size_t columns,
                      char *destination, size_t destination_stride) {
    if (rows < SET || columns < SET) {
        for (size_t r = 0; r < rows; r++)
            for (size_t c = 0; c < columns; c++)
                memcpy(destination + c * destination_stride + r * HALF, source + r * source_stride + c * HALF,
                       HALF);
        return;
    }
    /* The last squares overlap the ones before. */
    const size_t height = smaller(rows, ROWS_AT_ONCE);
    for (size_t next_row = 0; next_row < rows; next_row += height) {
        size_t r = smaller(next_row, rows - height);
        for (size_t next_column = 0; next_column < columns; next_column += SET) {
            size_t c = smaller(next_column, columns - SET);
            const char *from = source + r * source_stride + c * HALF;
            char *to = destination + c * destination_stride + r * HALF;
            if (ROWS_AT_ONCE == SET + 0 || height == ROWS_AT_ONCE)
                transpose_squares(from, source_stride, SET, to, destination_stride);
            else
                transpose_squares(from, source_stride, height % SET, to, destination_stride);
        }
    }
}

/* ---- Through fp32 ---- */

INLINE char *converted_at(const struct conversion *c, size_t row, size_t column) {
    return c->data + row * c->row_stride + column / PANEL * c->panel_stride +
           column % PANEL * size_of(c->type);
}

/* Writes a vector of each of `rows` rows, of which `lanes` are in the matrix. */
INLINE void store_converted(const struct conversion *c, size_t row, size_t column, vfloat *x,
                            const size_t rows, size_t lanes) {
    if (c->row_factors) {
        UNROLLED (i, rows) {
            vint is_normal = ((vint)x[i] & (vint)splat(INFINITY)) != 0;
            x[i] = (vfloat)((vint)x[i] & is_normal) *
                   (vfloat)broadcast_word(element_at(c->row_factors, HALFK_F32, row + i));
        }
    }
    if (c->column_factors)
        UNROLLED (i, rows) x[i] *= load_as(HALFK_F32, c->column_factors, column, lanes);
    if (c->fills_panels) lanes = LANES;
    char *corner = converted_at(c, row, column);
    if (c->type == HALFK_F16)
        UNROLLED (i, rows) store_as(HALFK_F16, corner + i * c->row_stride, 0, x[i], lanes);
    else
        UNROLLED (i, rows) store_as(HALFK_F32, corner + i * c->row_stride, 0, x[i], lanes);
}

/* A whole vector from each of `count` stored lines. It prefetches `ahead` elements further on. */
INLINE void load_lines(const halfk_matrix *source, size_t line, size_t first, size_t ahead, vfloat *x,
                       const size_t count) {
    static const halfk_type types[] = {HALFK_F32, HALFK_F16, HALFK_BF16};
    UNROLLED (t, COUNT_OF(types)) {
        if (t + 1 < COUNT_OF(types) && source->type != types[t]) continue;
        UNROLLED (i, count) {
            size_t at = (line + i) * source->ld + first;
            prefetch_to_l2(source->data, (at + ahead) * size_of(types[t]));
            x[i] = load_weights(types[t], source->data, at, LANES);
        }
        return;
    }
}

NOINLINE void convert_some_rows(const struct conversion *c, halfk_tile part) {
    for (size_t row = part.row; row < part.row + part.rows; row++) {
        for (size_t column = part.column; column < part.column + part.columns; column += LANES) {
            vfloat x = load_weights(c->source.type, c->source.data, row * c->source.ld + column,
                                    c->columns - column);
            store_converted(c, row, column, &x, 1, c->columns - column);
        }
    }
}

static void convert_rows(const struct conversion c) {
    const size_t rows = PLAIN_LOOPS ? 0 : c.rows - c.rows % DEPTH_AT_ONCE,
                 columns = c.columns - c.columns % LANES;
    for (size_t row = 0; row < rows; row += DEPTH_AT_ONCE) {
        for (size_t column = 0; column < columns; column += LANES) {
            vfloat x[DEPTH_AT_ONCE];
            load_lines(&c.source, row, column, 2 * PANEL, x, DEPTH_AT_ONCE);
            store_converted(&c, row, column, x, DEPTH_AT_ONCE, LANES);
        }
    }
    const struct conversion rest = c; /* so that `c` stays in registers */
    if (columns < c.columns) convert_some_rows(&rest, (halfk_tile){0, columns, rows, c.columns - columns});
    convert_some_rows(&rest, (halfk_tile){rows, 0, c.rows - rows, c.columns});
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

NOINLINE void convert_ragged_square(const struct conversion *shared, size_t row, size_t column) {
    const struct conversion c = *shared; /* a copy, which the stores cannot alias */
    const size_t rows = smaller(LANES, c.rows - row), columns = smaller(LANES, c.columns - column);
    vfloat x[LANES];
    ROLLED for (size_t i = 0; i < columns; i++) x[i] =
        load_weights(c.source.type, c.source.data, (column + i) * c.source.ld + row, rows);
    ROLLED for (size_t i = columns; i < LANES; i++) x[i] = splat(0);
    transpose_vectors(x);
    ROLLED for (size_t i = 0; i < rows; i++) store_converted(&c, row + i, column, &x[i], 1, columns);
}

static void convert_columns(const struct conversion *shared) {
    const struct conversion c = *shared;
    for (size_t column = 0; column < c.columns; column += LANES) {
        size_t row = 0;
        for (; !PLAIN_LOOPS && column + LANES <= c.columns && row + LANES <= c.rows; row += LANES) {
            vfloat x[LANES];
            load_lines(&c.source, column, row, PANEL * c.source.ld, x, LANES);
            transpose_vectors(x);
            store_converted(&c, row, column, x, LANES, LANES);
        }
        for (; row < c.rows; row += LANES) convert_ragged_square(shared, row, column);
    }
}

static void convert(const struct conversion *c) {
    NOTE_RUN(packing);
    c->source.layout == HALFK_TRANSPOSED ? convert_columns(c) : convert_rows(*c);
    for (size_t column = round_up_to_power(c->columns, LANES); c->fills_panels && column % PANEL;
         column += LANES)
        for (size_t row = 0; row < c->rows; row++)
            store_as(c->type, converted_at(c, row, column), 0, splat(0), LANES);
}

const struct packing_kernels KERNEL(packing) = {to_panels, transpose, convert};
