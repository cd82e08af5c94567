/* GEMM on the matrix unit, as two bf16 products, in squares of 2 x 2 tiles.
 *
 * A tile's 32-bit word holds two values of k. Any pairing works if A and B agree, so each chunk of 32 pairs k
 * with k + 16, which needs no shuffle. A row of A is [chunk][plane][16 words], and a panel of B is
 * [chunk][plane][tile]. */
#include "amx_split.h"
#include "amx_tiles.h"
#include "contract.h"
#include "simd/vector.h"

enum { SQUARE = 2 * TILE_ROWS, CHUNK = 2 * LANES };

/* Stores one row of a tile in each plane. */
INLINE void store_pairs(char *row, size_t plane_bytes, vfloat first, vfloat second) {
    struct planes low = split(first), high = split(second);
    UNROLLED (p, PLANES)
        store_f32(row + p * plane_bytes, (vfloat)(_mm512_srli_epi32(low.plane[p], 16) | high.plane[p]));
}

static size_t a_bytes(size_t depth) { return divide_up(depth, CHUNK) * PLANES * TILE_ROW_BYTES; }
static size_t b_bytes(size_t depth) { return divide_up(depth, CHUNK) * PLANES * TILE_BYTES; }

INLINE vfloat load_a(const void *row, size_t k, size_t depth) {
    return k < depth ? load_as(HALFK_F16, row, k, depth - k) : splat(0);
}

static void pack_a(const void *a, halfk_type type, size_t lda, size_t rows, size_t depth, char *packed,
                   size_t a_stride) {
    for (size_t r = 0; r < rows; r++) {
        const void *row = element_at(a, type, r * lda);
        char *words = packed + r * a_stride;
        for (size_t k = 0; k < depth; k += CHUNK, words += PLANES * TILE_ROW_BYTES)
            store_pairs(words, TILE_ROW_BYTES, load_a(row, k, depth), load_a(row, k + LANES, depth));
    }
}

INLINE vfloat load_b(const char *panel, size_t k_stride, size_t k, size_t depth) {
    return k < depth ? load_f16(panel + k * k_stride) : splat(0);
}

static void pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    (void)type;
    for (size_t p = 0; p < panels; p++) {
        const char *panel = b.data + p * b.panel_stride;
        char *tile = packed + p * panel_stride;
        for (size_t k = 0; k < depth; k += CHUNK, tile += PLANES * TILE_BYTES)
            for (size_t i = 0; i < TILE_ROWS; i++)
                store_pairs(tile + i * TILE_ROW_BYTES, TILE_BYTES, load_b(panel, b.k_stride, k + i, depth),
                            load_b(panel, b.k_stride, k + i + LANES, depth));
    }
}

/* Up to a tile of the block's rows, which are a_stride apart. */
struct row_tile {
    const char *a;
    size_t first, count;
};

static struct row_tile row_tile_at(const struct gemm_block *block, size_t first) {
    const size_t *offsets = block->row_offsets, most = smaller(TILE_ROWS, block->tile.rows - first);
    if (most == 0) return (struct row_tile){NULL, first, 0};
    if (!offsets) return (struct row_tile){block->a + first * block->a_stride, first, most};
    size_t count = 1;
    while (count < most && offsets[first + count] == offsets[first] + count * block->a_stride) count++;
    return (struct row_tile){block->a + offsets[first], first, count};
}

/* The part of the next strip of B that is still to be prefetched, by its offset in each panel. */
struct prefetch {
    const char *strip;
    size_t panel_stride, offset, end, step, steps_in_chunk;
};

INLINE void prefetch_some(struct prefetch *next) {
    for (size_t i = 0; i < next->steps_in_chunk && next->offset < next->end;
         i++, next->offset += next->step) {
        prefetch_to_l2(next->strip, next->offset);
        prefetch_to_l2(next->strip, next->offset + next->panel_stride);
    }
}

static struct prefetch plan_prefetch(const struct gemm_block *block, size_t next_column) {
    struct b_block b = block->next_b;
    if (next_column < block->tile.columns) /* split already, and so twice the size of halves */
        b = (struct b_block){block->b.data + next_column / PANEL * block->b.panel_stride, CACHE_LINE,
                             block->b.panel_stride};
    size_t step = larger(b.k_stride, CACHE_LINE), passes = PLANES * divide_up(block->tile.rows, SQUARE);
    return (struct prefetch){.strip = b.data,
                             .panel_stride = b.panel_stride,
                             .end = b.data ? block->segments * block->depth * b.k_stride : 0,
                             .step = step,
                             .steps_in_chunk = divide_up(CHUNK * b.k_stride / step, passes)};
}

/* Tiles 0 to 3 hold the sums, 4 and 5 A, and 6 and 7 B. A missing second panel repeats the first. */
static void multiply_plane(const struct gemm_block *block, const struct row_tile *rows, size_t column,
                           size_t plane, float sums[SQUARE][SQUARE], struct prefetch *next) {
    const char *b = block->b.data + column / PANEL * block->b.panel_stride + plane * TILE_BYTES;
    size_t second_panel = block->tile.columns - column > PANEL ? block->b.panel_stride : 0;
    ZERO_TILE(0);
    ZERO_TILE(1);
    ZERO_TILE(2);
    ZERO_TILE(3);
    for (size_t segment = 0; segment < block->segments; segment++) {
        size_t a = (block->segment_offsets ? block->segment_offsets[segment] : 0) + plane * TILE_ROW_BYTES;
        for (size_t k = 0; k < block->depth;
             k += CHUNK, a += PLANES * TILE_ROW_BYTES, b += PLANES * TILE_BYTES) {
            LOAD_TILE(4, rows[0].a + a, block->a_stride);
            LOAD_TILE(6, b, TILE_ROW_BYTES);
            ADD_TILE_PRODUCT(0, 4, 6);
            LOAD_TILE(7, b + second_panel, TILE_ROW_BYTES);
            ADD_TILE_PRODUCT(1, 4, 7);
            if (rows[1].count > 0) {
                LOAD_TILE(5, rows[1].a + a, block->a_stride);
                ADD_TILE_PRODUCT(2, 5, 6);
                ADD_TILE_PRODUCT(3, 5, 7);
            }
            prefetch_some(next);
        }
    }
    /* The second tile's rows go over the first's spare ones. */
    STORE_TILE(0, &sums[0][0], sizeof sums[0]);
    STORE_TILE(1, &sums[0][LANES], sizeof sums[0]);
    STORE_TILE(2, &sums[rows[0].count][0], sizeof sums[0]);
    STORE_TILE(3, &sums[rows[0].count][LANES], sizeof sums[0]);
}

/* Joins the planes' sums, and passes them on to the saved sums or to C. */
static void deliver_square(const struct gemm_block *block, halfk_tile tile,
                           float sums[PLANES][SQUARE][SQUARE]) {
    for (size_t r = 0; r < tile.rows; r++) {
        size_t saved = (tile.row + r) * block->sums_stride + tile.column;
        for (size_t c = 0; c < tile.columns; c += LANES) {
            vfloat sum = join(load_f32(&sums[0][r][c]), load_f32(&sums[1][r][c]));
            if (block->resumes) sum += load_f32(block->sums + saved + c);
            store_f32(block->epilogue ? &sums[0][r][c] : block->sums + saved + c, sum);
        }
    }
    tile.row += block->tile.row;
    tile.column += block->tile.column;
    if (block->epilogue) halfk_avx512_finish(block->epilogue, &sums[0][0][0], SQUARE, tile);
}

/* Returns the rows that it took. */
static size_t multiply_square(const struct gemm_block *block, size_t row, size_t column,
                              struct prefetch *next) {
    _Alignas(CACHE_LINE) float sums[PLANES][SQUARE][SQUARE];
    struct row_tile rows[2] = {row_tile_at(block, row)};
    rows[1] = row_tile_at(block, row + rows[0].count);
    for (size_t p = 0; p < PLANES; p++) multiply_plane(block, rows, column, p, sums[p], next);
    halfk_tile tile = {row, column, rows[0].count + rows[1].count,
                       smaller(SQUARE, block->tile.columns - column)};
    deliver_square(block, tile, sums);
    return tile.rows;
}

/* The tiles are configured and released here, since other code may use them between any two blocks. */
static void multiply(const struct gemm_block *block) {
    configure_tiles();
    for (size_t column = 0; column < block->tile.columns; column += SQUARE) {
        struct prefetch next = plan_prefetch(block, column + SQUARE);
        for (size_t row = 0; row < block->tile.rows;) row += multiply_square(block, row, column, &next);
    }
    release_tiles();
}

/* The split needs a square in each dimension to pay for itself, and more outputs if k is long. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    return smaller(smaller(shape->m, shape->n), shape->k) >= SQUARE &&
           (shape->m * shape->n > 64 * 64 || shape->k <= 1024);
}

const struct gemm_method halfk_amx_split_gemm = {
    .precisions = ANY_PRECISION & ~PRECISION_BIT(HALFK_STRICT),
    .b_form = B_PRIVATE,
    .pays = pays,
    .row_step = SQUARE,
    .column_step = SQUARE,
    .strip_columns = SQUARE,
    .spare_rows = TILE_ROWS - 1,
    .depth_step = CHUNK,
    .depth_factor = 2,
    .products_in_cycle = 96,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply,
};
