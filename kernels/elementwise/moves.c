/* Copying a block from one layout to another. Here strides count bytes, and `size` is an element's. */
#include "contract.h"
#include "simd/vector.h"

#include <string.h>

struct move {
    const char *from;
    char *to;
    ptrdiff_t from_row, from_column, to_row, to_column;
    size_t rows, columns;
};

INLINE const char *source_at(const struct move *m, size_t row, size_t column) {
    return m->from + (ptrdiff_t)row * m->from_row + (ptrdiff_t)column * m->from_column;
}

INLINE char *destination_at(const struct move *m, size_t row, size_t column) {
    return m->to + (ptrdiff_t)row * m->to_row + (ptrdiff_t)column * m->to_column;
}

/* ---- Any strides ---- */

INLINE void copy_elements(struct move m, size_t first_row, size_t first_column, const size_t size) {
    for (size_t r = first_row; r < m.rows; r++) {
        const char *from = source_at(&m, r, 0);
        char *to = destination_at(&m, r, 0);
        ROLLED for (ptrdiff_t c = (ptrdiff_t)first_column; c < (ptrdiff_t)m.columns; c++)
            memmove(to + c * m.to_column, from + c * m.from_column, size);
    }
}

/* ---- Contiguous rows on both sides ---- */

NOINLINE void copy_rows(const struct move *shared, size_t halves) {
    const struct move m = *shared;
    for (size_t r = 0; r < m.rows; r++) {
        const char *from = source_at(&m, r, 0);
        char *to = destination_at(&m, r, 0);
        size_t i = 0;
        for (; i + 2 * LANES <= halves; i += 2 * LANES) store_f32(to + 2 * i, load_f32(from + 2 * i));
        if (i < halves) store_bits_part(to + 2 * i, load_bits_part(from + 2 * i, halves - i), halves - i);
    }
}

/* ---- Transposes, whose source has contiguous columns ---- */

enum { SET = 8, SETS = sizeof(vrows) / (SET * sizeof(halfk_f16)), QUAD = 4 };

/* Three perfect shuffles transpose each 8 x 8 square of halves. The source has `columns` of a square's, and
 * `rows` are stored. */
INLINE void transpose_halves(const char *from, ptrdiff_t from_column, char *to, ptrdiff_t to_row,
                             const size_t squares, size_t rows, size_t columns) {
    vrows lines[SET], zipped[SET];
    UNROLLED (i, SET)
        lines[i] = load_rows(from + (ptrdiff_t)smaller(i, columns - 1) * from_column,
                             squares > 1 ? SET * (size_t)from_column : 0);
    UNROLLED (round, 3) {
        UNROLLED (i, SET / 2) {
            zipped[2 * i] = zip_lower(lines[i], lines[i + SET / 2]);
            zipped[2 * i + 1] = zip_upper(lines[i], lines[i + SET / 2]);
        }
        UNROLLED (i, SET) lines[i] = zipped[i];
    }
    UNROLLED (i, SET)
        if (i < rows) memcpy(to + (ptrdiff_t)i * to_row, &lines[i], squares * SET * sizeof(halfk_f16));
}

/* As load_rows, zip_lower and zip_upper, for sets of four floats. */
#if LANES == 16
INLINE vfloat load_quads(const char *from, ptrdiff_t step) {
    vfloat first = _mm512_castps256_ps512((__m256)load_rows(from, (size_t)step));
    return _mm512_insertf32x8(first, (__m256)load_rows(from + 2 * step, (size_t)step), 1);
}
INLINE vfloat zip_lower_floats(vfloat a, vfloat b) { return _mm512_unpacklo_ps(a, b); }
INLINE vfloat zip_upper_floats(vfloat a, vfloat b) { return _mm512_unpackhi_ps(a, b); }
#else
INLINE vfloat load_quads(const char *from, ptrdiff_t step) { return (vfloat)load_rows(from, (size_t)step); }
#if LANES == 8
INLINE vfloat zip_lower_floats(vfloat a, vfloat b) { return _mm256_unpacklo_ps(a, b); }
INLINE vfloat zip_upper_floats(vfloat a, vfloat b) { return _mm256_unpackhi_ps(a, b); }
#else
INLINE vfloat zip_lower_floats(vfloat a, vfloat b) {
    return (vfloat)(vint){((vint)a)[0], ((vint)b)[0], ((vint)a)[1], ((vint)b)[1]};
}
INLINE vfloat zip_upper_floats(vfloat a, vfloat b) {
    return (vfloat)(vint){((vint)a)[2], ((vint)b)[2], ((vint)a)[3], ((vint)b)[3]};
}
#endif
#endif

/* Two do it for each 4 x 4 square of floats. */
INLINE void transpose_floats(const char *from, ptrdiff_t from_column, char *to, ptrdiff_t to_row,
                             const size_t squares) {
    vfloat lines[QUAD], zipped[QUAD];
    UNROLLED (i, QUAD)
        lines[i] = load_quads(from + (ptrdiff_t)i * from_column, squares > 1 ? QUAD * from_column : 0);
    UNROLLED (round, 2) {
        UNROLLED (i, QUAD / 2) {
            zipped[2 * i] = zip_lower_floats(lines[i], lines[i + QUAD / 2]);
            zipped[2 * i + 1] = zip_upper_floats(lines[i], lines[i + QUAD / 2]);
        }
        UNROLLED (i, QUAD) lines[i] = zipped[i];
    }
    UNROLLED (i, QUAD) memcpy(to + (ptrdiff_t)i * to_row, &lines[i], squares * QUAD * sizeof(float));
}

/* The last squares overlap the ones before. */
INLINE void transpose_squares(struct move m, const size_t height, const size_t width) {
    for (size_t next_row = 0; next_row < m.rows; next_row += height) {
        size_t r = smaller(next_row, m.rows - height);
        for (size_t next_column = 0; next_column < m.columns; next_column += width) {
            size_t c = smaller(next_column, m.columns - width);
            if (height == QUAD)
                transpose_floats(source_at(&m, r, c), m.from_column, destination_at(&m, r, c), m.to_row,
                                 width / QUAD);
            else
                transpose_halves(source_at(&m, r, c), m.from_column, destination_at(&m, r, c), m.to_row,
                                 width / SET, SET, SET);
        }
    }
}

/* Squares come back to each line of the source several times. At this stride the lines would have pushed each
 * other out of L1 by then, so they are first copied side by side. */
enum { CLASHING_STRIDE = 1024 };

INLINE void gather_source(struct move *m, char *room, size_t size) {
    size_t bytes = m->rows * size;
    copy_rows(&(struct move){.from = m->from,
                             .to = room,
                             .from_row = m->from_column,
                             .to_row = (ptrdiff_t)bytes,
                             .rows = m->columns},
              bytes / sizeof(halfk_f16));
    m->from = room;
    m->from_column = (ptrdiff_t)bytes;
}

/* Images have two to four channels, too few for a square. With constant bounds, compilers turn these loops
 * into shuffles. */
enum { MOST_WAYS = 4, PIXELS = 2 * LANES };

INLINE void interleave(const char *restrict planar, ptrdiff_t stride, char *restrict mixed, const size_t ways,
                       const size_t size) {
    ROLLED for (size_t i = 0; i < PIXELS; i++) UNROLLED (w, ways)
        memcpy(mixed + (i * ways + w) * size, planar + (ptrdiff_t)w * stride + i * size, size);
}

INLINE void separate(const char *restrict mixed, char *restrict planar, ptrdiff_t stride, const size_t ways,
                     const size_t size) {
    char lines[MOST_WAYS][PIXELS * sizeof(float)];
    ROLLED for (size_t i = 0; i < PIXELS; i++) UNROLLED (w, ways)
        memcpy(&lines[w][i * size], mixed + (i * ways + w) * size, size);
    UNROLLED (w, ways) memcpy(planar + (ptrdiff_t)w * stride, lines[w], PIXELS * size);
}

INLINE void transpose(struct move m, const size_t size) {
    const size_t side = size == sizeof(float) ? QUAD : SET;
    size_t r = 0, c = 0;
    if (m.rows >= side && m.columns >= side) {
        _Alignas(CACHE_LINE) char room[TRANSPOSED_BYTES];
        if (m.from_column % CLASHING_STRIDE == 0 && m.rows * m.columns * size <= sizeof room)
            gather_source(&m, room, size);
        const size_t widest = side == SET ? SET * SETS : LANES;
        if (widest > side && m.columns >= widest)
            transpose_squares(m, side, widest);
        else
            transpose_squares(m, side, side);
        return;
    }
    UNROLLED_FROM (ways, 2, smaller(MOST_WAYS + 1, side)) {
        if (m.columns == ways && m.to_row == (ptrdiff_t)(ways * size))
            for (; r + PIXELS <= m.rows; r += PIXELS)
                interleave(source_at(&m, r, 0), m.from_column, destination_at(&m, r, 0), ways, size);
        else if (m.rows == ways && m.from_column == (ptrdiff_t)(ways * size))
            for (; c + PIXELS <= m.columns; c += PIXELS)
                separate(source_at(&m, 0, c), destination_at(&m, 0, c), m.to_row, ways, size);
    }
    /* With a few more, a square runs on into the next pixel, which comes later. */
    if (side == SET && m.columns > MOST_WAYS && m.columns < SET && m.to_row == (ptrdiff_t)(m.columns * size))
        for (; r + SET < m.rows; r += SET)
            transpose_halves(source_at(&m, r, 0), m.from_column, destination_at(&m, r, 0), m.to_row, 1, SET,
                             m.columns);
    else if (side == SET && m.rows > MOST_WAYS && m.rows < SET && m.from_column == (ptrdiff_t)(m.rows * size))
        for (; c + SET < m.columns; c += SET)
            transpose_halves(source_at(&m, 0, c), m.from_column, destination_at(&m, 0, c), m.to_row, 1,
                             m.rows, SET);
    copy_elements(m, r, c, size);
}

INLINE void move_as(const struct plane *source, const struct plane *destination, size_t rows, size_t columns,
                    const ptrdiff_t size) {
    struct move m = {source->data,
                     destination->data,
                     source->row_stride * size,
                     source->column_stride * size,
                     destination->row_stride * size,
                     destination->column_stride * size,
                     rows,
                     columns};
    bool has_rows = m.to_column == size && m.from_column == size;
    if (has_rows && size == 1)
        for (size_t r = 0; r < rows; r++) memmove(destination_at(&m, r, 0), source_at(&m, r, 0), columns);
    else if (has_rows)
        copy_rows(&m, columns * (size_t)size / sizeof(halfk_f16));
    else if ((size == 2 || size == 4) && m.to_column == size && m.from_row == size && m.from_column > 0)
        transpose(m, (size_t)size);
    else
        copy_elements(m, 0, 0, (size_t)size);
}

static void move(const struct plane *source, const struct plane *destination, size_t rows, size_t columns) {
    NOTE_RUN(moves);
    switch (size_of_any(source->type)) {
    case 1: move_as(source, destination, rows, columns, 1); break;
    case 2: move_as(source, destination, rows, columns, 2); break;
    case 4: move_as(source, destination, rows, columns, 4); break;
    default: move_as(source, destination, rows, columns, 8); break;
    }
}

const struct move_kernels KERNEL(moves) = {move};
