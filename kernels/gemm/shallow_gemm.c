/* GEMM over so short a k that a register tile's set-up would take longer than its products. A few rows of A
 * and a strip of B are converted into L1, and a bare loop goes down them. */
#include "quick_epilogue.h"

enum {
    ROOM = 2048, /* floats, for each operand */
    CHUNK = 16,  /* A is [k / CHUNK][row][CHUNK], so that a tile's rows are at constant offsets */
    WIDE = REGISTERS / 8,
    TALL = IS_PORTABLE ? 2 : 8,
    MOST_SUMS = 16
};

/* Converted operands, and the part of C that they make. */
struct piece {
    const float *a, *b; /* B is [k][vectors] */
    size_t k, chunk_stride;
    halfk_tile tile;
    const struct epilogue *epilogue;
    bool finishes_quickly;
};

/* Rows of zeros follow, for the last tile. Where A has no gaps, whole vectors are the fastest to load. */
INLINE void convert_a(const halfk_type type, const struct shallow_product *p, const struct piece *piece,
                      float *converted) {
    const size_t rows = piece->tile.rows, lda = p->lda, all = rows * lda;
    const void *a = element_at(p->a, type, piece->tile.row * lda);
    const bool rounds = p->rounds;
    for (size_t k = 0; k < p->k; k += LANES) {
        float *to = converted + k / CHUNK * piece->chunk_stride + k % CHUNK;
        size_t at = k, lanes = p->k - k,
               whole_end = lanes >= LANES               ? all
                           : lda == p->k && all > LANES ? all - LANES
                                                        : 0;
        ROLLED for (; at < whole_end; at += lda, to += CHUNK)
            store_f32(to, load_rounded(type, rounds, a, at, LANES));
        ROLLED for (; at < all; at += lda, to += CHUNK)
            store_f32(to, load_rounded(type, rounds, a, at, lanes));
        ROLLED for (size_t r = rows; r % TALL; r++, to += CHUNK) store_f32(to, splat(0));
    }
}

INLINE void convert_halves(const size_t vectors, const struct shallow_product *p, halfk_tile strip,
                           float *to) {
    const size_t k_stride = p->b.k_stride, panel_stride = p->b.panel_stride,
                 last_lanes = strip.columns - (vectors - 1) * LANES;
    const char *b =
        p->b.data + strip.column / PANEL * panel_stride + strip.column % PANEL * sizeof(halfk_f16);
    ROLLED for (size_t k = p->k; k > 0; k--, b += k_stride, to += vectors * LANES) {
        UNROLLED_BY (c, vectors * LANES, LANES)
            store_f32(to + c, load_as(HALFK_F16, b + c / PANEL * panel_stride, c % PANEL,
                                      c + LANES < vectors * LANES ? LANES : last_lanes));
    }
}

NOINLINE void convert_any_b(const struct shallow_product *shared, halfk_tile strip, float *to) {
    const struct shallow_product p = *shared; /* a copy, which the stores cannot alias */
    const size_t width = round_up_to_power(strip.columns, LANES);
    for (size_t c = 0; c < width; c += LANES) {
        const size_t column = strip.column + c, lanes = strip.columns - c;
        const char *b = p.b.data + column / PANEL * p.b.panel_stride;
        const vfloat scales = p.scales ? load_as(HALFK_F32, p.scales, column, lanes) : splat(1);
        ROLLED for (size_t k = 0; k < p.k; k++, b += p.b.k_stride) {
            vfloat x = load_rounded(p.b_type, p.rounds, b, column % PANEL, lanes) * scales;
            if (p.lifts) x *= (vfloat)broadcast_word(element_at(p.lifts, HALFK_F32, k));
            store_f32(to + k * width + c, x);
        }
    }
}

INLINE void sum_tile(const size_t rows, const size_t vectors, const struct piece *piece, vfloat *sums) {
    const size_t count = rows * vectors;
    const float *chunk = piece->a, *b = piece->b;
    UNROLLED (i, count) sums[i] = splat(0);
    ROLLED for (size_t k = 0; k < piece->k; k += CHUNK, chunk += piece->chunk_stride) {
        ROLLED for (const float *a = chunk, *end = a + smaller(CHUNK, piece->k - k); a < end;
                    a++, b += vectors * LANES) {
            UNROLLED (i, count) {
                const float *factor = a + i / vectors * CHUNK;
                vfloat column = load_f32(b + i % vectors * LANES);
                /* A factor that is used once is broadcast by the FMA itself. */
                sums[i] = vectors == 1
                              ? multiply_add(splat(*factor), column, sums[i])
                              : accumulate(sums[i], (vfloat)broadcast_word((const char *)factor), column);
            }
        }
    }
}

NOINLINE void finish_saved(const struct piece *piece, const vfloat *sums, size_t vectors, size_t rows) {
    halfk_tile tile = piece->tile;
    tile.rows = rows;
    finish_tile(piece->epilogue, (const float *)sums, vectors * LANES, tile);
}

/* Goes down the piece, and leaves in it the rows that are fewer than `least_rows`. */
INLINE void run_tiles(const size_t rows, const size_t vectors, const size_t least_rows, struct piece *piece) {
    const size_t count = rows * vectors,
                 last_lanes = HAS_MASKS ? piece->tile.columns - (vectors - 1) * LANES : LANES;
    const bool fills_registers =
        piece->finishes_quickly && (HAS_MASKS || piece->tile.columns == vectors * LANES);
    while (piece->tile.rows >= least_rows) {
        vfloat sums[MOST_SUMS], saved[MOST_SUMS];
        size_t height = smaller(rows, piece->tile.rows);
        OPAQUE(piece); /* or what is hoisted out of this loop crowds the one inside */
        sum_tile(rows, vectors, piece, sums);
        if (fills_registers && height == rows) {
            finish_quickly(piece->epilogue, sums, rows, vectors, last_lanes, piece->tile.row,
                           piece->tile.column);
        } else {
            UNROLLED (i, count) saved[i] = sums[i];
            finish_saved(piece, saved, vectors, height);
        }
        piece->a += rows * CHUNK;
        piece->tile.row += height;
        piece->tile.rows -= height;
    }
}

/* A narrow strip has too few sums in a row to go one row at a time, so its last tile is padded. */
INLINE void run_strip(const size_t vectors, const struct shallow_product *p, struct piece piece, float *b) {
    const size_t rows = vectors == 1 ? TALL : smaller(4, TALL);
    if (b && p->b_type == HALFK_F16 && !p->scales)
        convert_halves(vectors, p, piece.tile, b);
    else if (b)
        convert_any_b(p, piece.tile, b);
    run_tiles(rows, vectors, vectors == 4 ? rows : 1, &piece);
    if (vectors == 4) run_tiles(1, vectors, 1, &piece);
}

static void multiply(const struct shallow_product *p) {
    NOTE_RUN(shallow_gemm);
    _Alignas(CACHE_LINE) float a[ROOM], b[ROOM];
    const halfk_tile whole = p->tile;
    const size_t most_rows = p->k <= 32 ? ROOM / 32 : p->k <= 64 ? ROOM / 64 : ROOM / 128;
    struct piece piece = {
        a, b, p->k, most_rows * CHUNK, whole, p->epilogue, !IS_PORTABLE && only_adds(p->epilogue)};
    for (size_t row = 0; row < whole.rows; row += most_rows) {
        piece.tile = (halfk_tile){whole.row + row, whole.column, smaller(most_rows, whole.rows - row), 0};
        p->a_type == HALFK_F16 ? convert_a(HALFK_F16, p, &piece, a) : convert_a(HALFK_F32, p, &piece, a);
        for (size_t left = whole.columns; left > 0; left -= piece.tile.columns) {
            size_t vectors = left > (WIDE - 1) * LANES ? WIDE : left > LANES ? 2 : 1;
            piece.tile.column += piece.tile.columns;
            piece.tile.columns = smaller(left, vectors * LANES);
            float *to_convert = row > 0 && piece.tile.columns == whole.columns ? NULL : b;
            if (vectors == 1)
                run_strip(1, p, piece, to_convert);
            else if (vectors < WIDE)
                run_strip(2, p, piece, to_convert);
            else
                run_strip(WIDE, p, piece, to_convert);
        }
    }
}

const struct shallow_gemm_kernel KERNEL(shallow_gemm) = {multiply};
