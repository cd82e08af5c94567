/* GEMM on the matrix unit, as two bf16 products, in squares of 2 x 2 tiles.
 *
 * A tile's 32-bit word holds two values of k. Any pairing works if A and B agree, so each chunk of 32 pairs k
 * with k + 16, which needs no shuffle. Each operand is [plane][chunk][tile of the square]. */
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

static size_t plane_bytes_of(size_t tiles, size_t depth) {
    return divide_up(depth, CHUNK) * tiles * TILE_BYTES;
}

INLINE vfloat load_a(const halfk_f16 *row, size_t k, size_t depth) {
    return k < depth ? load_as(HALFK_F16, row, k, depth - k) : splat(0);
}

static void pack_a(const halfk_f16 *a, size_t lda, size_t rows, size_t depth, void *group) {
    size_t tiles = divide_up(rows, TILE_ROWS), plane_bytes = plane_bytes_of(tiles, depth);
    for (size_t r = 0; r < tiles * TILE_ROWS; r++) {
        const halfk_f16 *row = a + smaller(r, rows - 1) * lda; /* the padding's sums are never used */
        char *words = (char *)group + r * TILE_ROW_BYTES;
        for (size_t k = 0; k < depth; k += CHUNK, words += tiles * TILE_BYTES)
            store_pairs(words, plane_bytes, load_a(row, k, depth), load_a(row, k + LANES, depth));
    }
}

/* Splits the strip of B at `column` into the workspace. A missing second panel repeats the first. */
static void split_strip(const struct gemm_block *block, size_t column) {
    size_t depth = block->depth, k_stride = block->b.k_stride, plane_bytes = plane_bytes_of(2, depth);
    const char *first = block->b.data + column / PANEL * block->b.panel_stride;
    const char *panels[] = {first,
                            block->tile.columns - column > PANEL ? first + block->b.panel_stride : first};
    char *words = block->workspace;
    for (size_t chunk = 0; chunk < depth; chunk += CHUNK) {
        for (size_t p = 0; p < COUNT_OF(panels); p++) {
            for (size_t k = chunk; k < chunk + LANES; k++, words += TILE_ROW_BYTES)
                store_pairs(words, plane_bytes, k < depth ? load_f16(panels[p] + k * k_stride) : splat(0),
                            k + LANES < depth ? load_f16(panels[p] + (k + LANES) * k_stride) : splat(0));
        }
    }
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
    const struct b_block *b = &block->b;
    size_t step = larger(b->k_stride, CACHE_LINE), passes = PLANES * divide_up(block->tile.rows, SQUARE);
    return (struct prefetch){.strip = next_column < block->tile.columns
                                          ? b->data + next_column / PANEL * b->panel_stride
                                          : block->next_b,
                             .panel_stride = b->panel_stride,
                             .end = block->depth * b->k_stride,
                             .step = step,
                             .steps_in_chunk = divide_up(CHUNK * b->k_stride / step, passes)};
}

/* Tiles 0 to 3 hold the sums, 4 and 5 A, and 6 and 7 B. */
INLINE void multiply_plane(const char *a, const char *b, size_t chunks, const size_t row_tiles,
                           float sums[SQUARE][SQUARE], struct prefetch *next) {
    ZERO_TILE(0);
    ZERO_TILE(1);
    ZERO_TILE(2);
    ZERO_TILE(3);
    for (; chunks > 0; chunks--, a += row_tiles * TILE_BYTES, b += 2 * TILE_BYTES) {
        LOAD_TILE(4, a);
        LOAD_TILE(6, b);
        ADD_TILE_PRODUCT(0, 4, 6);
        LOAD_TILE(7, b + TILE_BYTES);
        ADD_TILE_PRODUCT(1, 4, 7);
        if (row_tiles == 2) {
            LOAD_TILE(5, a + TILE_BYTES);
            ADD_TILE_PRODUCT(2, 5, 6);
            ADD_TILE_PRODUCT(3, 5, 7);
        }
        prefetch_some(next);
    }
    STORE_TILE(0, &sums[0][0], sizeof sums[0]);
    STORE_TILE(1, &sums[0][LANES], sizeof sums[0]);
    if (row_tiles == 2) {
        STORE_TILE(2, &sums[TILE_ROWS][0], sizeof sums[0]);
        STORE_TILE(3, &sums[TILE_ROWS][LANES], sizeof sums[0]);
    }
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

static void multiply_square(const struct gemm_block *block, halfk_tile tile, struct prefetch *next) {
    _Alignas(CACHE_LINE) float sums[PLANES][SQUARE][SQUARE];
    size_t chunks = divide_up(block->depth, CHUNK), row_tiles = divide_up(tile.rows, TILE_ROWS);
    const char *group = (const char *)block->a + PLANES * plane_bytes_of(tile.row / TILE_ROWS, block->depth);
    for (size_t p = 0; p < PLANES; p++) {
        const char *a = group + p * plane_bytes_of(row_tiles, block->depth);
        const char *b = (const char *)block->workspace + p * plane_bytes_of(2, block->depth);
        if (row_tiles == 2)
            multiply_plane(a, b, chunks, 2, sums[p], next);
        else
            multiply_plane(a, b, chunks, 1, sums[p], next);
    }
    deliver_square(block, tile, sums);
}

/* The tiles are configured and released here, since other code may use them between any two blocks. */
static void multiply(const struct gemm_block *block) {
    configure_tiles();
    for (size_t column = 0; column < block->tile.columns; column += SQUARE) {
        split_strip(block, column);
        struct prefetch next = plan_prefetch(block, column + SQUARE);
        for (size_t row = 0; row < block->tile.rows; row += SQUARE) {
            halfk_tile tile = {row, column, smaller(SQUARE, block->tile.rows - row),
                               smaller(SQUARE, block->tile.columns - column)};
            multiply_square(block, tile, &next);
        }
    }
    release_tiles();
}

const struct gemm_method halfk_amx_gemm = {
    .row_step = SQUARE,
    .column_step = SQUARE,
    .row_padding = TILE_ROWS,
    .depth_padding = CHUNK,
    .depth = 1024,
    .workspace_per_k = SQUARE * PLANES * sizeof(uint16_t),
    .products_in_cycle = 96,
    .pack_a = pack_a,
    .multiply = multiply,
};
