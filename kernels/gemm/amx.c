/* GEMM on the matrix unit, in squares of 2 x 2 tiles. A half is one plane of 16-bit values where the unit
 * multiplies fp16, and two planes of bf16 where it does not.
 *
 * Both operands are packed as [chunk of k][plane], padded with zeros to whole chunks. A chunk of one plane is
 * a tile's row in A, and a whole tile in a panel of B, where each 32-bit word holds two values of k. */
#include "amx_tiles.h"
#include "contract.h"
#include "simd/vector.h"

#if defined(HALFK_AMX_FP16)
#include "amx_fp16.h"
#define METHOD tile_gemm
#else
#include "amx_split.h"
#define METHOD split_gemm
#endif

enum { SQUARE = 2 * TILE_ROWS, CHUNK = 2 * LANES };

static size_t a_bytes(size_t depth) { return divide_up(depth, CHUNK) * PLANES * TILE_ROW_BYTES; }
static size_t b_bytes(size_t depth) { return divide_up(depth, CHUNK) * PLANES * TILE_BYTES; }

/* The planes of up to LANES halves, and of zeros after them. */
INLINE struct planes load_planes(const void *halves, size_t count) {
    return to_planes(_mm256_maskz_loadu_epi16((__mmask16)first_lanes(smaller(count, LANES)), halves));
}

INLINE struct planes load_planes_of_a(const halfk_f16 *row, size_t k, size_t depth) {
    return k < depth ? load_planes(row + k, depth - k) : (struct planes){0};
}

static void pack_a(const void *a, halfk_type type, size_t lda, size_t rows, size_t depth, char *packed,
                   size_t a_stride) {
    const vshort upper_halves = {1,  3,  5,  7,  9,  11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31,
                                 33, 35, 37, 39, 41, 43, 45, 47, 49, 51, 53, 55, 57, 59, 61, 63};
    for (size_t r = 0; r < rows; r++) {
        const halfk_f16 *row = element_at(a, type, r * lda);
        char *chunk = packed + r * a_stride;
        for (size_t k = 0; k < depth; k += CHUNK, chunk += PLANES * TILE_ROW_BYTES) {
            struct planes low = load_planes_of_a(row, k, depth),
                          high = load_planes_of_a(row, k + LANES, depth);
            UNROLLED (p, PLANES)
                _mm512_storeu_si512(
                    chunk + p * TILE_ROW_BYTES,
                    _mm512_permutex2var_epi16(low.plane[p], (__m512i)upper_halves, high.plane[p]));
        }
    }
}

INLINE struct planes load_planes_of_b(struct b_block b, size_t k, size_t depth) {
    return k < depth ? load_planes(b.data + k * b.k_stride, PANEL) : (struct planes){0};
}

static void pack_panel(struct b_block b, size_t depth, char *packed) {
    for (size_t chunk = 0; chunk < depth; chunk += CHUNK, packed += PLANES * TILE_BYTES) {
        for (size_t r = 0, k = chunk; r < TILE_ROWS; r++, k += 2) {
            struct planes even = load_planes_of_b(b, k, depth), odd = load_planes_of_b(b, k + 1, depth);
            UNROLLED (p, PLANES)
                _mm512_storeu_si512(packed + p * TILE_BYTES + r * TILE_ROW_BYTES,
                                    _mm512_srli_epi32(even.plane[p], 16) | odd.plane[p]);
        }
    }
}

static void pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    (void)type;
    for (size_t i = 0; i < panels; i++)
        pack_panel((struct b_block){b.data + i * b.panel_stride, b.k_stride, 0}, depth,
                   packed + i * panel_stride);
}

/* The rows of a block that a square's one or two tiles of A hold. A tile's rows are one a_stride apart, so it
 * also holds whatever lies between a block's rows, such as a convolution's padding. */
struct row_group {
    size_t first, count;
    const char *tiles[2];  /* the second is NULL if it is not needed */
    uint8_t slots[SQUARE]; /* each row's place in the square */
};

INLINE size_t row_offset(const struct gemm_block *block, size_t row) {
    return block->row_offsets ? block->row_offsets[row] : row * block->a_stride;
}

static struct row_group group_from(const struct gemm_block *block, size_t first) {
    struct row_group group = {.first = first};
    size_t row = first;
    for (size_t t = 0; t < 2 && row < block->tile.rows; t++) {
        size_t offset = row_offset(block, row);
        group.tiles[t] = block->a + offset;
        for (size_t slot = 0; slot < TILE_ROWS && row < block->tile.rows; slot++, offset += block->a_stride)
            if (row_offset(block, row) == offset)
                group.slots[row++ - first] = (uint8_t)(t * TILE_ROWS + slot);
    }
    group.count = row - first;
    return group;
}

/* Fetches the next strip of B into L2, a few lines for each chunk. */
struct prefetcher {
    struct b_block b;
    size_t offset, end, step, lines_per_chunk;
};

static struct prefetcher plan_prefetch(const struct gemm_block *block, size_t next_column) {
    struct b_block b = block->next_b;
    size_t chunks = block->segments * divide_up(block->depth, CHUNK), end = chunks * CHUNK * b.k_stride;
    if (next_column < block->tile.columns) {
        if (!block->b_is_far) return (struct prefetcher){0};
        b = block->b;
        b.data += next_column / PANEL * b.panel_stride;
        end = chunks * PLANES * TILE_BYTES;
    }
    if (!b.data) return (struct prefetcher){0};
    size_t step = larger(b.k_stride, CACHE_LINE), passes = PLANES * divide_up(block->tile.rows, SQUARE);
    return (struct prefetcher){b, 0, end, step, divide_up(end / step, chunks * passes)};
}

INLINE void prefetch_some(struct prefetcher *next) {
    for (size_t i = 0; i < next->lines_per_chunk && next->offset < next->end;
         i++, next->offset += next->step) {
        prefetch_to_l2(next->b.data, next->offset);
        prefetch_to_l2(next->b.data, next->offset + next->b.panel_stride);
    }
}

/* A group of rows against one or two panels. */
struct square {
    const struct gemm_block *block;
    struct row_group rows;
    size_t column, columns;
};

/* Tiles 0 to 3 hold the sums, 4 and 5 A, and 6 and 7 B. */
INLINE void add_chunk(const struct square *square, size_t a_offset, const char *b) {
    const struct gemm_block *block = square->block;
    bool is_tall = square->rows.tiles[1], is_wide = square->columns > PANEL;
    LOAD_TILE(4, square->rows.tiles[0] + a_offset, block->a_stride);
    LOAD_TILE(6, b, TILE_ROW_BYTES);
    ADD_TILE_PRODUCT(0, 4, 6);
    if (is_wide) {
        LOAD_TILE(7, b + block->b.panel_stride, TILE_ROW_BYTES);
        ADD_TILE_PRODUCT(1, 4, 7);
    }
    if (is_tall) {
        LOAD_TILE(5, square->rows.tiles[1] + a_offset, block->a_stride);
        ADD_TILE_PRODUCT(2, 5, 6);
        if (is_wide) ADD_TILE_PRODUCT(3, 5, 7);
    }
}

INLINE void multiply_plane(const struct square *square, size_t plane, float sums[SQUARE][SQUARE],
                           struct prefetcher *next) {
    const struct gemm_block *block = square->block;
    size_t b = square->column / PANEL * block->b.panel_stride + plane * TILE_BYTES;
    ZERO_TILE(0);
    ZERO_TILE(1);
    ZERO_TILE(2);
    ZERO_TILE(3);
    for (size_t segment = 0; segment < block->segments; segment++) {
        size_t a = (block->segment_offsets ? block->segment_offsets[segment] : 0) + plane * TILE_ROW_BYTES;
        for (size_t k = 0; k < block->depth;
             k += CHUNK, a += PLANES * TILE_ROW_BYTES, b += PLANES * TILE_BYTES) {
            add_chunk(square, a, block->b.data + b);
            prefetch_some(next);
        }
    }
    STORE_TILE(0, &sums[0][0], sizeof sums[0]);
    STORE_TILE(1, &sums[0][LANES], sizeof sums[0]);
    if (square->rows.tiles[1]) {
        STORE_TILE(2, &sums[TILE_ROWS][0], sizeof sums[0]);
        STORE_TILE(3, &sums[TILE_ROWS][LANES], sizeof sums[0]);
    }
}

/* Joins the planes' sums, and passes them on to the saved sums or to C. No row's slot is above the row, so
 * the results can close up in the first plane. */
static void deliver_square(const struct square *square, float sums[PLANES][SQUARE][SQUARE]) {
    const struct gemm_block *block = square->block;
    const struct row_group *rows = &square->rows;
    for (size_t r = 0; r < rows->count; r++) {
        size_t saved = (rows->first + r) * block->sums_stride + square->column, slot = rows->slots[r];
        for (size_t c = 0; c < square->columns; c += LANES) {
            vfloat sum = join(load_f32(&sums[0][slot][c]), load_f32(&sums[PLANES - 1][slot][c]));
            if (block->resumes) sum += load_f32(block->sums + saved + c);
            store_f32(block->epilogue ? &sums[0][r][c] : block->sums + saved + c, sum);
        }
    }
    halfk_tile tile = {block->tile.row + rows->first, block->tile.column + square->column, rows->count,
                       square->columns};
    if (block->epilogue) halfk_avx512_finish(block->epilogue, &sums[0][0][0], SQUARE, tile);
}

/* The tiles are configured and released here, since other code may use them between any two blocks. */
static void multiply(const struct gemm_block *block) {
    _Alignas(CACHE_LINE) float sums[PLANES][SQUARE][SQUARE];
    configure_tiles();
    for (size_t column = 0; column < block->tile.columns; column += SQUARE) {
        struct prefetcher next = plan_prefetch(block, column + SQUARE);
        for (size_t row = 0; row < block->tile.rows;) {
            struct square square = {block, group_from(block, row), column,
                                    smaller(SQUARE, block->tile.columns - column)};
            for (size_t p = 0; p < PLANES; p++) multiply_plane(&square, p, sums[p], &next);
            deliver_square(&square, sums);
            row += square.rows.count;
        }
    }
    release_tiles();
}

/* Packing B takes many rows to pay for, and the split lost to FMA on a small output with a long k. A strict
 * GEMM keeps to FMA, since its rows' bits must not depend on m; a strict convolution has no such promise. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    if (shape->precision == HALFK_STRICT && shape->b_form != B_PRIVATE) return false;
    if (smaller(shape->m, shape->n) < PLANES * TILE_ROWS || shape->k < CHUNK) return false;
    return PLANES == 1 || shape->m * shape->n > 64 * 64 || shape->k <= 1024;
}

const struct gemm_method KERNEL(METHOD) = {
    .precisions = PLANES == 1 ? ANY_PRECISION : ANY_PRECISION & ~PRECISION_BIT(HALFK_STRICT),
    .b_form = B_PRIVATE,
    .pays = pays,
    .row_step = SQUARE,
    .column_step = SQUARE,
    .strip_columns = SQUARE,
    .spare_rows = TILE_ROWS - 1,
    .depth_step = CHUNK,
    .depth_factor = 4 / PLANES,
    .products_in_cycle = 192 / PLANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply,
};
