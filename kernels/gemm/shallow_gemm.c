/* GEMM over so short a k that a register tile's set-up would take longer than its products. A few rows of A
 * and a strip of B are converted into L1, and a bare loop goes down them. */
#include "quick_epilogue.h"

enum {
    ROOM = 2048, /* floats, for each operand */
    MOST_STRIP_VECTORS = REGISTERS / 8,
    MOST_TILE_ROWS = IS_PORTABLE ? 2 : 8,
    SUMS = 16
};

/* Converted operands, and the part of C that they make. */
struct piece {
    const float *a, *b; /* [rows][k], and [k][vectors] */
    size_t k;
    halfk_tile tile;
    const struct epilogue *epilogue;
};

/* Rows of zeros follow, for the last tile. */
static void convert_a(const struct shallow_product *p, size_t row, size_t rows, float *converted) {
    bool is_one_run = p->lda == p->k;
    const size_t runs = is_one_run ? 1 : rows, length = is_one_run ? rows * p->k : p->k;
    for (size_t r = 0; r < runs; r++) {
        const void *run = element_at(p->a, HALFK_F16, (row + r) * p->lda);
        size_t i = 0;
        for (; i + LANES <= length; i += LANES) store_f32(converted + r * length + i, load_as(HALFK_F16, run, i, LANES));
        if (i < length) store_f32(converted + r * length + i, load_as(HALFK_F16, run, i, length - i));
    }
    for (size_t i = rows * p->k; i < round_up_to_power(rows, MOST_TILE_ROWS) * p->k; i += LANES)
        store_f32(converted + i, splat(0));
}

INLINE void convert_b(const size_t vectors, const struct shallow_product *p, halfk_tile strip, float *converted) {
    UNROLLED (v, vectors) {
        size_t column = strip.column + v * LANES, lanes = v + 1 < vectors ? LANES : strip.columns - v * LANES;
        const char *b = p->b.data + column / PANEL * p->b.panel_stride;
        ROLLED for (size_t k = 0; k < p->k; k++, b += p->b.k_stride)
            store_f32(converted + (k * vectors + v) * LANES, load_as(HALFK_F16, b, column % PANEL, lanes));
    }
}

/* Goes down the piece, and leaves in it the rows that are fewer than `least_rows`. */
INLINE void run_tiles(const size_t rows, const size_t vectors, const size_t least_rows, struct piece *piece) {
    const struct epilogue e = *piece->epilogue; /* a copy, which the stores to C cannot change */
    const bool finishes_quickly = !IS_PORTABLE && is_quick(&e);
    const size_t depth = piece->k;
    const float *a = piece->a, *const b = piece->b;
    halfk_tile left = piece->tile;
    for (size_t height; left.rows >= least_rows; left.row += height, left.rows -= height, a += rows * depth) {
        vfloat sums[SUMS];
        UNROLLED (i, rows * vectors) sums[i] = splat(0);
        ROLLED for (size_t k = 0; k < depth; k++) {
            UNROLLED (r, rows) {
                vfloat factor = (vfloat)broadcast_word((const char *)(a + r * depth + k));
                UNROLLED (v, vectors)
                    sums[r * vectors + v] = accumulate(sums[r * vectors + v], factor, load_f32(b + (k * vectors + v) * LANES));
            }
        }
        height = smaller(rows, left.rows);
        if (finishes_quickly && height == rows) {
            finish_quickly(&e, sums, rows, vectors, left.columns - (vectors - 1) * LANES, left.row, left.column);
        } else {
            vfloat saved[SUMS];
            UNROLLED (i, rows * vectors) saved[i] = sums[i];
            finish_tile(piece->epilogue, (const float *)saved, vectors * LANES, (halfk_tile){left.row, left.column, height, left.columns});
        }
    }
    piece->a = a;
    piece->tile = left;
}

/* A narrow strip has too few sums in a row to go one row at a time, so its last tile is padded. */
INLINE void run_strip(const size_t vectors, const struct shallow_product *p, struct piece piece, float *b) {
    const size_t rows = vectors == 1 ? MOST_TILE_ROWS : smaller(4, MOST_TILE_ROWS);
    if (b) convert_b(vectors, p, piece.tile, b);
    if (vectors < MOST_STRIP_VECTORS) {
        run_tiles(rows, vectors, 1, &piece);
    } else {
        run_tiles(rows, vectors, rows, &piece);
        run_tiles(1, vectors, 1, &piece);
    }
}

static void multiply(const struct shallow_product *p) {
    _Alignas(CACHE_LINE) float a[ROOM + LANES], b[ROOM];
    const halfk_tile whole = p->tile;
    const size_t fitting_rows = whole.rows <= MOST_TILE_ROWS ? whole.rows : ROOM / p->k & -(size_t)MOST_TILE_ROWS;
    /* Few enough for the lines of C that a strip has begun to stay in L1. */
    const size_t most_rows = smaller(fitting_rows, 64);
    for (size_t row = 0; row < whole.rows; row += most_rows) {
        struct piece piece = {a, b, p->k, {whole.row + row, whole.column, smaller(most_rows, whole.rows - row), 0}, p->epilogue};
        convert_a(p, piece.tile.row, piece.tile.rows, a);
        for (size_t left = whole.columns; left > 0; left -= piece.tile.columns) {
            size_t vectors = left > (MOST_STRIP_VECTORS - 1) * LANES ? MOST_STRIP_VECTORS : left > LANES ? 2 : 1;
            piece.tile.column += piece.tile.columns;
            piece.tile.columns = smaller(left, vectors * LANES);
            float *to_convert = row > 0 && piece.tile.columns == whole.columns ? NULL : b;
            UNROLLED_FROM (width, 1, MOST_STRIP_VECTORS + 1)
                if (width != 3 && vectors == width) run_strip(width, p, piece, to_convert);
        }
    }
}

const struct shallow_gemm_kernel KERNEL(shallow_gemm) = {multiply};
