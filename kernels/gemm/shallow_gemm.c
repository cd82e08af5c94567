/* GEMM over so short a k that a register tile's set-up would take longer than its products. A few rows of A
 * and a strip of B are converted into L1, and a bare loop goes down them. */
#include "quick_epilogue.h"
#include "simd/effort.h"

enum {
    WIDE = REGISTERS / 8,
    TALL = 8, /* rows of a tile that is one vector wide */
    USUAL = GEMM_LANES == 1 ? 6 : 4,
    SHORT = 2,
    WHOLE_TILES = 48, /* rows, for tiles of any height */
    MOST_WEIGHTS = 4096,
    MOST_DEPTH = 208
};

/* Floats, for B's strip, A's rows and their sums. Unoptimised frames leave less of the stack that is
 * promised. */
#if defined(__OPTIMIZE__)
enum { ROOM = 6656 };
#else
enum { ROOM = 5152 };
#endif

/* Operands that need no more conversion, and the part of C that they make. */
struct piece {
    const char *a;
    struct b_block b; /* [k][vectors] floats; but short tiles alone take halves too, and any strides */
    halfk_type b_type;
    size_t a_stride, k;
    halfk_tile tile;
    const struct epilogue *epilogue;
    float *sums; /* where they wait for an epilogue that does not fit registers; or else NULL */
};

INLINE void convert_row(const halfk_type type, bool rounds, const void *row, size_t count, float *to) {
    size_t i = 0;
    ROLLED for (; i + LANES <= count; i += LANES)
        store_f32(to + i, load_rounded(type, rounds, row, i, LANES));
    if (i < count) store_f32(to + i, load_rounded(type, rounds, row, i, count % LANES));
}

/* Rows without gaps are converted as one. */
INLINE void convert_a(const struct shallow_product *p, struct piece *piece, float *room) {
    const char *a = element_at(p->a, p->a_type, piece->tile.row * p->lda);
    const bool is_ready = p->a_type == HALFK_F32 && !p->rounds, has_gaps = p->lda != p->k;
    piece->a = is_ready ? a : (const char *)room;
    piece->a_stride = (is_ready ? p->lda : p->k) * sizeof(float);
    const size_t rows = is_ready ? 0 : has_gaps ? piece->tile.rows : 1;
    const size_t count = has_gaps ? p->k : piece->tile.rows * p->k, lda = p->lda;
    if (p->a_type == HALFK_F16)
        for (size_t r = 0; r < rows; r++)
            convert_row(HALFK_F16, true, element_at(a, HALFK_F16, r * lda), count, room + r * count);
    else
        for (size_t r = 0; r < rows; r++)
            convert_row(HALFK_F32, true, element_at(a, HALFK_F32, r * lda), count, room + r * count);
}

INLINE void load_b(const halfk_type type, const struct swath swath, const char *row, size_t panel_stride,
                   vfloat *x) {
    UNROLLED (v, swath.vectors)
        x[v] =
            load_of_swath(type, element_at(row + v * LANES / PANEL * panel_stride, type, v * LANES % PANEL),
                          (struct swath){1, lanes_of(swath, v)}, 0);
}

INLINE void convert_halves(const struct swath swath, struct b_block b, size_t depth, float *to) {
    ROLLED for (; depth > 0; depth--, b.data += b.k_stride, to += swath.vectors * LANES) {
        vfloat x[WIDE];
        load_b(HALFK_F16, swath, b.data, b.panel_stride, x);
        UNROLLED (v, swath.vectors) store_f32(to + v * LANES, x[v]);
    }
}

NOINLINE void convert_any_b(const struct shallow_product *shared, size_t first, size_t columns, float *to) {
    const struct shallow_product p = *shared; /* a copy, which the stores cannot alias */
    const size_t width = round_up_to_power(columns, LANES);
    for (size_t c = 0; c < width; c += LANES) {
        const size_t column = first + c, lanes = columns - c;
        const char *b = p.b.data + column / PANEL * p.b.panel_stride;
        const vfloat scales = p.scales ? load_as(HALFK_F32, p.scales, column, lanes) : splat(1);
        ROLLED for (size_t k = 0; k < p.k; k++, b += p.b.k_stride) {
            vfloat x = load_rounded(p.b_type, p.rounds, b, column % PANEL, lanes) * scales;
            if (p.lifts) x *= (vfloat)broadcast_word(element_at(p.lifts, HALFK_F32, k));
            store_f32(to + k * width + c, x);
        }
    }
}

/* Rows past the `height` repeat the last. A tile of over TALL rows is whole, and its halves share pointers.
 */
INLINE void sum_tile(const size_t rows, const struct swath swath, const struct piece *piece, const char *a,
                     size_t height, vfloat *sums) {
    const size_t vectors = swath.vectors;
    const char *starts[TALL];
    if (__builtin_expect(height == rows, true))
        UNROLLED (r, smaller(rows, TALL)) starts[r] = a + r * piece->a_stride;
    else
        UNROLLED (r, smaller(rows, TALL)) starts[r] = a + smaller(r, height - 1) * piece->a_stride;
    UNROLLED (i, rows * vectors) sums[i] = splat(0);
    const char *b = piece->b.data;
    size_t at = 0, lower_at = TALL * piece->a_stride;
    ROLLED do {
        vfloat columns[WIDE];
        if (rows > SHORT)
            UNROLLED (v, vectors) columns[v] = load_once((const vfloat *)b + v);
        else if (piece->b_type == HALFK_F16)
            load_b(HALFK_F16, swath, b, piece->b.panel_stride, columns);
        else
            load_b(HALFK_F32, swath, b, piece->b.panel_stride, columns);
        UNROLLED (i, rows * vectors) {
            const char *factor = starts[i / vectors % TALL] + (i / vectors < TALL ? at : lower_at);
            const vfloat column = columns[i % vectors];
            /* A factor that is used once is broadcast by the FMA itself. */
            sums[i] = vectors == 1 ? multiply_add(splat(*(const float *)factor), column, sums[i])
                                   : accumulate(sums[i], (vfloat)broadcast_word(factor), column);
        }
        b += rows > SHORT ? vectors * sizeof(vfloat) : piece->b.k_stride;
        at += sizeof(float);
        lower_at += sizeof(float);
        OPAQUE(at);
        if (rows > TALL) OPAQUE(lower_at);
    }
    while (at < piece->k * sizeof(float));
}

/* Goes down the piece from the `first` row, while at least `least` are left. Returns where it stopped. */
INLINE size_t run_tiles(const size_t rows, const struct swath swath, const struct piece *piece, size_t first,
                        const size_t least) {
    for (; first + least <= piece->tile.rows; first += rows) {
        vfloat sums[REGISTERS];
        OPAQUE(piece); /* or what is hoisted out of this loop crowds the one inside */
        const size_t height = least == rows ? rows : smaller(rows, piece->tile.rows - first);
        sum_tile(rows, swath, piece, piece->a + first * piece->a_stride, height, sums);
        if (IS_PORTABLE || piece->sums) {
            float *saved = piece->sums + first * swath.vectors * LANES;
            UNROLLED (i, rows * swath.vectors)
                if (i / swath.vectors < height) store_f32(saved + i * LANES, sums[i]);
            continue;
        }
        const struct swath whole = {swath.vectors, HAS_MASKS ? swath.last_lanes : LANES};
        finish_in_registers(
            piece->epilogue, sums,
            (struct tile_rows){rows, whole, piece->tile.row + first, piece->tile.column, height});
    }
    return first;
}

/* A few rows read B where it is, if they can. `converted` holds it already if it `is_kept`. */
INLINE void run_strip(const size_t vectors, const struct shallow_product *p, struct piece *piece,
                      float *converted, bool is_kept) {
    const struct swath swath = {vectors, piece->tile.columns - (vectors - 1) * LANES};
    const size_t column = piece->tile.column, most_short_rows = vectors > 2 ? 2 * SHORT : SHORT;
    const bool is_plain = !p->scales && (p->b_type == HALFK_F16 || (p->b_type == HALFK_F32 && !p->rounds));
    piece->b = p->b;
    piece->b.data = element_at(p->b.data + column / PANEL * p->b.panel_stride, p->b_type, column % PANEL);
    piece->b_type = p->b_type;
    size_t done = 0;
    if (!is_plain || piece->tile.rows > (vectors == 4 && HAS_MASKS ? TALL : most_short_rows)) {
        if (!is_kept && is_plain && p->b_type == HALFK_F16)
            convert_halves(swath, piece->b, p->k, converted);
        else if (!is_kept)
            convert_any_b(p, column, piece->tile.columns, converted);
        piece->b = (struct b_block){(const char *)converted, vectors * sizeof(vfloat), PANEL * sizeof(float)};
        piece->b_type = HALFK_F32;
        if (vectors == 1 && HAS_MASKS) done = run_tiles(2 * TALL, swath, piece, done, 2 * TALL);
        if (!IS_PORTABLE)
            done = run_tiles(vectors == 1 ? TALL : USUAL, swath, piece, done, most_short_rows + 1);
    }
    run_tiles(SHORT, swath, piece, done, 1);
    if (piece->sums) KERNEL(finish_at)(piece->epilogue, piece->sums, vectors * LANES, &piece->tile);
}

/* A wide C is written in order only if the rows are few. */
static size_t rows_at_once(const struct shallow_product *p, size_t width, bool keeps_sums) {
    const size_t room = ROOM - LANES - p->k * width, each = p->k + (keeps_sums ? width : 0);
    size_t rows = p->tile->columns > width ? WHOLE_TILES : 4 * WHOLE_TILES;
    while (rows > WHOLE_TILES && rows * each > room) rows /= 2;
    if (rows * each <= room) return rows;
    const size_t step = width == LANES ? TALL : USUAL;
    return WHOLE_TILES / 2 * each <= room ? WHOLE_TILES / 2 : room / each / step * step;
}

static void multiply(const struct shallow_product *p) {
    NOTE_RUN(shallow_gemm);
    _Alignas(CACHE_LINE) float b[ROOM];
    const bool fits = !IS_PORTABLE && fits_registers(p->epilogue), keeps_sums = !fits || !HAS_MASKS;
    const size_t width = smaller(round_up_to_power(p->tile->columns, LANES), WIDE * LANES);
    const size_t most_rows = rows_at_once(p, width, keeps_sums);
    float *sums = b + p->k * width, *a = sums + (keeps_sums ? most_rows * width : 0);
    struct piece piece;
    piece.k = p->k;
    piece.epilogue = p->epilogue;
    for (size_t row = 0; row < p->tile->rows; row += most_rows) {
        piece.tile.row = p->tile->row + row;
        piece.tile.rows = smaller(most_rows, p->tile->rows - row);
        convert_a(p, &piece, a);
        for (size_t done = 0; done < p->tile->columns; done += piece.tile.columns) {
            /* The last two strips are as even as can be, since a narrow one is slow. */
            const size_t left = p->tile->columns - done, all = (left + LANES - 1) / LANES;
            const size_t vectors = all <= WIDE ? all : HAS_MASKS && all < 2 * WIDE ? (all + 1) / 2 : WIDE;
            piece.tile.column = p->tile->column + done;
            piece.tile.columns = smaller(left, vectors * LANES);
            piece.sums = fits && (HAS_MASKS || left >= vectors * LANES) ? NULL : sums;
            const bool is_kept = row > 0 && piece.tile.columns == p->tile->columns;
            UNROLLED_FROM (v, 1, WIDE + 1)
                if (vectors == v) run_strip(v, p, &piece, b, is_kept);
        }
    }
}

/* Every strip of B passes through L1 unless the rows are very few, and a few more do not pay for that. Where
 * an FMA can take its factor from a lane, the method's tiles load far less. */
static bool beats_fma(size_t m, size_t n, size_t k) {
    const size_t most_depth =
        n > 4 * PANEL ? 48 : smaller(MOST_WEIGHTS / round_up_to_power(n, PANEL), MOST_DEPTH);
    return GEMM_LANES == 1 && !IS_PORTABLE && k <= most_depth &&
           (k <= 4 * m + 4 || (WIDE == 4 && m <= 2 * SHORT && (n <= 4 * PANEL || k <= 32)));
}

const struct shallow_gemm_kernel KERNEL(shallow_gemm) = {beats_fma, multiply};
